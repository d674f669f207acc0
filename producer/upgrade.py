"""Gives a log's positions of version 1 their CRC, which takes the log itself.

Release 0.1.0 counted a leading hole as text, so all generations have the same first 4 KiB to it.
Only the bytes before the offset tell which one such a position belongs to.
"""

import logging
from collections.abc import Iterable
from dataclasses import replace

from fraud_ip.sources.files.content.stream import LogStream
from fraud_ip.sources.files.identity import HEAD_BYTES, Fingerprint, LogFile, extents

from .positions import Position, Positions, digest, start_digests

log = logging.getLogger(__name__)

_CHUNK = 1024 * 1024


def upgrade(file: LogFile, positions: Positions, later_holes: Iterable[int] = ()) -> None:
    """`later_holes` are those of the generations after it, oldest first, as far as is known."""
    if file.start.hole and file.start.head and not positions.starting_like(file.start):
        _take_over(file, positions, later_holes)
    for old in _alike(file.start, positions):
        if digest(file.from_start().bytes_before(old.offset, HEAD_BYTES)) == old.tail:
            (extent,) = extents(file.from_start(), [old.offset])
            positions.save(replace(old, tail="", crc=extent.crc))


def _alike(start: Fingerprint, positions: Positions) -> list[Position]:
    old = (each for each in positions.starting_like(start) if each.crc is None)
    return [each for each in old if start_digests(start, each.offset)[1] == each.head]


def _take_over(file: LogFile, positions: Positions, later_holes: Iterable[int]) -> None:
    """Save the log's positions of release 0.1.0, if it has any, without their hole."""
    start, as_it_was, others = file.start, file.with_hole(), []
    for old in _alike(as_it_was.start, positions):
        if old.offset > start.hole:
            tail = as_it_was.from_start().bytes_before(old.offset, HEAD_BYTES)
            if digest(tail) == old.tail:
                text = tail[start.hole - old.offset :]
                positions.save(replace(_moved(old, start), tail=digest(text)))
                return
            others.append(old)
        elif not old.offset and (line := _only_line(as_it_was.from_start(), old)):
            positions.save(replace(_moved(old, start), unended=digest(line)))
            return
    if others and (next_hole := next((size for size in later_holes if size != start.hole), 0)):
        end = start.hole + extents(file.from_start(), [2**63])[0].size
        # The live log was read on between its copy and its truncation, where the next hole ends.
        if old_ones := [old for old in others if end < old.offset <= next_hole]:
            log.warning(
                "%s is taken as shipped: a saved position lies just past its end", file.name
            )
            positions.save(_moved(old_ones[0], start))


def _moved(old: Position, start: Fingerprint) -> Position:
    offset = max(old.offset - start.hole, 0)
    first_line, head = start_digests(start, offset)
    return replace(old, first_line=first_line, head=head, offset=offset)


def _only_line(stream: LogStream, old: Position) -> bytes:
    """The first line's text, if it is the one that was sent without a newline."""
    line = stream.readline(_CHUNK).removesuffix(b"\n").removesuffix(b"\r")
    return line.lstrip(b"\0") if digest(line) == old.unended else b""
