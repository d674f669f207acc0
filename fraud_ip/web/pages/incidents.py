"""Incidents, each with its figure against the usual."""

import json
import math
from datetime import datetime, timezone
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from pydantic import BaseModel, Field

from fraud_ip.incidents.kinds import KINDS
from fraud_ip.query.accounts import rows_of
from fraud_ip.query.conditions import Where
from fraud_ip.query.engine import Engine
from fraud_ip.query.figures.timeline import MINUTE, Bucket, Timeline
from fraud_ip.tables.layout import INCIDENTS
from fraud_ip.tables.overrides import path_to_challenge
from fraud_ip.tables.period import timestamp
from fraud_ip.web.console import TheConsole
from fraud_ip.web.models import Scoped, Time, echo
from fraud_ip.web.paging import Limit, Offset
from fraud_ip.web.rendering import PAGE, render
from fraud_ip.web.scope import Scope, WholeScope

router = APIRouter()

_ON_A_PAGE, _MOST_BARS = 10, 150


class Chart(BaseModel):
    start: Time
    now: list[int] = Field(description="The figure in each minute")
    usual: list[float] = Field(description="What it usually reaches at that hour")


class Incident(BaseModel):
    id: str
    kind: str
    host: str | None
    started_at: Time
    detected_at: Time
    ended_at: Time | None
    reason: str
    path: str | None
    chart: Chart


class Incidents(Scoped):
    incidents: list[Incident]
    has_more: bool


@router.get("/api/incidents")
def incidents(
    console: TheConsole, scope: WholeScope, offset: Offset = 0, limit: Limit = _ON_A_PAGE
) -> Incidents:
    """Those that touch a period: the open ones, and then the newest. By default of all time."""
    where, period = Where(), scope.period
    if period.since:
        where &= Where(f"ended_at IS NULL OR ended_at > {timestamp(period.since)}")
    if period.until:
        where &= Where(f"started_at < {timestamp(period.until)}")
    with console.engine() as engine:
        found = _found(engine, scope, where, limit + 1, offset)
    return Incidents(**echo(scope), incidents=found[:limit], has_more=len(found) > limit)


@router.get("/incidents", **PAGE)
def incidents_page(
    request: Request,
    console: TheConsole,
    scope: WholeScope,
    answer: Annotated[Incidents, Depends(incidents)],
    offset: Offset = 0,
    limit: Limit = _ON_A_PAGE,
) -> Response:
    return render(
        request,
        "incidents.html",
        scope=scope,
        answer=answer,
        drawn=[_drawn(each) for each in answer.incidents],
        is_watching=bool(console.live.rules.watching.kinds),
        challenges=console.live.current.decider.for_everyone.to_pylist(),
        has_gate=console.settings.gate_port is not None,
        offset=offset,
        limit=limit,
    )


def open_incidents(engine: Engine, scope: Scope) -> list[Incident]:
    return _found(engine, scope, Where("ended_at IS NULL"), _ON_A_PAGE, 0)


def _found(engine: Engine, scope: Scope, where: Where, most: int, skip: int) -> list[Incident]:
    where &= scope.requests | Where("host IS NULL")
    sql = f"""SELECT * FROM {INCIDENTS} WHERE {where.sql}
        ORDER BY ended_at IS NULL DESC, detected_at DESC, id LIMIT {most} OFFSET {skip}"""
    return [
        Incident(**row | {"chart": json.loads(row["chart"])}) for row in rows_of(engine, sql, where)
    ]


def _drawn(incident: Incident) -> dict[str, Any]:
    """A bar of several minutes has their average."""
    chart, end = incident.chart, incident.ended_at or datetime.now(timezone.utc)
    size = math.ceil(len(chart.now) / _MOST_BARS) or 1
    places = range(0, len(chart.now), size)
    now, usual = (
        [sum(own := each[at : at + size]) / len(own) for at in places]
        for each in (chart.now, chart.usual)
    )
    buckets = [Bucket(int(chart.start.timestamp()) + MINUTE * at) for at in places]
    span = range(int(incident.started_at.timestamp()) - MINUTE * (size - 1), int(end.timestamp()))
    return {
        "kind": KINDS[incident.kind],
        "timeline": Timeline(MINUTE * size, buckets),
        "now": now,
        "usual": usual,
        "is_during": [bucket.start in span for bucket in buckets],
        "path": path_to_challenge(incident.path),
    }
