"""Knowing a log again by its content, and not by its name or inode.

So it is still known after a rename, a copy or compression, and a new file under an old name is not
mistaken for it. A position has a digest of the first bytes, by which it is found, and the CRC of
all bytes that were read. A file continues a position if it starts with all those bytes.
"""

import hashlib
import itertools
import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

from fraud_ip.sources.files.content import holes
from fraud_ip.sources.files.content.stream import LogStream, RawBytes
from fraud_ip.tables.log.commit import FilePosition

HEAD_BYTES, DIGEST_LENGTH, KEY_LENGTH = 4096, 20, 16
_FIRST_RECORD = re.compile(rb"(?:(?:#.*|\r?)\n)*[^\r\n]*")
_NAMESAKES = 16

C = TypeVar("C", bound="Measurable")
_Log = TypeVar("_Log", bound="LogFile")


def digest(data: bytes, length: int = DIGEST_LENGTH) -> str:
    return hashlib.sha256(data).hexdigest()[:length]


@dataclass(frozen=True)
class Fingerprint:
    """The size of a log's leading hole, which is no part of its content, and its first bytes."""

    hole: int
    head: bytes

    def up_to(self, size: int, length: int = DIGEST_LENGTH) -> str:
        """The digest of the log as it was when it had so many bytes."""
        return digest(holes.label(self.hole) + self.head[:size], length)

    @property
    def key(self) -> str:
        """The digest up to the end of the first line that is no comment. Growing keeps it."""
        return self.up_to(len(_FIRST_RECORD.findall(self.head)[0]), KEY_LENGTH)

    def up_to_each(self, sizes: Iterable[int]) -> Iterator[str]:
        """The same for many sizes, in one pass."""
        hashed, start = hashlib.sha256(holes.label(self.hole)), 0
        for end in sorted(sizes):
            hashed.update(self.head[start:end])
            yield hashed.hexdigest()[:DIGEST_LENGTH]
            start = end

    def source_id(self, name: str) -> str:
        """A source's id ends in the size of its hole."""
        return f"{name}+{self.hole}" if self.hole else name


@dataclass(frozen=True)
class Extent:
    """The size and the CRC of a log's first bytes."""

    size: int = 0
    crc: int = 0

    def after(self, data: bytes | memoryview) -> "Extent":
        return Extent(self.size + len(data), zlib.crc32(data, self.crc))


class Bookmark(NamedTuple):
    """Where a follower has read an open file up to. It spares reading that again at each look."""

    extent: Extent
    #: The bytes before it, which show that the file was not rewritten meanwhile.
    tail: bytes


class Measurable(Protocol):
    """A file's content, which this process reads or Spark's executors do."""

    name: str
    start: Fingerprint

    def with_hole(self: C) -> C:
        """The same file as release 0.1.0 saw it, with its leading hole counted as content."""

    def measure(self, sizes: Collection[int]) -> tuple[Collection[Extent], int]:
        """Its extent at the greatest size that fits a position, at least.

        Also its size, or any number that stands to all these sizes as that does.
        """


class View(RawBytes, Protocol):
    """A file's stored bytes, as they were at one moment."""

    size: int
    modified: float


class LogFile:
    """A file's content, which can be read many times, but by one stream at a time."""

    def __init__(
        self,
        view: View,
        name: str,
        bookmark: Bookmark | None = None,
        *,
        keep_hole: bool = False,
    ) -> None:
        self.name, self._view, self.bookmark, self._keep_hole = name, view, bookmark, keep_hole
        stream = self.from_start()
        self.start = Fingerprint(stream.hole, stream.read(HEAD_BYTES))

    def from_start(self) -> LogStream:
        self._view.seek(0)
        return LogStream(self._view, self.name, keep_hole=self._keep_hole)

    def with_hole(self: _Log) -> _Log:
        return type(self)(self._view, self.name, keep_hole=True)

    def measure(self, sizes: Collection[int]) -> tuple[list[Extent], int]:
        if (mark := self.bookmark) and mark.extent.size in sizes:
            file = self.from_start()
            if file.bytes_before(mark.extent.size, len(mark.tail)) == mark.tail:
                return _measured(file, sizes, mark.extent)
        file, least = self.from_start(), min(sizes)
        if file.is_plain and least and not file.bytes_before(least, 1):
            return [], least - 1  # such as a copy that is being made
        return _measured(self.from_start(), sizes, Extent())


def _measured(file: LogStream, sizes: Collection[int], start: Extent) -> tuple[list[Extent], int]:
    reached = extents(file, [size for size in sizes if size >= start.size], start)
    return reached, reached[-1].size + len(file.read(1))


def extents(file: LogStream, sizes: Collection[int], extent: Extent = Extent()) -> list[Extent]:
    """The extent at each size, as far as the content goes. The stream is at `extent`."""
    reached = []
    for end in sorted(sizes):
        while data := file.read(min(end - extent.size, 2**20)):
            extent = extent.after(data)
        reached.append(extent)
    return reached


class Known:
    """Positions by source id, found by how a file starts and not by looking at each."""

    def __init__(self, positions: Mapping[str, FilePosition]) -> None:
        self.positions: dict[str, FilePosition] = {}
        #: By the size of their leading hole: the most bytes that were read of a source.
        self.longest: dict[int, int] = defaultdict(int)
        self._ranks: dict[str, int] = {}
        self._by_head: dict[str, set[str]] = defaultdict(set)
        self._head_sizes: set[int] = set()
        self._borrowing: dict[str, set[str]] = defaultdict(set)
        self._by_stem: dict[str, dict[str, None]] = defaultdict(dict)
        self.note(positions)

    def note(self, positions: Mapping[str, FilePosition]) -> None:
        for source_id, position in positions.items():
            if was := self.positions.get(source_id):
                self._by_head[was.head].discard(source_id)
            self.positions[source_id] = position
            self._ranks.setdefault(source_id, len(self._ranks))
            self._by_head[position.head].add(source_id)
            self._head_sizes.add(min(position.size, HEAD_BYTES))
            self._by_stem[_stem(position.name)][source_id] = None
            if position.borrowed:
                self._borrowing[position.key].add(source_id)
            hole = _hole_of(source_id)
            self.longest[hole] = max(self.longest[hole], position.size)

    def with_head_of(self, start: Fingerprint) -> set[str]:
        """The sources whose first bytes are the same."""
        return self._by_head.get(start.up_to(HEAD_BYTES), set())

    def within_head_of(self, start: Fingerprint) -> set[str]:
        """The sources that are shorter than these first bytes, and the start of them."""
        digests = start.up_to_each(size for size in self._head_sizes if size < len(start.head))
        return {key for each in digests for key in self._by_head.get(each, ())}

    def borrowing(self, start: Fingerprint) -> set[str]:
        """The sources with the same key whose first lines may have no rows of their own."""
        return self._borrowing.get(start.key, set())

    def named_like(self, name: str) -> list[str]:
        """The newest few sources that had this file name, or a rotated form of it."""
        return list(itertools.islice(reversed(self._by_stem.get(_stem(name), {})), _NAMESAKES))

    def among(self, source_ids: Iterable[str], hole: int, longer_than: int) -> list[str]:
        """Those with such a hole and size, oldest first."""
        own = (key for key in source_ids if key in self.positions and _hole_of(key) == hole)
        longer = (key for key in own if self.positions[key].size > longer_than)
        return sorted(longer, key=self._ranks.__getitem__)


def _stem(name: str) -> str:
    return name.partition(".")[0]


def _hole_of(source_id: str) -> int:
    return int(source_id.partition("+")[2] or 0)


@dataclass(frozen=True)
class Continuation(Generic[C]):
    """A source, how far it was read, and the content in which that is measured."""

    id: str
    position: FilePosition
    content: C
    #: Runs of its further lines that have rows already.
    borrowed: Sequence[tuple[int, int]] = ()
    #: So many first lines may have rows. They are stored, but no rule counts them.
    doubtful: int = 0

    def reached(self, name: str, lines: int, extent: Extent, has_header: bool) -> FilePosition:
        """The position after so many lines."""
        start, runs = self.content.start, list(self.position.borrowed)
        for first, last in sorted(run for run in self.borrowed if run[0] <= lines):
            first, last = max(first, self.position.lines + 1), min(last, lines)
            if runs and first <= runs[-1][1] + 1:
                first, last = runs[-1][0], max(last, runs.pop()[1])
            runs.append((first, last))
        head = start.up_to(extent.size)
        return FilePosition(
            name, lines, extent.size, head, extent.crc, has_header, start.key, borrowed=runs
        )


class Match(Generic[C]):
    """A content beside the known sources that have its hole and are longer than a size."""

    def __init__(self, content: C, known: Known, longer_than: int = 0) -> None:
        self.start, at = content.start, known.positions
        #: Those that start as it does.
        self.alike: list[str] = []
        size = len(self.start.head)
        for find in (known.with_head_of, known.within_head_of):
            alike = known.among(find(self.start), self.start.hole, longer_than)
            reached, least = content.measure({at[key].size for key in alike}) if alike else ((), 0)
            self.alike, size = self.alike + alike, max(size, least)
            if fitting := [key for key in alike if Extent(at[key].size, at[key].crc) in reached]:
                break
        furthest = max(fitting, key=lambda key: at[key].size, default=None)
        #: The source that it starts with.
        self.continued = Continuation(furthest, at[furthest], content) if furthest else None
        self.is_read = bool(self.continued and self.continued.position.size == size)
        #: It may be a copy of a source that is longer than this, such as those alike that are.
        self.size = max(size, longer_than)
        self.longer = known.among(self.alike, self.start.hole, self.size)
