"""The report's figures. The engine aggregates them, so only a few rows reach this process.

A second look at `iprecords` is taken only to chart less than three days, or to quote rejected
lines. Times are epoch seconds.
"""

import ipaddress
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from types import SimpleNamespace as Row
from typing import NamedTuple

import pyarrow as pa

from fraud_ip.analysis.report import timeline
from fraud_ip.analysis.report.timeline import HOUR, Count, Timeline
from fraud_ip.analysis.standing import offence_states
from fraud_ip.analysis.suspects import suspects
from fraud_ip.base.arrays import columns_of
from fraud_ip.decisions.decider import Decider
from fraud_ip.lookup import DEMO_LIST_NAME
from fraud_ip.query.engine import Engine
from fraud_ip.query.period import Period
from fraud_ip.query.rows import rows
from fraud_ip.warehouse import hql, layout
from fraud_ip.warehouse.commit import Counts

_TOP = 10
_QUOTED_LINES = 5
_LONGEST_TEXT = 160
_KINDS = ("client", "network", "path", "list")
# An address's /24 or /64, with every zero group spelt out. A host name has none.
_PADDED = "regexp_replace(client, '^::', '0::')"
_ZEROS = "repeat('0:', 8 - length(client) + length(replace(client, ':', '')))"
_NETWORK = f"""CASE
  WHEN client LIKE '%:%'
    THEN concat(substring_index(replace({_PADDED}, '::', concat(':', {_ZEROS})), ':', 4), '::/64')
  WHEN client RLIKE '^[0-9.]+$' THEN concat(substring_index(client, '.', 3), '.0/24') END"""


class Ranked(NamedTuple):
    """A client, network, path or list, with the list of its last hit."""

    name: str
    hits: int
    clients: int
    last_seen: int
    list_name: str | None


@dataclass(frozen=True)
class Ranking:
    """The few with the most hits, how many there are in all, and the hits of them all."""

    top: Sequence[Ranked]
    count: int
    hits: int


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
    hours = _counts(engine, period, HOUR)
    errors: Counter[str] = Counter()
    for count in hours:
        if count.error:
            errors[count.error] += count.records
    ranked = _ranked(engine, period)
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
        timeline=_timeline(engine, period, hours) if hours else None,
        rankings={kind: _ranking(kind, ranked) for kind in _KINDS},
        demo_hits=sum(row.hits for row in ranked if row.is_demo),
        suspects=_rows(suspects(engine, decider, period)[:_TOP]),
        offences=_newest_offences(engine, decider, period) if offenders else [],
        errors=sorted(errors.items(), key=lambda item: (-item[1], item[0])),
        rejected_lines=_newest_rejected(engine, period, hours) if errors else [],
    )


def _counts(engine: Engine, period: Period, step: int) -> list[Count]:
    counts = engine.table(
        f"""SELECT min({_seconds("`time`")}) AS `first`, max({_seconds("`time`")}) AS `last`, error,
          count(*) AS records, count(CASE WHEN is_fraud THEN 1 END) AS fraud
        FROM {engine.source(layout.RAW, period)}
        GROUP BY unix_micros(`time`) DIV {step * 10**6}, error""",
        period,
    )
    return [Count(**row) for row in counts.to_pylist()]


def _timeline(engine: Engine, period: Period, hours: Sequence[Count]) -> Timeline:
    counts = timeline.without_strays(hours)
    step = timeline.step_for(*timeline.span(counts))
    if step < HOUR:
        counts = _counts(engine, _narrowed(period, counts), step)
    return Timeline.of(counts, step)


def _narrowed(period: Period, counts: Sequence[Count]) -> Period:
    """The part of the period that some counts span."""
    first, last = timeline.span(counts)
    since, until = (datetime.fromtimestamp(end, timezone.utc) for end in (first, last + 1))
    return Period(max(since, period.since or since), min(until, period.until or until))


def _ranked(engine: Engine, period: Period) -> list[Row]:
    """The top of every kind, in one pass, and the demonstration list whatever its rank."""
    path = _shortened("split_part(path, '?', 1)")
    sql = f"""
    WITH named AS (
      SELECT kind, client, `time`, CASE WHEN kind = 'client' THEN list_name END AS list_name,
        CASE kind WHEN 'client' THEN client WHEN 'network' THEN {_NETWORK}
          WHEN 'path' THEN {path} ELSE list_name END AS name
      FROM {engine.source(layout.FRAUD, period)}
      CROSS JOIN (VALUES {", ".join(f"('{kind}')" for kind in _KINDS)}) AS kinds(kind)
    ), counted AS (
      SELECT kind, name, count(*) AS hits, count(DISTINCT client) AS clients,
        {_seconds("max(`time`)")} AS last_seen, max_by(list_name, `time`) AS list_name
      FROM named WHERE name IS NOT NULL GROUP BY kind, name
    ), ranked AS (
      SELECT *, row_number() OVER (PARTITION BY kind ORDER BY hits DESC, name) AS `rank`,
        count(*) OVER (PARTITION BY kind) AS `of`, sum(hits) OVER (PARTITION BY kind) AS all_hits,
        kind = 'list' AND name = {hql.quote(DEMO_LIST_NAME)} AS is_demo
      FROM counted
    )
    SELECT * FROM ranked WHERE `rank` <= {_TOP} OR is_demo"""
    return _rows(engine.table(sql, period))


def _ranking(kind: str, ranked: Sequence[Row]) -> Ranking:
    own = sorted((row for row in ranked if row.kind == kind), key=lambda row: row.rank)[:_TOP]
    top = [Ranked(*(getattr(row, field) for field in Ranked._fields)) for row in own]
    if kind == "network":
        top = [one._replace(name=str(ipaddress.ip_network(one.name))) for one in top]
    return Ranking(top, own[0].of, own[0].all_hits) if own else Ranking([], 0, 0)


def _newest_offences(engine: Engine, decider: Decider, period: Period) -> list[Row]:
    newest = engine.table(
        f"""SELECT client, rule, hits, action, reason, event_time, expires_at, batch_id
        FROM {engine.source(layout.OFFENDERS, period)}
        ORDER BY event_time DESC, client, rule LIMIT {_TOP}""",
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
    period = _narrowed(period, latest[:_QUOTED_LINES])
    sql = f"""SELECT source, source_partition, source_offset, error,
      {_shortened("record")} AS record
    FROM {engine.source(layout.RAW, period)} WHERE error IS NOT NULL
    ORDER BY `time` DESC, source_offset DESC LIMIT {_QUOTED_LINES}"""
    return _rows(engine.table(sql, period))


def _rows(table: pa.Table) -> list[Row]:
    return [
        Row(**dict(zip(table.column_names, row, strict=True))) for row in rows(table.to_batches())
    ]


def _seconds(time: str) -> str:
    return f"unix_micros({time}) DIV 1000000"


def _shortened(text: str) -> str:
    cut = f"concat(substring({text}, 1, {_LONGEST_TEXT}), '…')"
    return f"CASE WHEN length({text}) > {_LONGEST_TEXT} THEN {cut} ELSE {text} END"
