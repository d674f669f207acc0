"""Error-log lines that name a client. Their message is full of a visitor's text."""

import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Mask, Spans, as_mask
from fraud_ip.logs.fields import REQUEST, Wanted
from fraud_ip.logs.patterns import Columns, extract, only

# The client comes before the message, after at most a source position and a system error.
# Apache 2.4, which writes a process id, always adds the port; 2.2 never does.
_APACHE = (
    r"(?:\[(?P<time>\w+ \w+ +\d+ [\d:.]+ \d{4})\] )?\[\w*:?[a-z]+\d?\] "
    r"(?:\[pid [\w :]+\] (?:[\w.]+\(\d+\): )?(?:\([\w -]+\)[^:\[\]]*: )?"
    r"\[client (?P<client>[^ \]]+):\d+\]"
    r"|(?:[\w.]+\(\d+\): )?\[client (?P<client>[^ \]]+)\])?"
)

_NGINX_MARK = ", client: "
_NGINX = (
    r"(?P<time>\d{4}/\d\d/\d\d [\d:]+) \[\w+\] \d+#\d+: "
    rf"(?:\*\d+ .*?{_NGINX_MARK}(?P<client>[^ ,]+), server: [^ ,]*)?"
)
_NGINX_REQUEST = r'(?:, request: "(?P<request>[^"]*)(?:.*?, referrer: "(?P<referrer>.*)"$)?)?'
# nginx cuts a line at 2,048 bytes, and a long message pushes the true client out.
_NGINX_SURELY_WHOLE = 2000


def apache(lines: pa.StringArray, wanted: Wanted) -> tuple[Mask, Columns]:
    """Apache 2.2 and 2.4."""
    return extract(_APACHE, lines, wanted)


def nginx(lines: pa.StringArray, wanted: Wanted) -> tuple[Mask, Columns]:
    """A visitor's text stands on both sides of the client, so a line must name only one."""
    claimed, columns = extract(_NGINX + (_NGINX_REQUEST if wanted & REQUEST else ""), lines, wanted)
    if "client" in columns:
        lines = lines.filter(claimed)
        names_one = as_mask(pc.equal(pc.count_substring(lines, _NGINX_MARK), 1))
        is_whole = Spans.of(lines).lengths < _NGINX_SURELY_WHOLE
        columns["client"] = only(names_one & is_whole, columns["client"])
    return claimed, columns
