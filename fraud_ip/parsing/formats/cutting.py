"""The quick way to read a template: each value ends at the next byte that could end it.

That is a guess, since a value may hold such a byte. So each cut is marked with a byte that UTF-8
never has, and the template's pattern, with the marks in it, must then match. Matching is many times
faster than capturing. A line that does not match is left to the regular expression.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fraud_ip.base.arrays import Integers, Mask, Spans, find, text_from
from fraud_ip.parsing.text.escapes import QUOTE, bare_quotes
from fraud_ip.parsing.text.patterns import Columns, literal, matches

_MARK = 0xFF


@dataclass(frozen=True)
class Cut:
    """A value, and the text after it, which only the last may lack."""

    field: str | None
    shape: str
    after: str


class Cutter:
    def __init__(self, start: str, cuts: Sequence[Cut], end: str, has_backslashes: bool) -> None:
        self._start, self._has_backslashes = start.encode(), has_backslashes
        self._cuts = [(cut.field, cut.after.encode()) for cut in cuts]
        marked = (after and bytes([_MARK]) + after[1:] for _, after in self._cuts)
        steps = (cut.shape + literal(after) for cut, after in zip(cuts, marked, strict=True))
        self._pattern = literal(self._start) + "".join(steps) + end

    def __call__(self, lines: pa.StringArray) -> tuple[Mask, Columns]:
        spans = Spans.of(lines).packed()
        delimiters = {after[0] for _, after in self._cuts if after}
        places = {delimiter: self._places(spans, delimiter) for delimiter in delimiters}
        marked = spans.data.copy()
        starts, values = spans.starts + len(self._start), {}
        numbers, previous = starts, b""
        for field, after in self._cuts:
            ends = spans.ends
            if after:
                following = places[after[0]]
                if previous[:1] == after[:1]:
                    numbers = numbers + previous.count(after[0])
                else:
                    numbers = following.searchsorted(starts)
                ends, previous = following.take(numbers, mode="clip"), after
                marked[ends[ends < spans.ends]] = _MARK
            if field:
                values[field] = starts, ends
            starts = ends + len(after)
        claimed = matches(self._pattern, text_from(marked, spans.starts))
        return claimed, {
            field: Spans(spans.data, starts[claimed], ends[claimed]).text()
            for field, (starts, ends) in values.items()
        }

    def _places(self, spans: Spans, delimiter: int) -> Integers:
        is_escapable = delimiter == QUOTE and self._has_backslashes
        places = bare_quotes(spans) if is_escapable else find(spans.data, delimiter)
        return np.append(places, len(spans.data))
