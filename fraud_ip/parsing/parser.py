"""Messages to rows: every field of every line, in one pass."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Integers, Mask, Spans, as_mask, only, replace_rows, take_rows
from fraud_ip.parsing import forgery
from fraud_ip.parsing.events import EVENTS
from fraud_ip.parsing.events.files import starts_events
from fraud_ip.parsing.events.reading import event_reader, stored_lines
from fraud_ip.parsing.fields import Format, gathered, read_fields, trimmed
from fraud_ip.parsing.formats import AUTO, formats_of
from fraud_ip.parsing.proxies import TrustedProxies
from fraud_ip.parsing.requests import REQUEST_SCHEMA, request_columns, with_open_quotes
from fraud_ip.parsing.text import utf8
from fraud_ip.parsing.text.patterns import Columns, matches
from fraud_ip.parsing.times import as_timestamps, parse_times
from fraud_ip.settings import Settings

MAX_LINE_BYTES = 1 << 20
HEADER_LINE = "header line"
NO_EVENT, STRAY_EVENT = "event without a client or a name", "event among requests"
#: What to do about lines that cannot be read.
LOG_REMEDY = "set log.format to the server's own format string"
EVENTS_REMEDY = (
    "give events a file or an events.topic of their own, and name odd keys in events.keys"
)
#: The columns that only an event has.
EVENT_FIELDS = ("event", "outcome", "account", "card")

RECORD_SCHEMA = pa.schema(
    [
        ("record", pa.string()),
        ("record_bytes", pa.binary()),
        ("client", pa.string()),
        ("event_time", pa.timestamp("us", "UTC")),
        ("error", pa.string()),
        *REQUEST_SCHEMA,
        #: Whether a visitor could have chosen the client, so that the line must block nobody.
        pa.field("is_forgeable", pa.bool_(), nullable=False),
        *((name, pa.string()) for name in EVENT_FIELDS),
        #: Whether the line is the application's, so that `record` has only an event's known keys.
        pa.field("is_event", pa.bool_(), nullable=False),
    ]
)


class LogParser:
    """Reads batches of log lines. It keeps no state, so threads can share one."""

    def __init__(
        self,
        log_format: str = "auto",
        trusted_proxies: Sequence[str] = (),
        topic_formats: Mapping[str, str] | None = None,
        timezone: str = "UTC",
        event_keys: str | None = None,
        event_topics: Sequence[str] = (),
    ) -> None:
        self._events, self._of_events = event_reader(event_keys), {EVENTS, *event_topics}
        self.proxies, self._timezone = TrustedProxies(trusted_proxies), timezone
        self._format, self._topic_formats = log_format, dict(topic_formats or {})
        for context in ("", *self._topic_formats):  # a bad one is refused now
            self._formats(context)

    @classmethod
    def of(cls, settings: Settings) -> "LogParser":
        return cls(
            settings.log_format,
            settings.trusted_proxies,
            settings.topic_formats,
            settings.log_timezone,
            settings.events_keys,
            settings.events_topics,
        )

    def read(
        self, messages: pa.BinaryArray, contexts: pa.DictionaryArray | None = None
    ) -> pa.RecordBatch:
        """One row of `RECORD_SCHEMA` for each message, whatever its bytes.

        A message's context is its topic, or in a file `context_of` its head or the W3C line above.
        Messages should be in their log's order, since a line can make the next one forgeable.
        """
        if isinstance(messages, pa.ChunkedArray):
            messages = messages.combine_chunks()
        messages, count = messages.cast(pa.binary()), len(messages)
        records, damaged = utf8.decode(messages)
        fields, absent = self._fields(records, contexts), pa.nulls(count, pa.string())
        stored, exact = fields.pop("stored", absent), damaged
        if (is_event := as_mask(stored.is_valid())).any():
            records, exact = pc.coalesce(stored, records), damaged[~is_event[damaged]]
        record_bytes = replace_rows(pa.nulls(count, pa.binary()), exact, messages.take(exact))

        of_events = [fields.pop(name, absent) for name in EVENT_FIELDS]
        flaws = fields.pop("flaw", absent)
        peers, forwarded = fields.pop("client", absent), fields.pop("forwarded", None)
        clients = self.proxies.real_clients(peers, forwarded)
        is_utc = as_mask(fields.pop("is_utc").is_valid()) if "is_utc" in fields else None
        header, doubts = fields.pop("header", None), fields.pop("forgeable", absent)
        times = parse_times(fields.pop("time", absent), header, self._timezone, is_utc)
        errors = absent
        if clients.null_count:
            rejected = np.flatnonzero(as_mask(clients.is_null()))
            errors = replace_rows(absent, rejected, _errors(messages, rejected, damaged, flaws))
        columns = [records, record_bytes, clients, as_timestamps(times), errors]
        columns += request_columns(fields, count).values()
        columns.append(pc.and_(doubts.is_valid(), clients.is_valid()))
        return pa.record_batch([*columns, *of_events, is_event], schema=RECORD_SCHEMA)

    def context_of(self, head: bytes) -> str:
        """For the lines of a file that starts so: `EVENTS`, or else empty."""
        return EVENTS if b"{" in head and _is_of_events(self, head) else ""

    def contexts_by_source(self, sources: pa.StringArray) -> pa.DictionaryArray:
        """For stored requests. Sources with no format of their own share one, and so one pass."""
        has_own = pc.is_in(sources, pa.array(self._topic_formats, pa.string()))
        return pc.if_else(has_own, sources, "").dictionary_encode()

    def sort(self, objects: pa.StringArray) -> tuple[Mask, Mask]:
        """Which JSON objects are events, and which are requests with their answers."""
        is_request = np.zeros(len(objects), np.bool_)
        for log_format in {AUTO, self._format}:
            found = request_columns(read_fields(formats_of(log_format), objects), len(objects))
            is_request |= as_mask(pc.and_(found["path"].is_valid(), found["status"].is_valid()))
        return as_mask(self._read_events(objects)["client"].is_valid()), is_request

    def forwarded_for(
        self, messages: pa.BinaryArray, contexts: pa.DictionaryArray | None = None
    ) -> pa.StringArray:
        """The last address in each line's forwarded header, be its sender trusted or not."""
        header = self.fields(messages, contexts).get(
            "forwarded", pa.nulls(len(messages), pa.string())
        )
        return TrustedProxies(()).nearest_untrusted(header.fill_null("-"))

    def fields(
        self, messages: pa.BinaryArray, contexts: pa.DictionaryArray | None = None
    ) -> Columns:
        """The fields as they are written (see `parsing.fields`), to tell how a log is laid out."""
        return self._fields(utf8.decode(messages.cast(pa.binary()))[0], contexts)

    def _formats(self, context: str) -> Sequence[Format]:
        if context in self._topic_formats:
            return formats_of(self._topic_formats[context], key=f"log.format.{context}")
        return formats_of(self._format, header=context if context.startswith("#") else None)

    def _fields(self, lines: pa.StringArray, contexts: pa.DictionaryArray | None) -> Columns:
        if Spans.of(lines).lengths.max(initial=0) > MAX_LINE_BYTES:
            lines, _ = utf8.decode(pc.binary_slice(lines.view(pa.binary()), 0, MAX_LINE_BYTES))
        if contexts is None:
            return self._read("", lines)
        numbers, parts = contexts.indices.to_numpy(), []
        for number in np.flatnonzero(np.bincount(numbers)):
            rows = np.flatnonzero(numbers == number)
            context = contexts.dictionary[number].as_py()
            parts.append((rows, self._read(context, take_rows(lines, rows))))
        return gathered(parts, len(lines))

    def _read(self, context: str, lines: pa.StringArray) -> Columns:
        if context in self._of_events:
            return self._read_events(lines)
        fields = with_open_quotes(read_fields(self._formats(context), lines), lines)
        fields = forgery.with_spills(fields, lines)
        return self._without_events(forgery.with_other_headers(fields, self.proxies), lines)

    def _read_events(self, lines: pa.StringArray) -> Columns:
        fields = self._events.read(lines)
        return fields | {
            "stored": stored_lines(fields),
            "client": only(as_mask(fields["event"].is_valid()), fields["client"]),
            "flaw": forgery.marks(NO_EVENT, Spans.of(trimmed(lines)).lengths > 0),
        }

    def _without_events(self, fields: Columns, lines: pa.StringArray) -> Columns:
        """In a log, an event may be forged. It may also have gone astray, with a password in it."""
        lacks_status = (
            Spans.of(fields.get("status", pa.nulls(len(lines), pa.string()))).lengths == 0
        )
        if not lacks_status.any():
            return fields
        rows = np.flatnonzero(lacks_status & (Spans.of(trimmed(lines)).first_bytes() == ord("{")))
        if not len(rows):
            return fields
        found, is_stray = self._events.read(lines.take(rows)), np.zeros(len(lines), np.bool_)
        name, *details = (as_mask(found[each].is_valid()) for each in EVENT_FIELDS)
        is_stray[rows] = is_found = name & np.logical_or.reduce(details)
        if not is_found.any():
            return fields
        own = {"stored": stored_lines(found), "time": found["time"]}
        own = {field: text.filter(is_found) for field, text in own.items()}
        others = {field: text.filter(~is_stray) for field, text in fields.items()}
        parts = [(np.flatnonzero(~is_stray), others), (rows[is_found], own)]
        return gathered(parts, len(lines)) | {"flaw": forgery.marks(STRAY_EVENT, is_stray)}


@functools.lru_cache(1024)
def _is_of_events(parser: LogParser, head: bytes) -> bool:
    return starts_events(head, parser.sort)


def _errors(
    messages: pa.BinaryArray, rows: Integers, damaged: Integers, flaws: pa.StringArray
) -> pa.StringArray:
    """Why each of the rows has no client. The first reason that applies is given."""
    rejected = messages.take(rows)
    is_damaged = np.isin(rows, damaged)
    text = trimmed(pc.if_else(is_damaged, None, rejected).view(pa.string()))
    reasons = {
        "null message": as_mask(rejected.is_null()),
        "overlong message": Spans.of(rejected).lengths > MAX_LINE_BYTES,
        "not UTF-8": is_damaged,
        "empty message": Spans.of(text).lengths == 0,
        HEADER_LINE: matches(r"#[A-Za-z][\w-]*:", text),
        "terminal colour codes": matches(r"\x1b\[", text),
        "no-break spaces": matches(r"[^ ]*\xc2\xa0", text),
        "unreadable line": np.ones(len(rows), np.bool_),
    }
    found = pa.array(list(reasons)).take(np.argmax(list(reasons.values()), axis=0))
    return pc.coalesce(flaws.take(rows), found)
