"""Error-log lines that name a client. Their message is full of a visitor's text."""

import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Mask, Spans, as_mask, only
from fraud_ip.parsing.forgery import ERROR_LOG, marks
from fraud_ip.parsing.text.patterns import Columns, extract, filled, matches

# The client comes before the message, after at most a source position and a system error.
# Apache 2.4, which writes a process id, always adds the port; 2.2 never does.
_APACHE = (
    r"(?:\[(?P<time>\w+ \w+ +\d+ [\d:.]+ \d{4})\] )?\[(?:(?P<module>\w*):)?[a-z]+\d?\] "
    r"(?:\[pid [\w :]+\] (?:[\w.]+\(\d+\): )?(?:\([\w -]+\)[^:\[\]]*: )?"
    r"\[(?:client|(?P<remote>remote)) (?P<client>[^ \]]+):\d+\]"
    r"|(?:[\w.]+\(\d+\): )?\[client (?P<client>[^ \]]+)\])?"
)
# Apache says `remote` for a client over HTTP/2, but these modules say it for a backend too.
_MAY_NAME_A_BACKEND = r"proxy|ssl$"

_NGINX_MARK = ", client: "
_NGINX_OF_A_CONNECTION = r"(?:[\d/]+ [\d:]+ )?\[\w+\] \d+#\d+: \*\d+ "
_NGINX = (
    r"(?:(?P<time>\d{4}/\d\d/\d\d [\d:]+) )?\[\w+\] \d+#\d+: "
    rf"(?:\*\d+ .*?{_NGINX_MARK}(?P<client>[^ ,]+), server: [^ ,]*"
    r'(?:, request: "(?P<request>[^"]*)(?:"(?:, \w+: "[^"]*")*?, host: "(?P<host>[^"]*))?'
    r'(?:.*?, referrer: "(?P<referrer>.*)"$)?)?)?'
)
# nginx cuts a line at 2,048 bytes, and a long message pushes the true client out.
_NGINX_SURELY_WHOLE = 2000

# Only these messages always end with the client. Others may end with a visitor's text.
_LIGHTTPD = (
    r"(?:(?P<time>\d{4}-\d\d-\d\d [\d:.]*\d):? )?\((?:[\w./-]*/)?(?:mod|http)_auth\.c\.\d+\) "
    r"(?:password doesn't match for (?:.*? username: (?P<user_name>.*?)|.*?)"
    r"|digest: auth failed(?: for +(?P<user_name>.*?) ?:)?.*?|get_password failed.*?)"
    r" ?,? IP: +(?P<client>[^ ]+)$"
)


def apache(lines: pa.StringArray) -> tuple[Mask, Columns]:
    """Apache 2.2 and 2.4."""
    claimed, columns = extract(_APACHE, lines)
    if columns:
        is_remote = Spans.of(columns.pop("remote")).lengths > 0
        is_backend = is_remote & matches(_MAY_NAME_A_BACKEND, columns.pop("module"))
        columns["client"] = only(~is_backend, columns["client"])
    return claimed, columns


def nginx(lines: pa.StringArray) -> tuple[Mask, Columns]:
    """A visitor's text stands on both sides of the client, so a line must name only one."""
    claimed, columns = extract(_NGINX, lines)
    if columns:
        lines = lines.filter(claimed)
        names_one = as_mask(pc.equal(pc.count_substring(lines, _NGINX_MARK), 1))
        is_whole = Spans.of(lines).lengths < _NGINX_SURELY_WHOLE
        columns["client"] = only(names_one & is_whole, columns["client"])
        columns["request"] = filled(columns["request"])
        columns["spill"] = marks(ERROR_LOG, matches(_NGINX_OF_A_CONNECTION, lines))
        columns["forgeable"] = columns["spill"]
    return claimed, columns


def stray_nginx(lines: pa.StringArray) -> tuple[Mask, Columns]:
    """Among the lines of another format it is not read, but its newlines can still forge those."""
    claimed = matches(_NGINX_OF_A_CONNECTION, lines)
    return claimed, {"spill": marks(ERROR_LOG, claimed[claimed])}


def lighttpd(lines: pa.StringArray) -> tuple[Mask, Columns]:
    """Failed logins."""
    return extract(_LIGHTTPD, lines)
