"""Client: the decision, what it rests on, and what the client and those around it did."""

from ipaddress import ip_network
from typing import Annotated, get_args

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, Field

from fraud_ip.enforce.decisions.decider import Decider
from fraud_ip.enforce.decisions.networks import decisions
from fraud_ip.enforce.decisions.overriding import canonical_target
from fraud_ip.query.conditions import Where, client_in
from fraud_ip.query.engine import Engine
from fraud_ip.query.figures.rankings import TOP
from fraud_ip.query.figures.requests import RequestFigures
from fraud_ip.query.figures.timeline import Timeline, newest, span
from fraud_ip.query.figures.traffic import narrowed
from fraud_ip.reports.explain import explain_from, offences_of, requests_to_explain
from fraud_ip.tables import layout
from fraud_ip.web import models
from fraud_ip.web.console import TheConsole, check_tables
from fraud_ip.web.models import Decision, Time
from fraud_ip.web.pages.overrides import Action, touches
from fraud_ip.web.pages.requests import whole_rows
from fraud_ip.web.rendering import PAGE, client_path, render
from fraud_ip.web.scope import WholeScope

router = APIRouter()

MOST_REQUESTS = 20_000
_NEWEST, _LEAST_BUCKETS = 15, 30


class Listing(BaseModel):
    name: str | None
    action: str
    entry: str | None


class Kind(BaseModel):
    host: str | None
    method: str | None
    path: str | None
    status: int | None


class Counted(Kind):
    requests: int


class Notable(Kind):
    time: Time
    user_name: str | None
    user_agent: str | None
    why: str


class Agent(BaseModel):
    user_agent: str
    requests: int


class Other(Decision):
    count: int = Field(description="Its requests, or in a campaign its offences")


class Others(BaseModel):
    """`name` is a network, or a rule and what it counted together."""

    name: str
    total: int
    clients: list[Other]


class Client(Decision):
    """The keys of `fraud-ip explain --format json`, and then some."""

    summary: str
    lists: list[Listing]
    offences: list[models.Offence]
    overrides: list[models.Override]
    country: str | None
    asn: int | None
    as_name: str | None
    requests: int
    first_seen: Time | None
    last_seen: Time | None
    user_agents: list[Agent]
    by_path: list[Counted]
    notable: list[Notable]
    timeline: Timeline | None
    newest_requests: list[models.Request]
    campaign: Others | None
    network: Others | None


@router.get("/api/clients/{client:path}", dependencies=[Depends(check_tables)])
def client(console: TheConsole, scope: WholeScope, client: str) -> Client:
    """All that is known of an address, a network or a host name."""
    target, known = canonical_target(client), console.live.current.known
    where, decider = client_in(target) & scope.requests, known.decider
    with console.engine() as engine:
        figures = console.figures(engine, scope.period, scope.host)
        counts, chart = figures.timeline(target)
        recent = narrowed(scope.period, newest(counts, MOST_REQUESTS)) if counts else scope.period
        requests = requests_to_explain(engine, where, recent, MOST_REQUESTS)
        found = explain_from(known, engine, target, requests)
        if (total := sum(count.records for count in counts)) > len(requests):
            found |= {"requests": total, "first_seen": span(counts)[0]}
        return Client(
            **found,
            timeline=chart and chart.widened(_LEAST_BUCKETS),
            newest_requests=whole_rows(engine, recent, where, requests[:_NEWEST]),
            campaign=_campaign(engine, decider, target) if found["offences"] else None,
            network=_network(figures, decider, target),
        )


@router.get("/clients", **PAGE)
def look_up(scope: WholeScope, q: Annotated[str, Query(max_length=300)] = "") -> Response:
    return RedirectResponse(scope.link(client_path(canonical_target(q)) if q.strip() else "/"), 303)


@router.get("/clients/{client:path}", **PAGE)
def client_page(
    request: Request,
    console: TheConsole,
    scope: WholeScope,
    answer: Annotated[Client, Depends(client)],
    done: str = "",
) -> Response:
    whom = {action: touches(console, action, answer.client) for action in get_args(Action)}
    values = {"answer": answer, "done": done, "most": MOST_REQUESTS, "touches": whom}
    return render(request, "client.html", 200, scope=scope, **values)


def _campaign(engine: Engine, decider: Decider, target: str) -> Others | None:
    """Those who were counted with it, in its newest offence as one of a group."""
    own, offenders = offences_of(target), engine.source(layout.OFFENDERS)
    groups = engine.table(
        f"SELECT rule, group_key, client FROM {offenders} WHERE ({own.sql}) AND group_key <> client"
        " ORDER BY event_time DESC, rule, client LIMIT 1",
        values=own.values,
    ).to_pylist()
    if not groups:
        return None
    where = Where.of("rule = ? AND group_key = ? AND client <> ?", *groups[0].values())
    rows = engine.table(
        f"""SELECT client, count(*) AS n, count(*) OVER () AS total FROM {offenders}
        WHERE {where.sql} GROUP BY client ORDER BY n DESC, client LIMIT {TOP}""",
        values=where.values,
    ).to_pylist()
    name, counts = "{rule}: {group_key}".format(**groups[0]), {r["client"]: r["n"] for r in rows}
    return _others(decider, name, counts, rows[0]["total"] if rows else 0)


def _network(figures: RequestFigures, decider: Decider, target: str) -> Others | None:
    """The other clients of an address's /24 or /48, or those in a network."""
    try:
        network = ip_network(target)
    except ValueError:  # a host name
        return None
    if "/" not in target:
        network = network.supernet(new_prefix=24 if network.version == 4 else 48)
    busiest = figures.busiest(str(network), but=target)
    counts = {one.name: one.hits for one in busiest.top}
    return _others(decider, str(network), counts, busiest.count)


def _others(decider: Decider, name: str, counts: dict[str, int], total: int) -> Others:
    decided = decisions(decider, list(counts))
    clients = [Other(**vars(decision), count=counts[decision.client]) for decision in decided]
    return Others(name=name, total=total, clients=clients)
