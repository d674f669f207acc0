"""`fraud-ip audit`."""

from datetime import datetime

import click

from fraud_ip.base.text import printable
from fraud_ip.cli.common import with_period, with_settings
from fraud_ip.errors import FraudIpError
from fraud_ip.settings import Settings


@click.command("audit")
@with_period
@with_settings
def command(settings: Settings, since: datetime | None, until: datetime | None) -> None:
    """Check the tables against the commit log, and against Kafka if broker.list is set.

    It exits 1 and names the damage if there is a gap, a duplicate or a missing file. With a
    period, it reads only the hours that overlap it.
    """
    from fraud_ip.query.audit import audit
    from fraud_ip.tables.period import Period

    result = audit(settings, Period(since, until))
    for line in (*result.notes, *(f"DAMAGE {line}" for line in result.damage)):
        click.echo(printable(line))
    if result.damage:
        raise FraudIpError(f"the audit found damage: {result.damage[0]}")
    click.echo("audit clean")
