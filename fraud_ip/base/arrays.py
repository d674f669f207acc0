"""Helpers for Arrow arrays, chiefly to see their bytes as numpy does, with no copy."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Integers = NDArray[np.integer[Any]]

_BYTES_IN_CACHE = 2**20


@dataclass(frozen=True)
class Spans:
    """Row `i` is `data[starts[i]:ends[i]]`. A null row is empty, but may leave a gap of bytes."""

    data: Bytes
    starts: Integers
    ends: Integers

    @classmethod
    def of(cls, text: pa.Array) -> "Spans":
        """View a string or binary array, which may be a slice."""
        if isinstance(text, pa.ChunkedArray):
            text = text.combine_chunks()
        if len(text) == 0:
            return cls(np.empty(0, np.uint8), np.empty(0, np.intp), np.empty(0, np.intp))
        _, offsets, data = text.buffers()
        width = np.int64 if text.type in (pa.large_string(), pa.large_binary()) else np.int32
        bounds = np.frombuffer(offsets, width, text.offset + len(text) + 1)[text.offset :]
        bounds = bounds.astype(np.intp)
        starts, ends = bounds[:-1], bounds[1:]
        if text.null_count:
            ends = np.where(as_mask(text.is_valid()), ends, starts)
        return cls(np.frombuffer(data or b"", np.uint8), starts, ends)

    @property
    def lengths(self) -> Integers:
        return self.ends - self.starts

    def first_bytes(self) -> Bytes:
        """Each row's first byte, which is zero for an empty row."""
        return bytes_at(self.data, self.starts) * (self.ends > self.starts)

    def last_bytes(self) -> Bytes:
        return bytes_at(self.data, self.ends - 1) * (self.ends > self.starts)

    def text(self, present: Mask | None = None) -> pa.StringArray:
        """Copy ascending spans into an array, with null for each row that is not `present`."""
        if (self.ends < self.starts).any():
            raise ValueError("a span ends before it starts")  # Arrow would copy wild memory.
        count = len(self.starts)
        bounds = np.zeros(2 * count + 1, np.int32)
        bounds[1::2] = self.starts
        bounds[2::2] = self.ends if present is None else np.where(present, self.ends, self.starts)
        gaps_and_spans = pa.StringArray.from_buffers(
            2 * count, pa.py_buffer(bounds), pa.py_buffer(self.data)
        )
        text = pc.take(
            gaps_and_spans, np.arange(1, 2 * count, 2, dtype=np.int32), boundscheck=False
        )
        return text if present is None else only(present, text)

    def packed(self) -> "Spans":
        """The same rows, over only that part of the data in which they lie."""
        if len(self.starts) == 0:
            return self
        first = self.starts[0]
        return Spans(self.data[first : self.ends[-1]], self.starts - first, self.ends - first)


def only(keep: Mask, text: pa.StringArray) -> pa.StringArray:
    """The text, with null in each row that is not to be kept. Its bytes are not copied."""
    if keep.all():
        return text
    if text.null_count:
        keep = keep & as_mask(text.is_valid())
    _, offsets, data = text.buffers()
    validity = pa.py_buffer(np.packbits(keep, bitorder="little"))
    return pa.Array.from_buffers(text.type, len(text), [validity, offsets[4 * text.offset :], data])


def find(data: Bytes, wanted: int | Callable[[Bytes], Mask]) -> Integers:
    """Where a byte is, or those that pass a test. It goes by blocks that fit in the cache."""
    found: list[Integers] = [np.empty(0, np.intp)]
    for start in range(0, len(data), _BYTES_IN_CACHE):
        block = data[start : start + _BYTES_IN_CACHE]
        if (is_found := wanted(block) if callable(wanted) else block == wanted).any():
            found.append(is_found.nonzero()[0] + start)
    return np.concatenate(found)


def text_from(data: Bytes, starts: Integers) -> pa.StringArray:
    """Rows that each run to the start of the next, with no copy."""
    bounds = np.append(starts, len(data)).astype(np.int32)
    return pa.StringArray.from_buffers(len(starts), pa.py_buffer(bounds), pa.py_buffer(data))


def bytes_at(data: Bytes, places: Integers) -> Bytes:
    """The byte at each place. A place outside the data gives any byte."""
    return data.take(places, mode="clip") if len(data) else np.zeros(len(places), np.uint8)


def windows(data: Bytes, starts: Integers, width: int) -> Bytes:
    """A row of `width` bytes from each start. Bytes past the end of `data` are zero."""
    last = len(data) - width
    if len(starts) and starts.max() <= last:
        return _gather(data, starts, width)
    edge = max(last, 0)
    padded_end = np.concatenate([data[edge:], np.zeros(width, np.uint8)])
    if last < 0:
        return _gather(padded_end, np.minimum(starts, len(data)), width)
    rows = _gather(data, np.minimum(starts, last), width)
    late = np.flatnonzero(starts > last)
    rows[late] = _gather(padded_end, np.minimum(starts[late] - edge, width), width)
    return rows


def bit_rows(flags: Mask) -> NDArray[np.uint16]:
    """Each row of 16 flags as one number, whose lowest bit is the first flag."""
    return np.packbits(flags.ravel(), bitorder="little").view("<u2")


def _gather(data: Bytes, starts: Integers, width: int) -> Bytes:
    # One opaque item a row makes numpy copy each row at once, not byte by byte.
    items = np.ndarray((len(data) - width + 1,), f"V{width}", data, strides=(1,))
    return items[starts].view(np.uint8).reshape(-1, width)


def join_rows(pieces: pa.StringArray, choices: Integers) -> pa.StringArray:
    """For each row of the two-dimensional `choices`, the chosen pieces joined together."""
    rows, width = choices.shape
    _, offsets, data = pieces.take(choices.ravel()).buffers()
    bounds = np.frombuffer(offsets, np.int32, rows * width + 1)[::width].copy()
    return pa.StringArray.from_buffers(rows, pa.py_buffer(bounds), data)


def as_mask(flags: pa.BooleanArray) -> Mask:
    """Arrow booleans as a writable numpy mask, in which null is false."""
    if flags.null_count:
        flags = flags.fill_null(False)
    mask: Mask = flags.to_numpy(zero_copy_only=False, writable=True)
    return mask


def replace_rows(base: pa.Array, rows: Integers, values: pa.Array) -> pa.Array:
    """A copy of `base` that has `values` at the ascending positions `rows`."""
    if len(rows) == 0:
        return base
    if len(rows) == len(base):
        return values
    order = np.arange(len(base))
    order[rows] = len(base) + np.arange(len(rows))
    return pa.concat_arrays([base, values]).take(order)


def take_rows(values: pa.Array, rows: Integers) -> pa.Array:
    """The values at the ascending positions `rows`, with no copy when that is all of them."""
    return values if len(rows) == len(values) else values.take(rows)


def constant(text: str, length: int) -> pa.DictionaryArray:
    """A column with one value, which is stored once."""
    return pa.DictionaryArray.from_arrays(np.zeros(length, np.int32), pa.array([text]))


def columns_of(batch: pa.RecordBatch | pa.Table) -> dict[str, pa.Array]:
    return dict(zip(batch.schema.names, batch.columns, strict=True))


def gathered_batches(
    batches: Iterable[pa.RecordBatch], rows: int, size: int
) -> Iterator[pa.RecordBatch]:
    """Small batches joined, until they have so many rows or bytes."""
    held, held_rows, held_size = [], 0, 0
    for batch in batches:
        held.append(batch)
        held_rows, held_size = held_rows + len(batch), held_size + batch.get_total_buffer_size()
        if held_rows >= rows or held_size >= size:
            yield pa.concat_batches(held) if len(held) > 1 else batch
            held, held_rows, held_size = [], 0, 0
    if held:
        yield pa.concat_batches(held)


def starts_of(*columns: Integers) -> Integers:
    """Of the runs of equal rows."""
    differs = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return np.flatnonzero(np.append(len(columns[0]) > 0, differs))


def runs_of(starts: Integers, sizes: Integers) -> Integers:
    """So many consecutive numbers from each start, one run after the other."""
    numbers: Integers = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(
        sizes.sum()
    )
    return numbers
