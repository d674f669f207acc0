"""`fraud-ip challenge`."""

import logging

import click

from fraud_ip.base.values import duration
from fraud_ip.cli.enforce.overrides import override, with_client_or_everyone
from fraud_ip.settings import Settings

log = logging.getLogger(__name__)


@click.command("challenge")
@click.option("--for", "seconds", type=duration, required=True, metavar="TIME", help="Such as 1h.")
@click.option("--path", metavar="GLOB", help="With --everyone: every request for these paths.")
@click.option("--reason", default="a doubt", show_default=True, help="Why. It is stored.")
@with_client_or_everyone
def command(
    settings: Settings,
    client: str,
    reason: str,
    author: str | None,
    seconds: float,
    path: str | None,
) -> None:
    """Have an address, a network or everyone prove that it is a browser.

    Allowed, protected and pardoned clients pass, and so do verified crawlers. With no --path,
    --everyone covers only GET requests that accept HTML.
    """
    override(settings, "challenge", client, reason, author, seconds, path)
    if settings.gate_port is None and (client == "*" or not settings.serve_bouncer_captcha):
        log.warning(
            "gate.port is not set, so there is no gate to enforce it; see `fraud-ip doctor`"
        )
