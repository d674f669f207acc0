"""A period of time, and the rows of a table that fall in it.

A record's time is the one that it was filed under: its event time, or `received_at` where that is
null, before 1970 or more than a day ahead. So a period's rows all lie in the period's partitions.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.errors import UsageError
from fraud_ip.tables import layout
from fraud_ip.tables.layout import Partition

_EPOCH = datetime.fromtimestamp(0, timezone.utc)
_TICK = timedelta(microseconds=1)
_DAY = timedelta(days=1) // _TICK
_FILED_TIME = (
    f"CASE WHEN unix_micros(event_time) BETWEEN 0 AND unix_micros(received_at) + {_DAY}"
    " THEN event_time ELSE received_at END"
)
_TIMES = dict.fromkeys((layout.RAW, layout.FRAUD, layout.REQUESTS, layout.EVENTS), _FILED_TIME)
_TIMES[layout.INCIDENTS] = "detected_at"


@dataclass(frozen=True)
class Period:
    """From `since`, inclusive, to `until`, exclusive. Each has a zone, or is None for no limit."""

    since: datetime | None = None
    until: datetime | None = None

    def __post_init__(self) -> None:
        if self.since and self.until and self.since >= self.until:
            raise UsageError(
                f"--since ({self.since.isoformat(timespec='seconds')}) must come before --until"
                f" ({self.until.isoformat(timespec='seconds')}), which is not part of the period"
            )

    @classmethod
    def window(cls, end: datetime, seconds: float) -> "Period":
        """A rule's window, which has its end and not its start."""
        return cls(end + _TICK - timedelta(seconds=seconds), end + _TICK)

    def within(self, other: "Period") -> "Period":
        """What it shares with a period that it overlaps."""
        return Period(
            max(filter(None, (self.since, other.since)), default=None),
            min(filter(None, (self.until, other.until)), default=None),
        )

    def holds(self, times: pa.TimestampArray) -> pa.BooleanArray:
        """Which times are in the period. Null is in none."""
        held = times.is_valid()
        for limit, test in ((self.since, pc.greater_equal), (self.until, pc.less)):
            if limit:
                held = pc.and_kleene(held, test(times, pa.scalar(limit, times.type)))
        return held

    def overlaps(self, partition: Partition) -> bool:
        return self._hours[0] <= (partition.dt, partition.hr) <= self._hours[1]

    def overlaps_day(self, dt: str) -> bool:
        return self._hours[0][0] <= dt <= self._hours[1][0]

    @functools.cached_property
    def _hours(self) -> tuple[tuple[str, str], tuple[str, str]]:
        """The day and hour of its first partition, and of its last."""
        return (
            _partition(self.since) if self.since else ("", ""),
            _partition(max(self.until, _EPOCH) - _TICK) if self.until else ("~", ""),
        )

    def rows(self, table: str, more: Sequence[str] = (), *, prune: bool = False) -> str:
        """A subquery of the table's rows in the period, with their `time` and `more` columns.

        With `prune` it names the partitions too, for an engine that is not handed their files.
        """
        time = _TIMES.get(table, "event_time")
        tests = ["true"]
        if self.since:
            day, hour = self._hours[0]
            tests += [f"dt >= '{day}'", f"(dt > '{day}' OR hr >= '{hour}')"] * prune
            tests.append(f"{time} >= {timestamp(self.since)}")
        if self.until:
            day, hour = self._hours[1]
            tests += [f"dt <= '{day}'", f"(dt < '{day}' OR hr <= '{hour}')"] * prune
            tests.append(f"{time} < {timestamp(self.until)}")
        columns = ", ".join(["*", f"{time} AS `time`", *more])
        return f"(SELECT {columns} FROM {table} WHERE {' AND '.join(tests)}) AS {table}"


ALL_TIME = Period()


def timestamp(moment: datetime) -> str:
    """A moment as SQL, whatever the zones of the machine and the session."""
    return f"timestamp_micros({micros(moment)})"


def micros(moment: datetime) -> int:
    return (moment - _EPOCH) // _TICK


def filed_times(rows: pa.Table) -> pa.ChunkedArray:
    """The `time` of some records."""
    event, received = (rows[name].cast(pa.int64()) for name in ("event_time", "received_at"))
    is_believable = pc.and_(
        pc.greater_equal(event, 0), pc.less_equal(event, pc.add(received, _DAY))
    )
    return pc.if_else(is_believable.fill_null(False), rows["event_time"], rows["received_at"])


def _partition(moment: datetime) -> tuple[str, str]:
    utc = moment.astimezone(timezone.utc)
    return utc.date().isoformat(), f"{utc.hour:02}"
