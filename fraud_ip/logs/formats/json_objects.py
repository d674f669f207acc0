"""The members of one JSON object a row, found for all rows at once.

Only punctuation outside strings and at the object's own depth counts, so a key inside a value or a
nested object is never taken for a member. Nothing is validated: a row that is cut short or has bad
escapes still gives the members that it has, and cannot disturb the next row.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Bytes, Integers, Mask, Spans, as_mask, replace_rows
from fraud_ip.logs.escapes import QUOTE, unescape, unescaped_quotes
from fraud_ip.logs.patterns import matches, only

_COLON, _COMMA, _OPEN, _CLOSE = b":,{}"
_SQUARE_TO_CURLY = np.uint8(0x20)
_WHOLE_VALUE = r'(?:".*"|\[\s*".*"\s*\]|[^"\[].*)$'


class Objects:
    """Rows of text that each start with `{`, or are null."""

    def __init__(self, text: pa.StringArray) -> None:
        self._count = len(text)
        self._nested: dict[str, Objects | None] = {}
        # A null row may still hold bytes, whose punctuation must not be counted.
        spans = Spans.of(text.fill_null("")).packed()
        places, marks, rows = _own_punctuation(spans)
        # The last value of a row that is cut short runs to the row's end.
        following = np.minimum(np.append(places[1:], len(spans.data)), spans.ends[rows])
        colons = np.flatnonzero(marks == _COLON)
        keys = Spans(spans.data, places[colons - 1] + 1, places[colons]).text()
        distinct = pc.ascii_trim_whitespace(keys).dictionary_encode()
        self._keys, self._key_numbers = distinct.dictionary, distinct.indices.to_numpy()
        self._rows = rows[colons]
        self._values = Spans(spans.data, places[colons] + 1, following[colons])

    def first_of(self, paths: tuple[str, ...]) -> pa.StringArray | None:
        """Each row's raw value at the first dotted path that it has; None if no row has any."""
        heads = {path.partition(".")[0] for path in paths}
        quoted = pa.array([f'"{key}"' for key in heads.union(paths)])
        present = set(quoted.filter(pc.is_in(quoted, self._keys)).to_pylist())
        found = []
        for path in paths:
            head, _, rest = path.partition(".")
            if f'"{path}"' in present:
                found.append(self._member(path))
            if rest and f'"{head}"' in present and (nested := self._object(head)):
                found.append(nested.first_of((rest,)))
        values = [value for value in found if value is not None]
        return pc.coalesce(*values) if values else None

    def _member(self, key: str) -> pa.StringArray:
        """The key's value in each row. Of duplicates the first counts: a forged one comes later."""
        members = np.flatnonzero(self._key_numbers == self._keys.index(f'"{key}"').as_py())
        members = members[np.diff(self._rows[members], prepend=-1) > 0]
        spans = Spans(self._values.data, self._values.starts[members], self._values.ends[members])
        values = pc.ascii_trim_whitespace(spans.text())
        values = only(~as_mask(pc.equal(values, "null")), values)
        return replace_rows(pa.nulls(self._count, pa.string()), self._rows[members], values)

    def _object(self, key: str) -> "Objects | None":
        if key not in self._nested:
            values = self._member(key)
            is_object = as_mask(pc.starts_with(values, "{"))
            self._nested[key] = Objects(only(is_object, values)) if is_object.any() else None
        return self._nested[key]


def as_text(values: pa.StringArray) -> pa.StringArray:
    """Raw values as text: strings decoded, lists of strings joined by commas, objects null."""
    lists = np.flatnonzero(as_mask(pc.starts_with(values, "[")))
    if len(lists):
        items = pc.ascii_trim(values.take(lists), "[] \t")
        values = replace_rows(values, lists, pc.replace_substring_regex(items, r'"\s*,\s*"', ", "))
    spans = Spans.of(values)
    if len(spans.data) == 0:
        return values
    first = spans.data.take(spans.starts, mode="clip")
    is_string = (first == QUOTE) & (spans.lengths > 0)
    is_closed = is_string & (spans.lengths > 1) & (spans.data[spans.ends - 1] == QUOTE)
    inside = Spans(spans.data, spans.starts + is_string, spans.ends - is_closed)
    return unescape(inside.text((spans.lengths > 0) & (first != _OPEN)))


def whole_values(values: pa.StringArray) -> pa.StringArray:
    """Null for each string or list that is cut short."""
    return only(matches(_WHOLE_VALUE, values), values)


def _own_punctuation(spans: Spans) -> tuple[Integers, Bytes, Integers]:
    """The place, byte and row of each outermost object's braces, commas and colons."""
    data = spans.data
    curly = data | _SQUARE_TO_CURLY
    is_mark = (data == _COLON) | (data == _COMMA) | (curly == _OPEN) | (curly == _CLOSE)
    places = np.flatnonzero(is_mark | unescaped_quotes(spans))
    marks = data[places]
    firsts = places.searchsorted(spans.starts)

    is_quote = marks == QUOTE
    outside = np.flatnonzero((_running_totals(is_quote, firsts) & 1 == 0) & ~is_quote)
    places, marks, firsts = places[outside], marks[outside], outside.searchsorted(firsts)

    opens, closes = marks | _SQUARE_TO_CURLY == _OPEN, marks | _SQUARE_TO_CURLY == _CLOSE
    depths = _running_totals(opens.view(np.int8) - closes.view(np.int8), firsts) + closes
    # An unquoted time or address has colons of its own.
    repeats_colon = (marks == _COLON) & (np.roll(marks, 1) == _COLON)
    own = np.flatnonzero((depths == 1) & ~repeats_colon)
    counts = np.diff(own.searchsorted(firsts), append=len(own))
    return places[own], marks[own], np.repeat(np.arange(len(firsts)), counts)


def _running_totals(steps: Integers | Mask, firsts: Integers) -> Integers:
    """Cumulative sums that start again at each row's first step."""
    totals = np.cumsum(steps, dtype=np.int32)
    before = np.append(np.int32(0), totals)[firsts]
    running: Integers = totals - np.repeat(before, np.diff(firsts, append=len(totals)))
    return running
