"""Text that syslog, a container runtime or a shipper puts before a line."""

import pyarrow as pa

from fraud_ip.base.arrays import Mask, Spans
from fraud_ip.logs.fields import Wanted
from fraud_ip.logs.patterns import ADDRESS, ESCAPED, ISO_TIME, Columns, extract

_PRIORITY = r"(?:\d+ )?<\d+>"  # Over TCP the message's length comes first.
_ISO_TIME = rf"{ISO_TIME}(?P<zone>Z|[+-]\d\d:?\d\d)?"
_BSD_TIME = r"[^\d\s:\[]+ +\d\d? (?:\d{4} )?\d\d:\d\d:\d\d(?:\.\d+)?"
_HOST = r"[\w.:-]*\w"
_PROGRAM = r"\w[\w./@-]*"
_TAG = rf"{_PROGRAM}(?:\[\w+\]:?|:)"
_STRUCTURED_DATA = rf'(?:-|(?:\[(?:[^"\]]|"{ESCAPED}*")*\])+)'
_BSD_HEADER = rf"(?:{_PRIORITY})?(?:{_BSD_TIME}|{_ISO_TIME}) "
_HEADERS = (
    rf"{_PRIORITY}1 (?:{_ISO_TIME}|-) \S+ \S+ \S+ \S+ {_STRUCTURED_DATA} "  # RFC 5424
    rf"|{_BSD_HEADER}(?:{_HOST} )?{_TAG} "  # RFC 3164, journalctl
    rf"|(?:{_PRIORITY})?{_PROGRAM}\[\d+\]: "
)
# A tag without its colon can be told from the line only by the client after it.
_SYSLOG = rf"(?P<prefix>{_HEADERS})|(?P<prefix>{_BSD_HEADER}{_HOST} [a-z][\w-]* ){ADDRESS} - "

_ANY_ISO_TIME = rf"{ISO_TIME}(?:Z|[+-]\d\d:?\d\d)?"
_OTHER_PREFIX = (
    rf"{_ANY_ISO_TIME} std(?:out|err) [FP] "  # containerd and CRI-O
    rf"|{_ANY_ISO_TIME}\t[\w.-]+\t"  # Fluentd's file output
    rf"|(?:{_PRIORITY})?(?:{_ANY_ISO_TIME}|{_BSD_TIME}) "  # docker logs -t, syslog with no tag
    rf"|{_PRIORITY}"
    r"|[A-Za-z][\w-]* +\| "  # docker compose logs
    r"|\[pod/[\w./-]+\] "  # kubectl logs --prefix
    r"|(?:[\w.-]+: )?\[\d+\.\d+, ?"  # Fluent Bit's file output
)


def syslog(lines: pa.StringArray, wanted: Wanted) -> tuple[Mask, Columns]:
    """A syslog header. Its zone, if it has one, is that of the machine that wrote the line."""
    return _unwrap(_SYSLOG, lines, wanted)


def other_prefix(lines: pa.StringArray, wanted: Wanted) -> tuple[Mask, Columns]:
    """A prefix that says nothing about the line."""
    return _unwrap(f"(?P<prefix>{_OTHER_PREFIX})", lines, wanted)


def _unwrap(pattern: str, lines: pa.StringArray, wanted: Wanted) -> tuple[Mask, Columns]:
    claimed, columns = extract(pattern, lines, wanted | {"prefix"})
    if columns:
        spans = Spans.of(lines)
        starts = spans.starts[claimed] + Spans.of(columns.pop("prefix")).lengths
        columns["inner"] = Spans(spans.data, starts, spans.ends[claimed]).text()
    return claimed, columns
