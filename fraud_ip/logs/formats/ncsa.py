"""The common log format and its relatives.

    [VHOST] CLIENT IDENT USER [TIME] "REQUEST" STATUS BYTES ["REFERRER" "AGENT" ["FORWARDED"]]

A visitor chooses USER, which may hold spaces, brackets and addresses, but no bare quote. So the
client is what stands before the first lone `-`, and the time is the last one before the first
quote. The quoted fields are found by counting quotes.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Integers, Mask, Spans, replace_rows, windows
from fraud_ip.logs.escapes import unescape, unescaped_quotes
from fraud_ip.logs.fields import FORWARDED, REQUEST, Wanted
from fraud_ip.logs.patterns import (
    ADDRESS,
    BARE_ADDRESS,
    DOTTED_NAME,
    ESCAPED,
    PORT,
    Columns,
    extract,
    kept,
    matches,
)

_HOP = r"[\w.:%\[\]-]+"
_EARLIER_HOPS = r'(?:[^ "]*, ?)*'
_STAMP = r'\d+[/-][^\[\]"]*'
# A time that is cut short may have lost its zone, so it is not read.
_TIME = rf"\[(?:(?P<time>{_STAMP})\]|{_STAMP}$)"
# Apache writes an empty user name as "".
_USER_AND_TIME = rf'(?:"" )?{ESCAPED}*{_TIME}'
_COMMON = (
    # An ident that looks like an address, where a virtual host would leave no room for the user.
    rf'(?P<client>{ADDRESS}) [^ "]+ - {_TIME} "'
    # A host name after the client, and not before it.
    rf"|(?P<client>{BARE_ADDRESS}) [\w.-]+\.[A-Za-z]+{PORT} - {_USER_AND_TIME}"
    rf"|(?:(?P<client>{_EARLIER_HOPS}{_HOP})"
    rf'|[^ "]+ (?P<client>{_EARLIER_HOPS}(?:{ADDRESS}|{DOTTED_NAME}|localhost)))'
    rf" - (?:{_USER_AND_TIME}|-(?: \[| ?$))"
)

_COMMA_FORM = (
    rf"(?P<client>{_HOP}), ?-, ?{ESCAPED}*?"
    r'\[?(?P<time>\d\d?/[^/ ,]+/\d{4}:[\d:]+, ?[+-]\d{4})\]?(?:, ?"|,?$)'
)

_WORD_BUT_NO_DASH = r'(?:[^ "-][^ "]*|-[^ "]+)'
_DAMAGED = (
    # A forwarded chain whose first hops are a visitor's free text.
    rf'(?P<client>(?:{_WORD_BUT_NO_DASH} +)*[^ "]*, ?{ADDRESS}) - {_USER_AND_TIME}'
    # A host name with an ident.
    rf'|(?P<client>{DOTTED_NAME}) \w+ [^ "]+ {_TIME}'
    # A virtual host and an address, with no time.
    rf"|{DOTTED_NAME} (?P<client>{ADDRESS}) -(?: |$)"
    # An address, whatever follows it.
    rf"|(?P<client>(?:{ADDRESS}, ?)*{ADDRESS})(?:[\s,](?:{_USER_AND_TIME})?|$)"
)

_QUOTED = REQUEST | FORWARDED
_NUMBERS = r" +(?P<status>\d{3}|-)(?: +\+?(?P<bytes_sent>\d+|-))?(?: |$)"
_ONLY_NUMBERS = r" +(?:\d+|-) +\+?(?:\d+|-) +$"


def common(lines: pa.StringArray, wanted: Wanted) -> tuple[Mask, Columns]:
    """Common and combined lines, also with a virtual host or a forwarded chain first."""
    claimed, columns = extract(_COMMON, lines, wanted)
    return claimed, columns | _quoted_fields(kept(claimed, lines), wanted)


def comma_form(lines: pa.StringArray, wanted: Wanted) -> tuple[Mask, Columns]:
    """A common or combined line with a comma before each space, and no brackets."""
    claimed, columns = extract(_COMMA_FORM, lines, wanted)
    if wanted & _QUOTED:
        columns |= _quoted_fields(pc.replace_substring(kept(claimed, lines), ", ", " "), wanted)
    return claimed, columns


def damaged(lines: pa.StringArray, wanted: Wanted) -> tuple[Mask, Columns]:
    """A line that starts with a client but is not in shape."""
    claimed, columns = extract(_DAMAGED, lines, wanted)
    return claimed, columns | _quoted_fields(kept(claimed, lines), wanted)


class _Quotes:
    """The bare double quotes of each line, numbered from 0 at the one that opens the request."""

    def __init__(self, lines: pa.StringArray) -> None:
        self._spans = spans = Spans.of(lines).packed()
        self._places = np.append(np.flatnonzero(unescaped_quotes(spans)), len(spans.data))
        self._first = self._places.searchsorted(spans.starts)
        is_empty_user = windows(spans.data, self.place(0), 4).view("S4").ravel() == b'"" ['
        self._first += 2 * is_empty_user

    def place(self, number: int) -> Integers:
        """Where the quote is, or the end of a line that does not have it."""
        return np.minimum(self._places.take(self._first + number, mode="clip"), self._spans.ends)

    def has(self, number: int) -> Mask:
        return self.place(number) < self._spans.ends

    def follows_a_space(self, number: int) -> Mask:
        """Whether a single byte parts the quote from the one before."""
        adjacent: Mask = self.place(number) - self.place(number - 1) == 2
        return adjacent

    def after(self, number: int, present: Mask | None = None) -> pa.StringArray:
        """The text from the quote to the next one, or to the end of a line that is cut short."""
        ends = self.place(number + 1)
        return Spans(self._spans.data, np.minimum(self.place(number) + 1, ends), ends).text(present)


def _quoted_fields(lines: pa.StringArray, wanted: Wanted) -> Columns:
    if len(lines) == 0 or not wanted & _QUOTED:
        return {}
    quotes = _Quotes(lines)
    numbers = quotes.after(1)
    has_referrer = matches(_ONLY_NUMBERS, numbers)
    has_agent = has_referrer & quotes.follows_a_space(4)
    columns: Columns = {}
    if wanted & FORWARDED:
        columns["forwarded"] = quotes.after(
            6, has_agent & quotes.follows_a_space(6) & quotes.has(7)
        )
    if wanted & REQUEST:
        columns["request"] = unescape(quotes.after(0))
        columns["referrer"] = unescape(quotes.after(2, has_referrer))
        columns["user_agent"] = unescape(quotes.after(4, has_agent))
        readable, found = extract(_NUMBERS, numbers, wanted)
        absent = pa.nulls(len(lines), pa.string())
        for name, digits in found.items():
            columns[name] = replace_rows(absent, np.flatnonzero(readable), digits)
    return columns
