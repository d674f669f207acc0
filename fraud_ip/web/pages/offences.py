"""Offences: those in force during a period, and the questions on them that other pages ask."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, Field

from fraud_ip.enforce.decisions.decider import Decider
from fraud_ip.query.conditions import EVERY_ROW, Where
from fraud_ip.query.engine import Engine
from fraud_ip.query.figures.offences import in_force
from fraud_ip.reports.offence_states import SHOWN, offence_states
from fraud_ip.rules.drafts import description_of
from fraud_ip.web.console import TheConsole
from fraud_ip.web.models import Offence, Scoped, Time, echo
from fraud_ip.web.paging import GivenPaging
from fraud_ip.web.rendering import PAGE, render
from fraud_ip.web.scope import RecentScope, Scope

router = APIRouter()

RuleName = Annotated[str, Query(max_length=300)]
Group = Annotated[str, Query(max_length=5000, description="Only those of a campaign's `group_key`")]
_MOST_RULES, _MOST_OFFENCES = 1000, 1000
_IS_JOINT = "coalesce(group_key <> client, false)"
#: What a rule counted together, or else the one request that a reason quotes, or else nothing.
_GROUP = f"""CASE WHEN {_IS_JOINT} THEN group_key
  ELSE regexp_extract(reason, ', (such as )?([A-Z]+ [^ ]+) [(][0-9]+[)]', 2) END"""
#: So many clients that did nothing but send the same request are a campaign too.
_MANY_ALIKE = 5


class RuleCount(BaseModel):
    name: str
    offences: int
    clients: int
    last_offence: Time | None


class Offences(Scoped):
    total: int
    offenders: int
    offences: list[Offence]
    has_more: bool


class Campaign(BaseModel):
    """Clients that a rule counted together, or many that it caught for the same request."""

    rule: str
    group_key: str
    clients: int


class NewOffender(Offence):
    campaign: Campaign | None = Field(description="The largest that it is in, and stands for")


@router.get("/api/offences")
def offences(
    console: TheConsole,
    scope: RecentScope,
    paging: GivenPaging,
    rule: RuleName = "",
    group: Group = "",
) -> Offences:
    """The offences in force during a period, or those of one rule, the newest first."""
    where = Where.of("rule = ?", rule) if rule else EVERY_ROW
    where &= Where(f"{_GROUP} = :grouped", {"grouped": group}) if group else EVERY_ROW
    with console.engine() as engine:
        rules, offenders = count_by_rule(engine, scope, where)
        found = _newest(
            engine, console.live.current.decider, scope, where, paging.limit, paging.offset
        )
    total = sum(each.offences for each in rules)
    has_more = paging.offset + paging.limit < total
    return Offences(
        **echo(scope), total=total, offenders=offenders, offences=found, has_more=has_more
    )


@router.get("/offences", **PAGE)
def offences_page(
    request: Request,
    console: TheConsole,
    scope: RecentScope,
    answer: Annotated[Offences, Depends(offences)],
    paging: GivenPaging,
    rule: RuleName = "",
    group: Group = "",
) -> Response:
    catches = [description_of(each) for each in console.live.rules.thresholds if each.name == rule]
    values = {"rule": rule, "group": group, "catches": "".join(catches), **vars(paging)}
    return render(request, "offences.html", 200, scope=scope, answer=answer, **values)


def count_by_rule(
    engine: Engine, scope: Scope, where: Where = EVERY_ROW
) -> tuple[list[RuleCount], int]:
    """The rule with the most offenders first, and how many offenders there are in all."""
    where &= scope.offenders(engine)
    rows = engine.table(
        f"""SELECT rule AS name, count(*) AS offences, count(DISTINCT client) AS clients,
          max(event_time) AS last_offence
        FROM {in_force(engine, scope.period)} WHERE {where.sql}
        GROUP BY ROLLUP (rule) ORDER BY clients DESC, name LIMIT {_MOST_RULES}""",
        scope.period,
        where.values,
    ).to_pylist()
    total = sum(row["clients"] for row in rows if row["name"] is None)
    return [RuleCount(**row) for row in rows if row["name"] is not None], total


def new_offenders(engine: Engine, decider: Decider, scope: Scope, most: int) -> list[NewOffender]:
    """One row for a client or a campaign, with its newest offence, or its newest that blocks."""
    where = scope.offenders(engine)
    rows = engine.table(
        f"""WITH own AS (
          SELECT client, rule, {_GROUP} AS group_key, {_IS_JOINT} AS is_joint, event_time
          FROM {in_force(engine, scope.period)} WHERE {where.sql}
        ), campaigns AS (
          SELECT rule, group_key, is_joint, count(DISTINCT client) AS clients FROM own
          WHERE group_key <> '' GROUP BY rule, group_key, is_joint
          HAVING count(DISTINCT client) >= CASE WHEN is_joint THEN 2 ELSE {_MANY_ALIKE} END
        ), offending AS (
          SELECT client, max(event_time) AS newest, count(DISTINCT group_key) AS kinds
          FROM own GROUP BY client
        ), each_client AS (
          SELECT own.client, newest, c.rule, c.group_key, c.clients, row_number() OVER (
            PARTITION BY own.client ORDER BY c.clients DESC, c.rule, c.group_key
          ) AS by_size
          FROM own JOIN offending ON own.client = offending.client LEFT JOIN campaigns AS c
          ON own.rule = c.rule AND own.group_key = c.group_key AND (c.is_joint OR kinds = 1)
        ), each_row AS (
          SELECT *, row_number() OVER (
            PARTITION BY rule, coalesce(group_key, client) ORDER BY newest DESC, client
          ) AS by_age FROM each_client WHERE by_size = 1
        ) SELECT client, rule, group_key, clients FROM each_row WHERE by_age = 1
        ORDER BY newest DESC, client LIMIT {most}""",
        scope.period,
        where.values,
    ).to_pylist()
    campaigns = {row["client"]: Campaign(**row) if row["clients"] else None for row in rows}
    theirs = Where.of(f"client IN ({', '.join('?' * len(rows)) or 'NULL'})", *campaigns)
    found = _newest(engine, decider, Scope(period=scope.period), theirs, _MOST_OFFENCES)
    chosen: dict[str, Offence] = {}
    for offence in sorted(found, key=lambda offence: offence.state != "active"):
        chosen.setdefault(offence.client, offence)
    return [
        NewOffender(**dict(offence), campaign=campaigns[offence.client])
        for offence in found
        if chosen[offence.client] is offence
    ]


def _newest(
    engine: Engine, decider: Decider, scope: Scope, where: Where, most: int, skip: int = 0
) -> list[Offence]:
    where &= scope.offenders(engine)
    rows = engine.table(
        f"SELECT {', '.join(SHOWN.names)} FROM {in_force(engine, scope.period)} WHERE {where.sql}"
        f" ORDER BY event_time DESC, client, rule, group_key LIMIT {most} OFFSET {skip}",
        scope.period,
        where.values,
    ).cast(SHOWN)
    return [
        Offence(**row | {"action": row["action"] or "block", "state": state})
        for row, state in zip(rows.to_pylist(), offence_states(decider, rows), strict=True)
    ]
