"""What `fraud-ip pardon`, `block`, `challenge` and `undo` share."""

import contextlib
import functools
import getpass
import logging
import os
import socket
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from fraud_ip.cli.common import Command, stop_on_signals, with_settings
from fraud_ip.cli.output import say
from fraud_ip.cli.startup import start_quickly
from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.settings import Settings

if TYPE_CHECKING:
    from fraud_ip.tables.overrides import Action, Override

log = logging.getLogger(__name__)
with_reason = click.option("--reason", required=True, help="Why. It is stored.")
with_author = click.option("--author", help="Who.  [default: user@host]")


def with_client(command: Command) -> Command:
    """Add CLIENT, --author and the settings."""
    return click.argument("client")(with_author(with_settings(command)))


def with_client_or_everyone(command: Command) -> Command:
    """The same, with --everyone in place of a CLIENT."""

    @click.argument("client", required=False)
    @click.option("--everyone", is_flag=True, help="In place of a CLIENT.")
    @with_author
    @with_settings
    @functools.wraps(command)
    def chosen(settings: Settings, client: str | None, everyone: bool, **options: Any) -> None:
        from fraud_ip.tables.overrides import EVERYONE

        if everyone == (client is not None) or client == EVERYONE:
            raise UsageError("name one CLIENT, or else say --everyone")
        command(settings, client=EVERYONE if everyone else client, **options)

    return chosen


def override(
    settings: Settings,
    action: "Action",
    client: str,
    reason: str,
    author: str | None,
    seconds: float | None = None,
    path: str | None = None,
) -> None:
    """Record it, and print whom it touches and the decision that follows."""
    start_quickly(settings)
    from fraud_ip.enforce.decisions import overriding
    from fraud_ip.enforce.decisions.ledger import Ledger, require_tables
    from fraud_ip.enforce.decisions.networks import decisions
    from fraud_ip.reports.offence_states import open_decider
    from fraud_ip.tables.overrides import EVERYONE

    wanted = overriding.new_override(action, client, reason, author or this_user(), seconds, path)
    lines = []
    require_tables(settings)
    if action == "undo":
        wanted, undone = overriding.aimed(wanted, Ledger(settings).overrides)
        undone["client"] = undone["client"].replace(EVERYONE, "everyone")
        lines = ["Undid the {action} of {client} by {author} ({reason}).".format(**undone)]
    elif client == EVERYONE:
        what = f"each request for {path}" if path else "each page that is opened"
        lines = [f"Everyone is challenged on {what}.", "`fraud-ip undo --everyone` takes it back."]
    elif overriding.is_wide(wanted.client):
        with _unless_unreadable("whom it touches"):
            lines = [_touched(settings, wanted), f"`fraud-ip undo {wanted.client}` takes it back."]
    elif action == "pardon" and ":" in wanted.client:
        narrow, wanted = wanted, overriding.with_its_network(wanted, None)
        with _unless_unreadable("why it was blocked"), open_decider(settings) as decider:
            wanted = overriding.with_its_network(narrow, decider)
    if not overriding.record(settings, wanted, stop_on_signals()):
        log.warning("it is in force, but waits in the inbox until the job next commits")
    say(*lines)
    if client == EVERYONE:
        return
    with _unless_unreadable("the decision that follows"), open_decider(settings) as decider:
        (decision,) = decisions(decider, [wanted.client])
        say(str(decision))
        if action in ("block", "challenge") and decision.action != action:
            log.warning("the %s is recorded, but has no effect while that holds", action)


def _touched(settings: Settings, wanted: "Override") -> str:
    from fraud_ip.enforce import touched
    from fraud_ip.enforce.export.selection import Criteria, Selector
    from fraud_ip.query.engine import open_engine
    from fraud_ip.rules.in_force import open_lookup

    if wanted.action != "pardon":
        return touched.by_action(wanted.action, wanted.client, open_engine(settings))
    with contextlib.closing(open_lookup(settings)) as lookup:
        selected = Selector(settings, Criteria()).select(lookup)
    return touched.by_pardon(wanted.client, selected.blocked)


@contextlib.contextmanager
def _unless_unreadable(what: str) -> Iterator[None]:
    """A fault in reading neither stops an override, nor passes for a failure to record it."""
    try:
        yield
    except (FraudIpError, OSError) as error:
        log.warning("cannot show %s: %s", what, error)


def this_user() -> str:
    try:
        name = os.environ.get("SUDO_USER") or getpass.getuser()
    except (OSError, KeyError):  # a container's user may have no name
        name = str(os.getuid())
    return f"{name}@{socket.gethostname()}"
