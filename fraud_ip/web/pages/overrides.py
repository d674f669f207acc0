"""Pardon and Block, from a form or as JSON."""

import time
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, ConfigDict, Field

from fraud_ip.base import values
from fraud_ip.decisions.networks import decisions
from fraud_ip.decisions.overriding import canonical_target, record
from fraud_ip.errors import UnavailableError, UsageError
from fraud_ip.warehouse.overrides import Override
from fraud_ip.web.console import TheConsole
from fraud_ip.web.guard import check_form
from fraud_ip.web.models import Decision
from fraud_ip.web.rendering import PAGE, client_path
from fraud_ip.web.scope import WholeScope

router = APIRouter()

Action = Literal["pardon", "block"]


class Wish(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt `for` must not pardon for good

    reason: str
    duration: str | None = Field(None, alias="for", description="Such as `24h`. A block needs it.")
    author: str | None = Field(None, description="By default `console@` and the caller's address")


@router.post("/api/clients/{client:path}/{action}")
def override(
    request: Request, console: TheConsole, client: str, action: Action, wish: Wish
) -> Decision:
    """Pardon or block an address, a network or a host name. It gives the decision that follows."""
    target, now = canonical_target(client), time.time()
    try:
        end = (
            now + values.duration(wish.duration or "")
            if wish.duration or action == "block"
            else None
        )
    except ValueError as error:
        raise UsageError(f"for: {error}") from None
    author = (
        wish.author or ""
    ).strip() or f"console@{request.client.host if request.client else ''}"
    reason, author = (text.encode(errors="replace").decode() for text in (wish.reason, author))
    record(console.settings, Override(target, action, reason, author, now, end), console.stop)
    console.live.refresh()
    if console.live.fault:
        raise UnavailableError(f"it is recorded, but not yet applied here: {console.live.fault}")
    return Decision.of(decisions(console.live.current.decider, [target])[0])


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
) -> Response:
    wish = Wish.model_validate({"reason": reason, "for": duration, "author": author})
    decision = override(request, console, client, action, wish)
    return RedirectResponse(scope.link(client_path(decision.client), done=action), 303)
