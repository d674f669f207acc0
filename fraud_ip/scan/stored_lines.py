"""Compares a file's lines with those that `iprecords` holds of a scanned file.

A position's CRC covers all that was read, and so says nothing about a shorter file. The rows do.
They are looked for in the hours that the file's own lines would be filed under.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fraud_ip.detect.filing import HOUR, filing_hours, microseconds
from fraud_ip.logs.files import holes
from fraud_ip.logs.parser import LogParser
from fraud_ip.scan.content import split_lines
from fraud_ip.warehouse import layout, stored_rows
from fraud_ip.warehouse.layout import RAW, Partition
from fraud_ip.warehouse.writer import Committer

#: Enough to get past a header, which has no time to tell its partition.
_FIRST_LINES = 16
#: How many of the newest files are searched for rows whose hour is unknown.
_MOST_GUESSED_FILES = 200
_NO_HOUR = -1


@dataclass(frozen=True)
class _Index:
    """What one table file holds of scanned files: by source, the line numbers and first lines."""

    spans: dict[str, range]
    first_lines: list[tuple[str, int, bytes]]


class StoredLines:
    def __init__(self, writer: Committer, parser: LogParser) -> None:
        self._writer, self._parser = writer, parser
        self._indexes: dict[str, _Index] = {}  # a table file never changes

    def sources_starting_like(self, head: bytes) -> set[str]:
        """The sources that have one of these first lines, under the same number."""
        lines = split_lines(holes.removed(head))[:_FIRST_LINES]
        texts = dict(enumerate(lines.to_pylist(), 1))
        cut = 0 if head.endswith(b"\n") or head.count(b"\n") >= _FIRST_LINES else len(texts)
        hours = set(self._hours(lines).tolist()) - {_NO_HOUR}
        return {
            source_id
            for path in (self._files_of(hours) if hours else self._newest_files())
            for source_id, number, stored in self._index(path).first_lines
            if stored == texts.get(number) or (number == cut and stored.startswith(texts[cut]))
        }

    def compare(self, source_id: str, runs: Iterable[bytes]) -> int | None:
        """None if a line differs from the source's; else how many could not be compared."""
        first, unknown = 1, 0
        expired = self._writer.state.expired.get(RAW, 0)
        for run in runs:
            lines = split_lines(run)
            hours = self._hours(lines)
            missing = np.ones(len(lines), bool)
            for numbers, stored in self._search(source_id, first, hours, missing):
                cut = 0 if run.endswith(b"\n") else first + len(lines) - 1
                unsure = _unsure_lines(lines.take(numbers - first), stored, numbers == cut)
                if unsure is None:
                    return None
                unknown += unsure
                missing[numbers - first] = False
            if (missing & ((hours + 1) * 3600 > expired)).any():
                return None  # it would be in its hour
            first, unknown = first + len(lines), unknown + int(missing.sum())
        return unknown

    def _search(
        self, source_id: str, first: int, hours: NDArray[np.int64], missing: NDArray[np.bool_]
    ) -> Iterator[tuple[NDArray[np.int64], pa.BinaryArray]]:
        """Numbers and texts of a source's lines from `first` on, while any is `missing`."""
        end = first + len(hours)
        number = pc.field("source_offset")
        is_wanted = (pc.field("source_id") == source_id) & (number >= first) & (number < end)
        scanned_in: set[int] = set()  # a line without a time is filed under the time of its scan
        searched = set()

        def files() -> Iterator[str]:
            yield from self._files_of(set(np.unique(hours).tolist()) - {_NO_HOUR})
            yield from self._files_of(set(scanned_in))
            yield from self._newest_files()

        for path in files():
            span = self._index(path).spans.get(source_id)
            if span and span.start < end and first < span.stop and path not in searched:
                searched.add(path)
                for part in self._parts(path):
                    rows = part.filter(is_wanted)
                    times = pc.unique(rows["received_at"]).cast(pa.int64()).to_pylist()
                    scanned_in.update(time // HOUR for time in times)
                    yield rows["source_offset"].to_numpy(), _texts(rows)
            if not missing.any():
                return

    def _hours(self, lines: pa.BinaryArray) -> NDArray[np.int64]:
        """Each line's partition in hours since the epoch, where its own time decides that."""
        times = self._parser.read(lines)["event_time"]
        now = np.full(len(lines), int(self._writer.clock() * 10**6))
        hours = filing_hours(times, now)
        return np.where(hours == microseconds(times) // HOUR, hours, _NO_HOUR)

    def _files_of(self, hours: set[int]) -> Iterator[str]:
        return self._files(Partition.at(RAW, hour * 3600) for hour in sorted(hours))

    def _newest_files(self) -> Iterator[str]:
        compacting = map(Partition.parse, self._writer.state.replacements)
        partitions = {*layout.partitions(self._writer.storage, RAW), *compacting}
        newest = sorted((each for each in partitions if each.table == RAW), reverse=True)
        return itertools.islice(self._files(newest), _MOST_GUESSED_FILES)

    def _files(self, partitions: Iterable[Partition]) -> Iterator[str]:
        for partition in partitions:
            yield from stored_rows.files_of(self._writer.storage, self._writer.state, partition)

    def _index(self, path: str) -> _Index:
        if path not in self._indexes:
            index = _Index({}, [])
            for part in self._parts(path):
                ends = [("source_offset", "min"), ("source_offset", "max")]
                for row in part.group_by("source_id").aggregate(ends).to_pylist():
                    if (source_id := row["source_id"]) in self._writer.state.files:
                        span = range(row["source_offset_min"], row["source_offset_max"] + 1)
                        was = index.spans.get(source_id, span)
                        index.spans[source_id] = range(
                            min(was.start, span.start), max(was.stop, span.stop)
                        )
                rows = part.filter(pc.field("source_offset") <= _FIRST_LINES)
                texts = map(holes.removed, _texts(rows).to_pylist())
                origins = rows["source_id"].to_pylist(), rows["source_offset"].to_pylist()
                index.first_lines.extend(zip(*origins, texts, strict=True))
            self._indexes[path] = index
        return self._indexes[path]

    def _parts(self, path: str) -> Iterator[pa.Table]:
        return stored_rows.read(self._writer.storage, RAW, [path])


def _texts(rows: pa.Table) -> pa.BinaryArray:
    return stored_rows.messages(rows).fill_null(b"").combine_chunks()


def _unsure_lines(
    lines: pa.BinaryArray, stored: pa.BinaryArray, is_cut: NDArray[np.bool_]
) -> int | None:
    """None if the lines differ; else how many were stored half written, and may be the same."""
    unsure = 0
    for row in np.flatnonzero(pc.not_equal(lines, stored).to_numpy(zero_copy_only=False)):
        line, was = lines[row].as_py(), holes.removed(stored[row].as_py())
        if line == was or (is_cut[row] and was.startswith(line)):
            continue
        if not (was and line.startswith(was)):
            return None
        unsure += 1
    return unsure
