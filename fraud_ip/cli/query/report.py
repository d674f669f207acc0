"""`fraud-ip report`."""

from datetime import datetime
from pathlib import Path

import click

from fraud_ip.base.text import printable
from fraud_ip.cli.common import with_period, with_settings
from fraud_ip.cli.startup import start_quickly
from fraud_ip.settings import Settings


@click.command("report")
@click.option("--out", type=Path, metavar="FILE", required=True, help="The HTML file to write.")
@with_period
@with_settings
def command(settings: Settings, out: Path, since: datetime | None, until: datetime | None) -> None:
    """Write one self-contained HTML page on a period, by default all that is stored."""
    start_quickly(settings)
    from fraud_ip.reports.page import write_report
    from fraud_ip.tables.period import Period

    totals = write_report(settings, out, Period(since, until)).totals
    click.echo(f"{printable(str(out))}: {totals.records} records, {totals.fraud} flagged")
