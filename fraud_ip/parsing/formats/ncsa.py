"""The common log format and its relatives.

    [VHOST] CLIENT IDENT USER [TIME] ["HOST"] "REQUEST" STATUS BYTES ["REFERRER" "AGENT" ["XFF"]]

A visitor chooses USER, which may hold spaces, brackets and addresses, but no bare quote. So the
client is what stands before the first lone `-`, and the time is the last one before the first
quote. The quoted fields are found by counting quotes.
"""

import re
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Mask, Spans, as_mask, bytes_at, only, replace_rows, windows
from fraud_ip.parsing.fields import first_of
from fraud_ip.parsing.text.delimiters import Delimiters, first_spaces
from fraud_ip.parsing.text.escapes import bare_quotes, unescape
from fraud_ip.parsing.text.patterns import (
    ADDRESS,
    BARE_ADDRESS,
    DOTTED_NAME,
    ESCAPED,
    PORT,
    Columns,
    consists_of,
    extract,
    filled,
    kept,
    matches,
)

_HOP = r"[\w.:%\[\]-]+"
_IS_HOP = np.array([bool(re.fullmatch(_HOP.encode(), bytes([byte]))) for byte in range(256)])
# Each byte after a plain line's client lies between these two, which are padded to 64-bit words.
_LOWEST = b' - - [00/Aaa/0000:00:00:00 +0000] "'
_HIGHEST = b' - - [99/Zzz/9999:99:99:99 -9999] "'
_LOW = np.frombuffer(_LOWEST.ljust(40, b"\0"), np.uint8)
_RANGE = np.frombuffer(_HIGHEST.ljust(40, b"\xff"), np.uint8) - _LOW

_USUAL = rf'{_HOP}(?: {BARE_ADDRESS})? - [^ "\\]+ \[\d+[/-][^\[\]" ]* [^\[\]" ]*\] "'
_USUAL_SPACES = 5

_EARLIER_HOPS = r'(?:[^ "]*, ?)*'
_HOST_NAME = rf"[\w.-]+\.[A-Za-z]+{PORT}"
_STAMP = r'\d+[/-][^\[\]"]*'
# A time that is cut short may have lost its zone, so it is not read.
_TIME = rf"\[(?:(?P<time>{_STAMP})\]|{_STAMP}$)"
_THEN_HOST = rf'(?: (?P<later_host>{_HOST_NAME}) ")?'
# Apache writes an empty user name as "".
_USER_AND_TIME = rf'(?:"" )?(?P<user_name>{ESCAPED}*){_TIME}{_THEN_HOST}'
_COMMON = (
    # A host name after the client, and not before it.
    rf"(?P<client>{BARE_ADDRESS}) (?P<host>{_HOST_NAME}) (?:- )?{_USER_AND_TIME}"
    # An ident that looks like an address, where a virtual host would leave no room for the user.
    rf'|(?P<client>{ADDRESS}) [^ "]+ - {_TIME} "'
    rf"|(?:(?P<client>{_EARLIER_HOPS}{_HOP})"
    rf'|(?P<host>[^ "]+) (?P<client>{_EARLIER_HOPS}(?:{ADDRESS}|{DOTTED_NAME}|localhost)))'
    rf" - (?:{_USER_AND_TIME}|-(?: \[| ?$))"
)

_COMMA_FORM = (
    rf"(?P<client>{_HOP}), ?-, ?(?P<user_name>{ESCAPED}*?)(?:, ?)?"
    r'\[?(?P<time>\d\d?/[^/ ,]+/\d{4}:[\d:]+, ?[+-]\d{4})\]?(?:, ?"|,?$)'
)

_WORD_BUT_NO_DASH = r'(?:[^ "-][^ "]*|-[^ "]+)'
_DAMAGED = (
    # A forwarded chain whose first hops are a visitor's free text.
    rf'(?P<client>(?:{_WORD_BUT_NO_DASH} +)*[^ "]*, ?{ADDRESS}) - {_USER_AND_TIME}'
    # An ident.
    rf'|(?P<client>{DOTTED_NAME}|{ADDRESS}) \w+ (?P<user_name>[^ "]+) {_TIME}'
    # A virtual host and an address, with no time.
    rf"|(?P<host>{DOTTED_NAME}) (?P<client>{ADDRESS}) -(?: |$)"
    # An address, whatever follows it.
    rf'|(?P<client>(?:{ADDRESS}, ?)*{ADDRESS})(?:[\s,](?:(?:"" )?{ESCAPED}*{_TIME})?|$)'
)

_STATUS = r" +(?:\d{3}|-)(?: |$)"
_SPACE = ord(" ")
_NUMBERS = r" +(?P<status>\d{3}|-)(?: +\+?(?P<bytes_sent>\d+|-))?(?: |$)"
_ONLY_NUMBERS = r" +(?:\d+|-) +\+?(?:\d+|-) +$"
_MOST_FIELDS_BEFORE_REQUEST = 2


def plain(lines: pa.StringArray) -> tuple[Mask, Columns]:
    """`CLIENT - - [TIME] "`, which most logs consist of. After the client all is at fixed offsets.

    No user name can fake this shape, because servers escape its quotes.
    """
    spans = Spans.of(lines)
    ends = first_spaces(spans)
    outside = (windows(spans.data, ends, len(_LOW)) - _LOW > _RANGE).view(np.uint64)
    claimed = reduce(np.bitwise_or, outside.T) == 0  # numpy is slow along a short axis
    claimed &= (ends > spans.starts) & (ends + len(_LOWEST) <= spans.ends)
    if not claimed.any():
        return claimed, {}
    clients = Spans(spans.data, spans.starts, ends).text(claimed)
    claimed &= consists_of(_IS_HOP, clients)
    starts = ends[claimed] + _LOWEST.index(b"[") + 1
    times = Spans(spans.data, starts, ends[claimed] + _LOWEST.index(b"]")).text()
    columns = {"client": kept(claimed, clients), "time": times}
    return claimed, _with_quoted_fields(columns, _quotes(kept(claimed, lines)))


def usual(lines: pa.StringArray) -> tuple[Mask, Columns]:
    """The lines of `common` that can be cut at their spaces: also with a host or a user."""
    claimed = matches(_USUAL, lines)
    if not claimed.any():
        return claimed, {}
    quotes = _quotes(kept(claimed, lines))
    spaces = Delimiters.of(quotes.before(0).text(), " ")
    first, hosts = spaces.before(0), spaces.counts - _USUAL_SPACES
    clients, columns = first, {}
    if hosts.any():
        starts = np.where(hosts, first.ends + 1, first.starts)
        clients = Spans(first.data, starts, spaces.place(hosts))
        columns["host"] = first.text(hosts > 0)
        spaces.skip(hosts)
    brackets = spaces.after(2, 4)
    columns["client"], columns["user_name"] = clients.text(), spaces.after(1).text()
    columns["time"] = Spans(brackets.data, brackets.starts + 1, brackets.ends - 1).text()
    return claimed, _with_quoted_fields(columns, quotes)


def common(lines: pa.StringArray) -> tuple[Mask, Columns]:
    """Common and combined lines, also with a virtual host or a forwarded chain first."""
    claimed, columns = extract(_COMMON, lines)
    return claimed, columns and _finished(columns, kept(claimed, lines))


def peer_first(lines: pa.StringArray) -> tuple[Mask, Columns]:
    """The lines of `common` that start with their client."""
    claimed = matches(f"{ADDRESS} - ", lines)
    claimed[claimed], columns = first_of((usual, common), kept(claimed, lines))
    return claimed, columns


def host_first(lines: pa.StringArray) -> tuple[Mask, Columns]:
    """The lines of `usual` that start with a virtual host."""
    claimed = matches(f"{_HOP} {BARE_ADDRESS} - ", lines)
    claimed[claimed], columns = usual(kept(claimed, lines))
    return claimed, columns


def comma_form(lines: pa.StringArray) -> tuple[Mask, Columns]:
    """A common or combined line with a comma before each space, and no brackets."""
    claimed, columns = extract(_COMMA_FORM, lines)
    if not columns:
        return claimed, {}
    columns["user_name"] = pc.replace_substring(columns["user_name"], ", ", " ")
    return claimed, _finished(columns, pc.replace_substring(kept(claimed, lines), ", ", " "))


def damaged(lines: pa.StringArray) -> tuple[Mask, Columns]:
    """A line that starts with a client but is not in shape."""
    claimed, columns = extract(_DAMAGED, lines)
    return claimed, columns and _finished(columns, kept(claimed, lines))


def _finished(columns: Columns, lines: pa.StringArray) -> Columns:
    columns["user_name"] = unescape(pc.ascii_rtrim(columns["user_name"], " "))
    if "host" in columns:
        columns["host"] = pc.coalesce(filled(columns["host"]), filled(columns.pop("later_host")))
    quotes = _quotes(lines)
    is_empty_user = windows(quotes.spans.data, quotes.place(0), 4).view("S4").ravel() == b'"" ['
    quotes.skip(2 * is_empty_user)
    return _with_quoted_fields(columns, quotes)


def _quotes(lines: pa.StringArray) -> Delimiters:
    spans = Spans.of(lines).packed()
    return Delimiters(spans, bare_quotes(spans))


def _with_quoted_fields(columns: Columns, quotes: Delimiters) -> Columns:
    numbers = _Numbers(quotes.after(1).text())
    if (hosts := _skip_to_request(quotes, numbers.are_usual)) is not None:
        columns["host"] = pc.coalesce(columns.get("host", hosts), hosts)
        numbers = _Numbers(quotes.after(1).text())
    columns["status"], columns["bytes_sent"] = numbers.statuses, numbers.sizes
    has_referrer = numbers.are_all

    def follows_a_space(number: int) -> Mask:
        adjacent: Mask = quotes.place(number) - quotes.place(number - 1) == 2
        return adjacent

    has_agent = has_referrer & follows_a_space(4)
    if (has_more := quotes.counts > 7).any():
        columns["forwarded"] = quotes.after(6).text(has_more & has_agent & follows_a_space(6))
        columns["guessed"] = columns["forwarded"]
    return columns | {
        "request": unescape(quotes.after(0).text()),
        "referrer": unescape(quotes.after(2).text(has_referrer)),
        "user_agent": unescape(quotes.after(4).text(has_agent)),
    }


def _skip_to_request(quotes: Delimiters, is_settled: Mask) -> pa.StringArray | None:
    """Make the request, which a status follows, the first quoted field. Give a host before it."""
    if is_settled.all():
        return None
    skipped = np.zeros(len(is_settled), np.intp)
    unsettled = ~is_settled
    for count in range(_MOST_FIELDS_BEFORE_REQUEST + 1):
        is_request = matches(_STATUS, quotes.after(2 * count + 1).text(unsettled))
        skipped[is_request] = count
        unsettled &= ~is_request
    if not skipped.any():
        return None
    hosts = [quotes.after(2 * n).text(skipped > n) for n in range(_MOST_FIELDS_BEFORE_REQUEST)]
    quotes.skip(2 * skipped)
    return pc.coalesce(*(only(matches(f"{_HOST_NAME}$", host), host) for host in hosts))


class _Numbers:
    """The status and the size, from the text between the request and the next quote."""

    def __init__(self, text: pa.StringArray) -> None:
        spans = Spans.of(text)
        data, starts = spans.data, spans.starts
        #: Whether nothing else stands there.
        self.are_all = spans.last_bytes() == _SPACE
        ends = spans.ends - self.are_all
        fits = (ends - starts > 5) & (spans.first_bytes() == _SPACE)
        fits &= bytes_at(data, starts + 4) == _SPACE
        self.statuses = Spans(data, starts + fits, starts + 4 * fits).text()
        self.sizes = Spans(data, starts + 5 * fits, np.where(fits, ends, starts)).text()
        is_dash = (ends - starts == 6) & (bytes_at(data, starts + 5) == ord("-"))
        #: Whether it is like ` 200 5 `.
        self.are_usual = as_mask(pc.ascii_is_decimal(self.statuses))
        self.are_usual &= as_mask(pc.ascii_is_decimal(self.sizes)) | is_dash
        if len(rows := np.flatnonzero(~self.are_usual)):
            others = text.take(rows)
            self.are_all[rows] = matches(_ONLY_NUMBERS, others)
            _, found = extract(f"(?:{_NUMBERS})?", others)
            self.statuses = replace_rows(self.statuses, rows, found["status"])
            self.sizes = replace_rows(self.sizes, rows, found["bytes_sent"])
