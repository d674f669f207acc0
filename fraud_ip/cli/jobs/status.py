"""`fraud-ip status`."""

import json
import sys
from collections.abc import Iterator
from typing import Any

import click

from fraud_ip.base.values import brief_duration, duration
from fraud_ip.cli.common import with_settings
from fraud_ip.cli.output import print_rows
from fraud_ip.settings import Settings
from fraud_ip.tables import coverage
from fraud_ip.tables.log.commit import Counts


@click.command("status")
@click.option("--format", "output_format", type=click.Choice(["table", "json"]), default="table")
@click.option("--max-lag", type=click.IntRange(0), metavar="N", help="Exit 1 above this lag too.")
@click.option(
    "--max-idle",
    type=duration,
    metavar="TIME",
    help="Exit 1 if no record has come for this long, as when a shipper has died.",
)
@with_settings
def command(
    settings: Settings, output_format: str, max_lag: int | None, max_idle: float | None
) -> None:
    """Show whether the job is alive, and its lag, last batch, totals and lists.

    It exits 0 while the job runs, and 1 if it does not or is retrying after a fault.
    """
    from fraud_ip.jobs.status import read_status

    status = read_status(settings)
    if output_format == "json":
        click.echo(json.dumps(status))
    else:
        print_rows(("job", status["state"]), _rows(status), "table")
    is_behind = max_lag is not None and (status["lag"] or 0) > max_lag
    if is_idle := max_idle is not None and (status["idle_seconds"] or 0) > max_idle:
        idle = brief_duration(status["idle_seconds"])
        click.echo(f"no record has come for {idle}; check the shipper and its log", err=True)
    sys.exit(0 if status["state"] in ("starting", "running") and not (is_behind or is_idle) else 1)


def _rows(status: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield from ((key, status[key]) for key in ("writer", "error") if status[key])
    if status["stalled_since"]:
        yield "stalled", f"it has got through no batch since {status['stalled_since']}"
    yield "lag", "unknown" if status["lag"] is None else f"{status['lag']:,}"
    if last := status["last_batch"]:
        age = brief_duration(last["age_seconds"])
        yield "last batch", f"{last['id']}, with {last['records']:,} records, {age} ago"
    totals = (f"{count:,} {Counts.called(name)}" for name, count in status["totals"].items())
    yield "totals", ", ".join(totals)
    if any(status["unreadable"].values()):
        yield "unreadable", ", ".join(f"{n:,} {name}" for name, n in status["unreadable"].items())
    if runs := status["hours_without_requests"]:
        yield "tables", coverage.describe(runs)
    if kinds := status["open_incidents"]:
        yield "incidents", f"{', '.join(kinds)}; see `fraud-ip query incidents`"
    if status["rules_warning"]:
        yield "rules", status["rules_warning"]
    if status["proxy_warning"]:
        yield "clients", status["proxy_warning"]
    if status["export_warning"]:
        yield "export", status["export_warning"]
    for info in status["lists"]:
        facts = f"{info['entries']:,} entries, {brief_duration(info['age_seconds'])} old"
        yield (
            f"{info['action']} list {info['name']}",
            "; ".join(filter(None, (facts, info["warning"]))),
        )
    yield from (("gap", gap) for gap in status["gaps"])
