"""Takes over the positions that release 0.1.0 saved for logs with a leading hole.

It counted the hole as text, so all generations have the same first 4 KiB to it. Only the bytes
before the offset tell which one a position belongs to.
"""

import dataclasses
import logging
from collections.abc import Iterable

from fraud_ip.logs.files.stream import LogStream, from_start
from fraud_ip.logs.files.view import FileView

from .fingerprint import Fingerprint, window_before
from .positions import Position, Positions, digest

log = logging.getLogger(__name__)

_CHUNK = 1024 * 1024


def take_over(
    view: FileView, name: str, start: Fingerprint, positions: Positions, later_holes: Iterable[int]
) -> None:
    """Save this log's old positions, if it has any, as they would be saved now.

    `later_holes` are those of the generations after it, oldest first, as far as they are known.
    """
    if not (start.hole and start.head) or start.among(positions):
        return
    others = []
    as_it_was = Fingerprint.read(from_start(view, name, keep_hole=True))
    for old in as_it_was.among(positions):
        if old.offset > start.hole:
            tail = window_before(from_start(view, name, keep_hole=True), old.offset)
            if digest(tail) == old.tail:
                text = tail[start.hole - old.offset :]
                positions.save(dataclasses.replace(_moved(old, start), tail=digest(text)))
                return
            others.append(old)
        elif not old.offset and (line := _only_line(from_start(view, name, keep_hole=True), old)):
            positions.save(dataclasses.replace(_moved(old, start), unended=digest(line)))
            return
    if others and (next_hole := next((size for size in later_holes if size != start.hole), 0)):
        end = start.hole + _size(from_start(view, name))
        # The live log was read on between its copy and its truncation, where the next hole ends.
        if old_ones := [old for old in others if end < old.offset <= next_hole]:
            log.warning("%s is taken as shipped: a saved position lies just past its end", name)
            positions.save(_moved(old_ones[0], start))


def _moved(old: Position, start: Fingerprint) -> Position:
    offset = max(old.offset - start.hole, 0)
    return dataclasses.replace(
        old, first_line=start.first_line(), head=start.up_to(offset), offset=offset
    )


def _only_line(reader: LogStream, old: Position) -> bytes:
    """The first line's text, if it is the one that was sent without a newline."""
    line = reader.readline(_CHUNK).removesuffix(b"\n").removesuffix(b"\r")
    return line.lstrip(b"\0") if digest(line) == old.unended else b""


def _size(reader: LogStream) -> int:
    return sum(map(len, iter(lambda: reader.read(_CHUNK), b"")))
