"""The report's figures. The engine aggregates them, so only a few rows reach this process.

A second look at `iprecords` is taken only to chart less than three days, or to quote rejected
lines. Times are epoch seconds.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace as Row

import pyarrow as pa

from fraud_ip.base.arrays import columns_of
from fraud_ip.enforce.decisions.decider import Decider
from fraud_ip.lists.spec import DEMO_LIST_NAME
from fraud_ip.query.conditions import shortened
from fraud_ip.query.engine import Engine
from fraud_ip.query.figures import timeline
from fraud_ip.query.figures.rankings import TOP, Ranking, rank
from fraud_ip.query.figures.timeline import Count, Timeline
from fraud_ip.query.figures.traffic import TrafficQuery, narrowed
from fraud_ip.query.rows import rows
from fraud_ip.reports.offence_states import offence_states
from fraud_ip.reports.suspects import suspects
from fraud_ip.tables import hql, layout
from fraud_ip.tables.log.commit import Counts
from fraud_ip.tables.period import Period

_QUOTED_LINES = 5


@dataclass(frozen=True)
class Summary:
    period: Period
    totals: Counts
    #: The times of the first record and the last, and the chart. None with no records.
    span: tuple[int, int] | None
    timeline: Timeline | None
    #: By kind: `client`, `network`, `path` and `list`.
    rankings: Mapping[str, Ranking]
    demo_hits: int
    #: The first rows of the query `suspects`.
    suspects: Sequence[Row]
    #: The newest offences. `totals.offenders` counts distinct clients.
    offences: Sequence[Row]
    errors: Sequence[tuple[str, int]]
    rejected_lines: Sequence[Row]


def summarise(engine: Engine, decider: Decider, period: Period) -> Summary:
    hours, chart = TrafficQuery(engine, layout.RAW).over_time(period)
    errors: Counter[str] = Counter()
    for count in hours:
        if count.error:
            errors[count.error] += count.records
    flagged = f"SELECT count(*) FROM {engine.source(layout.FRAUD, period)}"
    demo = engine.table(f"{flagged} WHERE list_name = {hql.quote(DEMO_LIST_NAME)}", period)
    distinct = f"SELECT count(DISTINCT client) FROM {engine.source(layout.OFFENDERS, period)}"
    offenders = engine.table(distinct, period)[0][0].as_py()
    return Summary(
        period=period,
        totals=Counts(
            records=sum(count.records for count in hours),
            fraud=sum(count.fraud for count in hours),
            rejected=errors.total(),
            offenders=offenders,
        ),
        span=timeline.span(hours) if hours else None,
        timeline=chart,
        rankings=rank(engine, layout.FRAUD, period, ("client", "network", "path", "list")),
        demo_hits=demo[0][0].as_py(),
        suspects=_rows(suspects(engine, decider, period)[:TOP]),
        offences=_newest_offences(engine, decider, period) if offenders else [],
        errors=sorted(errors.items(), key=lambda item: (-item[1], item[0])),
        rejected_lines=_newest_rejected(engine, period, hours) if errors else [],
    )


def _newest_offences(engine: Engine, decider: Decider, period: Period) -> list[Row]:
    newest = engine.table(
        f"""SELECT client, rule, hits, action, reason, event_time, expires_at, batch_id
        FROM {engine.source(layout.OFFENDERS, period)}
        ORDER BY event_time DESC, client, rule LIMIT {TOP}""",
        period,
    )
    times = {
        name: newest[column].cast(pa.int64()).to_numpy() // 10**6
        for name, column in (("time", "event_time"), ("expires_at", "expires_at"))
    }
    kept = columns_of(newest.drop_columns(["event_time", "batch_id"]))
    return _rows(pa.table(kept | times | {"state": offence_states(decider, newest)}))


def _newest_rejected(engine: Engine, period: Period, hours: Sequence[Count]) -> list[Row]:
    latest = sorted((count for count in hours if count.error), key=lambda count: -count.last)
    period = narrowed(period, latest[:_QUOTED_LINES])
    sql = f"""SELECT source, source_partition, source_offset, error,
      {shortened("record")} AS record
    FROM {engine.source(layout.RAW, period)} WHERE error IS NOT NULL
    ORDER BY `time` DESC, source_offset DESC LIMIT {_QUOTED_LINES}"""
    return _rows(engine.table(sql, period))


def _rows(table: pa.Table) -> list[Row]:
    return [
        Row(**dict(zip(table.column_names, row, strict=True))) for row in rows(table.to_batches())
    ]
