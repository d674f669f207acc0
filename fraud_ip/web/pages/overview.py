"""Overview: traffic, offenders and the busiest of everything."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from fraud_ip.enforce.decisions.networks import decisions
from fraud_ip.query.figures.rankings import TOP
from fraud_ip.query.figures.timeline import Timeline
from fraud_ip.web.console import Console, TheConsole
from fraud_ip.web.models import Decision, Scoped, echo
from fraud_ip.web.pages.blocked import rows_in
from fraud_ip.web.pages.health import Health, status
from fraud_ip.web.pages.incidents import Incident, open_incidents
from fraud_ip.web.pages.offences import NewOffender, RuleCount, count_by_rule, new_offenders
from fraud_ip.web.rendering import PAGE, render
from fraud_ip.web.scope import RecentScope, Scope

router = APIRouter()

Among = Literal["suspects", "all"]
_NEWEST = 8


class Top(BaseModel):
    name: str
    requests: int
    clients: int


class Overview(Scoped):
    health: Health
    incidents: list[Incident] = Field(description="Those that go on")
    requests: int
    flagged: int = Field(description="Requests whose client was on a block list when they came")
    offending: int = Field(description="Other requests that came during their client's offence")
    offenders: int = Field(description="Clients with an offence in force during the period")
    blocked_now: int
    challenged_now: int
    timeline: Timeline | None
    offences: list[NewOffender] = Field(
        description="One for each of the newest offenders or campaigns"
    )
    rules: list[RuleCount]
    among: Among
    top: dict[str, list[Top]] = Field(description="By client, network, country and path")
    decisions: dict[str, Decision] = Field(description="For the top clients")
    hosts: list[str]


Whose = Annotated[Among, Query(description="Whose requests to rank. With no suspects, all.")]


@router.get("/api/overview")
def overview(console: TheConsole, scope: RecentScope, among: Whose = "suspects") -> Overview:
    """Traffic over time, new offenders, and the top clients, rules, networks and so on."""
    return _overview(console, scope, among, waits=True)


@router.get("/", **PAGE)
def overview_page(
    request: Request, console: TheConsole, scope: RecentScope, among: Whose = "suspects"
) -> Response:
    answer = _overview(console, scope, among, waits=False)
    return render(request, "overview.html", scope=scope, answer=answer, hosts=answer.hosts)


def _overview(console: Console, scope: Scope, among: Among, waits: bool) -> Overview:
    """To rank everybody in the files takes longer than to load them. Unless it `waits` for
    that, it has no `top` meanwhile.
    """
    current = console.live.current
    with console.engine() as engine:
        rules, offenders = count_by_rule(engine, scope)
        offences = new_offenders(engine, current.decider, scope, _NEWEST) if offenders else []
        figures = console.figures(engine, scope.period, scope.host)
        counts, chart = figures.over_time()
        has_suspects = offenders or any(count.fraud for count in counts)
        ranked = figures.top(of_suspects=True) if among == "suspects" and has_suspects else {}
        if not ranked.get("client"):
            among, ranked = "all", {}
            if not console.pool.is_loading(scope.period):
                ranked = figures.top(of_suspects=False)
            elif waits:
                ranked = console.figures(engine, scope.period, scope.host, waits=True).top(False)
        hosts, incidents = figures.hosts(), open_incidents(engine, scope)
    blocked, challenged = rows_in(console, scope, *current.by_action.values())
    top = {
        kind: [Top(name=one.name, requests=one.hits, clients=one.clients) for one in each]
        for kind, each in ranked.items()
    }
    decided = decisions(current.decider, [client.name for client in top.get("client", ())])
    return Overview(
        **echo(scope),
        health=status(console),
        incidents=incidents,
        requests=sum(count.records for count in counts),
        flagged=sum(count.fraud for count in counts),
        offending=sum(count.offending for count in counts),
        offenders=offenders,
        blocked_now=len(blocked),
        challenged_now=len(challenged),
        timeline=chart,
        offences=offences,
        rules=rules[:TOP],
        among=among,
        top=top,
        decisions={decision.client: Decision.of(decision, current) for decision in decided},
        hosts=hosts,
    )
