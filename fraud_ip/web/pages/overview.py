"""Overview: traffic, offenders and the busiest of everything."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, Field

from fraud_ip.analysis.figures.rankings import TOP, Kind, Ranking, rank
from fraud_ip.analysis.figures.timeline import Timeline
from fraud_ip.analysis.figures.traffic import Traffic
from fraud_ip.decisions.networks import decisions
from fraud_ip.query.conditions import Where, offender_of
from fraud_ip.query.engine import Engine
from fraud_ip.warehouse import layout
from fraud_ip.web.console import TheConsole
from fraud_ip.web.models import Decision, Offence, Scoped, Time, echo
from fraud_ip.web.pages.health import Health, status
from fraud_ip.web.pages.offences import RuleCount, count_by_rule, newest_offences
from fraud_ip.web.rendering import PAGE, render
from fraud_ip.web.scope import RecentScope, Scope

router = APIRouter()

Among = Literal["suspects", "all"]
_KINDS: tuple[Kind, ...] = ("client", "network", "country", "path")
_MOST_HOSTS, _NEWEST = 100, 8


class Top(BaseModel):
    name: str
    requests: int
    clients: int
    last_seen: Time


class Overview(Scoped):
    health: Health
    requests: int
    flagged: int = Field(description="Requests whose client was on a block list when they came")
    offending: int = Field(description="The other requests of this period's offenders")
    offenders: int
    blocked_now: int
    timeline: Timeline | None
    offences: list[Offence]
    rules: list[RuleCount]
    among: Among
    top: dict[str, list[Top]] = Field(description="By client, network, country and path")
    decisions: dict[str, Decision] = Field(description="For the top clients")
    hosts: list[str]


@router.get("/api/overview")
def overview(
    console: TheConsole,
    scope: RecentScope,
    among: Annotated[
        Among, Query(description="Whose requests to rank. With no suspects, all.")
    ] = "suspects",
) -> Overview:
    """Traffic over time, new offenders, and the top clients, rules, networks and so on."""
    current, stored = console.live.current, console.pool.stored(scope.period)
    period = scope.period.within(stored) if stored else scope.period
    with console.engine() as engine:
        rules, offenders = count_by_rule(engine, scope)
        offences = newest_offences(engine, current.decider, scope, _NEWEST) if offenders else []
        is_offending = _is_offending(engine, scope) if offenders else "false"
        counts, chart = Traffic(engine, layout.REQUESTS, scope.requests, is_offending).over_time(
            period
        )
        among = among if any(count.fraud or count.offending for count in counts) else "all"
        where = scope.requests & Where("true" if among == "all" else f"is_fraud OR {is_offending}")
        ranked = rank(engine, layout.REQUESTS, period, _KINDS, where) if counts else {}
        hosts = _hosts(engine, scope)
    top = {str(kind): _top(ranked.get(kind)) for kind in _KINDS}
    decided = decisions(current.decider, [client.name for client in top["client"]])
    return Overview(
        **echo(scope),
        health=status(console),
        requests=sum(count.records for count in counts),
        flagged=sum(count.fraud for count in counts),
        offending=sum(count.offending for count in counts),
        offenders=offenders,
        blocked_now=len(current.blocked.entries),
        timeline=chart,
        offences=offences,
        rules=rules[:TOP],
        among=among,
        top=top,
        decisions={decision.client: Decision.of(decision) for decision in decided},
        hosts=hosts,
    )


@router.get("/", **PAGE)
def overview_page(
    request: Request, scope: RecentScope, answer: Annotated[Overview, Depends(overview)]
) -> Response:
    return render(request, "overview.html", scope=scope, answer=answer, hosts=answer.hosts)


def _is_offending(engine: Engine, scope: Scope) -> str:
    """Subqueries, which both engines take in a column as well as in a condition."""
    offenders = (
        f"SELECT {offender_of('client')} FROM {engine.source(layout.OFFENDERS, scope.period)}"
    )
    return f"{offender_of('client')} IN ({offenders})"


def _hosts(engine: Engine, scope: Scope) -> list[str]:
    sql = f"""SELECT host FROM {engine.source(layout.REQUESTS, scope.period)}
    WHERE length(host) < 256 GROUP BY host ORDER BY count(*) DESC, host LIMIT {_MOST_HOSTS}"""
    return list(engine.table(sql, scope.period)["host"].to_pylist())


def _top(ranking: Ranking | None) -> list[Top]:
    rows = (one._asdict() for one in (ranking.top if ranking else ()))
    return [Top(**row, requests=row["hits"]) for row in rows]
