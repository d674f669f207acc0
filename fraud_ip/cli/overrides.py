"""What `fraud-ip pardon` and `fraud-ip block` share."""

import contextlib
import getpass
import logging
import os
import socket
import time
from typing import Literal

import click

from fraud_ip.cli.common import Command, stop_on_signals, with_settings
from fraud_ip.cli.output import say
from fraud_ip.cli.startup import start_quickly
from fraud_ip.errors import FraudIpError
from fraud_ip.settings import Settings

log = logging.getLogger(__name__)


def with_client(command: Command) -> Command:
    """Add CLIENT, --reason, --author and the settings."""
    reason = click.option("--reason", required=True, help="Why. It is stored.")
    author = click.option("--author", help="Who.  [default: user@host]")
    return click.argument("client")(reason(author(with_settings(command))))


def override(
    settings: Settings,
    action: Literal["pardon", "block"],
    client: str,
    reason: str,
    author: str | None,
    seconds: float | None,
) -> None:
    """Record it, and print the decision that follows."""
    start_quickly(settings)
    from fraud_ip.analysis.standing import open_decider
    from fraud_ip.decisions.networks import decisions
    from fraud_ip.decisions.overriding import canonical_target, record
    from fraud_ip.warehouse.overrides import Override

    client, now = canonical_target(client), time.time()
    reason, author = (
        text.encode(errors="replace").decode() for text in (reason, author or _user())
    )
    wanted = Override(client, action, reason, author, now, seconds and now + seconds)
    if not record(settings, wanted, stop_on_signals()):
        log.warning("it is in force, but waits in the inbox until the job next commits")
    asked = [client]
    if action == "pardon" and ":" in client and "/" not in client:
        asked.append(canonical_target(f"{client}/64"))
    with contextlib.ExitStack() as stack:
        try:
            decision, *around = decisions(stack.enter_context(open_decider(settings)), asked)
        except (FraudIpError, OSError) as error:  # which must not pass for a failure to record it
            log.warning("it is recorded, but the decision cannot be shown: %s", error)
            return
    say(str(decision))
    if action == "block" and not decision.blocked:
        log.warning("the block is recorded, but has no effect while that holds")
    if around and around[0].blocked:
        say(f"Others in {asked[1]} stay blocked. A visitor may use any of them; pardon it whole.")


def _user() -> str:
    try:
        name = os.environ.get("SUDO_USER") or getpass.getuser()
    except (OSError, KeyError):  # a container's user may have no name
        name = str(os.getuid())
    return f"{name}@{socket.gethostname()}"
