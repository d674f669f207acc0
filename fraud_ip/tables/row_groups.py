"""Cuts rows into Parquet's row groups and pages by their decoded bytes.

A visitor chooses how long a line is and how well it compresses, so neither a count of rows nor a
size on disk says how much memory a reader will need. A single row is never cut.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

#: Each Spark task holds a row group, and up to a few times its size while decoding it.
ROW_GROUP_BYTES = 16 * 2**20
#: Arrow sees whether a page is full only after this many rows, and at the end of a chunk.
ROWS_A_RUN = 1024
RUN_BYTES = 2**20
_LENGTH_BYTES = 4
_WITH_OFFSETS = (pa.string(), pa.binary())

Sizes = NDArray[np.int64]


def row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The tables' rows in groups of at most `ROW_GROUP_BYTES`. Empty tables give an empty group."""
    pending: list[pa.Table] = []
    room = ROW_GROUP_BYTES
    for table in tables:
        starts = _starts(table)
        at = 0
        while starts[-1] - starts[at] > room:
            end = _fitting(starts, at, room)
            if room == ROW_GROUP_BYTES:
                end = max(end, at + 1)
            yield pa.concat_tables([*pending, _in_short_runs(table, starts, at, end)])
            pending, room, at = [], ROW_GROUP_BYTES, end
            if at == len(table):
                break
        else:
            pending.append(_in_short_runs(table, starts, at, len(table)))
            room -= int(starts[-1] - starts[at])
    if pending:
        yield pa.concat_tables(pending)


def _in_short_runs(table: pa.Table, starts: Sizes, at: int, end: int) -> pa.Table:
    """Some rows, in chunks such that no run of them is over `RUN_BYTES`."""
    own = starts[at : end + 1]
    run = min(ROWS_A_RUN, end - at)
    is_ordinary = (own[run:] - own[: len(own) - run]).max() <= RUN_BYTES
    if at == end or (is_ordinary and not any(map(_has_large_dictionary, table.columns))):
        return table.slice(at, end - at)
    chunks = []
    while at < end:
        stop = min(max(_fitting(starts, at, RUN_BYTES), at + 1), end)
        columns = map(_without_unused_values, table.slice(at, stop - at).columns)
        chunks.append(pa.Table.from_arrays(list(columns), schema=table.schema))
        at = stop
    return pa.concat_tables(chunks)


def _fitting(starts: Sizes, at: int, size: int) -> int:
    """The end of the rows from `at` on that fit in a size."""
    return int(np.searchsorted(starts, starts[at] + size, side="right")) - 1


def _has_large_dictionary(column: pa.ChunkedArray) -> bool:
    is_encoded = pa.types.is_dictionary(column.type)
    return is_encoded and any(chunk.dictionary.nbytes > RUN_BYTES for chunk in column.chunks)


def _without_unused_values(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Arrow writes a chunk's dictionary whole, as one page, however few rows the chunk has."""
    if not _has_large_dictionary(column):
        return column
    return column.cast(column.type.value_type).dictionary_encode().cast(column.type)


def _starts(table: pa.Table) -> Sizes:
    """The decoded bytes before each row, and lastly of them all."""
    starts, at = np.empty(len(table) + 1, np.int64), 0
    starts[0] = 0
    for batch in filter(len, table.to_batches()):
        own, before = starts[at : at + len(batch) + 1], int(starts[at])
        widths, offsets = zip(*map(_measure, batch.columns), strict=True)
        np.multiply(np.arange(len(own)), sum(widths), out=own)
        for each in offsets:
            if each is not None:
                own += each
        own += before - own[0]
        at += len(batch)
    return starts


def _measure(values: pa.Array) -> tuple[int, NDArray[Any] | None]:
    """The bytes that every value takes, and the running total of what they take besides."""
    kind = values.type
    if kind in _WITH_OFFSETS:
        offsets = np.frombuffer(values.buffers()[1], np.int32, len(values) + 1, 4 * values.offset)
        return _LENGTH_BYTES, offsets
    if isinstance(kind, pa.DictionaryType) and kind.value_type in _WITH_OFFSETS:
        if len(values.dictionary) <= 1:
            return _LENGTH_BYTES + values.dictionary.nbytes, None
        lengths = pc.binary_length(values.dictionary).take(values.indices).fill_null(0)
        return _LENGTH_BYTES, np.cumsum(np.append(0, lengths), dtype=np.int64)
    if pa.types.is_primitive(kind):
        return max(kind.bit_width // 8, 1), None
    return values.nbytes // len(values) + 1, None  # the thresholds' lists, at their average
