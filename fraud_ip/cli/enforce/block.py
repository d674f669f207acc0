"""`fraud-ip block`."""

import click

from fraud_ip.base.values import duration
from fraud_ip.cli.enforce.overrides import override, with_client, with_reason
from fraud_ip.settings import Settings


@click.command("block")
@click.option("--for", "seconds", type=duration, required=True, metavar="TIME", help="Such as 24h.")
@with_reason
@with_client
def command(
    settings: Settings, client: str, reason: str, author: str | None, seconds: float
) -> None:
    """Block an address, a network or a host name by hand.

    A trusted proxy, and an allowed or protected client, is never blocked.
    """
    override(settings, "block", client, reason, author, seconds)
