"""`fraud-ip pardon`."""

import click

from fraud_ip.base.values import duration
from fraud_ip.cli.enforce.overrides import override, with_client, with_reason
from fraud_ip.settings import Settings


@click.command("pardon")
@click.option(
    "--for",
    "seconds",
    type=duration,
    metavar="TIME",
    help="Spare it for so long, whatever it does.",
)
@with_reason
@with_client
def command(
    settings: Settings, client: str, reason: str, author: str | None, seconds: float | None
) -> None:
    """Lift the block of an address, a network or a host name.

    Its offences so far end for good. Without --for, only a new offence blocks it again.
    """
    override(settings, "pardon", client, reason, author, seconds)
