"""The query behind a timeline. The engine counts, so at most some thousand rows arrive."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

from fraud_ip.query.conditions import EVERY_ROW, OFFENDER, Where
from fraud_ip.query.engine import Engine
from fraud_ip.query.figures import timeline
from fraud_ip.query.figures.timeline import HOUR, MINUTE, Count, Timeline
from fraud_ip.tables import layout
from fraud_ip.tables.period import Period

_MOST_COUNTS = 11_000
_SECONDS = "unix_micros(`time`) DIV 1000000"

#: Counts some rows in a period, in buckets of so many seconds.
Counting = Callable[[Period, int], list[Count]]


@dataclass(frozen=True)
class TrafficQuery:
    """Some rows of `iprecords` or `requests`. `spans` is SQL for the offences' times."""

    engine: Engine
    table: str
    where: Where = EVERY_ROW
    spans: str | None = None

    def over_time(self, period: Period) -> tuple[list[Count], Timeline | None]:
        return over_time(period, self.counts)

    def counts(self, period: Period, step: int) -> list[Count]:
        error = "error" if self.table == layout.RAW else "CAST(NULL AS STRING)"
        rows, is_offending = self.engine.source(self.table, period), "false"
        if self.spans:
            rows += f""" LEFT JOIN ({self.spans}) AS spans ON offender = {OFFENDER}
            AND unix_micros(`time`) >= starts AND unix_micros(`time`) < ends"""
            is_offending = "offender IS NOT NULL"
        sql = f"""SELECT min(`second`) AS `first`, max(`second`) AS `last`, error,
          count(*) AS records, count(CASE WHEN is_fraud THEN 1 END) AS fraud,
          count(CASE WHEN is_offending AND NOT is_fraud THEN 1 END) AS offending
        FROM (
          SELECT {_SECONDS} AS `second`, {error} AS error, is_fraud,
            {is_offending} AS is_offending
          FROM {rows} WHERE {self.where.sql}
        ) AS chosen GROUP BY `second` DIV {step}, error"""
        return [
            Count(**row) for row in self.engine.table(sql, period, self.where.values).to_pylist()
        ]


def over_time(period: Period, count: Counting) -> tuple[list[Count], Timeline | None]:
    """The counts of all rows and their chart, for which a second look may be needed."""
    if not (counts := count(period, grain := grain_of(period))):
        return [], None
    charted = timeline.without_strays(counts)
    if (step := timeline.step_for(*timeline.span(charted))) < grain:
        charted = count(narrowed(period, charted), step) or charted
    return counts, Timeline.of(charted, step)


def grain_of(period: Period) -> int:
    """The shortest buckets of which it has few enough."""
    length = period.until - period.since if period.since and period.until else timedelta.max
    return next((s for s in (1, MINUTE) if length.total_seconds() <= s * _MOST_COUNTS), HOUR)


def narrowed(period: Period, counts: Sequence[Count]) -> Period:
    """The part of the period that some counts span."""
    first, last = timeline.span(counts)
    return period.within(
        Period(*(datetime.fromtimestamp(s, timezone.utc) for s in (first, last + 1)))
    )
