"""Messages to rows: the client and time of every line, and the whole request on demand."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Integers, Spans, as_mask, replace_rows, take_rows
from fraud_ip.logs import formats, utf8
from fraud_ip.logs.fields import FORWARDED, ORIGIN, REQUEST, Wanted, read_fields, trimmed
from fraud_ip.logs.formats.directives import parse_format
from fraud_ip.logs.patterns import Columns, joined
from fraud_ip.logs.plain import read_plain
from fraud_ip.logs.proxies import TrustedProxies
from fraud_ip.logs.requests import request_batch
from fraud_ip.logs.times import UNREADABLE, Microseconds, as_timestamps, parse_times

MAX_LINE_BYTES = 1 << 20

RECORD_SCHEMA = pa.schema(
    {
        "record": pa.string(),
        "record_bytes": pa.binary(),
        "client": pa.string(),
        "event_time": pa.timestamp("us", "UTC"),
        "error": pa.string(),
    }
)


class LogParser:
    """Reads batches of log lines. It keeps no state, so threads can share one."""

    def __init__(self, log_format: str = "auto", trusted_proxies: Sequence[str] = ()) -> None:
        self._proxies = TrustedProxies(trusted_proxies)
        if log_format.strip().lower() == "auto":
            self._formats, self._has_plain_lines = formats.AUTO, True
        else:
            template = parse_format(log_format)
            self._formats = formats.for_template(template)
            self._has_plain_lines = template.starts_like_common

    def read(self, messages: pa.BinaryArray) -> pa.RecordBatch:
        """One row of `RECORD_SCHEMA` for each message, whatever its bytes."""
        messages = _one_array(messages, pa.binary())
        records, damaged = utf8.decode(messages)
        record_bytes = pa.nulls(len(messages), pa.binary())
        if len(damaged):
            record_bytes = replace_rows(record_bytes, damaged, messages.take(damaged))

        clients, times = self._plain_origins(records)
        errors = pa.nulls(len(messages), pa.string())
        rows = np.flatnonzero(as_mask(clients.is_null())) if clients.null_count else damaged[:0]
        if len(rows):
            found, times[rows] = self._other_origins(take_rows(records, rows))
            clients = replace_rows(clients, rows, found)
            rejected = rows[as_mask(found.is_null())]
            if len(rejected):
                errors = replace_rows(errors, rejected, _errors(messages, rejected, damaged))
        columns = [records, record_bytes, clients, as_timestamps(times), errors]
        return pa.record_batch(columns, schema=RECORD_SCHEMA)

    def requests(self, records: pa.StringArray) -> pa.RecordBatch:
        """One row of `REQUEST_SCHEMA` for each record, with null for what it does not say."""
        records = _one_array(records, pa.string())
        return request_batch(self._fields(records, REQUEST), len(records))

    def _plain_origins(self, lines: pa.StringArray) -> tuple[pa.StringArray, Microseconds]:
        """Clients and times by the short cut, with a null client where it does not apply."""
        if not self._has_plain_lines:
            return pa.nulls(len(lines), pa.string()), np.full(len(lines), UNREADABLE)
        clients, times = read_plain(lines)
        if self._proxies:
            rows = np.flatnonzero(self._proxies.trusts(clients))
            headers = self._fields(take_rows(lines, rows), FORWARDED).get("forwarded")
            if headers is not None:
                chains = joined(headers.fill_null(""), ",", take_rows(clients, rows))
                clients = replace_rows(clients, rows, self._proxies.nearest_untrusted(chains))
        return clients, times

    def _other_origins(self, lines: pa.StringArray) -> tuple[pa.StringArray, Microseconds]:
        fields = self._fields(lines, ORIGIN | FORWARDED if self._proxies else ORIGIN)
        clients, times = pa.nulls(len(lines), pa.string()), np.full(len(lines), UNREADABLE)
        if "client" in fields:
            clients = self._proxies.real_clients(fields["client"], fields.get("forwarded"))
        if "time" in fields:
            times = parse_times(fields["time"], fields.get("zone"))
        return clients, times

    def _fields(self, lines: pa.StringArray, wanted: Wanted) -> Columns:
        if Spans.of(lines).lengths.max(initial=0) > MAX_LINE_BYTES:
            lines, _ = utf8.decode(pc.binary_slice(lines.view(pa.binary()), 0, MAX_LINE_BYTES))
        return read_fields(self._formats, lines, wanted)


def _one_array(values: pa.Array | pa.ChunkedArray, kind: pa.DataType) -> pa.Array:
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    return values if values.type == kind else values.cast(kind)


def _errors(messages: pa.BinaryArray, rows: Integers, damaged: Integers) -> pa.StringArray:
    """Why each of the rows has no client. The first reason that applies is given."""
    rejected = messages.take(rows)
    is_damaged = np.isin(rows, damaged)
    text = pc.if_else(is_damaged, None, rejected).view(pa.string())
    reasons = {
        "null message": as_mask(rejected.is_null()),
        "overlong message": Spans.of(rejected).lengths > MAX_LINE_BYTES,
        "not UTF-8": is_damaged,
        "empty message": Spans.of(trimmed(text)).lengths == 0,
        "unreadable line": np.ones(len(rows), np.bool_),
    }
    return pa.array(list(reasons)).take(np.argmax(list(reasons.values()), axis=0))
