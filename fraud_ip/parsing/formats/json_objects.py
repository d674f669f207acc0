"""The members of one JSON object a row, found for all rows at once.

Only strings and brackets at the object's own depth count, so a key inside a value or a nested
object is never taken for a member. Nothing is validated: a row that is cut short or has bad escapes
still gives the members that it has, and cannot disturb the next row.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Bytes, Integers, Mask, Spans, bytes_at, only, replace_rows
from fraud_ip.parsing.formats.json_structure import structure_of
from fraud_ip.parsing.text.escapes import QUOTE, unescape
from fraud_ip.parsing.text.patterns import matches

_COLON, _OPEN, _LIST, _SPACE = b":{[ "
# AWS writes headers as [{"name": ..., "value": ...}, ...]. These make an object of that.
_NAMED_VALUES = r'\[\s*\{\s*"name"\s*:'
_TO_OBJECT = {f"^{_NAMED_VALUES}": "{", r'\}\s*,\s*\{\s*"name"\s*:': ",", r',\s*"value"\s*:': ":"}


class Vocabulary:
    """The keys worth finding. A dot in a path leads into an object, or is part of a key."""

    def __init__(self, paths: Iterable[str]) -> None:
        keys = {
            ".".join(parts[first:end])
            for parts in (path.split(".") for path in paths)
            for first in range(len(parts))
            for end in (first + 1, len(parts))
        }
        self.keys = sorted(keys)
        self.array = pa.array(self.keys, pa.string())


@dataclass(frozen=True)
class _Values:
    """One key's value in each row. A string's span lies inside its quotes."""

    spans: Spans
    #: The value's first byte, which is zero where the row lacks the key.
    kinds: Bytes
    is_cut_short: Mask


class Objects:
    """Rows of text that each start with `{`, or are empty."""

    def __init__(self, text: pa.StringArray, wanted: Vocabulary, fold_case: bool = False) -> None:
        self._wanted = wanted
        self._nested: dict[str, list[Objects]] = {}
        self._spans = spans = Spans.of(text).packed()
        self._strings = strings = structure_of(spans)
        colons = _skip_blanks(spans.data, strings.closes + 1)
        is_key = (bytes_at(spans.data, colons) == _COLON) & (colons < spans.ends[strings.rows])
        self._keys = keys = np.flatnonzero(is_key)
        self._colons = colons
        names = Spans(spans.data, strings.opens[keys] + 1, strings.closes[keys]).text()
        numbers = pc.index_in(pc.ascii_lower(names) if fold_case else names, wanted.array)
        self._numbers = numbers.fill_null(len(wanted.keys)).to_numpy()
        counts = np.bincount(self._numbers, minlength=len(wanted.keys) + 1)[:-1]
        self._present = {wanted.keys[number]: number for number in np.flatnonzero(counts)}

    def __len__(self) -> int:
        return len(self._spans.starts)

    def text(self, paths: Iterable[str], whole: bool = False) -> pa.StringArray | None:
        """Each row's value at the first path that it has; None if no row has any.

        A string is decoded, a list's strings are joined by commas, and an object does not count.
        With `whole`, neither does a value that is cut short.
        """
        return _first(_text(values, whole) for values in self._at(paths))

    def lines(self, paths: Iterable[str]) -> pa.StringArray | None:
        """The same, but an object counts, as it is written."""
        return _first(
            text
            for values in self._at(paths)
            for text in (_text(values, whole=False), values.spans.text(values.kinds == _OPEN))
        )

    def has(self, paths: Iterable[str]) -> Mask:
        """Which rows have any of the paths."""
        found = np.zeros(len(self), np.bool_)
        for values in self._at(paths):
            found |= values.kinds > 0
        return found

    def _at(self, paths: Iterable[str]) -> Iterable[_Values]:
        for path in paths:
            head, _, rest = path.partition(".")
            if path in self._present:
                yield self._member(path)
            if rest and head in self._present:
                for nested in self._objects(head):
                    yield from nested._at([rest])

    def _member(self, key: str) -> _Values:
        """Of duplicates the first counts: a forged one comes later."""
        strings, data = self._strings, self._spans.data
        members = self._keys[self._numbers == self._present[key]]
        members = members[np.diff(strings.rows[members], prepend=-1) > 0]
        rows = strings.rows[members]
        limits = strings.object_ends[rows]
        starts = np.minimum(_skip_blanks(data, self._colons[members] + 1), limits)
        kinds = bytes_at(data, starts) * (starts < limits)
        is_string = kinds == QUOTE
        # A string value is the object's next string, and any other value ends before that.
        following = np.minimum(members + 1, len(strings.rows) - 1)
        ends = np.where(is_string, strings.closes[following], strings.opens[following])
        ends = np.where(following > members, np.minimum(ends, limits), limits)
        found = np.zeros((2, len(self)), np.intp)
        found[0, rows], found[1, rows] = starts + is_string, ends
        all_kinds = np.zeros(len(self), np.uint8)
        all_kinds[rows] = kinds
        return _Values(Spans(data, *found), all_kinds, found[1] == self._spans.ends)

    def _objects(self, key: str) -> "list[Objects]":
        if key not in self._nested:
            values, self._nested[key] = self._member(key), []
            if (is_object := values.kinds == _OPEN).any():
                self._nested[key].append(Objects(values.spans.text(is_object), self._wanted))
            if (is_list := values.kinds == _LIST).any():
                self._nested[key] += self._headers(values.spans.text(is_list))
        return self._nested[key]

    def _headers(self, lists: pa.StringArray) -> "list[Objects]":
        if not (is_headers := matches(_NAMED_VALUES, lists)).any():
            return []
        headers = only(is_headers, lists).fill_null("")
        for pattern, replacement in _TO_OBJECT.items():
            headers = pc.replace_substring_regex(headers, pattern, replacement)
        return [Objects(headers, self._wanted, fold_case=True)]


def _first(choices: Iterable[pa.StringArray]) -> pa.StringArray | None:
    found = None
    for text in choices:
        found = text if found is None else pc.coalesce(found, text)
        if found.null_count == 0:
            break
    return found


def _text(values: _Values, whole: bool) -> pa.StringArray:
    kinds = values.kinds
    present = (kinds > 0) & (kinds != _OPEN) & (kinds != ord("n"))
    if whole:
        present &= ~values.is_cut_short
    text = values.spans.text(present)
    if len(rows := np.flatnonzero(present & (kinds != QUOTE))):
        bare = pc.ascii_rtrim(text.take(rows), ", \t\r\n")
        if len(lists := np.flatnonzero(kinds[rows] == _LIST)):
            bare = replace_rows(bare, lists, _items(bare.take(lists)))
        text = replace_rows(text, rows, bare)
    return unescape(text)


def _items(lists: pa.StringArray) -> pa.StringArray:
    """The strings of each list, with commas between them."""
    spans = Spans.of(pc.ascii_trim(lists, "[] \t"))
    starts = spans.starts + (spans.first_bytes() == QUOTE)
    ends = np.maximum(spans.ends - (spans.last_bytes() == QUOTE), starts)
    return pc.replace_substring_regex(Spans(spans.data, starts, ends).text(), r'"\s*,\s*"', ", ")


def _skip_blanks(data: Bytes, places: Integers) -> Integers:
    """The first place, from each on, that holds no blank."""
    for _ in range(2):
        is_blank = bytes_at(data, places) <= _SPACE
        if not is_blank.any():
            return places
        places = places + is_blank
    others = np.append(np.flatnonzero(data > _SPACE), len(data))
    return others.take(others.searchsorted(places), mode="clip")
