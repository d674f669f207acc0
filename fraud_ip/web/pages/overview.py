"""Overview: traffic, offenders and the busiest of everything."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, Field

from fraud_ip.enforce.decisions.networks import decisions
from fraud_ip.query.figures.rankings import TOP
from fraud_ip.query.figures.timeline import Timeline
from fraud_ip.web.console import TheConsole
from fraud_ip.web.models import Decision, Offence, Scoped, echo
from fraud_ip.web.pages.health import Health, status
from fraud_ip.web.pages.offences import RuleCount, count_by_rule, newest_offences
from fraud_ip.web.rendering import PAGE, render
from fraud_ip.web.scope import RecentScope

router = APIRouter()

Among = Literal["suspects", "all"]
#: The newest offenders are found among so many offences.
_NEWEST, _OFFENCES = 8, 200


class Top(BaseModel):
    name: str
    requests: int
    clients: int


class Overview(Scoped):
    health: Health
    requests: int
    flagged: int = Field(description="Requests whose client was on a block list when they came")
    offending: int = Field(description="The other requests of this period's offenders")
    offenders: int
    blocked_now: int
    challenged_now: int
    timeline: Timeline | None
    offences: list[Offence] = Field(description="One for each of the newest offenders")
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
    current = console.live.current
    with console.engine() as engine:
        rules, offenders = count_by_rule(engine, scope)
        offences = newest_offences(engine, current.decider, scope, _OFFENCES) if offenders else []
        figures = console.figures(engine, scope.period, scope.host)
        counts, chart = figures.over_time()
        among = among if any(count.fraud or count.offending for count in counts) else "all"
        ranked, hosts = figures.top(among == "suspects"), figures.hosts()
    top = {
        kind: [Top(name=one.name, requests=one.hits, clients=one.clients) for one in each]
        for kind, each in ranked.items()
    }
    decided = decisions(current.decider, [client.name for client in top["client"]])
    return Overview(
        **echo(scope),
        health=status(console),
        requests=sum(count.records for count in counts),
        flagged=sum(count.fraud for count in counts),
        offending=sum(count.offending for count in counts),
        offenders=offenders,
        blocked_now=len(current.blocked.entries),
        challenged_now=len(current.stopped.listed.challenged),
        timeline=chart,
        offences=_one_each(offences)[:_NEWEST],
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


def _one_each(offences: list[Offence]) -> list[Offence]:
    """A client's newest offence, or its newest that blocks it."""
    chosen: dict[str, Offence] = {}
    for offence in sorted(offences, key=lambda offence: offence.state != "active"):
        chosen.setdefault(offence.client, offence)
    return [offence for offence in offences if chosen[offence.client] is offence]
