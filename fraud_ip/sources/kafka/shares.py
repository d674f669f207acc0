"""How a batch is shared out among Spark's tasks."""

from collections.abc import Iterable
from dataclasses import dataclass

_RECORDS_A_TASK = 25_000  # below this, another task costs more than it saves, and adds small files
_EVEN = 1.25
_PIECES = 4


@dataclass(frozen=True)
class Shares:
    """`options` make the Kafka reader give at least as many partitions as there are tasks."""

    tasks: int
    options: dict[str, str]


def share_out(ranges: Iterable[range], slots: float) -> Shares:
    """The tasks for these offset ranges, if `slots` tasks can run at once.

    Spark rounds each range's part of `minPartitions`, so it may cut half a piece less for each.
    Asking for several times what is needed leaves enough, and lets them add up to even tasks.
    Whole ranges are better where they will do: each stays with the executor that has its consumer.
    """
    sizes = list(map(len, ranges))
    total = sum(sizes)
    tasks = int(max(min(total // _RECORDS_A_TASK, slots), 1))
    if tasks == 1 or (len(sizes) >= tasks and max(sizes) <= _EVEN * total / len(sizes)):
        return Shares(tasks, {})
    return Shares(tasks, {"minPartitions": str(_PIECES * (tasks + len(sizes)))})
