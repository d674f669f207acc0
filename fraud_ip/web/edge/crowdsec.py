"""The routes that CrowdSec's bouncers ask, after its Local API's Swagger description."""

import time
from ipaddress import ip_address, ip_network
from typing import Annotated, Any

import pyarrow as pa
import pyarrow.compute as pc
from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from fraud_ip.base.values import comma_list
from fraud_ip.enforce.bouncers.addresses import kind_of
from fraud_ip.enforce.bouncers.bans import ORIGIN, Ban, bans_in, bans_of
from fraud_ip.enforce.decisions.networks import overlap
from fraud_ip.enforce.decisions.overriding import canonical_target
from fraud_ip.enforce.export.blocked import Blocked
from fraud_ip.errors import UsageError
from fraud_ip.web.console import Console, TheConsole, check_tables

router = APIRouter()
#: Traefik's plug-in takes an error for a ban, and so it does a wait of 10 s.
_LOOKUP_SECONDS = 2


class BouncerDecision(BaseModel):
    id: int
    origin: str
    type: str
    scope: str
    value: str
    duration: str
    scenario: str


class Changes(BaseModel):
    new: list[BouncerDecision]
    deleted: list[BouncerDecision]


class Choice:
    """Each is a comma list."""

    def __init__(
        self,
        scopes: str = "",
        scope: str = "",
        origins: str = "",
        scenarios_containing: str = "",
        scenarios_not_containing: str = "",
    ) -> None:
        texts = (scopes or scope, origins, scenarios_containing, scenarios_not_containing)
        self._scopes, self._origins, self._with, self._without = (
            comma_list(text.lower()) for text in texts
        )

    def is_of_its_kind(self, ban: Ban) -> bool:
        is_in_scope = not self._scopes or ban.scope.lower() in self._scopes
        return is_in_scope and (not self._origins or ORIGIN in self._origins)

    def takes(self, ban: Ban) -> bool:
        scenario = ban.scenario.lower()
        is_named = not self._with or any(word in scenario for word in self._with)
        is_excluded = any(word in scenario for word in self._without)
        return self.is_of_its_kind(ban) and is_named and not is_excluded


async def _check_tables(request: Request, console: TheConsole) -> None:
    """Traefik's plug-in would ban everybody for the error. It keeps its bans if it hears none."""
    if kind_of(request.headers.get("user-agent", "")) != "traefik":
        await check_tables(console)


@router.get("/v1/decisions/stream", response_model=Changes, dependencies=[Depends(_check_tables)])
def decision_stream(
    request: Request,
    console: TheConsole,
    choice: Annotated[Choice, Depends()],
    startup: bool = False,
) -> Response:
    """What has changed lately, or with `startup` everything. A change comes more than once."""
    if not console.live.current.has_tables:
        return JSONResponse({"new": [], "deleted": []})
    query = tuple(item for item in request.query_params.multi_items() if item[0] != "startup")
    (address, port), agent = request.client or ("", 0), request.headers.get("user-agent", "")
    kind = kind_of(agent)
    stream, addresses = console.by_address.get(kind or "", (console.stream, None))
    if addresses:
        addresses.look_for_visitors(console.live.current.blocked)

    def newest() -> Blocked:
        blocked = console.live.current.blocked if kind == "firewall" else _for_bouncers(console)
        return addresses.added_to(blocked) if addresses else blocked

    now = time.time()
    new, deleted = stream.pull(newest, hash((address, agent, query)), startup, now, port)
    # A ban's scenario can change, so a bouncer may hold one that it would not take now.
    changes = {"new": filter(choice.takes, new), "deleted": filter(choice.is_of_its_kind, deleted)}
    return JSONResponse({key: [ban.document(now) for ban in bans] for key, bans in changes.items()})


@router.head("/v1/decisions", include_in_schema=False)
@router.head("/v1/decisions/stream", include_in_schema=False)
def is_there() -> Response:
    return Response()


@router.post("/v1/usage-metrics", status_code=201, response_class=Response)
def usage_metrics() -> None:
    """A bouncer's counts of what it has dropped. They are not kept."""


@router.get(
    "/v1/decisions",
    response_model=list[BouncerDecision] | None,
    dependencies=[Depends(_check_tables)],
)
def bouncer_decisions(
    console: TheConsole,
    choice: Annotated[Choice, Depends()],
    ip: str | None = None,
    network: Annotated[str, Query(alias="range")] = "",
    contains: bool = True,
    value: str = "",
    kind: Annotated[str, Query(alias="type")] = "",
    limit: int = 0,
    offset: int = 0,
    id_gt: int = -1,
) -> Response:
    """The bans on an address or a range, or all of them, by id. With none, the answer is `null`."""
    now = time.time()
    if ip is not None and contains and not (network or "/" in ip):
        bans = _on_address(console, ip)
    else:
        bans = _on_list(console, network or ip or "", contains)
    found = [
        ban
        for ban in sorted(bans, key=lambda ban: ban.id)
        if choice.takes(ban) and not ban.is_over(now) and ban.id > id_gt
        if value in ("", ban.value) and kind in ("", ban.type)
    ][max(offset, 0) :]
    page = found[:limit] if limit > 0 else found
    return JSONResponse([ban.document(now) for ban in page] or None)


def _on_address(console: Console, ip: str) -> list[Ban]:
    """By the decision itself, so a listed client is refused from its first request on."""
    client, current = canonical_target(ip), console.live.current
    try:
        ip_address(client)
    except ValueError:
        raise UsageError(f"{ip[:80]!r} is not an IP address") from None
    entry, entries = current.blocked.covering(pa.array([client])), _for_bouncers(console).entries
    if not console.live.fault and entry[0].as_py() == client:
        asked = console.askers.submit(current.decider.decide, entry)
        try:
            decided = asked.result(_LOOKUP_SECONDS)
            console.lookup_fault.set(None)
            told = ["block", *["challenge"] * console.settings.serve_bouncer_captcha]
            return list(bans_of(decided.filter(pc.is_in(decided["action"], pa.array(told)))))
        except Exception as error:
            asked.cancel()
            console.lookup_fault.set(f"the lookup failed, so the block list answers: {error!r}")
    return list(bans_of(entries.filter(pc.equal(entries["client"], entry[0]))))


def _for_bouncers(console: Console) -> Blocked:
    """One that has no CAPTCHA set up may ban instead."""
    current = console.live.current
    return current.stopped if console.settings.serve_bouncer_captcha else current.blocked


def _on_list(console: Console, network: str, contains: bool) -> list[Ban]:
    bans = bans_in(_for_bouncers(console))
    if not network:
        return bans
    try:
        asked: Any = ip_network(network, strict=False)
    except ValueError:
        raise UsageError(f"{network[:80]!r} is not a range such as 203.0.113.0/24") from None
    holds = asked.subnet_of if contains else asked.supernet_of
    near = zip(bans, overlap([ban.value for ban in bans], str(asked)), strict=True)
    return [ban for ban, is_near in near if is_near and holds(ip_network(ban.value))]
