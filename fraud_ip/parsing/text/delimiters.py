"""Cutting every row of an array at a delimiter, which is many times faster than capturing."""

import numpy as np
import pyarrow as pa

from fraud_ip.base.arrays import Integers, Spans, bit_rows, find, windows

_SPACE = ord(" ")
_NEAR, _FAR = 16, 64


def first_spaces(spans: Spans) -> Integers:
    """Where each row has its first space, or its end if that is not within 64 bytes."""
    spaces = bit_rows(windows(spans.data, spans.starts, _NEAR) == _SPACE)
    places = spans.starts + np.bitwise_count(~spaces & (spaces - np.uint16(1)))
    if len(far := np.flatnonzero(spaces == 0)):
        found = windows(spans.data, spans.starts[far], _FAR) == _SPACE
        starts, ends = spans.starts[far], spans.ends[far]
        places[far] = np.where(found.any(axis=1), starts + found.argmax(axis=1), ends)
    within: Integers = np.minimum(places, spans.ends)
    return within


def last_spaces(spans: Spans) -> Integers:
    """Where each row has its last space within 16 bytes of its end, or else -1 from its start."""
    starts = np.maximum(spans.ends - _NEAR, spans.starts)
    spaces = bit_rows(windows(spans.data, starts, _NEAR) == _SPACE) & (1 << spans.ends - starts) - 1
    return np.where(spaces > 0, starts + np.frexp(spaces.astype(np.float32))[1], spans.starts) - 1


class Delimiters:
    """The places of a delimiter in packed spans. Within each row they are numbered from 0."""

    def __init__(self, spans: Spans, places: Integers) -> None:
        self.spans = spans
        self._places = np.append(places, len(spans.data))
        self._first = places.searchsorted(spans.starts)
        self._end = np.append(self._first[1:], len(places))

    @classmethod
    def of(cls, text: pa.StringArray, delimiter: str) -> "Delimiters":
        spans = Spans.of(text).packed()
        return cls(spans, find(spans.data, ord(delimiter)))

    @property
    def counts(self) -> Integers:
        """How many each row has. For a null row that may be any number."""
        return self._end - self._first

    def skip(self, counts: Integers) -> None:
        """Leave out each row's first few."""
        self._first = self._first + counts

    def place(self, number: int | Integers) -> Integers:
        """Where the delimiter is, or the end of a row that does not have it."""
        places = self._places.take(self._first + number, mode="clip")
        within: Integers = np.minimum(places, self.spans.ends)
        return within

    def before(self, number: int | Integers) -> Spans:
        """All of the row up to the delimiter."""
        return Spans(self.spans.data, self.spans.starts, self.place(number))

    def after(self, number: int | Integers, last: int | Integers | None = None) -> Spans:
        """From the delimiter to the next one or to `last`, or to the end of a row without it."""
        ends = self.place(number + 1 if last is None else last)
        return Spans(self.spans.data, np.minimum(self.place(number) + 1, ends), ends)
