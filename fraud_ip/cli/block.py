"""`fraud-ip block`."""

import click

from fraud_ip.base.values import duration
from fraud_ip.cli.overrides import override, with_client
from fraud_ip.settings import Settings


@click.command("block")
@click.option("--for", "seconds", type=duration, required=True, metavar="TIME", help="Such as 24h.")
@with_client
def command(
    settings: Settings, client: str, reason: str, author: str | None, seconds: float
) -> None:
    """Block an address, a network or a host name by hand.

    A trusted proxy and an allowed client are never blocked.
    """
    override(settings, "block", client, reason, author, seconds)
