"""The parts that several of the API's answers have."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field

from fraud_ip.base.values import in_utc
from fraud_ip.enforce.decisions import decider
from fraud_ip.web.live import Current
from fraud_ip.web.scope import Scope

Time = Annotated[datetime, AfterValidator(in_utc)]


class Problem(BaseModel):
    message: str


class Scoped(BaseModel):
    """An answer that says which period and host it is about."""

    since: Time | None
    until: Time | None
    host: str | None


def echo(scope: Scope) -> dict[str, Any]:
    return {
        "since": scope.period.since,
        "until": scope.period.until,
        "host": scope.host.lower() or None,
    }


class Decision(BaseModel):
    client: str
    action: str = Field(description="block, challenge or allow")
    blocked: bool
    basis: str | None = Field(description=", ".join(decider.BASES) + ", or null")
    name: str | None = Field(description="The list, the override's author or the rule")
    detail: str | None = Field(description="The list's entry, or the reason")
    until: Time | None = Field(description="When the action ends, given all that calls for it")
    is_partial: bool = Field(
        default=False, description="Only some of a network's addresses get the action"
    )
    in_blocklist: bool = Field(
        description="A client of a block list is in `/blocklist` only once it has been flagged"
    )

    @classmethod
    def of(cls, decision: decider.Decision, current: Current) -> "Decision":
        is_there = current.is_in_blocklist(decision.client, decision.basis, decision.blocked)
        return cls(**vars(decision), in_blocklist=is_there)


class Offence(BaseModel):
    client: str
    rule: str
    group_key: str | None = Field(description="What the rule counted together")
    event_time: Time
    expires_at: Time
    action: str
    reason: str | None
    state: str = Field(
        description="active, challenged, watched, pardoned, allowed, protected or expired"
    )


class Override(BaseModel):
    client: str
    action: str
    reason: str
    author: str
    event_time: Time
    expires_at: Time | None
    undoes: Time | None = Field(description="For an undo, the `event_time` of what it withdraws")
    undone_at: Time | None
    path: str | None = Field(description="What a challenge for everyone covers")


class Request(BaseModel):
    time: Time
    client: str
    host: str | None
    user_name: str | None
    method: str | None
    path: str | None
    protocol: str | None
    status: int | None
    bytes_sent: int | None
    referrer: str | None
    user_agent: str | None
    country: str | None
    asn: int | None
    as_name: str | None
    is_fraud: bool
    list_name: str | None
    source: str
