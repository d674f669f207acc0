"""Text that syslog, a container runtime, a shipper or the server itself puts around a line."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Mask, Spans
from fraud_ip.parsing.forgery import SPLIT, marks, split_parts
from fraud_ip.parsing.text.delimiters import Delimiters
from fraud_ip.parsing.text.escapes import QUOTE
from fraud_ip.parsing.text.patterns import (
    ADDRESS,
    BARE_ADDRESS,
    ESCAPED,
    ISO_TIME,
    Columns,
    kept,
    matches,
)

_PRIORITY = r"(?:\d+ )?<\d+>"  # Over TCP the message's length comes first.
_ISO_TIME = rf"{ISO_TIME}(?:Z|[+-]\d\d:?\d\d)?"
_BSD_TIME = r"[^\d\s:\[]+ +\d\d? (?:\d{4} )?\d\d:\d\d:\d\d(?:\.\d+)?"
# journalctl's short-monotonic, short-unix and short-full
_JOURNAL_TIME = r"\[ *\d+\.\d+\]|\d+\.\d{6}|[^\d\s]+ \d{4}-\d\d-\d\d \d\d:\d\d:\d\d [\w+-]+"
_HOST = r"[\w.:-]*\w"
_PROGRAM = r"\w[\w./@-]*"
_TAG = rf"{_PROGRAM}(?:\[\w+\]:?|:)"
_STRUCTURED_DATA = rf'(?:-|(?:\[(?:[^"\]]|"{ESCAPED}*")*\])+)'
_BSD_HEADER = rf"(?:{_PRIORITY})?(?:{_BSD_TIME}|{_ISO_TIME}|{_JOURNAL_TIME}) "
_SYSLOG = (
    rf"{_PRIORITY}1 (?:{_ISO_TIME}|-) \S+ \S+ \S+ \S+ {_STRUCTURED_DATA} "  # RFC 5424
    rf"|{_BSD_HEADER}(?:{_HOST} )?{_TAG} "  # RFC 3164, journalctl
    rf"|(?:{_PRIORITY})?(?:{_HOST} )?{_PROGRAM}\[\d+\]: "  # the same with no date
)
_SYSLOG_WITH_NO_COLON = (
    rf"{_BSD_HEADER}{_HOST} [a-z][\w-]* "
    rf"|(?:{_PRIORITY})?{_BSD_TIME} {BARE_ADDRESS} "  # and no tag at all
)

_CRI = rf"{_ISO_TIME} std(?:out|err) [FP](?: |$)"
_CONTAINER = (
    r"[A-Za-z][\w.@-]* +\| "  # docker compose logs, docker service logs
    r"|\[pod/[\w./-]+\] "  # kubectl logs --prefix
)
_OTHER_PREFIX = (
    rf"{_ISO_TIME}\t[\w.-]+\t"  # Fluentd's file output
    rf"|(?:{_PRIORITY})?(?:{_ISO_TIME}|{_BSD_TIME}) "  # docker logs -t, syslog with no tag
    rf"|{_PRIORITY}"
    r"|(?:[\w.-]+: )?\[\d+\.\d+, ?"  # Fluent Bit's file output
    r"|[A-Za-z][\w-]* [a-z][\w.-]*: "  # journalctl with neither date nor process id
)
_CADDY_CONSOLE = r"\d[\d/:.T Ze+-]*\t[^\t]+\thttp\.log\.access[^\t]*\t[^\t]*\t\{"


def syslog(lines: pa.StringArray) -> tuple[Mask, Columns]:
    """A syslog header. Its zone, if it has one, is that of the machine that wrote the line."""
    return _with_header(_SYSLOG, lines)


def syslog_with_no_colon(lines: pa.StringArray) -> tuple[Mask, Columns]:
    """A tag without its colon can be told from the line only by the client after it."""
    return _with_header(_SYSLOG_WITH_NO_COLON, lines, followed_by=f"{ADDRESS} - ")


def cri(lines: pa.StringArray) -> tuple[Mask, Columns]:
    """containerd and CRI-O, which mark each part of a split line but the last with a `P`."""
    claimed, columns = _unwrap(_CRI, lines)
    if columns:
        spans = Spans.of(lines)
        flags = spans.ends[claimed] - Spans.of(columns["inner"]).lengths - 1
        flags -= spans.data[flags] == ord(" ")
        columns["stream"] = Spans(spans.data, flags - len("stdout "), flags - 1).text()
        if (is_part := spans.data[flags] == ord("P")).any():
            columns["spill"] = marks(SPLIT, is_part)
    return claimed, columns


def container(lines: pa.StringArray) -> tuple[Mask, Columns]:
    return _unwrap(_CONTAINER, lines)


def other_prefix(lines: pa.StringArray) -> tuple[Mask, Columns]:
    """A prefix that some formats' own lines could be taken for."""
    return _unwrap(_OTHER_PREFIX, lines)


def caddy_console(lines: pa.StringArray) -> tuple[Mask, Columns]:
    """The time, level, logger and message, with the rest of Caddy's record in JSON."""
    claimed = matches(_CADDY_CONSOLE, lines)
    tabs = Delimiters.of(kept(claimed, lines), "\t")
    times = tabs.before(0).text()
    return claimed, {"time": times, "is_utc": times, "inner": tabs.after(3, tabs.counts).text()}


def litespeed(lines: pa.StringArray) -> tuple[Mask, Columns]:
    """A line after its virtual host's `["name"]`, or one that is all in quotes."""
    claimed = matches(r'\["[^"]*"\] |"[^"]* \[\d[^"]*\] "', lines)
    quotes = Delimiters.of(kept(claimed, lines), '"')
    spans = quotes.spans
    is_quoted = spans.first_bytes() == QUOTE
    starts = np.where(is_quoted, spans.starts + 1, quotes.place(1) + 3)
    ends = spans.ends - (is_quoted & (quotes.counts % 2 == 0) & (spans.last_bytes() == QUOTE))
    hosts = quotes.after(0).text(~is_quoted)
    return claimed, {"host": hosts, "inner": Spans(spans.data, starts, ends).text()}


def _unwrap(prefix: str, lines: pa.StringArray, followed_by: str = "") -> tuple[Mask, Columns]:
    claimed = matches(f"(?:{prefix}){followed_by}", lines)
    if not claimed.any():
        return claimed, {}
    own = kept(claimed, lines).view(pa.binary())
    inner = pc.replace_substring_regex(own, f"(?s)^(?:{prefix})", "")
    return claimed, {"inner": inner.view(pa.string())}


def _with_header(header: str, lines: pa.StringArray, followed_by: str = "") -> tuple[Mask, Columns]:
    claimed, columns = _unwrap(header, lines, followed_by)
    if columns:
        spans = Spans.of(lines)
        ends = spans.ends[claimed] - Spans.of(columns["inner"]).lengths
        columns["header"] = Spans(spans.data, spans.starts[claimed], ends).text()
        columns |= split_parts(columns["inner"])
    return claimed, columns
