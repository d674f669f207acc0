"""`fraud-ip stop`."""

import click

from fraud_ip.base import values
from fraud_ip.cli.common import with_settings
from fraud_ip.infra.storage import open_storage
from fraud_ip.settings import Settings


@click.command("stop")
@click.option(
    "--timeout", type=values.duration, default="2m", metavar="TIME", help="How long to wait (2m)."
)
@with_settings
def command(settings: Settings, timeout: float) -> None:
    """End the job cleanly after its current batch, from any machine that sees output.path."""
    from fraud_ip.tables.log.lease import stop_holder

    storage = open_storage(settings.output_path, settings.spark)
    holder = stop_holder(storage, timeout)
    click.echo(f"stopped {holder}" if holder else f"no job is running on {storage.url()}")
