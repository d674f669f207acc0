"""`fraud-ip hunt`."""

import contextlib
from datetime import datetime

import click

from fraud_ip.cli.common import with_period, with_settings
from fraud_ip.cli.output import format_option, print_result
from fraud_ip.cli.startup import start_quickly
from fraud_ip.errors import UsageError
from fraud_ip.settings import Settings


@click.command("hunt")
@click.argument("clients", metavar="[CLIENT]...", nargs=-1)
@with_period
@click.option("--records", is_flag=True, help="Show each matching line.")
@click.option("--requests", is_flag=True, help="Show the host, path and status of each.")
@format_option
@with_settings
def command(
    settings: Settings,
    clients: tuple[str, ...],
    since: datetime | None,
    until: datetime | None,
    records: bool,
    requests: bool,
    output_format: str,
) -> None:
    """Find past visits by some clients, or by those on a list.

    A CLIENT is an address, network, range or domain. With no CLIENT and no --list, today's lists
    are hunted. No table is changed.
    """
    start_quickly(settings)
    from fraud_ip.query.engine import open_engine
    from fraud_ip.query.hunt import hunt_clients, hunt_records, hunt_requests, open_hunt_lookup
    from fraud_ip.tables.coverage import warn_if_lacking
    from fraud_ip.tables.period import Period

    period = Period(since, until)
    if records and requests:
        raise UsageError("give --records or --requests, not both")
    if requests:
        warn_if_lacking(settings)
    hunt = hunt_records if records else hunt_requests if requests else hunt_clients
    with contextlib.closing(open_hunt_lookup(settings, clients)) as lookup:
        print_result(hunt(open_engine(settings), lookup, period), output_format)
