"""The request's columns, from the fields of any format. A `-` or an empty text is null."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.addresses import canonical
from fraud_ip.base.arrays import Mask, Spans, as_mask, only, replace_rows, take_rows
from fraud_ip.parsing.text.delimiters import Delimiters, first_spaces, last_spaces
from fraud_ip.parsing.text.escapes import QUOTE, bare_quotes
from fraud_ip.parsing.text.patterns import Columns, joined, matches, matches_repeated

REQUEST_SCHEMA = pa.schema(
    {
        "host": pa.string(),
        "user_name": pa.string(),
        "method": pa.string(),
        "path": pa.string(),
        "protocol": pa.string(),
        "status": pa.int32(),
        "bytes_sent": pa.int64(),
        "referrer": pa.string(),
        "user_agent": pa.string(),
        #: Whether the format has a path or a status that could not be read in this line.
        "is_half_read": pa.bool_(),
        #: Whether the line has that field whole, so that a null means that the client sent none.
        "has_user_agent": pa.bool_(),
    }
)
_MOST_DIGITS = {"status": 3, "bytes_sent": 18}
_METHOD = r"[A-Za-z][\w-]*$"
_PROTOCOL = r"[A-Z]+/[\d.]*$"
#: With these a server says that it could not read the request either.
_NO_REQUEST = pa.array([400, 408], pa.int32())


def request_columns(fields: Columns, count: int) -> dict[str, pa.Array]:
    """Those of `REQUEST_SCHEMA`, for the `count` lines that the fields were read from."""
    columns = {name: _present(text) for name, text in fields.items()}
    if "url" in columns:
        _fill_in(columns, _split_url(columns["url"]))
    if "path" in columns and "query" in columns:
        columns["path"] = _with_query(columns["path"], columns["query"])
    if "request" in columns:
        columns = _fill_in(split_request(columns["request"]), columns)
    if "host" in columns:
        hosts = columns["host"].dictionary_encode()
        columns["host"] = canonical(hosts.dictionary).take(hosts.indices)
    for name in _MOST_DIGITS.keys() & columns.keys():
        digits = columns[name]
        fits = Spans.of(digits).lengths <= _MOST_DIGITS[name]
        columns[name] = only(fits & as_mask(pc.ascii_is_decimal(digits)), digits)
    typed = {
        field.name: columns.get(field.name, pa.nulls(count)).cast(field.type)
        for field in REQUEST_SCHEMA
    }
    absent = pa.nulls(count)
    agents = fields.get("user_agent", absent)
    return typed | {
        "is_half_read": pa.array(_half_read(fields, typed["path"], typed["status"])),
        "has_user_agent": pc.and_(agents.is_valid(), fields.get("open_quote", absent).is_null()),
    }


def with_open_quotes(fields: Columns, lines: pa.StringArray) -> Columns:
    """Marks the lines that were cut inside a quoted field. `Chrome/14` may be `Chrome/140`."""
    if "user_agent" not in fields:
        return fields
    lines = pc.coalesce(fields["line"], lines) if "line" in fields else lines
    agents, lasts = fields["user_agent"], Spans.of(lines).last_bytes()
    is_closed = (lasts == ord("}")) | ((lasts == QUOTE) & (Spans.of(agents).lengths > 0))
    if not len(rows := np.flatnonzero(~is_closed & as_mask(agents.is_valid()))):
        return fields
    spans, is_open = Spans.of(take_rows(lines, rows)).packed(), np.zeros(len(lines), np.bool_)
    is_open[rows] = Delimiters(spans, bare_quotes(spans)).counts % 2
    return fields | {"open_quote": only(is_open, agents)} if is_open.any() else fields


def split_request(requests: pa.StringArray) -> Columns:
    """`METHOD PATH PROTOCOL`, where the path may hold spaces and the protocol may be missing."""
    spans = Spans.of(requests)
    data, ends, first, last = spans.data, spans.ends, first_spaces(spans), last_spaces(spans)
    methods = Spans(data, spans.starts, first).text()
    protocols = Spans(data, np.where(last > first, last + 1, ends), ends).text()
    is_request = (first < ends) & matches_repeated(_METHOD, methods)
    has_protocol = is_request & matches_repeated(_PROTOCOL, protocols)
    paths = Spans(data, np.minimum(first + 1, ends), np.where(has_protocol, last, ends))
    return {
        "method": only(is_request, methods),
        "path": paths.text(is_request & (paths.lengths > 0)),
        "protocol": only(has_protocol, protocols),
    }


def _fill_in(columns: Columns, others: Columns) -> Columns:
    for name, text in others.items():
        columns[name] = pc.coalesce(columns[name], text) if name in columns else text
    return columns


def _is_dash(spans: Spans) -> Mask:
    is_dash: Mask = spans.lengths == 1
    return is_dash & (spans.first_bytes() == ord("-")) if is_dash.any() else is_dash


def _present(text: pa.StringArray) -> pa.StringArray:
    spans = Spans.of(text)
    return only((spans.lengths > 0) & ~_is_dash(spans), text)


def _split_url(urls: pa.StringArray) -> Columns:
    """The host, and the path as a web server would have written it."""
    has_origin = matches(r"[a-z]+://[^/ ?]*/", urls)
    slashes = Delimiters.of(urls, "/")
    spans = slashes.spans
    paths = Spans(spans.data, np.where(has_origin, slashes.place(2), spans.starts), spans.ends)
    return {"host": slashes.after(1).text(has_origin), "path": paths.text(spans.lengths > 0)}


def _with_query(paths: pa.StringArray, queries: pa.StringArray) -> pa.StringArray:
    has_room = as_mask(pc.invert(pc.match_substring(paths, "?")))
    rows = np.flatnonzero(as_mask(queries.is_valid()) & has_room)
    queries = queries.take(rows)
    mark = pc.if_else(pc.starts_with(queries, "?"), "", "?")
    return replace_rows(paths, rows, joined(paths.take(rows), mark, queries))


def _half_read(fields: Columns, paths: pa.StringArray, statuses: pa.Int32Array) -> Mask:
    lost = np.zeros(len(paths), np.bool_)
    if paths.null_count:
        for name in fields.keys() & {"request", "path", "url"}:
            lost |= as_mask(fields[name].is_valid())
        lost &= as_mask(paths.is_null()) & ~as_mask(pc.is_in(statuses, _NO_REQUEST))
    if statuses.null_count and "status" in fields:
        lost |= as_mask(statuses.is_null()) & as_mask(fields["status"].is_valid())
        lost &= ~_is_dash(Spans.of(fields["status"]))  # a connection that had no HTTP in it
    return lost
