"""Knowing a log that was trimmed from its top, as by `tail -n 1000`.

It starts like no known log, but somewhere it has the last lines that were read of one. A position
keeps the CRCs of those lines as its signature.
"""

import math
import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

#: So many lines, each as a CRC-32.
_LINES, _BYTES = 16, 4
#: A few lines, again and again, are also what a rotation in the middle of a burst leaves.
_LEAST_VARIETY = 5


class Overlap(NamedTuple):
    """So many first lines of a file end as a known log does."""

    lines: int
    #: Whether they differ enough from each other for that to be no accident.
    is_varied: bool


def signature(before: str, data: bytes) -> str:
    """That of a log which had the signature `before`, and has gained these lines."""
    start = len(data) - 1
    for _ in range(_LINES):
        start = data.rfind(b"\n", 0, max(start, 0))
    return (before + _crcs(data[start + 1 :]).hex())[-2 * _BYTES * _LINES :]


def overlaps(
    runs: Iterable[bytes], signatures: Mapping[str, str], most_bytes: int
) -> dict[str, list[Overlap]]:
    """For each signature that the first bytes of some runs of lines have: where, the last first."""
    crcs = bytearray()
    for data in runs:
        crcs += _crcs(data)
        if (most_bytes := most_bytes - len(data)) <= 0:
            break
    ends = {name: list(_ends(crcs, bytes.fromhex(text))) for name, text in signatures.items()}
    varied = _lines_until_varied(crcs) if any(ends.values()) else 0
    return {name: [Overlap(n, n >= varied) for n in own] for name, own in ends.items() if own}


def _ends(crcs: bytearray, wanted: bytes) -> Iterator[int]:
    """The first line is passed over, unless it is the only one: it may be cut."""
    end = len(crcs)
    while (start := crcs.rfind(wanted[-_BYTES:], 0, end)) >= 0:
        end = start + _BYTES
        if not end % _BYTES and wanted.endswith(crcs[max(end - len(wanted), _BYTES) : end]):
            yield end // _BYTES
        end -= 1


def _lines_until_varied(crcs: bytearray) -> float:
    seen = set()
    for number, crc in enumerate(struct.iter_unpack(">I", crcs), 1):
        seen.add(crc)
        if len(seen) == _LEAST_VARIETY:
            return number
    return math.inf


def _crcs(data: bytes) -> bytes:
    lines = data.removesuffix(b"\n").split(b"\n")
    return struct.pack(f">{len(lines)}I", *map(zlib.crc32, lines))
