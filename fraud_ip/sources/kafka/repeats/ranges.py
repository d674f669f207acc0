"""Ranges of files' lines: those of a batch, and those that are stored."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fraud_ip.base.arrays import Integers, Mask
from fraud_ip.sources.files.lines import lies_in
from fraud_ip.sources.files.origins import head_number, key_text
from fraud_ip.sources.kafka.repeats.headers import Origins
from fraud_ip.tables.log import layered
from fraud_ip.tables.log.commit import FilePosition, LineRange, Shipped

#: Beyond these, the files that have been quiet the longest are forgotten, and the shortest ranges.
MOST_FILES, MOST_RANGES = 100_000, 4096


class Sent(NamedTuple):
    """Lines that one reading of a file has sent."""

    key: str
    reading: int
    lines: LineRange


def sent_in(origins: Origins) -> Iterator[tuple[int, Sent]]:
    """The runs of consecutive lines, each with its first place."""
    if not len(origins):
        return
    before, after = origins[:-1], origins[1:]
    follows = (after["line"] == before["line"] + 1) & (after["start_crc"] == before["end_crc"])
    follows &= (after["reading"] == before["reading"]) & (after["key"] == before["key"])
    starts = np.flatnonzero(np.append(True, ~follows))
    first, last = origins[starts], origins[np.append(starts[1:], len(origins)) - 1]
    columns = (
        *(starts, first["key"], first["reading"], first["line"], last["line"]),
        *(first["start"], first["start_crc"], last["start"] + last["length"], last["end_crc"]),
        *(last["head"], first["reading"] * (first["is_witnessed"] != 0)),
    )
    for place, key, reading, *numbers in zip(*(each.tolist() for each in columns), strict=True):
        yield place, Sent(key_text(key), reading, LineRange(*numbers))


def scanned(position: FilePosition) -> LineRange:
    head = head_number(position.head, position.size)
    return LineRange(1, position.lines, 0, 0, position.size, position.crc, head, 0)


def may_share(one: LineRange, other: LineRange) -> bool:
    """Whether two ranges of files with one key may have a line in common."""
    is_apart = _differ(one.head, other.head) or _differ(one.witness, other.witness)
    return one.first <= other.last and other.first <= one.last and not is_apart


def joined(ranges: Iterable[LineRange]) -> list[LineRange]:
    """With those as one whose CRCs show that they follow each other in a file."""
    by_end: dict[tuple[int, int, int], list[LineRange]] = {}
    for own in sorted(ranges):
        ends = by_end.get((own.first - 1, own.start, own.start_crc), [])
        if before := next((each for each in ends if not _differ(each.witness, own.witness)), None):
            ends.remove(before)
            witness = own.witness * (own.witness == before.witness)
            own = LineRange(
                before.first,
                own.last,
                before.start,
                before.start_crc,
                own.end,
                own.end_crc,
                own.head,
                witness,
            )
        by_end.setdefault((own.last, own.end, own.end_crc), []).append(own)
    return sorted(itertools.chain(*by_end.values()))


class Stored:
    """What has rows, of the files with one key."""

    def __init__(self, shipped: Sequence[LineRange], positions: Sequence[FilePosition]) -> None:
        self.shipped, self._positions = list(shipped), positions

    @property
    def ranges(self) -> list[LineRange]:
        return [*self.shipped, *map(scanned, self._positions)]

    def were_trimmed_to(self, numbers: Integers) -> Mask:
        """Which lines were in a log before it was trimmed, and so have rows by other numbers."""
        borrowed = (run for at in self._positions for run in at.borrowed)
        return lies_in(numbers, borrowed) & ~lies_in(numbers, (each[:2] for each in self.shipped))

    def lacks_all(self, new: Sequence[LineRange]) -> bool:
        """Whether it is plain that no two of these, and none of them and a row, are one line."""
        both = sorted([*((each, True) for each in new), *((each, False) for each in self.ranges)])
        reach = {True: 0, False: 0}
        for own, is_new in both:
            if own.first <= max(reach[True], reach[False] * is_new):
                others = ([*new[:n], *new[n + 1 :]] for n in range(len(new)))
                return all(map(self.lacks, new, others))
            reach[is_new] = max(reach[is_new], own.last)
        return True

    def lacks(self, own: LineRange, others: Sequence[LineRange] = ()) -> bool:
        """Lines that go on where a file's stored ones end are no lines of a file that is alike."""
        rivals = [each for each in self.ranges if may_share(own, each)]
        if any(may_share(own, each) for each in others):
            return False
        if not rivals:
            return True
        start = own.first - 1, own.start, own.start_crc
        goes_on = any((each.last, each.end, each.end_crc) == start for each in self.shipped)
        was_scanned_on = any(
            first < own.first <= last + 1 for at in self._positions for first, last in at.borrowed
        )
        return goes_on and not was_scanned_on and all(each.first < own.first for each in rivals)


def with_ranges(
    shipped: Mapping[str, Shipped], new: Mapping[str, Sequence[LineRange]], now: float
) -> Mapping[str, Shipped]:
    changed: dict[str, Shipped | None] = {}
    for key, own in new.items():
        ranges = joined([*(shipped[key].ranges if key in shipped else ()), *own])
        longest = sorted(ranges, key=lambda each: each.first - each.last)[:MOST_RANGES]
        changed[key] = Shipped(sorted(longest), now)
    added = sum(key not in shipped for key in new)
    if added and (excess := len(shipped) + added - MOST_FILES) > 0:
        quiet = sorted(shipped.keys() - new.keys(), key=lambda key: shipped[key].heard)
        changed |= dict.fromkeys(quiet[: excess + MOST_FILES // 100])
    return layered.updated(shipped, changed)


def _differ(one: int, other: int) -> bool:
    """0 is unknown."""
    return bool(one and other and one != other)
