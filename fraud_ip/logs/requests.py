"""The request's columns, from the fields of any format. A `-` or an empty text is null."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Spans, as_mask
from fraud_ip.logs.patterns import Columns, joined, matches, only

REQUEST_SCHEMA = pa.schema(
    {
        "method": pa.string(),
        "path": pa.string(),
        "protocol": pa.string(),
        "status": pa.int32(),
        "bytes_sent": pa.int64(),
        "referrer": pa.string(),
        "user_agent": pa.string(),
    }
)
_MOST_DIGITS = {"status": 3, "bytes_sent": 18}
_METHOD = r"[A-Za-z][\w-]*$"
_PROTOCOL = r"[A-Z]+/[\d.]*$"


def request_batch(fields: Columns, count: int) -> pa.RecordBatch:
    """One row for each of the `count` lines that the fields were read from."""
    columns = {name: _present(text) for name, text in fields.items()}
    if "path" in columns and "query" in columns:
        columns["path"] = _with_query(columns["path"], columns["query"])
    if "request" in columns:
        for name, part in _split(columns["request"]).items():
            columns[name] = pc.coalesce(part, columns[name]) if name in columns else part
    for name in _MOST_DIGITS.keys() & columns.keys():
        digits = columns[name]
        fits = Spans.of(digits).lengths <= _MOST_DIGITS[name]
        columns[name] = only(fits & as_mask(pc.ascii_is_decimal(digits)), digits)
    absent = pa.nulls(count, pa.string())
    return pa.record_batch(
        [columns.get(field.name, absent).cast(field.type) for field in REQUEST_SCHEMA],
        schema=REQUEST_SCHEMA,
    )


def _present(text: pa.StringArray) -> pa.StringArray:
    return only((Spans.of(text).lengths > 0) & ~as_mask(pc.equal(text, "-")), text)


def _with_query(paths: pa.StringArray, queries: pa.StringArray) -> pa.StringArray:
    whole = joined(paths, "?", pc.replace_substring_regex(queries, r"^\?", "", max_replacements=1))
    return pc.if_else(pc.match_substring(paths, "?"), paths, pc.coalesce(whole, paths))


def _split(requests: pa.StringArray) -> Columns:
    """`METHOD PATH PROTOCOL`, where the path may hold spaces and the protocol may be missing."""
    spans = Spans.of(requests).packed()
    data, starts, ends = spans.data, spans.starts, spans.ends
    spaces = np.concatenate([[-1], np.flatnonzero(data == ord(" ")), [len(data)]])
    first = np.minimum(spaces[spaces.searchsorted(starts)], ends)
    last = np.maximum(spaces[spaces.searchsorted(ends) - 1], first)

    methods = Spans(data, starts, first).text()
    protocols = Spans(data, np.minimum(last + 1, ends), ends).text()
    is_request = (first < ends) & matches(_METHOD, methods)
    has_protocol = is_request & (last > first) & matches(_PROTOCOL, protocols)
    paths = Spans(data, np.minimum(first + 1, ends), np.where(has_protocol, last, ends))
    return {
        "method": only(is_request, methods),
        "path": paths.text(is_request & (paths.lengths > 0)),
        "protocol": only(has_protocol, protocols),
    }
