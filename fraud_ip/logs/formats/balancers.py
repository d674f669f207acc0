"""Load balancers. They always write the client's port, and seldom put IPv6 in brackets."""

import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Mask
from fraud_ip.logs.escapes import unescape
from fraud_ip.logs.fields import REQUEST, Wanted
from fraud_ip.logs.patterns import ESCAPED, ISO_TIME, Columns, extract

_CLIENT_AND_PORT = r"(?P<client>[\w.:%\[\]]+):\d+"

# CLIENT:PORT [TIME] FRONTEND BACKEND/SERVER TIMERS STATUS BYTES ... {HEADERS} "REQUEST"
_HAPROXY = rf'{_CLIENT_AND_PORT} \[(?P<time>\d\d/[^/ ]+/\d+:[\d:.]+)\](?: [^ "]+|$)'
_HAPROXY_HTTP = r" \S+ (?:[+-]?\d+/){4}[+-]?\d+ (?P<status>-?\d+)(?: \+?(?P<bytes_sent>\d+))?"
# Captured cookies may hold quotes, so the request is sought after the counters that follow them.
_HAPROXY_REQUEST = r'(?: .*? \d+/\d+ (?:\{[^"]*\} )?"(?P<request>[^"]*))?'
_HAPROXY_TCP = r" \S+ (?:[+-]?\d+/){2}[+-]?\d+ \+?(?P<bytes_sent>\d+)"

# [TYPE] TIME BALANCER CLIENT:PORT TARGET T1 T2 T3 STATUS TARGET_STATUS IN OUT "REQUEST" "AGENT"
_AWS = (
    rf"(?:(?:[a-z]\w* )?(?P<time>{ISO_TIME}Z) [\w/.-]+"
    rf"|tls [\d.]+ (?P<time>{ISO_TIME}Z?) net/\S+ \S+) {_CLIENT_AND_PORT}(?: (?:\S+:\d+|- -?\d)|$)"
)
_AWS_REQUEST = (
    r"(?:[\d.]*(?: -?[\d.]+){2,3} (?P<status>\d+|-) \S+ \d+ (?P<bytes_sent>\d+)"
    rf'(?: "(?P<request>{ESCAPED}*)(?:" "(?P<user_agent>{ESCAPED}*))?)?)?'
)


def haproxy(lines: pa.StringArray, wanted: Wanted) -> tuple[Mask, Columns]:
    """HAProxy's HTTP, TCP and connection error lines."""
    rest = f"(?:{_HAPROXY_HTTP}{_HAPROXY_REQUEST}|{_HAPROXY_TCP})?" if wanted & REQUEST else ""
    claimed, columns = extract(_HAPROXY + rest, lines, wanted)
    if "request" in columns:
        # HAProxy escapes a byte as #HH, and leaves backslashes alone.
        literal = pc.replace_substring(columns["request"], "\\", "\\\\")
        escaped = pc.replace_substring_regex(literal, "#([0-9A-F]{2})", r"\\x\1")
        columns["request"] = _without_origin(unescape(escaped))
    return claimed, columns


def aws(lines: pa.StringArray, wanted: Wanted) -> tuple[Mask, Columns]:
    """Application, Classic and Network Load Balancer lines."""
    claimed, columns = extract(_AWS + (_AWS_REQUEST if wanted & REQUEST else ""), lines, wanted)
    if "request" in columns:
        columns["request"] = _without_origin(unescape(columns["request"]))
        columns["user_agent"] = unescape(columns["user_agent"])
    return claimed, columns


def _without_origin(requests: pa.StringArray) -> pa.StringArray:
    """Drop the scheme and host that a balancer puts before the path, as a web server would."""
    return pc.replace_substring_regex(requests, r"^(\S+ )[a-z]+://[^/ ]*/", r"\1/")
