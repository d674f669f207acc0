"""How far each source partition has got. All times are microseconds since 1970.

A partition's clock is never ahead of the newest event time that it has given, so a record within
the lateness is never older than `clock - lateness`. Clocks decide what may be forgotten, and
when a share is judged: no record is turned away by one. They may go back, so a wrong time does no
lasting harm.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from statistics import median_low
from typing import NamedTuple

TAIL_LINES = 15
SourcePartition = tuple[str, int]
_MOST_FILES, _MINUTE = 32, 60 * 10**6
_EARLIER_FILES = "earlier files"


class Clock(NamedTuple):
    """A partition's event time, if it has given one, and the `now` at which it last spoke."""

    event_time: int | None
    heard: int


class Line(NamedTuple):
    source_id: str
    partition: int
    offset: int
    event_time: int | None
    received_at: int | None


@dataclass(frozen=True)
class Clocks:
    """`now` is the newest `received_at` of the last batch, so that no wall clock is needed."""

    now: int = 0
    partitions: Mapping[SourcePartition, Clock] = field(default_factory=dict)

    def after(self, lines: Iterable[Line]) -> "Clocks":
        """The clocks at the end of a batch, from the last lines of each of its parts."""
        tails = _tails(lines)
        arrivals = (line.received_at for tail in tails.values() for line in tail)
        now = max((time for time in arrivals if time is not None), default=self.now)
        partitions = dict(self.partitions)
        for partition, tail in tails.items():
            event_time = _typical_time(tail)
            if event_time is None and partition in partitions:
                event_time = partitions[partition].event_time
            partitions[partition] = Clock(event_time, now)
        return Clocks(now, partitions)

    def without_idle(self, behind: Collection[SourcePartition], patience: int) -> "Clocks":
        """Just the partitions that have unread records, or spoke within `patience`."""
        active = {
            partition: clock
            for partition, clock in self.partitions.items()
            if partition in behind or abs(self.now - clock.heard) <= patience
        }
        return Clocks(self.now, active)

    def with_files_joined(self, files: Collection[SourcePartition]) -> "Clocks":
        """If these finished files are many, those read in one minute share the slowest clock.

        So nothing is forgotten sooner, and the clocks stay few however many files are scanned.
        """
        if len(files) <= _MOST_FILES:
            return self
        partitions = dict(self.partitions)
        for clock in [partitions.pop(file) for file in files]:
            minute = _EARLIER_FILES, clock.heard // _MINUTE
            both = clock, partitions.get(minute, clock)
            times = (each.event_time for each in both if each.event_time is not None)
            partitions[minute] = Clock(min(times, default=None), max(each.heard for each in both))
        return Clocks(self.now, partitions)

    def slowest(self, behind: Collection[SourcePartition]) -> int | None:
        """The earliest clock. None if there is none, or if unread records could be of any age."""
        times = {
            partition: clock.event_time
            for partition, clock in self.partitions.items()
            if clock.event_time is not None
        }
        if any(partition not in times for partition in behind):
            return None
        return min(times.values(), default=None)

    def of(self, partitions: Collection[SourcePartition]) -> "Clocks":
        return Clocks(
            self.now, {p: clock for p, clock in self.partitions.items() if p in partitions}
        )


def _tails(lines: Iterable[Line]) -> dict[SourcePartition, list[Line]]:
    """The last lines of each partition, which are the same however the batch was sliced."""
    tails: dict[SourcePartition, list[Line]] = defaultdict(list)
    for line in lines:
        tails[line.source_id, line.partition].append(line)
    return {
        partition: sorted(tail, key=lambda line: line.offset)[-TAIL_LINES:]
        for partition, tail in tails.items()
    }


def _typical_time(tail: list[Line]) -> int | None:
    """The median event time, where no line is taken to be later than its arrival."""
    times = [
        time if received_at is None else min(time, received_at)
        for *_, time, received_at in tail
        if time is not None
    ]
    return median_low(times) if times else None
