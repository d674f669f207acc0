"""How far each source partition has got. All times are microseconds since 1970.

A partition's clock is never ahead of the newest event time that it has given, so a record within
the lateness is never older than `clock - lateness`. Clocks only decide what may be forgotten:
no record is turned away by one. They may go back, so a wrong time does no lasting harm.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from statistics import median_low
from typing import NamedTuple

import pyarrow as pa

from fraud_ip.thresholds.events import TAIL_LINES

SourcePartition = tuple[str, int]


class Clock(NamedTuple):
    """A partition's event time, if it has given one, and the `now` at which it last spoke."""

    event_time: int | None
    heard: int


class _Line(NamedTuple):
    offset: int
    event_time: int | None
    received_at: int | None


@dataclass(frozen=True)
class Clocks:
    """`now` is the newest `received_at` of the last batch, so that no wall clock is needed."""

    now: int = 0
    partitions: Mapping[SourcePartition, Clock] = field(default_factory=dict)

    def after(self, events: pa.Table) -> "Clocks":
        """The clocks at the end of a batch."""
        tails = _tails(events)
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


def _tails(events: pa.Table) -> dict[SourcePartition, list[_Line]]:
    """The last lines of each partition, which are the same however the batch was sliced."""
    rows = events.drop_columns("clients").filter(events["rule"].is_null())
    lists = [
        rows[name].cast(pa.list_(pa.int64())).to_pylist()
        for name in ("source_offsets", "event_times", "received_at")
    ]
    tails: dict[SourcePartition, list[_Line]] = defaultdict(list)
    sources, numbers = rows["source_id"].to_pylist(), rows["source_partition"].to_pylist()
    for source, number, *columns in zip(sources, numbers, *lists, strict=True):
        tails[source, number] += map(_Line, *columns)
    return {
        partition: sorted(lines, key=lambda line: line.offset)[-TAIL_LINES:]
        for partition, lines in tails.items()
    }


def _typical_time(tail: list[_Line]) -> int | None:
    """The median event time, where no line is taken to be later than its arrival."""
    times = [
        time if received_at is None else min(time, received_at)
        for _, time, received_at in tail
        if time is not None
    ]
    return median_low(times) if times else None
