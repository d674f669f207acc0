"""Client: the decision, what it rests on, and what the client and those around it did."""

from ipaddress import ip_network
from typing import Annotated, Any, get_args

import pyarrow as pa
import pyarrow.compute as pc
from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, Field

from fraud_ip.enforce.decisions.networks import decisions
from fraud_ip.errors import UsageError
from fraud_ip.query.conditions import Where, client_in
from fraud_ip.query.engine import Engine
from fraud_ip.query.figures.rankings import TOP
from fraud_ip.query.figures.requests import RequestFigures
from fraud_ip.query.figures.timeline import Timeline, newest, span
from fraud_ip.query.figures.traffic import narrowed
from fraud_ip.reports.explain import explain_from, offences_of, requests_to_explain
from fraud_ip.reports.explain.counted import counted_for
from fraud_ip.rules.in_force import Policy
from fraud_ip.tables import layout
from fraud_ip.web import models
from fraud_ip.web.console import TheConsole, check_tables
from fraud_ip.web.live import Current
from fraud_ip.web.models import Decision, Time
from fraud_ip.web.pages.filters import typed_target
from fraud_ip.web.pages.overrides import Action, touches
from fraud_ip.web.pages.requests import whole_rows
from fraud_ip.web.rendering import PAGE, client_path, render
from fraud_ip.web.scope import Scope, WholeScope

router = APIRouter()

MOST_REQUESTS = 20_000
_NEWEST, _BEHIND, _LEAST_BUCKETS = 15, 30, 30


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
    client: str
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


class Part(BaseModel):
    client: str = Field(description="An address, a network, or a range as `first-last`")
    action: str
    blocked: bool
    basis: str
    name: str | None
    until: Time | None


class Behind(BaseModel):
    """The newest of the offender's own requests that a rule counted."""

    offence: int = Field(description="Its place among `offences`")
    total: int
    is_by_rule: bool = Field(description="Or else the rule has changed, and these came just before")
    requests: list[models.Request]


class Client(Decision):
    """The keys of `fraud-ip explain --format json`, and then some."""

    summary: str
    parts: list[Part] = Field(description="If a network's addresses differ")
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
    counted_since: Time | None = Field(
        None, description="If those two are of the newest requests only"
    )
    notable: list[Notable]
    notable_total: int
    behind: Behind | None
    timeline: Timeline | None
    newest_requests: list[models.Request]
    campaign: Others | None
    network: Others | None


@router.get("/api/clients/{client:path}", dependencies=[Depends(check_tables)])
def client(
    console: TheConsole,
    scope: WholeScope,
    client: str,
    offence: Annotated[
        str, Query(max_length=400, description="For `behind`: its rule, ISO time and client")
    ] = "",
) -> Client:
    """All that is known of an address, a network or a host name."""
    target, current = typed_target(client), console.live.current
    where = client_in(target) & scope.requests
    with console.engine() as engine:
        figures = console.figures(engine, scope.period, scope.host)
        counts, chart = figures.timeline(target)
        recent = (
            narrowed(scope.period, newest(counts, MOST_REQUESTS + 1)) if counts else scope.period
        )
        requests = _whole_moments(requests_to_explain(engine, where, recent, MOST_REQUESTS + 1))
        found = explain_from(current.known, engine, target, requests)
        if (total := sum(count.records for count in counts)) > len(requests):
            found["counted_since"] = found["first_seen"]
            found |= {"requests": total, "first_seen": span(counts)[0]}
        return Client(
            **found,
            in_blocklist=current.is_in_blocklist(target, found["basis"], found["blocked"]),
            behind=_behind(engine, console.live.policy, found, offence),
            timeline=chart and chart.widened(_LEAST_BUCKETS),
            newest_requests=whole_rows(engine, recent, where, requests[:_NEWEST]),
            campaign=_campaign(engine, current, target) if found["offences"] else None,
            network=_network(figures, current, target),
        )


@router.get("/clients", **PAGE)
def look_up(scope: WholeScope, q: Annotated[str, Query(max_length=300)] = "") -> Response:
    """What is no one client or network goes to the filter, which takes more, or says why not."""
    if "@" in q:
        return RedirectResponse(Scope().visit("/account", name=q.strip()), 303)
    try:
        goal = scope.visit(client_path(typed_target(q)) if q.strip() else "/")
    except UsageError:
        goal = scope.link("/requests", client=q)
    return RedirectResponse(goal, 303)


@router.get("/clients/{client:path}", **PAGE)
def client_page(
    request: Request,
    console: TheConsole,
    scope: WholeScope,
    answer: Annotated[Client, Depends(client)],
    done: str = "",
) -> Response:
    whom = {action: touches(console, action, answer.client) for action in get_args(Action)}
    values = {"answer": answer, "done": done, "touches": whom}
    return render(request, "client.html", 200, scope=scope, **values)


def _whole_moments(requests: pa.Table) -> pa.Table:
    """At most `MOST_REQUESTS`, and if it can be, all since some moment, which a link can name."""
    if len(requests) <= MOST_REQUESTS:
        return requests
    return requests[: pc.index(requests["time"], requests["time"][-1]).as_py() or MOST_REQUESTS]


def _behind(engine: Engine, policy: Policy, found: dict[str, Any], chosen: str) -> Behind | None:
    """Of the chosen offence, or else of the one that decides, or else of the newest."""
    if not (offences := found["offences"]):
        return None
    names = [
        f"{each['rule']} {each['event_time'].isoformat()} {each['client']}" for each in offences
    ]
    deciding = (n for n, each in enumerate(offences) if each["reason"] == found["detail"])
    place = names.index(chosen) if chosen in names else next(deciding, 0)
    rows, is_by_rule = counted_for(engine, policy, offences[place])
    shown = rows[:_BEHIND].to_pylist()
    return Behind(offence=place, total=len(rows), is_by_rule=is_by_rule, requests=shown)


def _campaign(engine: Engine, current: Current, target: str) -> Others | None:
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
    return _others(current, name, counts, rows[0]["total"] if rows else 0)


def _network(figures: RequestFigures, current: Current, target: str) -> Others | None:
    """The other clients of an address's /24 or /48, or those in a network."""
    try:
        network = ip_network(target)
    except ValueError:  # a host name
        return None
    if "/" not in target:
        network = network.supernet(new_prefix=24 if network.version == 4 else 48)
    busiest = figures.busiest(str(network), but=target)
    counts = {one.name: one.hits for one in busiest.top}
    return _others(current, str(network), counts, busiest.count)


def _others(current: Current, name: str, counts: dict[str, int], total: int) -> Others:
    decided = (Decision.of(each, current) for each in decisions(current.decider, list(counts)))
    clients = [Other(**dict(decision), count=counts[decision.client]) for decision in decided]
    return Others(name=name, total=total, clients=clients)
