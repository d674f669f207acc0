"""Records over time, in buckets of a size that suits the span. Times are epoch seconds."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

MINUTE, HOUR, DAY = 60, 3600, 86400
_MOST_BUCKETS = 130
_STEPS = (
    *(1, 2, 5, 10, 30),
    *(count * MINUTE for count in (1, 2, 5, 10, 15, 30)),
    *(count * HOUR for count in (1, 2, 3, 6, 12)),
    *(count * DAY for count in (1, 2, 7, 14, 30, 90, 365, 730)),
)


class Count(NamedTuple):
    """The records from `first` to `last`, which lie in one bucket and share an `error`."""

    first: int
    last: int
    error: str | None
    records: int
    fraud: int
    #: Those that came during an offence of their client's, and were not flagged.
    offending: int = 0


@dataclass
class Bucket:
    start: int
    records: int = 0
    fraud: int = 0
    offending: int = 0

    @property
    def share(self) -> float:
        return self.fraud / self.records if self.records else 0

    @property
    def suspect_share(self) -> float:
        return (self.fraud + self.offending) / self.records if self.records else 0


@dataclass(frozen=True)
class Timeline:
    """Buckets of `step` seconds, the empty ones too."""

    step: int
    buckets: Sequence[Bucket]

    @classmethod
    def of(cls, counts: Sequence[Count], step: int) -> "Timeline":
        first, last = (moment // step for moment in span(counts))
        buckets = [Bucket(number * step) for number in range(first, last + 1)]
        for count in counts:
            bucket = buckets[count.first // step - first]
            bucket.records += count.records
            bucket.fraud += count.fraud
            bucket.offending += count.offending
        return cls(step, buckets)

    def widened(self, least: int) -> "Timeline":
        """With empty buckets before the first, so that a single one is not drawn as a wall."""
        start, more = self.buckets[0].start, range(len(self.buckets) - least, 0)
        return Timeline(self.step, [*(Bucket(start + n * self.step) for n in more), *self.buckets])

    @property
    def records(self) -> int:
        return sum(bucket.records for bucket in self.buckets)


def span(counts: Sequence[Count]) -> tuple[int, int]:
    """The times of the first record and the last."""
    return min(count.first for count in counts), max(count.last for count in counts)


def newest(counts: Sequence[Count], records: int) -> list[Count]:
    """The fewest last counts that hold so many records, or all."""
    return leading(sorted(counts, key=lambda count: count.first, reverse=True), records)


def leading(counts: list[Count], records: int) -> list[Count]:
    """The same from the start of a list."""
    return counts[: bisect_left(list(accumulate(c.records for c in counts)), records) + 1]


def step_for(first: int, last: int) -> int:
    """The shortest bucket that a chart of this span has room for."""
    return next((s for s in _STEPS if last // s - first // s < _MOST_BUCKETS), _STEPS[-1])


def without_strays(counts: Sequence[Count]) -> list[Count]:
    """The counts near the middle nine tenths of the records.

    An old log's few unreadable lines are filed under the day of the scan. To show them, a chart
    would have to squeeze the log itself into one bar.
    """
    ordered = sorted(counts, key=lambda count: count.first)
    running = list(accumulate(count.records for count in ordered))
    low, high = (bisect_left(running, running[-1] * share) for share in (0.05, 0.95))
    first, last = span(ordered[low : high + 1])
    reach = max(3 * (last - first), 31 * DAY)
    return [count for count in ordered if first - reach <= count.first <= last + reach]
