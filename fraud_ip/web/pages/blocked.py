"""Blocked now: who is blocked or challenged and why, and the history of overrides."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated

import pyarrow as pa
import pyarrow.compute as pc
from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, Field

from fraud_ip.enforce.decisions.networks import overlap
from fraud_ip.errors import UsageError
from fraud_ip.reports.stopped import MANUAL, Stopped
from fraud_ip.web.console import Console, TheConsole, check_tables
from fraud_ip.web.models import Decision, Override, Scoped, echo
from fraud_ip.web.pages.filters import typed_target
from fraud_ip.web.paging import GivenPaging, Offset, Paging
from fraud_ip.web.rendering import PAGE, render
from fraud_ip.web.scope import Scope, WholeScope

router = APIRouter()

Search = Annotated[
    str, Query(max_length=300, description="An address or a network, or any text of a reason")
]


class Reason(BaseModel):
    basis: str
    name: str | None


class Stop(Decision):
    also: list[Reason] = Field(description="The other reasons that apply to it, or within it")


class BlockedNow(Scoped):
    total: int
    blocked: list[Stop]


class ChallengedNow(Scoped):
    total: int
    challenged: list[Stop]
    everyone: list[Override]


class Overrides(Scoped):
    total: int
    overrides: list[Override]


@router.get("/api/blocked", dependencies=[Depends(check_tables)])
def blocked(
    console: TheConsole, scope: WholeScope, paging: GivenPaging, q: Search = ""
) -> BlockedNow:
    """Whom the block list holds. Those that end come first, the latest end first.

    With a host, only manual blocks and that host's visitors in the period.
    """
    total, shown = _page(console, scope, paging, q, "block")
    return BlockedNow(**echo(scope), total=total, blocked=shown)


@router.get("/api/challenged", dependencies=[Depends(check_tables)])
def challenged(
    console: TheConsole, scope: WholeScope, paging: GivenPaging, q: Search = ""
) -> ChallengedNow:
    """The same for challenges, with those for everyone."""
    total, shown = _page(console, scope, paging, q, "challenge")
    everyone = console.live.current.decider.for_everyone.to_pylist()
    return ChallengedNow(**echo(scope), total=total, challenged=shown, everyone=everyone)


@router.get("/api/overrides")
def overrides(
    console: TheConsole, scope: WholeScope, paging: GivenPaging, q: Search = ""
) -> Overrides:
    """The pardons and manual actions of a period, the newest first. They hold for every host."""
    rows = console.live.current.known.overrides
    rows = rows.filter(scope.period.holds(rows["event_time"]))
    rows = _search(rows, q, ("client", "action", "author", "reason"))[::-1]
    shown = rows.slice(paging.offset, paging.limit)
    return Overrides(**echo(scope), total=len(rows), overrides=shown.to_pylist())


@router.get("/blocked", **PAGE)
def blocked_page(
    request: Request,
    console: TheConsole,
    scope: WholeScope,
    answer: Annotated[BlockedNow, Depends(blocked)],
    paging: GivenPaging,
    q: Search = "",
    older: Offset = 0,
    doubted: Offset = 0,
) -> Response:
    history = overrides(console, scope, Paging(older, paging.limit), q)
    values = {"answer": answer, "history": history, "q": q, "older": older, **vars(paging)}
    values["challenges"] = challenged(console, scope, Paging(doubted, paging.limit), q)
    values |= {"doubted": doubted, "has_gate": console.settings.gate_port is not None}
    return render(request, "blocked.html", 200, scope=scope, **values)


def rows_in(console: Console, scope: Scope, *stopped: Stopped) -> list[pa.Table]:
    """With a host, only manual actions and the rows that cover its visitors in the period."""
    if not (scope.host and any(len(each.rows) for each in stopped)):
        return [each.rows for each in stopped]
    seen = [[pa.array([], pa.string())] for _ in stopped]
    with console.engine() as engine:
        for clients in console.figures(engine, scope.period, scope.host).clients():
            for each, own in zip(stopped, seen, strict=True):
                own.append(each.rows_of(clients).drop_null())
    is_manual = pc.field("basis").isin(list(MANUAL.values()))
    return [
        each.rows.filter(is_manual | pc.field("client").isin(pa.concat_arrays(own)))
        for each, own in zip(stopped, seen, strict=True)
    ]


def _page(
    console: Console, scope: Scope, paging: Paging, q: str, action: str
) -> tuple[int, list[Stop]]:
    stopped = console.live.current.by_action[action]
    (rows,), reasons = rows_in(console, scope, stopped), stopped.reasons
    matching = _search(reasons, q, reasons.column_names)["client"]
    rows = rows.filter(pc.is_in(rows["client"], matching))
    shown = rows.slice(paging.offset, paging.limit)
    reasons = reasons.filter(pc.is_in(reasons["client"], shown["client"]))
    named = reasons.group_by(["client", "basis", "name"], use_threads=False).aggregate([])
    each: dict[str, list[Reason]] = defaultdict(list)
    for reason in named.to_pylist():
        each[reason["client"]].append(Reason(**reason))
    return len(rows), [
        Stop(
            **row,
            in_blocklist=row["blocked"],
            also=[one for one in each[row["client"]] if one != Reason(**row)],
        )
        for row in shown.to_pylist()
    ]


def _search(rows: pa.Table, text: str, columns: Sequence[str]) -> pa.Table:
    if not (text := text.strip()):
        return rows
    with contextlib.suppress(UsageError):
        target = typed_target(text)
        if ":" in target or target.partition("/")[0].replace(".", "").isdigit():
            return rows.filter(overlap(rows["client"].to_pylist(), target))
    found = (pc.match_substring(rows[name], text.strip("*"), ignore_case=True) for name in columns)
    return rows.filter(functools.reduce(pc.or_kleene, found))
