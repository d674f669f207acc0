"""`fraud-ip serve`."""

from collections.abc import Callable
from datetime import datetime

import click

from fraud_ip.cli.common import stop_on_signals, with_settings
from fraud_ip.cli.enforce.export import with_criteria
from fraud_ip.settings import Settings


@click.command("serve")
@with_criteria
@with_settings
def command(
    settings: Settings,
    since: Callable[[], datetime] | None,
    until: Callable[[], datetime] | None,
    min_hits: int,
    include_demo: bool,
) -> None:
    """Run the console, its API and the routes for bouncers, until Ctrl-C.

    It listens on serve.host and serve.port, by default 127.0.0.1:8080. With no serve.token, it
    makes one and prints a link that signs in. The period and --min-hits choose the flagged clients
    for its block list, as with export.
    """
    stop = stop_on_signals()

    from fraud_ip.enforce.export.selection import Criteria
    from fraud_ip.web.server import listen, serving

    criteria = Criteria.of(since, until, min_hits, include_demo)
    with listen(settings) as listener, serving(settings, criteria, listener, stop):
        stop.wait()
