"""IPv6 addresses. As numbers, one is a row of two 64-bit halves, the high half first."""

from functools import cache, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fraud_ip.addresses.ipv4 import parse_ipv4
from fraud_ip.base.arrays import Mask, Spans, as_mask, join_rows, windows

_LONGEST = len("ffff:ffff:ffff:ffff:ffff:ffff:255.255.255.255")
_GROUP = "[0-9A-Fa-f]{1,4}"
_LAST = rf"(?:{_GROUP}|\d+\.\d+\.\d+\.\d+)"
_SYNTAX = rf"^(?:(?:{_GROUP}:)+{_LAST}|(?:(?:{_GROUP}:)+|:):(?:(?:{_GROUP}:)*{_LAST})?)$"
_NIBBLES = np.zeros(256, np.uint8)
_NIBBLES[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_NOTHING, _COLON, _GAP = range(1 << 16, (1 << 16) + 3)


def parse_ipv6(text: pa.StringArray) -> tuple[NDArray[np.uint64], Mask]:
    """Each address as two halves, and whether it was one. An invalid or null row gives 0.

    Every RFC 4291 spelling is read. Brackets, ports and zone ids are for `canonical`.
    """
    if isinstance(text, pa.ChunkedArray):
        text = text.combine_chunks()
    if len(text) == 1:  # a decision on one client asks many times
        values, valid = _parse_one(text[0].as_py())
        return values.copy(), valid.copy()
    return _parse(text)


@lru_cache(16)
def _parse_one(text: str | None) -> tuple[NDArray[np.uint64], Mask]:
    return _parse(pa.array([text], pa.string()))


def _parse(text: pa.StringArray) -> tuple[NDArray[np.uint64], Mask]:
    values = np.zeros((len(text), 2), np.uint64)
    valid = as_mask(pc.match_substring_regex(text, _SYNTAX)) & (Spans.of(text).lengths <= _LONGEST)
    rows = np.flatnonzero(valid)
    if len(rows):
        values[rows], valid[rows] = _parse_well_formed(text.take(rows))
        values[~valid] = 0
    return values, valid


def _parse_well_formed(text: pa.StringArray) -> tuple[NDArray[np.uint64], Mask]:
    """Place the groups, and check what the syntax cannot: their count and a dotted end."""
    split = pc.split_pattern(text, ":")
    bounds = split.offsets.to_numpy()
    parts = Spans.of(split.values)
    lengths = parts.lengths
    row = np.repeat(np.arange(len(text)), np.diff(bounds))

    quads, dotted = parse_ipv4(split.values.take(bounds[1:] - 1))
    has_bad_quad = (lengths[bounds[1:] - 1] > 4) & ~dotted
    empties = np.concatenate([[0], np.cumsum(lengths == 0)])
    gap = np.diff(empties[bounds])
    count = np.diff(bounds) - gap + dotted
    valid = np.where(gap > 0, count < 8, count == 8) & ~has_bad_quad

    nibbles = _NIBBLES.take(windows(parts.data, parts.starts, 4))
    four_digits = (nibbles[:, ::2] << 4 | nibbles[:, 1::2]).view(">u2").ravel()
    numbers = four_digits >> 4 * (4 - np.minimum(lengths, 4))
    # Groups before the gap count from the front, and those after it from the back.
    index = np.arange(len(row))
    after_gap = empties[1:] > empties[bounds[:-1]][row]
    place = np.where(after_gap, index - (bounds[1:] + dotted - 8)[row], index - bounds[row])
    wanted = valid[row] & (lengths > 0) & (lengths <= 4)
    groups = np.zeros((len(text), 8), ">u2")
    groups[row[wanted], place[wanted]] = numbers[wanted]
    values = groups.view(">u8").astype(np.uint64)
    values[:, 1] |= quads
    return values, valid


def format_ipv6(values: NDArray[np.uint64]) -> pa.StringArray:
    """RFC 5952 text: lower case, no padding, and `::` for the first longest run of zeros."""
    groups = np.ascontiguousarray(values, ">u8").view(">u2").reshape(-1, 8)
    zeros = np.packbits((groups == 0).ravel(), bitorder="little")
    pieces, layouts = _pieces_and_layouts()
    choices = layouts.take(zeros, axis=0)
    choices[:, ::2] += groups
    return join_rows(pieces, choices)


@cache
def _pieces_and_layouts() -> tuple[pa.StringArray, NDArray[np.int32]]:
    """The text of every group, and for each pattern of zero groups the separators to use."""
    digits = pa.array([f"{byte:02x}" for byte in range(256)])
    padded = join_rows(digits, np.arange(1 << 16).astype(">u2").view(np.uint8).reshape(-1, 2))
    groups = pc.ascii_ltrim(padded[1:], "0")
    pieces = pa.concat_arrays([pa.array(["0"]), groups, pa.array(["", ":", "::"])])

    layouts = np.tile(np.array([0, _COLON] * 7 + [0], np.int32), (256, 1))
    for zeros, layout in enumerate(layouts):
        pattern = f"{zeros:08b}"[::-1]
        run = max(pattern.split("0"), key=len)
        if len(run) > 1:
            first = pattern.index(run)
            layout[max(2 * first - 1, 0) : 2 * (first + len(run))] = _NOTHING
            layout[2 * first + 1] = _GAP
    return pieces, layouts
