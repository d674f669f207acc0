"""Blocked now: who is blocked or challenged and why, and the history of overrides."""

import contextlib
import functools
from typing import Annotated

import pyarrow as pa
import pyarrow.compute as pc
from fastapi import APIRouter, Depends, Query, Request, Response

from fraud_ip.enforce.decisions.decider import BLOCK, CHALLENGE
from fraud_ip.enforce.decisions.networks import overlap
from fraud_ip.enforce.decisions.overriding import canonical_target
from fraud_ip.enforce.export.blocked import Blocked
from fraud_ip.errors import UsageError
from fraud_ip.tables import layout
from fraud_ip.web.console import Console, TheConsole, check_tables
from fraud_ip.web.models import Decision, Override, Scoped, echo
from fraud_ip.web.paging import GivenPaging, Offset, Paging
from fraud_ip.web.rendering import PAGE, render
from fraud_ip.web.scope import Scope, WholeScope

router = APIRouter()

Search = Annotated[
    str, Query(max_length=300, description="An address or a network, or any text of a row")
]


class BlockedNow(Scoped):
    total: int
    blocked: list[Decision]


class ChallengedNow(Scoped):
    total: int
    challenged: list[Decision]
    everyone: list[Override]


class Overrides(Scoped):
    total: int
    overrides: list[Override]


@router.get("/api/blocked", dependencies=[Depends(check_tables)])
def blocked(
    console: TheConsole, scope: WholeScope, paging: GivenPaging, q: Search = ""
) -> BlockedNow:
    """The entries of the block list. Those that end come first, the latest end first.

    With a host, only manual blocks and that host's visitors in the period.
    """
    total, shown = _entries(console, scope, paging, q, "block")
    return BlockedNow(**echo(scope), total=total, blocked=shown.to_pylist())


@router.get("/api/challenged", dependencies=[Depends(check_tables)])
def challenged(
    console: TheConsole, scope: WholeScope, paging: GivenPaging, q: Search = ""
) -> ChallengedNow:
    """The same for challenges, with those for everyone."""
    total, shown = _entries(console, scope, paging, q, "challenge")
    everyone = console.live.current.decider.for_everyone.to_pylist()
    return ChallengedNow(
        **echo(scope), total=total, challenged=shown.to_pylist(), everyone=everyone
    )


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


def _entries(
    console: Console, scope: Scope, paging: Paging, q: str, action: str
) -> tuple[int, pa.Table]:
    now = console.live.current.blocked if action == "block" else console.live.current.stopped
    rows = now.entries.filter(pc.equal(now.entries["action"], action))
    rows = _search(rows, q, ("client", "basis", "name", "detail"))
    if scope.host and len(rows):
        is_seen = pc.is_in(rows["client"], _visitors(console, scope, now))
        rows = rows.filter(pc.or_(is_seen, pc.is_in(rows["basis"], pa.array([BLOCK, CHALLENGE]))))
    rows = rows.sort_by([("until", "descending"), ("client", "ascending")])
    return len(rows), rows.slice(paging.offset, paging.limit)


def _search(rows: pa.Table, text: str, columns: tuple[str, ...]) -> pa.Table:
    if not (text := text.strip()):
        return rows
    with contextlib.suppress(UsageError):
        target = canonical_target(text)
        if ":" in target or target.partition("/")[0].replace(".", "").isdigit():
            return rows.filter(overlap(rows["client"].to_pylist(), target))
    found = (pc.match_substring(rows[name], text, ignore_case=True) for name in columns)
    return rows.filter(functools.reduce(pc.or_kleene, found))


def _visitors(console: Console, scope: Scope, now: Blocked) -> pa.StringArray:
    """The entries that cover a client of the host."""
    seen, names = [pa.array([], pa.string())], now.entries["client"].combine_chunks()
    with console.engine() as engine:
        where, rows = scope.requests, engine.source(layout.REQUESTS, scope.period)
        sql = f"SELECT DISTINCT client FROM {rows} WHERE {where.sql}"
        for batch in engine.stream(sql, scope.period, where.values).batches:
            entries = now.covering(batch["client"].cast(pa.string()))
            seen.append(entries.filter(pc.is_in(entries, names)))
    return pa.concat_arrays(seen)
