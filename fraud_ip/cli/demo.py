"""`fraud-ip demo`."""

from pathlib import Path

import click

from fraud_ip.base import values
from fraud_ip.cli.common import stop_on_signals, with_settings
from fraud_ip.cli.output import print_result
from fraud_ip.settings import Settings
from fraud_ip.warehouse import hql

_SHOWN = {"top-offenders": 5, "fraud-over-time": 24, "fraud-share": 1, "offences": 40}


@click.command("demo")
@click.option(
    "--duration", type=values.duration, default="20", metavar="S", help="Seconds of traffic (20)."
)
@with_settings
def command(settings: Settings, duration: float) -> None:
    """Run Kafka, the producer and the job on this machine, then show who was caught and why.

    The tables go to ./fraud-ip-demo, unless output.path is set, and a report to
    ./fraud-ip-report.html.
    """
    stop = stop_on_signals()

    from fraud_ip.analysis.report import write_report
    from fraud_ip.demo.run import demo_settings, run_demo
    from fraud_ip.query.engine import Result, open_engine
    from fraud_ip.warehouse.commit import Counts

    settings = demo_settings(settings)
    run_demo(settings, duration, stop)
    engine = open_engine(settings)
    results = {name: engine.table(str(hql.named_query(name))) for name in _SHOWN}
    for name, rows in _SHOWN.items():
        click.echo(f"\n{name}")
        print_result(Result.of(results[name][:rows]), "table")
    (share,) = results["fraud-share"].to_pylist()
    report = Path("fraud-ip-report.html").absolute()
    write_report(settings, report)
    click.echo(f"\ntables: {settings.output_path}\nreport: {report}")
    click.echo(Counts(share["records"], share["fraud_records"]))
