"""Pardon, Challenge, Block and Undo, from a form or as JSON."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, ConfigDict, Field

from fraud_ip.base import values
from fraud_ip.enforce import touched
from fraud_ip.enforce.decisions import overriding
from fraud_ip.enforce.decisions.decider import CHALLENGE
from fraud_ip.enforce.decisions.networks import decisions
from fraud_ip.errors import UnavailableError, UsageError
from fraud_ip.tables.overrides import EVERYONE, Override
from fraud_ip.web.console import Console, TheConsole
from fraud_ip.web.guard import check_form
from fraud_ip.web.models import Decision, Time
from fraud_ip.web.rendering import PAGE, client_path
from fraud_ip.web.scope import Scope, WholeScope

router = APIRouter()

Action = Literal["pardon", "challenge", "block"]
Author = Annotated[str | None, Field(description="By default `console@` and the caller's address")]


class Wish(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt `for` must not pardon for good

    reason: str
    duration: str | None = Field(
        None, alias="for", description="Such as `24h`. Only a pardon does without."
    )
    path: str | None = Field(None, description="For a challenge of `*`, which is everyone")
    author: Author = None


class UndoWish(BaseModel):
    model_config = ConfigDict(extra="forbid")

    reason: str = "a mistake"
    event_time: Time | None = Field(None, description="Of the override. By default the newest.")
    author: Author = None


class Outcome(Decision):
    touches: str | None = Field(None, description="Whom, if it is wider than a /24 or /48")


@router.post("/api/clients/{client:path}/undo")
def undo(request: Request, console: TheConsole, client: str, wish: UndoWish) -> Decision:
    """Withdraw a pardon or a manual action. It gives the decision that follows."""
    author = author_of(request, wish.author)
    wanted = overriding.new_override("undo", client, wish.reason, author, None)
    console.live.refresh()
    wanted, _ = overriding.aimed(wanted, console.live.current.known.overrides, wish.event_time)
    return _record(console, wanted)


@router.post("/api/clients/{client:path}/{action}")
def override(
    request: Request, console: TheConsole, client: str, action: Action, wish: Wish
) -> Outcome:
    """Pardon, challenge or block a client or a network. It gives the decision that follows."""
    try:
        has_end = wish.duration or action != "pardon"
        seconds = values.duration(wish.duration or "") if has_end else None
    except ValueError as error:
        raise UsageError(f"for: {error}") from None
    author = author_of(request, wish.author)
    wanted = overriding.new_override(action, client, wish.reason, author, seconds, wish.path)
    if action == "pardon":
        wanted = overriding.with_its_network(wanted, console.live.current.decider)
    whom = touches(console, action, wanted.client)
    return Outcome(**vars(_record(console, wanted)), touches=whom)


@router.post("/clients/{client:path}/undo", dependencies=[Depends(check_form)], **PAGE)
def undo_form(
    request: Request,
    console: TheConsole,
    scope: WholeScope,
    client: str,
    event_time: Annotated[Time, Form()],
) -> Response:
    decision = undo(request, console, client, UndoWish(event_time=event_time))
    return RedirectResponse(_back(scope, decision.client, "undo"), 303)


@router.post("/clients/{client:path}/{action}", dependencies=[Depends(check_form)], **PAGE)
def override_form(
    request: Request,
    console: TheConsole,
    scope: WholeScope,
    client: str,
    action: Action,
    reason: Annotated[str, Form()] = "",
    duration: Annotated[str, Form()] = "",
    author: Annotated[str, Form()] = "",
    path: Annotated[str, Form()] = "",
) -> Response:
    wish = Wish.model_validate(
        {"reason": reason, "for": duration, "author": author, "path": path.strip() or None}
    )
    decision = override(request, console, client, action, wish)
    return RedirectResponse(_back(scope, decision.client, action), 303)


def touches(console: Console, action: Action, target: str) -> str | None:
    """Whom it would touch, if the target is wide."""
    if not overriding.is_wide(target):
        return None
    if action == "pardon":
        return touched.by_pardon(target, console.live.current.blocked.listed)
    with console.engine() as engine:
        return touched.by_action(action, target, engine)


def _back(scope: Scope, client: str, done: str) -> str:
    return (
        scope.visit("/blocked")
        if client == EVERYONE
        else scope.visit(client_path(client), done=done)
    )


def author_of(request: Request, typed: str | None) -> str:
    return (typed or "").strip() or f"console@{request.client.host if request.client else ''}"


def _record(console: Console, wanted: Override) -> Decision:
    overriding.record(console.settings, wanted, console.stop)
    console.live.refresh()
    if console.live.fault:
        raise UnavailableError(f"it is recorded, but not yet applied here: {console.live.fault}")
    decider = console.live.current.decider
    if wanted.client != EVERYONE:
        return Decision.of(decisions(decider, [wanted.client])[0], console.live.current)
    row = (decider.for_everyone.to_pylist() or [{}])[-1]
    return Decision(
        client=EVERYONE,
        action="challenge" if row else "allow",
        blocked=False,
        in_blocklist=False,
        basis=CHALLENGE if row else None,
        name=row.get("author"),
        detail=row.get("reason"),
        until=row.get("expires_at"),
    )
