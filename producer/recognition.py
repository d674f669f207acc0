"""Which saved positions are a log's.

Release 0.1.0 counted a leading hole as text, so all generations have the same first 4 KiB to it.
Only the bytes before the offset tell which one such a position belongs to.
"""

import dataclasses
import logging
from collections.abc import Iterable

from fraud_ip.sources.files.content.stream import LogStream
from fraud_ip.sources.files.identity import HEAD_BYTES, Fingerprint, LogFile

from .positions import DIGEST_LENGTH, Position, Positions, digest

log = logging.getLogger(__name__)

_CHUNK = 1024 * 1024


def saved_positions(
    file: LogFile, positions: Positions, later_holes: Iterable[int] = ()
) -> list[Position]:
    """The positions of the logs that start as this one does, the furthest first.

    `later_holes` are those of the generations after it, oldest first, as far as they are known.
    """
    if file.start.hole and file.start.head and not _alike(file.start, positions):
        _take_over(file, positions, later_holes)
    return _alike(file.start, positions)


def start_digests(start: Fingerprint, offset: int) -> tuple[str, str]:
    """The `first_line` and `head` of a position."""
    return start.first_line()[:DIGEST_LENGTH], start.up_to(offset)[:DIGEST_LENGTH]


def window_before(stream: LogStream, offset: int) -> bytes:
    """The last bytes before an offset, fewer if the log ends sooner. The stream must be new."""
    size = min(offset, HEAD_BYTES)
    stream.skip(offset - size)
    return stream.read(size)


def _alike(start: Fingerprint, positions: Positions) -> list[Position]:
    def fits(position: Position) -> bool:
        if start.hole and len(start.head) < min(position.offset, HEAD_BYTES):
            return True  # too short to compare, but no other generation has this hole and line
        return start.up_to(position.offset).startswith(position.head)

    return list(filter(fits, positions.starting_with(start.first_line()[:DIGEST_LENGTH])))


def _take_over(file: LogFile, positions: Positions, later_holes: Iterable[int]) -> None:
    """Save the log's positions of release 0.1.0, if it has any, as they would be saved now."""
    start, as_it_was, others = file.start, file.with_hole(), []
    for old in _alike(as_it_was.start, positions):
        if old.offset > start.hole:
            tail = window_before(as_it_was.from_start(), old.offset)
            if digest(tail) == old.tail:
                text = tail[start.hole - old.offset :]
                positions.save(dataclasses.replace(_moved(old, start), tail=digest(text)))
                return
            others.append(old)
        elif not old.offset and (line := _only_line(as_it_was.from_start(), old)):
            positions.save(dataclasses.replace(_moved(old, start), unended=digest(line)))
            return
    if others and (next_hole := next((size for size in later_holes if size != start.hole), 0)):
        end = start.hole + _size(file.from_start())
        # The live log was read on between its copy and its truncation, where the next hole ends.
        if old_ones := [old for old in others if end < old.offset <= next_hole]:
            log.warning(
                "%s is taken as shipped: a saved position lies just past its end", file.name
            )
            positions.save(_moved(old_ones[0], start))


def _moved(old: Position, start: Fingerprint) -> Position:
    offset = max(old.offset - start.hole, 0)
    first_line, head = start_digests(start, offset)
    return dataclasses.replace(old, first_line=first_line, head=head, offset=offset)


def _only_line(stream: LogStream, old: Position) -> bytes:
    """The first line's text, if it is the one that was sent without a newline."""
    line = stream.readline(_CHUNK).removesuffix(b"\n").removesuffix(b"\r")
    return line.lstrip(b"\0") if digest(line) == old.unended else b""


def _size(stream: LogStream) -> int:
    return sum(map(len, iter(lambda: stream.read(_CHUNK), b"")))
