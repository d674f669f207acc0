"""Compares a file with the stored lines in this process, a table file at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fraud_ip.base.arrays import Mask, as_mask, columns_of
from fraud_ip.parsing.parser import LogParser
from fraud_ip.sources.files.content import holes
from fraud_ip.sources.files.content.runs import Content, split_lines
from fraud_ip.sources.files.copies.first_lines import FirstLine
from fraud_ip.sources.files.copies.stored_lines import FIRST_LINES, Original, StoredLines, by_file
from fraud_ip.sources.files.lines import NO_HOUR, as_stored, lies_in
from fraud_ip.tables.erasure import ERASED_LINE, as_erased
from fraud_ip.tables.filing import HOUR
from fraud_ip.tables.layout import RAW
from fraud_ip.tables.log.writer import Committer
from fraud_ip.tables.reader import TableRows, exact_lines


@dataclass(frozen=True)
class _Index:
    """What one table file holds: by source, the line numbers and first lines."""

    spans: dict[str, range]
    first_lines: list[FirstLine]


class LocalLines(StoredLines[Content]):
    def __init__(self, writer: Committer, parser: LogParser) -> None:
        super().__init__(writer, parser)
        self._indexes: dict[str, _Index] = {}  # a table file never changes

    def compare(self, original: Original, content: Content) -> int | None:
        end, unknown, wanted = 1, 0, original.lines
        expired = self._writer.state.expired.get(RAW, 0)
        context = self._parser.context_of(content.start.head)
        for run, *_ in content.runs():
            lines = split_lines(run)
            start, end = end, end + len(lines)
            lines = lines[max(wanted.start - start, 0) : max(min(wanted.stop, end) - start, 0)]
            first = max(start, wanted.start) + original.shift
            lines, hours = as_stored(self._parser, lines, self._writer.clock(), context)
            missing = np.ones(len(lines), bool)
            for numbers, stored in self._search(original.ids, first, hours, missing):
                own = numbers - original.shift
                is_cut = (own == end - 1) & (not run.endswith(b"\n"))
                is_trimmed = (own == 1) & bool(original.shift)
                unsure = _unsure_lines(lines.take(numbers - first), stored, is_cut, is_trimmed)
                if unsure is None:
                    return None
                unknown += unsure
                missing[numbers - first] = False
            is_due = ~lies_in(np.arange(len(lines)) + first, original.borrowed)
            if (missing & is_due & ((hours + 1) * 3600 > expired)).any():
                return None  # it would be in its hour
            unknown += int(missing.sum())
            if end >= wanted.stop:
                break
        return unknown

    def _first_lines(self, paths: Iterable[str]) -> Iterator[FirstLine]:
        return (line for path in paths for line in self._index(path).first_lines)

    def _search(
        self, ids: Sequence[str], first: int, hours: NDArray[np.int64], missing: NDArray[np.bool_]
    ) -> Iterator[tuple[NDArray[np.int64], pa.BinaryArray]]:
        """Numbers and texts of a source's lines from `first` on, while any is `missing`."""
        end = first + len(hours)
        number = pc.field("source_offset")
        is_wanted = pc.field("source_id").isin(ids) & (number >= first) & (number < end)
        scanned_in: set[int] = set()  # a line without a time is filed under the time of its scan
        searched = set()

        def files() -> Iterator[str]:
            yield from self._files_of(set(np.unique(hours).tolist()) - {NO_HOUR})
            yield from self._files_of(set(scanned_in))
            yield from self._newest_files()

        for path in files() if len(hours) else ():
            spans = filter(None, map(self._index(path).spans.get, ids))
            if (
                any(span.start < end and first < span.stop for span in spans)
                and path not in searched
            ):
                searched.add(path)
                for part in self._parts(path):
                    rows = part.filter(is_wanted)
                    times = pc.unique(rows["received_at"]).cast(pa.int64()).to_pylist()
                    scanned_in.update(time // HOUR for time in times)
                    yield rows["source_offset"].to_numpy(), _texts(rows)
            if not missing.any():
                return

    def _index(self, path: str) -> _Index:
        if path not in self._indexes:
            index = _Index({}, [])
            for part in self._parts(path):
                ends = [("source_offset", "min"), ("source_offset", "max")]
                for row in part.group_by("source_id").aggregate(ends).to_pylist():
                    span = range(row["source_offset_min"], row["source_offset_max"] + 1)
                    was = index.spans.get(source_id := row["source_id"], span)
                    index.spans[source_id] = range(
                        min(was.start, span.start), max(was.stop, span.stop)
                    )
                rows = part.filter(pc.field("source_offset") <= FIRST_LINES)
                texts = map(holes.removed, _texts(rows).to_pylist())
                origins = rows["source_id"].to_pylist(), rows["source_offset"].to_pylist()
                index.first_lines.extend(map(FirstLine, *origins, texts))
            self._indexes[path] = index
        return self._indexes[path]

    def _parts(self, path: str) -> Iterator[pa.Table]:
        """With each row under its file's id and its line's number."""
        for part in TableRows(self._writer.storage, RAW, [path]):
            ids, numbers = by_file(part)
            yield pa.table(columns_of(part) | {"source_id": ids, "source_offset": numbers})


def _texts(rows: pa.Table) -> pa.BinaryArray:
    return exact_lines(rows).fill_null(b"").combine_chunks()


def _unsure_lines(
    lines: pa.BinaryArray, stored: pa.BinaryArray, is_cut: Mask, is_trimmed: Mask
) -> int | None:
    """None if the lines differ; else how many were stored half written, and may be the same."""
    unsure, differing = 0, np.flatnonzero(as_mask(pc.not_equal(lines, stored)))
    is_erased = as_mask(pc.equal(as_erased(lines.take(differing)), stored.take(differing)))
    for row in differing[~is_erased]:
        line, was = lines[row].as_py(), holes.removed(stored[row].as_py())
        if (
            line == was
            or ((is_cut[row] or is_trimmed[row]) and was.startswith(ERASED_LINE.encode()))
            or (is_cut[row] and was.startswith(line.removesuffix(b"}")))  # as an event is closed
            or (is_trimmed[row] and was.endswith(line))
        ):
            continue
        if not (was and line.startswith(was)):
            return None
        unsure += 1
    return unsure
