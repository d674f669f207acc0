"""`fraud-ip undo`."""

import click

from fraud_ip.cli.enforce.overrides import override, with_client_or_everyone
from fraud_ip.settings import Settings


@click.command("undo")
@click.option("--reason", default="a mistake", show_default=True, help="Why. It is stored.")
@with_client_or_everyone
def command(settings: Settings, client: str, reason: str, author: str | None) -> None:
    """Withdraw a client's newest pardon, block or challenge, as if it had not been given.

    The history keeps both. Run it again for the one before.
    """
    override(settings, "undo", client, reason, author)
