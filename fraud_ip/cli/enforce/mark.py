"""`fraud-ip mark`."""

import logging
from typing import TYPE_CHECKING

import click

from fraud_ip.cli.common import stop_on_signals, with_settings
from fraud_ip.cli.enforce.overrides import this_user, with_author
from fraud_ip.cli.output import say
from fraud_ip.cli.startup import start_quickly
from fraud_ip.errors import UsageError
from fraud_ip.settings import Settings

if TYPE_CHECKING:
    from fraud_ip.tables.reviews import Mark

log = logging.getLogger(__name__)


@click.command("mark")
@click.argument("account")
@click.argument("mark", type=click.Choice(["reset", "safe", "open"], case_sensitive=False))
@click.option("--note", default="", help="It is stored.")
@with_author
@with_settings
def command(settings: Settings, account: str, mark: "Mark", note: str, author: str | None) -> None:
    """Take an account off `accounts-at-risk`, since you have reset it or found it safe.

    A later login can put it at risk again. `open` takes the mark back.
    """
    start_quickly(settings)
    from fraud_ip.enforce.decisions import overriding
    from fraud_ip.query.engine import open_engine
    from fraud_ip.reports.explain.account import has_events

    review = overriding.new_review(account, mark, note, author or this_user())
    if not has_events(open_engine(settings), review.account):
        raise UsageError(f"no stored event has the account {review.account[:80]!r}")
    if not overriding.record(settings, review, stop_on_signals()):
        log.warning("it waits in the inbox until the job next commits")
    say(f"{review.account} is marked as {mark}.")
