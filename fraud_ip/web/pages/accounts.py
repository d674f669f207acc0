"""The queue of accounts to review, one account, and its marks."""

from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Form, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, ConfigDict, Field

from fraud_ip.enforce.decisions import overriding
from fraud_ip.errors import UnavailableError
from fraud_ip.query import accounts as asked
from fraud_ip.query.conditions import EVERY_ROW
from fraud_ip.reports.explain.account import MOST_ROWS, explain_account
from fraud_ip.tables.layout import EVENTS
from fraud_ip.tables.period import ALL_TIME
from fraud_ip.tables.reviews import Mark
from fraud_ip.web.console import TheConsole
from fraud_ip.web.guard import check_form
from fraud_ip.web.models import Time
from fraud_ip.web.pages.overrides import Author, author_of
from fraud_ip.web.paging import GivenPaging
from fraud_ip.web.rendering import PAGE, render

router = APIRouter()

Name = Annotated[str, Query(min_length=1, max_length=1000)]
_MOST_MARKS = 20


class Risk(BaseModel):
    account: str
    client: str
    event_time: Time
    reason: str


class Attack(BaseModel):
    account: str
    rule: str
    clients: int
    until: Time


class Review(BaseModel):
    account: str
    mark: str
    note: str
    author: str
    event_time: Time


class Queue(BaseModel):
    has_events: bool
    total: int = Field(description="The accounts at risk")
    at_risk: list[Risk] = Field(description="The newest such login of each")
    attacks: list[Attack]
    reviews: list[Review] = Field(description="The newest")


class Seen(BaseModel):
    successes: int
    failures: int
    first_seen: Time | None
    last_seen: Time | None


class Address(Seen):
    client: str
    country: str | None
    as_name: str | None


class Device(Seen):
    user_agent: str


class Card(Seen):
    card: str


class Event(BaseModel):
    time: Time
    event: str
    outcome: str | None
    client: str
    user_agent: str | None
    card: str | None


class Account(Seen):
    """The keys of `fraud-ip explain ACCOUNT --format json`."""

    account: str
    state: Literal["at risk", "under attack", "not at risk"]
    summary: str
    events: int
    clients: int
    at_risk: list[Risk]
    attacks: list[Attack]
    reviews: list[Review]
    addresses: list[Address]
    devices: list[Device]
    cards: list[Card]
    newest_events: list[Event]


class Marking(BaseModel):
    model_config = ConfigDict(extra="forbid")

    account: str
    mark: Mark = Field(description="`open` takes an earlier one back")
    note: str = ""
    author: Author = None


@router.get("/api/accounts")
def accounts(console: TheConsole, paging: GivenPaging) -> Queue:
    """The accounts to review, and those that are under attack now."""
    with console.engine() as engine:
        newest = dict[str, object]()
        for row in asked.at_risk(engine):
            newest.setdefault(row["account"].lower(), row)
        queue = {
            "has_events": bool(asked.rows_of(engine, f"SELECT 1 AS n FROM {EVENTS} LIMIT 1")),
            "total": len(newest),
            "at_risk": list(newest.values())[paging.offset : paging.offset + paging.limit],
            "attacks": asked.under_attack(engine, console.live.rules.per_account)[:MOST_ROWS],
            "reviews": asked.reviews(engine, EVERY_ROW, _MOST_MARKS),
        }
    return Queue.model_validate(queue)


@router.get("/api/account")
def account(console: TheConsole, name: Name) -> Account:
    """One account's addresses, devices, cards and events: up to 100 of each."""
    with console.engine() as engine:
        return Account(**explain_account(engine, console.live.rules.per_account, name, ALL_TIME))


@router.post("/api/reviews")
def mark(request: Request, console: TheConsole, wish: Marking) -> Review:
    """Mark an account, which takes its logins so far out of the queue."""
    author = author_of(request, wish.author)
    review = overriding.new_review(wish.account, wish.mark, wish.note, author)
    if not overriding.record(console.settings, review, console.stop):
        raise UnavailableError("the mark waits in the inbox until the job next commits")
    return Review(**vars(review))


@router.get("/accounts", **PAGE)
def accounts_page(
    request: Request, answer: Annotated[Queue, Depends(accounts)], paging: GivenPaging
) -> Response:
    return render(request, "accounts.html", answer=answer, **vars(paging))


@router.get("/account", **PAGE)
def account_page(request: Request, answer: Annotated[Account, Depends(account)]) -> Response:
    return render(request, "account.html", answer=answer, most=MOST_ROWS)


@router.post("/reviews", dependencies=[Depends(check_form)], **PAGE)
def mark_form(
    request: Request,
    console: TheConsole,
    account: Annotated[str, Form()],
    choice: Annotated[Mark, Form()],
    note: Annotated[str, Form()] = "",
    stay: Annotated[bool, Form()] = False,
) -> Response:
    mark(request, console, Marking(account=account, mark=choice, note=note))
    return RedirectResponse(
        f"/account?{urlencode({'name': account})}" if stay else "/accounts", 303
    )
