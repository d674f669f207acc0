"""Rules and lists: what each catches, and a backtest of a rule that is typed into a box."""

from datetime import datetime, timezone
from typing import Annotated, Any

import pyarrow.compute as pc
from fastapi import APIRouter, Depends, Form, Query, Request, Response
from pydantic import BaseModel, Field

from fraud_ip.errors import TooSlowError, UsageError
from fraud_ip.lookup.memory import list_info
from fraud_ip.query.backtest import lacking
from fraud_ip.query.backtest.queried import replay_queried
from fraud_ip.query.conditions import EVERY_ROW, Where
from fraud_ip.rules.drafts import EXAMPLE, description_of, draft_of, read_draft
from fraud_ip.tables import layout
from fraud_ip.web.console import Console, TheConsole
from fraud_ip.web.guard import check_form
from fraud_ip.web.models import Offence, Scoped, Time, echo
from fraud_ip.web.pages.offences import RuleCount, count_by_rule, newest_offences
from fraud_ip.web.paging import GivenPaging
from fraud_ip.web.rendering import PAGE, render
from fraud_ip.web.scope import RecentScope, Scope

router = APIRouter()

RuleName = Annotated[str, Query(max_length=300)]
_MOST_SHOWN, _MOST_STORED = 100, 1_000_000


class Rule(RuleCount):
    action: str = Field(description="block, challenge, watch, or removed if no longer in force")
    catches: str


class List(BaseModel):
    name: str
    action: str
    entries: int
    updated: Time
    source: str | None
    warning: str | None
    requests: int = Field(description="Those that it flagged in the period")
    clients: int


class Rules(Scoped):
    rules: list[Rule]
    lists: list[List]
    updated: Time = Field(description="When the rules file was last changed")
    warning: str | None = Field(description="Why the newest rules file is not in force")


class Offences(Scoped):
    offences: list[Offence]
    has_more: bool


class Draft(BaseModel):
    rules: str = Field(max_length=20_000, description="YAML, as under `thresholds:`")


class Caught(BaseModel):
    client: str
    rule: str
    event_time: Time
    action: str
    reason: str
    is_new: bool = Field(description="No stored offence of the period has this rule and client")


class Backtest(Scoped):
    requests: int
    offenders: int
    new: int = Field(description="Offenders that the stored rules of these names did not catch")
    lost: int = Field(description="The other way round")
    total: int
    offences: list[Caught] = Field(description=f"The first {_MOST_SHOWN} of `total`")


@router.get("/api/rules")
def rules(console: TheConsole, scope: RecentScope) -> Rules:
    """The rules and lists in force, with what each caught in the period."""
    live, where = console.live, scope.requests
    with console.engine() as engine:
        counts = {count.name: dict(count) for count in count_by_rule(engine, scope)[0]}
        hits = engine.table(
            f"""SELECT list_name AS name, count(*) AS requests, count(DISTINCT client) AS clients
            FROM {engine.source(layout.REQUESTS, scope.period)}
            WHERE is_fraud AND {where.sql} GROUP BY list_name""",
            scope.period,
            where.values,
        )
    quiet: dict[str, Any] = {"offences": 0, "clients": 0, "last_offence": None}
    found = [
        Rule(
            **counts.pop(r.name, quiet | {"name": r.name}),
            action=r.action,
            catches=description_of(r),
        )
        for r in live.rules.thresholds
    ]
    found += [Rule(**count, action="removed", catches="") for count in counts.values()]
    flagged = {row["name"]: row for row in hits.to_pylist()}
    infos = [*map(list_info, live.loaded), *live.current.decider.lookup.lists()]
    lists = [
        List(**vars(info) | flagged.get(name, {"requests": 0, "clients": 0}))
        for name, info in {info.name: info for info in infos}.items()
    ]
    found.sort(key=lambda rule: -rule.clients)
    return Rules(
        **echo(scope),
        rules=found,
        lists=lists,
        updated=datetime.fromtimestamp(live.rules.modified, timezone.utc),
        warning=live.rules_warning,
    )


@router.get("/api/offences")
def offences(
    console: TheConsole, scope: RecentScope, paging: GivenPaging, rule: RuleName = ""
) -> Offences:
    """The offences of a period, or those of one rule, the newest first."""
    where, limit = Where.of("rule = ?", rule) if rule else EVERY_ROW, paging.limit
    with console.engine() as engine:
        found = newest_offences(
            engine, console.live.current.decider, scope, limit + 1, where, paging.offset
        )
    return Offences(**echo(scope), offences=found[:limit], has_more=len(found) > limit)


@router.post("/api/backtest")
def backtest(console: TheConsole, scope: RecentScope, draft: Draft) -> Backtest:
    """Whom some thresholds would have caught in the period. Nothing is saved."""
    live, settings = console.live, console.settings
    policy = read_draft(settings, live.rules, live.loaded, live.current.decider.lookup, draft.rules)
    where = Where("false")
    for rule in policy.thresholds:
        where |= Where.of("rule = ?", rule.name)
    with console.engine() as engine:
        found, count = replay_queried(settings, engine, policy, scope.period, scope.requests)
        where &= scope.offenders(engine)
        stored = engine.table(
            f"SELECT DISTINCT client, rule FROM {engine.source(layout.OFFENDERS, scope.period)}"
            f" WHERE {where.sql} LIMIT {_MOST_STORED}",
            scope.period,
            where.values,
        )
    found = found.append_column("is_new", lacking(found, stored))
    sets = (found, found.filter(found["is_new"]), stored.filter(lacking(stored, found)))
    offenders, new, lost = (pc.count_distinct(rows["client"]).as_py() for rows in sets)
    return Backtest(
        **echo(scope),
        requests=count,
        offenders=offenders,
        new=new,
        lost=lost,
        total=len(found),
        offences=found[:_MOST_SHOWN].to_pylist(),
    )


@router.get("/offences", **PAGE)
def offences_page(
    request: Request,
    console: TheConsole,
    scope: RecentScope,
    answer: Annotated[Offences, Depends(offences)],
    paging: GivenPaging,
    rule: RuleName = "",
) -> Response:
    catches = [description_of(each) for each in console.live.rules.thresholds if each.name == rule]
    values = {"rule": rule, "catches": "".join(catches), **vars(paging)}
    return render(request, "offences.html", 200, scope=scope, answer=answer, **values)


@router.get("/rules", **PAGE)
def rules_page(
    request: Request, console: TheConsole, scope: RecentScope, rule: RuleName = ""
) -> Response:
    in_force = console.live.rules
    is_known = any(each.name == rule for each in in_force.thresholds)
    return _page(request, console, scope, draft_of(in_force, rule) if is_known else EXAMPLE)


@router.post("/rules", dependencies=[Depends(check_form)], **PAGE)
def backtest_form(
    request: Request,
    console: TheConsole,
    scope: RecentScope,
    draft: Annotated[str, Form(max_length=20_000)] = "",
) -> Response:
    draft = draft.replace("\r\n", "\n")
    try:
        return _page(request, console, scope, draft, backtest(console, scope, Draft(rules=draft)))
    except (UsageError, TooSlowError) as error:  # the box keeps its text
        return _page(request, console, scope, draft, problem=str(error))


def _page(
    request: Request,
    console: Console,
    scope: Scope,
    draft: str,
    result: Backtest | None = None,
    problem: str | None = None,
) -> Response:
    values = {"answer": rules(console, scope), "draft": draft, "result": result, "problem": problem}
    return render(request, "rules.html", 400 if problem else 200, scope=scope, **values)
