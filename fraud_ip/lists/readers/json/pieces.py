"""JSON of any size, parsed a piece at a time, since parsed JSON takes up to 30 times its bytes.

A large array or object is cut at its own commas into runs of members, and `json` parses each run.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fraud_ip.lists import limits

_BRACKETS = {b"[": b"[]", b"{": b"{}"}
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_SPACE = re.compile(rb"[ \t\n]*")
_KEY = re.compile(rb'"(?:[^"\\]|\\.){0,4096}"[ \t\n]*:')
#: Each level of large values costs one more look at a piece's worth of bytes.
_DEEPEST = 16


class BadJsonError(ValueError):
    """`position` counts bytes from the start of the content."""

    def __init__(self, problem: str, position: int) -> None:
        super().__init__(problem)
        self.position = position


class ExtraDataError(BadJsonError):
    """More follows the first value."""


@dataclass(frozen=True)
class _Part:
    """Whole members; or one large member, and then the bytes are those of its key."""

    start: int
    end: int
    large: "Large | None" = None


@dataclass(frozen=True, eq=False, repr=False)
class Large:
    """An array or object. Each iteration parses its pieces anew, as lists or as dicts."""

    content: bytes
    brackets: bytes
    parts: list[_Part]

    @property
    def is_array(self) -> bool:
        return self.brackets == b"[]"

    def __iter__(self) -> Iterator[Any]:
        opening, closing = self.brackets[:1], self.brackets[1:]
        for part in self.parts:
            members = self.content[part.start : part.end] + (b"0" if part.large else b"")
            piece = _loads(opening + members + closing, part.start - 1)
            if part.large:
                piece = [part.large] if self.is_array else dict.fromkeys(piece, part.large)
            yield piece


def parse(content: bytes, start: int, end: int) -> Any:
    """The value in a span of UTF-8, in which each array or object beyond a piece is a `Large`."""
    if end - start <= limits.JSON_PIECE_BYTES:
        return _loads(content[start:end], start)
    large, after = _cut_up(content, _past_space(content, start, end), end, 1)
    if (after := _past_space(content, after, end)) < end:
        raise ExtraDataError("not valid JSON (Extra data)", after)
    _check(large)
    return large


def _check(large: Large) -> None:
    """Parse every piece once, so that damage is found before any entry is used."""
    for part, piece in zip(large.parts, large, strict=True):
        if part.large:
            _check(part.large)
        elif not piece and len(large.parts) > 1:
            raise _invalid("Expecting value", part.end)


def _loads(piece: bytes, position: int) -> Any:
    try:
        return json.loads(piece.decode())
    except json.JSONDecodeError as error:
        position += len(error.doc[: error.pos].encode())
        if error.msg == "Extra data":
            raise ExtraDataError("not valid JSON (Extra data)", position) from None
        raise _invalid(error.msg, position) from None


def _cut_up(content: bytes, start: int, end: int, depth: int) -> tuple[Large, int]:
    """The array or object that opens at `start`, and where it ends."""
    if (brackets := _BRACKETS.get(content[start : start + 1])) is None:
        raise _too_long(start)
    if depth > _DEEPEST:
        raise BadJsonError(f"large JSON values are nested more than {_DEEPEST} deep", start)
    parts, at = [], start
    while True:
        first = _past_space(content, at + 1, end)
        piece = content[first : min(first + limits.JSON_PIECE_BYTES, end)]
        if (length := _whole_members(piece)) is not None:
            parts.append(_Part(first, at := first + length))
        elif first + len(piece) == end:
            raise _invalid("it ends early", end)
        else:
            key = _KEY.match(piece) if brackets == b"{}" else None
            value = _past_space(content, first + (key.end() if key else 0), end)
            large, after = _cut_up(content, value, end, depth + 1)
            parts.append(_Part(first, value, large))
            at = _past_space(content, after, end)
        mark = content[at : min(at + 1, end)]
        if mark == brackets[1:]:
            return Large(content, brackets, parts), at + 1
        if mark != b",":
            raise _invalid("Expecting ',' delimiter", at)


def _whole_members(piece: bytes) -> int | None:
    """From a member's start: where its array or object closes, or else its last own comma."""
    codes = np.frombuffer(piece.replace(b"\\\\", b"__").replace(b'\\"', b"__"), np.uint8)
    is_outside = ~np.logical_xor.accumulate(codes == ord('"'))
    depths = np.cumsum(_STEPS[codes] * is_outside, dtype=np.int32)
    if (is_past := depths < 0).any():
        return int(is_past.argmax())
    commas = np.flatnonzero((codes == ord(",")) & is_outside & (depths == 0))
    return int(commas[-1]) if len(commas) else None


def _past_space(content: bytes, start: int, end: int) -> int:
    space = _SPACE.match(content, start, end)
    return space.end() if space else start


def _invalid(problem: str, position: int) -> BadJsonError:
    return BadJsonError(
        f"not valid JSON ({problem}); is it cut short, or has it a comma too many?", position
    )


def _too_long(position: int) -> BadJsonError:
    limit = limits.JSON_PIECE_BYTES >> 20
    return BadJsonError(f"a JSON string is longer than the limit of {limit} MiB", position)
