"""Compares a file's lines with those that `iprecords` holds of a file.

A position's CRC covers all that was read, and so says nothing about a shorter file. The rows do.
They are looked for in the hours that the file's own lines would be filed under.
"""

import itertools
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.parsing.parser import LogParser
from fraud_ip.sources.files.content import holes
from fraud_ip.sources.files.content.runs import split_lines
from fraud_ip.sources.files.copies.first_lines import FirstLine, FirstLines
from fraud_ip.sources.files.lines import NO_HOUR, as_stored
from fraud_ip.tables import layout
from fraud_ip.tables.erasure import as_erased
from fraud_ip.tables.layout import ERASED, RAW, Partition
from fraud_ip.tables.log.commit import FilePosition
from fraud_ip.tables.log.writer import Committer
from fraud_ip.tables.reader import files_of

C = TypeVar("C")

#: Enough to get past a header, which has no time to tell its partition.
FIRST_LINES = 16
#: How many of the newest files are searched for rows whose hour is unknown.
_MOST_GUESSED_FILES = 200
_MOST_NOTED = 4096


class Original(NamedTuple):
    """Stored lines, of which a file may be a copy."""

    #: The `source_id` or else the `file_key` of their rows.
    ids: Sequence[str]
    #: Runs of them that may have no such rows.
    borrowed: Sequence[tuple[int, int]] = ()
    #: The file's lines that are compared, and what is added to their numbers.
    lines: range = range(1, 2**62)
    shift: int = 0

    @classmethod
    def of(cls, source_id: str, position: FilePosition) -> "Original":
        return cls([source_id, *[position.key] * bool(position.borrowed)], position.borrowed)


class StoredLines(ABC, Generic[C]):
    """For files whose content is a `C`. It must be told of each source that gains lines."""

    def __init__(self, writer: Committer, parser: LogParser) -> None:
        self._writer, self._parser = writer, parser
        #: By hour, and under NO_HOUR those that are searched if the hour is unknown.
        self._firsts: dict[int, FirstLines] = defaultdict(FirstLines)
        self._read_hours: set[int] = set()
        self._noted: list[FirstLine] = []
        #: The hours of the lines last asked about, which are often the next to be noted.
        self._hours: dict[bytes, int] = {}

    @abstractmethod
    def compare(self, original: Original, content: C) -> int | None:
        """None if a line differs from the stored one; else how many could not be compared."""

    @abstractmethod
    def _first_lines(self, paths: Iterable[str]) -> Iterable[FirstLine]:
        """The rows of these table files whose number is FIRST_LINES or less, without holes."""

    def note(self, source_id: str, counted: int, head: bytes) -> None:
        """A file that starts so adds its lines after those counted. No hour is read twice."""
        numbered = enumerate(self._lines_in(head).to_pylist(), 1)
        self._noted += [FirstLine(source_id, n, text) for n, text in numbered if n > counted]
        if len(self._noted) > _MOST_NOTED:
            self._file_noted()

    def sources_starting_like(self, head: bytes) -> set[str]:
        """The sources that have one of these first lines, under the same number."""
        self._file_noted()
        lines = self._lines_in(head)
        cut = 0 if head.endswith(b"\n") or head.count(b"\n") >= FIRST_LINES else len(lines)
        hours = set(self._hours_of(lines.to_pylist())) - {NO_HOUR}
        return {
            source_id
            for firsts in map(self._firsts_in, hours or {NO_HOUR})
            for texts in (lines, as_erased(lines))
            for number, text in enumerate(texts.to_pylist(), 1)
            for source_id in firsts.sources(number, text, is_cut=number == cut and texts is lines)
        }

    def _lines_in(self, head: bytes) -> pa.BinaryArray:
        """As their rows have them."""
        lines, context = (
            split_lines(holes.removed(head))[:FIRST_LINES],
            self._parser.context_of(head),
        )
        return as_stored(self._parser, lines, 0, context).texts if context else lines

    def _firsts_in(self, hour: int) -> FirstLines:
        if hour not in self._read_hours:
            paths = self._newest_files() if hour == NO_HOUR else self._files_of({hour})
            for line in self._first_lines(paths):
                self._firsts[hour].add(line)
            self._read_hours.add(hour)
        return self._firsts[hour]

    def _file_noted(self) -> None:
        noted, self._noted, now = self._noted, [], self._writer.clock()
        for line, hour in zip(noted, self._hours_of([each.text for each in noted]), strict=True):
            self._firsts[int(now // 3600) if hour == NO_HOUR else hour].add(line)
            self._firsts[NO_HOUR].add(line)

    def _hours_of(self, texts: Sequence[bytes]) -> list[int]:
        if not all(text in self._hours for text in texts):
            found = as_stored(self._parser, pa.array(texts, pa.binary()), self._writer.clock())
            self._hours = dict(zip(texts, found.hours.tolist(), strict=True))
        return [self._hours[text] for text in texts]

    def _files_of(self, hours: Iterable[int]) -> Iterator[str]:
        return raw_files_of(self._writer, hours)

    def _newest_files(self) -> Iterator[str]:
        return newest_raw_files(self._writer)


def raw_files_of(writer: Committer, hours: Iterable[int]) -> Iterator[str]:
    for hour in sorted(hours):
        for table in _tables(writer):
            yield from files_of(writer.storage, writer.state, Partition.at(table, hour * 3600))


def _tables(writer: Committer) -> list[str]:
    """An erased line's place is read as its row."""
    return [RAW, ERASED] if writer.state.rows.get(ERASED) else [RAW]


def newest_raw_files(writer: Committer) -> Iterator[str]:
    """Where rows whose hour is unknown are looked for."""
    tables, compacting = _tables(writer), map(Partition.parse, writer.state.replacements)
    partitions = {*(p for t in tables for p in layout.partitions(writer.storage, t)), *compacting}
    newest = sorted((p for p in partitions if p.table in tables), key=lambda p: -p.hour)
    files = (path for each in newest for path in files_of(writer.storage, writer.state, each))
    return itertools.islice(files, _MOST_GUESSED_FILES)


def by_file(raw: pa.Table | pa.RecordBatch) -> tuple[pa.Array, pa.Array]:
    """For rows of `iprecords`: what `Original.ids` has, and the line's number."""
    return (
        pc.coalesce(raw["file_key"], raw["source_id"]),
        pc.coalesce(raw["file_line"], raw["source_offset"]),
    )
