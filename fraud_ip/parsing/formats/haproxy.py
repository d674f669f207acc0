"""HAProxy's own formats. It always writes the client's port, and never puts IPv6 in brackets."""

import pyarrow as pa

from fraud_ip.base.arrays import Mask, Spans, only
from fraud_ip.parsing.requests import split_request
from fraud_ip.parsing.text.escapes import unescape_hex
from fraud_ip.parsing.text.patterns import Columns, extract

_CLIENT_AND_PORT = r"(?P<client>[\w.:%\[\]]+):\d+"
# CLIENT:PORT [TIME] FRONTEND BACKEND/SERVER TIMERS STATUS BYTES ... {HEADERS} "REQUEST"
_START = rf'{_CLIENT_AND_PORT} \[(?P<time>\d\d/[^/ ]+/\d+:[\d:.]+)\](?: [^ "]+|$)'
_HTTP = r" \S+ (?:[+-]?\d+/){4}[+-]?\d+ (?P<status>-?\d+)(?: \+?(?P<bytes_sent>\d+))?"
# Captured cookies may hold quotes, so the request is sought after the counters that follow them.
_REQUEST = r'(?: .*? \d+/\d+ (?:\{[^"]*\} )?"(?P<request>[^"]*))?'
_TCP = r" \S+ (?:[+-]?\d+/){2}[+-]?\d+ \+?(?P<bytes_sent>\d+)"
_LINE = rf"{_START}(?:{_HTTP}{_REQUEST}|{_TCP})?|Connect from {_CLIENT_AND_PORT} to "


def haproxy(lines: pa.StringArray) -> tuple[Mask, Columns]:
    """HTTP, TCP, connection error and default lines."""
    claimed, columns = extract(_LINE, lines)
    if columns:
        is_http = Spans.of(columns["status"]).lengths > 0
        columns |= split_request(unescape_hex(columns.pop("request"), "#"))
        columns["url"] = only(is_http, columns.pop("path").fill_null(""))
        columns["status"] = only(is_http, columns["status"])
    return claimed, columns
