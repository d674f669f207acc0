"""Holes: runs of NUL bytes in a log, which no server wrote.

A server that opened its log without O_APPEND keeps its offset when the log is truncated, so each
generation starts with as many NULs as were written before it. Joining such files, a second writer
or a power cut puts holes between lines too.
"""

import re

#: Within a line, fewer NULs than this may be what a client sent, and are kept.
SHORTEST = 512
# NULs at a line's start, or a long run. Starting with a literal makes the search fast.
_HOLE = re.compile(rb"\0(?:(?<![^\n]\0)\0*|\0{%d,})" % (SHORTEST - 1))
_SMALLEST_HOLE = bytes(SHORTEST)


def removed(lines: bytes) -> bytes:
    """Whole lines without their holes."""
    return _HOLE.sub(b"", lines) if b"\0" in lines else lines


def shrunk(line: bytes) -> bytes:
    """An unfinished line without its holes, but for the stump of one that may go on."""
    return removed(line) + (_SMALLEST_HOLE if line.endswith(_SMALLEST_HOLE) else b"")


def leading(data: bytes) -> int:
    """The number of NULs that the data starts with."""
    if data == bytes(len(data)):  # many times faster than lstrip
        return len(data)
    return len(data) - len(data.lstrip(b"\0"))


def label(size: int) -> bytes:
    """Stands for a leading hole in a digest. Its size tells one generation from the others."""
    return b"\0%d\0" % size if size else b""
