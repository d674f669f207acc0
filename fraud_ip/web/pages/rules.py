"""Rules and lists: what each catches, and the box for a backtest."""

from datetime import datetime, timezone
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from fraud_ip.errors import TooSlowError, UsageError
from fraud_ip.lookup.memory import list_info
from fraud_ip.query.engine import Engine
from fraud_ip.rules.drafts import EXAMPLE, description_of, draft_of
from fraud_ip.tables import layout
from fraud_ip.web.console import TheConsole
from fraud_ip.web.live import LiveDecisions
from fraud_ip.web.models import Scoped, Time, echo
from fraud_ip.web.pages.backtest import Draft, backtest
from fraud_ip.web.pages.offences import RuleCount, RuleName, count_by_rule
from fraud_ip.web.paging import GivenPaging, Offset
from fraud_ip.web.rendering import PAGE, render
from fraud_ip.web.scope import RecentScope, Scope

router = APIRouter()


class Rule(RuleCount):
    action: str = Field(description="block, challenge, watch, or removed if no longer in force")
    catches: str


class List(BaseModel):
    name: str
    action: str = Field(description="block, allow, tag, or removed if no list has this name now")
    entries: int | None = None
    updated: Time | None = None
    source: str | None = None
    warning: str | None = None
    skipped: str | None = Field(None, description="The lines that could not be read")
    requests: int = Field(0, description="Those that it flagged in the period")
    clients: int = 0
    under_others: dict[str, int] = Field(
        {}, description="Requests that it covers, by the other list under which they were flagged"
    )


class Rules(Scoped):
    rules: list[Rule]
    lists: list[List]
    updated: Time = Field(description="When the rules file was last changed")
    warning: str | None = Field(description="Why the newest rules file is not in force")


@router.get("/api/rules")
def rules(console: TheConsole, scope: RecentScope) -> Rules:
    """The rules and lists in force, with what each caught in the period."""
    live = console.live
    with console.engine() as engine:
        counts = {count.name: dict(count) for count in count_by_rule(engine, scope)[0]}
        lists = _lists(live, engine, scope)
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
    found.sort(key=lambda rule: -rule.clients)
    return Rules(
        **echo(scope),
        rules=found,
        lists=lists,
        updated=datetime.fromtimestamp(live.rules.modified, timezone.utc),
        warning=live.policy.warning,
    )


@router.get("/rules", **PAGE)
def rules_page(
    request: Request,
    console: TheConsole,
    scope: RecentScope,
    paging: GivenPaging,
    rule: RuleName = "",
    draft: str = "",
    lost_offset: Offset = 0,
) -> Response:
    """The draft is in the address, so it outlasts a new period and the way back.

    A link on another site only fills the box, since a backtest is much work.
    """
    in_force, result, problem = console.live.rules, None, None
    if not (draft := draft.replace("\r\n", "\n")):
        is_known = any(each.name == rule for each in in_force.thresholds)
        draft = draft_of(in_force, rule) if is_known else EXAMPLE
    elif request.headers.get("sec-fetch-site") not in ("cross-site", "same-site"):
        try:
            result = backtest(console, scope, Draft(rules=draft), paging, lost_offset)
        except (UsageError, TooSlowError) as error:
            problem = str(error)
    values = {"answer": rules(console, scope), "draft": draft, "result": result, "problem": problem}
    values |= {"lost_offset": lost_offset, **vars(paging)}
    return render(request, "rules.html", 400 if problem else 200, scope=scope, **values)


def _lists(live: LiveDecisions, engine: Engine, scope: Scope) -> list[List]:
    """A request is stored under one list's name, which today's lists may share, or lack."""
    where, blocking = (
        scope.requests,
        [one for one in live.current.known.lists if one.action == "block"],
    )
    sql = f"""SELECT list_name, client, count(*) AS requests
    FROM {engine.source(layout.REQUESTS, scope.period)}
    WHERE is_fraud AND list_name IS NOT NULL AND {where.sql} GROUP BY list_name, client"""
    hits = engine.table(sql, scope.period, where.values).combine_chunks()
    flagged, shared = _by_list(hits), {}
    for one in blocking:
        others = hits.filter(pc.not_equal(hits["list_name"], one.name))
        if len(others):
            clients = others["client"].combine_chunks().cast(pa.string())
            covered = _by_list(others.filter(one.lookup.match(clients).blocked))
            shared[one.name] = {name: row["requests"] for name, row in covered.items()}
    infos = [*map(list_info, live.loaded), *live.current.decider.lookup.lists()]
    found = [
        List(**vars(info), **flagged.pop(name, {}), under_others=shared.get(name, {}))
        for name, info in {info.name: info for info in infos}.items()
    ]
    return found + [List(name=name, action="removed", **row) for name, row in flagged.items()]


def _by_list(hits: pa.Table) -> dict[str, dict[str, Any]]:
    """The most requests first."""
    sums = hits.group_by("list_name").aggregate([("requests", "sum"), ("client", "count")])
    rows = sums.sort_by([("requests_sum", "descending"), ("list_name", "ascending")]).to_pylist()
    return {
        r["list_name"]: {"requests": r["requests_sum"], "clients": r["client_count"]} for r in rows
    }
