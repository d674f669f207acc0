"""Reads a log as lines from a saved position, and knows the position that it has reached."""

import io
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from zlib import crc32

from fraud_ip.sources.files import trimming
from fraud_ip.sources.files.content import holes
from fraud_ip.sources.files.content.last_line import FEWEST_FIELDS, Ending, ending_of
from fraud_ip.sources.files.content.stream import LogStream
from fraud_ip.sources.files.content.view import FileView
from fraud_ip.sources.files.identity import (
    DIGEST_LENGTH,
    HEAD_BYTES,
    Bookmark,
    Extent,
    Fingerprint,
    Known,
    LogFile,
    Match,
)
from fraud_ip.tables.log.commit import FilePosition

from .positions import Position, Positions, digest, start_digests
from .upgrade import upgrade

_CHUNK, _LONGEST_LENGTH = 1024 * 1024, 2**32 - 1


class Line(NamedTuple):
    """Its text lacks the ending. The other fields are as in `origins.FIELDS`."""

    number: int
    text: bytes
    start: int
    length: int
    start_crc: int
    end_crc: int


class Cursor:
    """A place in a log, always at the start of a line.

    A line over `longest` bytes comes out cut, but still over it, so that memory stays bounded.
    """

    def __init__(self, stream: LogStream, longest: int, start: Fingerprint | None = None) -> None:
        self._stream = stream
        #: Of a file. A pipe has none.
        self.start = start
        #: So many first lines were shipped before the log was trimmed.
        self.kept_lines = 0
        self._keep = max(longest, HEAD_BYTES) + 2
        self._head = self._tail = b""  # the first and the last bytes of the whole lines
        self._recent = b""  # the last bytes read
        self._open_line = b""
        self._sent_unended: str | None = None
        self._read = self._whole = Extent()  # of all that was read, and of its whole lines
        self._lines = 0
        self.id: int | None = None

    @property
    def head(self) -> bytes:
        """The log's first bytes, as far as they are known."""
        return self.start.head if self.start else self._head

    def resume(self, position: Position, head: bytes) -> None:
        """Go on from a position that the stream has, and which is still at its start."""
        self._head = head[: position.offset]
        self._tail = self._recent = self._stream.bytes_before(position.offset, HEAD_BYTES)
        self._read = self._whole = Extent(position.offset, position.crc or 0)
        self._lines, self._sent_unended, self.id = position.lines, position.unended, position.id

    def whole_lines(self) -> list[Line] | None:
        """The lines that one more read completes, which may be none; None at the end."""
        chunk = self._stream.read1(_CHUNK)
        if not chunk:
            return None
        end = chunk.rfind(b"\n") + 1
        self._head += chunk[: HEAD_BYTES - len(self._head)]
        places = self._places(chunk[:end])
        if end:
            self._tail = (self._recent + chunk[max(end - HEAD_BYTES, 0) : end])[-HEAD_BYTES:]
            self._read = self._whole = Extent(self._read.size + end, places[-1][-1])
        self._recent = (self._recent + chunk[-HEAD_BYTES:])[-HEAD_BYTES:]
        self._read = self._read.after(memoryview(chunk)[end:])

        whole = holes.removed(self._open_line + chunk[:end]).split(b"\n")[:-1] if end else []
        rest = chunk[end:] if end else self._open_line + chunk
        self._open_line = holes.shrunk(rest)[: self._keep + holes.SHORTEST]
        numbered = zip(itertools.count(self._lines + 1), whole, places)
        lines = [Line(n, text.removesuffix(b"\r"), *place) for n, text, place in numbered]
        lines, self._lines = (
            lines[max(self.kept_lines - self._lines, 0) :],
            self._lines + len(lines),
        )
        if lines and self._sent_unended:
            was_sent, self._sent_unended = self._digest(lines[0].text) == self._sent_unended, None
            return lines[1:] if was_sent else lines
        return lines

    def unended_line(self) -> list[Line]:
        """At the end: the last line, if it has no newline and was not sent before."""
        text = holes.removed(self._open_line)
        line = text.removesuffix(b"\r")
        if not text or self._digest(line) == self._sent_unended:
            return []
        self._sent_unended = self._digest(line)
        whole, read = self._whole, self._read
        return [
            Line(self._lines + 1, line, whole.size, read.size - whole.size, whole.crc, read.crc)
        ]

    def is_half_written(self, quiet: float) -> bool:
        """At the end: whether the last line may still grow, in a file that is so briefly quiet."""
        line = holes.removed(self._open_line).removesuffix(b"\r")
        if not line or self._digest(line) == self._sent_unended or len(line) >= self._keep - 1:
            return False
        ending = ending_of(line, self._tail)
        may_grow = quiet < ending.patience and not self._stream.is_packed
        return may_grow and (ending is Ending.CUT or len(line.split()) >= FEWEST_FIELDS)

    def position(self) -> Position:
        """The position after all lines given so far."""
        size, crc = self._whole.size, self._whole.crc
        start = start_digests(Fingerprint(self._stream.hole, self._head), size)
        tail = self._tail.partition(b"\n")[2] if size > len(self._tail) else self._tail
        last_lines = trimming.signature("", holes.removed(tail)) if tail else ""
        return Position(*start, "", size, self._lines, self._sent_unended, self.id, crc, last_lines)

    def bookmark(self) -> Bookmark:
        return Bookmark(self._whole, self._tail)

    def _places(self, data: bytes) -> list[tuple[int, int, int, int]]:
        """Of the lines that end in the bytes that follow what was read."""
        places, start, before = [], self._whole.size, self._whole.crc
        end, crc = self._read.size, self._read.crc
        for line in data.split(b"\n")[:-1]:
            end, crc = end + len(line) + 1, crc32(b"\n", crc32(line, crc))
            places.append((start, min(end - start, _LONGEST_LENGTH), before, crc))
            start, before = end, crc
        return places

    def _digest(self, line: bytes) -> str:
        return digest(line[: self._keep - 1])


@dataclass(frozen=True)
class Place:
    """Where a file stands among the saved positions."""

    cursor: Cursor
    #: It starts like a known log and ends before that log's position, as an earlier copy does.
    is_earlier_copy: bool
    #: The positions of the logs that start as it does.
    alike: Sequence[Position]


def locate(
    file: io.FileIO,
    name: str,
    positions: Positions,
    longest: int,
    later_holes: Iterable[int] = (),
    bookmark: Bookmark | None = None,
) -> Place:
    """A cursor at the furthest saved position that fits the file's content, or at its start."""
    log = LogFile(FileView(file), name, bookmark)
    upgrade(log, positions, later_holes)
    start = log.start
    saved = {start.source_id(str(each.id)): each for each in positions.starting_like(start)}
    known = Known({key: _as_known(each) for key, each in saved.items()})
    match, cursor = Match(log, known, longer_than=-1), Cursor(log.from_start(), longest, start)
    if match.continued:
        cursor.resume(saved[match.continued.id], start.head)
    # It may be too short to compare, but no other generation has this hole and first line.
    is_short = start.hole and len(start.head) < HEAD_BYTES
    longer = known.among(saved, start.hole, match.size) if is_short else match.longer
    return Place(cursor, bool(longer), [saved[key] for key in {*match.alike, *longer}])


def kept_lines(file: io.FileIO, earlier: Position) -> int:
    """How many first lines of a live log it had at a position, before it was trimmed. Or 0."""
    stream = LogStream(FileView(file), str(file.name))
    runs = iter(lambda: holes.removed(stream.read(_CHUNK) + stream.readline(_CHUNK)), b"")
    found = trimming.overlaps(runs, {"": earlier.last_lines}, earlier.offset).get("", [])
    return min((each.lines for each in found if each.is_varied), default=0)


def _as_known(position: Position) -> FilePosition:
    crc = -1 if position.crc is None else position.crc  # of version 1, and not this log's
    return FilePosition("", position.lines, position.offset, position.head[:DIGEST_LENGTH], crc)
