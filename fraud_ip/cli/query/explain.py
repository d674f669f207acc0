"""`fraud-ip explain`."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from fraud_ip.cli.common import with_period, with_settings
from fraud_ip.cli.output import print_object, print_rows, say
from fraud_ip.cli.startup import start_quickly
from fraud_ip.settings import Settings

if TYPE_CHECKING:
    from fraud_ip.tables.period import Period

_LONGEST_CELL = 60
#: Each table's title, key, most rows and columns.
_TABLES: Sequence[tuple[str, str, int, tuple[str, ...]]] = (
    ("Parts", "parts", 8, ("client", "action", "basis", "name", "until")),
    ("Offences", "offences", 4, ("event_time", "rule", "state", "reason")),
    (
        "Overrides",
        "overrides",
        3,
        ("event_time", "action", "client", "expires_at", "undone_at", "author", "reason"),
    ),
    (
        "Requests that matter",
        "notable",
        4,
        ("time", "client", "user_name", "method", "path", "status", "why"),
    ),
    ("Requests", "by_path", 8, ("requests", "host", "method", "path", "status")),
)
_SEEN = ("successes", "failures", "first_seen", "last_seen")
_ACCOUNT_TABLES: Sequence[tuple[str, str, int, tuple[str, ...]]] = (
    ("Logins at risk", "at_risk", 4, ("event_time", "client", "reason")),
    ("Marks", "reviews", 3, ("event_time", "mark", "author", "note")),
    ("Addresses", "addresses", 8, ("client", "country", *_SEEN)),
    ("Devices", "devices", 4, ("user_agent", *_SEEN[:2])),
    ("Cards", "cards", 4, ("card", *_SEEN)),
)
_ADDRESS = r"(\d+(\.\d+){3}|\[?[\dA-Fa-f.]*(:[\dA-Fa-f.]*){2,}\]?)(/\d+)?"


@click.command("explain")
@click.argument("client", metavar="CLIENT-or-ACCOUNT")
@click.option(
    "--account", "is_account", is_flag=True, help="It is an account, whatever it looks like."
)
@with_period
@click.option("--format", "output_format", type=click.Choice(["table", "json"]), default="table")
@with_settings
def command(
    settings: Settings,
    client: str,
    is_account: bool,
    since: datetime | None,
    until: datetime | None,
    output_format: str,
) -> None:
    """Say whether a client is blocked or challenged and why, with its lists, offences and requests.

    A CLIENT is an address, a network or a host name. Of an ACCOUNT, it says whether it is at
    risk, with its addresses, devices and cards. The period bounds only requests and events.
    """
    start_quickly(settings)
    from fraud_ip.enforce.decisions.overriding import canonical_target
    from fraud_ip.reports.explain import MOST_REQUESTS, explain
    from fraud_ip.tables.coverage import warn_if_lacking
    from fraud_ip.tables.period import Period

    if account := _as_account(settings, client, is_account, Period(since, until)):
        (print_object if output_format == "json" else _print_account)(account)
        return
    found = explain(settings, canonical_target(client), Period(since, until))
    warn_if_lacking(settings)
    if output_format == "json":
        print_object(found)
        return
    say(found["summary"], "", *(f"{name:9}{text}" for name, text in _facts(found)))
    if found["requests"] > MOST_REQUESTS:
        say(f"{'':9}What follows is of the newest {MOST_REQUESTS:,}; --until goes further back.")
    for title, key, most, columns in _TABLES:
        if key == "notable" and "/" not in found["client"]:
            columns = tuple(name for name in columns if name != "client")
        _print_table(title, found[key], most, columns)


def _as_account(
    settings: Settings, name: str, is_account: bool, period: "Period"
) -> dict[str, Any] | None:
    """A name that is no address is an account if it has an @, or if an event has it."""
    from fraud_ip.query.engine import open_engine
    from fraud_ip.reports.explain.account import explain_account, has_events
    from fraud_ip.rules.file import RulesFile

    if not is_account and re.fullmatch(_ADDRESS, name.strip()):
        return None
    engine = open_engine(settings)
    if not (is_account or "@" in name or has_events(engine, name)):
        return None
    return explain_account(engine, RulesFile(settings).current().per_account, name, period)


def _print_account(found: dict[str, Any]) -> None:
    say(found["summary"], "")
    if not found["events"]:
        say("Seen     never, as far as the stored events go")
        return
    first, last = (f"{found[key]:%Y-%m-%d %H:%M:%S}" for key in ("first_seen", "last_seen"))
    events = f"{found['events']:,} event{'s' * (found['events'] != 1)}"
    say(f"Seen     {events}, from {first} to {last} UTC")
    for title, key, most, columns in _ACCOUNT_TABLES:
        _print_table(title, found[key], most, columns)


def _facts(found: dict[str, Any]) -> Iterator[tuple[str, str]]:
    lists = (f"{one['name']} ({one['action']}, {one['entry']})" for one in found["lists"])
    yield "Lists", ", ".join(lists) or "none"
    place = (found["country"], found["asn"] and f"AS{found['asn']}", found["as_name"])
    yield "Network", ", ".join(filter(None, place)) or "unknown; see geo.databases"
    if not found["requests"]:
        yield "Seen", "never, as far as the stored requests go"
        if found["basis"] == "block list":
            yield "Export", "it is there only once a request of its has been flagged"
        return
    first, last = (f"{found[key]:%Y-%m-%d %H:%M:%S}" for key in ("first_seen", "last_seen"))
    yield "Seen", f"{found['requests']:,} requests, from {first} to {last} UTC"
    agent, *others = found["user_agents"]
    yield "Agent", _cut(agent["user_agent"], 90) + f", and {len(others)} more" * bool(others)


def _print_table(title: str, rows: list[dict[str, Any]], most: int, names: Sequence[str]) -> None:
    if not rows:
        return
    say("", title + " (--format json has more)" * (len(rows) > most))
    names = [name for name in names if any(row[name] is not None for row in rows[:most])]
    print_rows(names, [[_cell(name, row[name]) for name in names] for row in rows[:most]], "table")


def _cell(name: str, value: Any) -> Any:
    if isinstance(value, datetime):
        return value.replace(microsecond=0)
    return (
        _cut(value, _LONGEST_CELL * (3 if name == "reason" else 1))
        if isinstance(value, str)
        else value
    )


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 1]}…"
