"""The route that an application asks before it does something that matters."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from pydantic import BaseModel, Field

from fraud_ip.lookup.interface import canonical_clients
from fraud_ip.web.console import check_tables

router = APIRouter(dependencies=[Depends(check_tables)])


class Check(BaseModel):
    action: str = Field(description="block, challenge or allow")
    reasons: list[str]


@router.get("/v1/check")
async def check(
    request: Request,
    client: Annotated[str, Query(max_length=255, description="The visitor's address")],
    account: Annotated[
        str, Query(max_length=1000, description="The one that it wants to use")
    ] = "",
    path: Annotated[str, Query(max_length=8192, description="For a challenge for everyone")] = "",
) -> Check:
    """What to do with a client, and why. An account in doubt has strangers to it challenged."""
    state, client = request.app.state, canonical_clients([client])[0].as_py()
    verdict = await state.verdicts.on(client, path, False)
    reasons, is_stranger = state.console.accounts.on(account, client)
    is_doubted = is_stranger and verdict.action == "allow" and not verdict.is_spared
    action = "challenge" if is_doubted else verdict.action
    return Check(action=action, reasons=[*verdict.reasons, *reasons])
