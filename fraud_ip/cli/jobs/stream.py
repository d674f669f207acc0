"""`fraud-ip stream`."""

import click

from fraud_ip.cli.common import CONTEXT, stop_on_signals, with_settings
from fraud_ip.settings import Settings


@click.command("stream", context_settings=CONTEXT)
@click.option(
    "--until-caught-up", is_flag=True, help="End once all that Kafka held at the start is stored."
)
@with_settings
def command(settings: Settings, until_caught_up: bool) -> None:
    """Run the Spark Streaming job from Kafka to the tables."""
    stop = stop_on_signals()

    from fraud_ip.jobs.progress import Progress
    from fraud_ip.jobs.stream import run_stream

    run_stream(settings, stop, Progress(), until_caught_up=until_caught_up)
