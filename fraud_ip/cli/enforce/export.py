"""`fraud-ip export`."""

import contextlib
import logging
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import click

from fraud_ip.base.pacer import Pacer
from fraud_ip.base.values import duration
from fraud_ip.cli.common import Command, stop_on_signals, with_moving_period, with_settings
from fraud_ip.cli.startup import start_quickly
from fraud_ip.enforce.export.formats import FORMATS, WITH_CHALLENGES, render
from fraud_ip.errors import UsageError
from fraud_ip.infra.storage.out_file import OutFile
from fraud_ip.settings import Settings

log = logging.getLogger(__name__)


def with_criteria(command: Command) -> Command:
    """Add the options that choose among the flagged clients."""
    least = click.option(
        "--min-hits",
        type=click.IntRange(min=1),
        default=1,
        metavar="N",
        help="The hits that a flagged client needs in the period.",
    )
    demo = click.option(
        "--include-demo", is_flag=True, help="Count the demonstration rules' hits too."
    )
    return with_moving_period(least(demo(command)))


@click.command("export")
@click.option(
    "--format", "file_format", type=click.Choice(list(FORMATS)), default="plain", show_default=True
)
@click.option("--out", type=Path, metavar="FILE", help="Replace this file, instead of printing.")
@with_criteria
@click.option("--watch", is_flag=True, help="Keep --out current, until Ctrl-C.")
@click.option(
    "--run", metavar="CMD", help="With --watch: a shell command to run after each change."
)
@click.option(
    "--interval",
    type=duration,
    default="1s",
    show_default=True,
    metavar="TIME",
    help="With --watch: the least time between two runs of that command.",
)
@with_settings
def command(
    settings: Settings,
    file_format: str,
    out: Path | None,
    since: Callable[[], datetime] | None,
    until: Callable[[], datetime] | None,
    min_hits: int,
    include_demo: bool,
    watch: bool,
    run: str | None,
    interval: float,
) -> None:
    """Write the clients to block, for a web server or a firewall.

    These are the flagged clients that today's lists still block, the unexpired offenders of rules
    that block, and manual blocks. A trusted proxy, or an allowed, protected or pardoned client,
    never is. Only nginx-geo also names the clients to challenge.
    """
    start_quickly(settings)
    from fraud_ip.enforce.decisions.ledger import require_tables
    from fraud_ip.enforce.export.live import poll_seconds
    from fraud_ip.enforce.export.selection import Criteria, Selector
    from fraud_ip.enforce.export.watch import Target, Watch
    from fraud_ip.rules.in_force import open_lookup

    if (watch and not out) or (run and not watch):
        raise UsageError("--watch needs --out FILE" if watch else "--run goes with --watch")
    criteria, file = (
        Criteria.of(since, until, min_hits, include_demo),
        OutFile(out) if out else None,
    )
    with contextlib.closing(open_lookup(settings)) as lookup:
        if watch and file:
            target = Target(file, file_format, run, interval)
            pacer = Pacer(stop_on_signals(), poll_seconds(settings))
            Watch(settings, lookup, criteria, target).run(pacer)
            return
        require_tables(settings)
        selected = Selector(settings, criteria).select(lookup)
    for note in selected.notes:
        log.info("%s", note)
    for warning in selected.warnings:
        log.warning("%s", warning)
    text = render(blocked := selected.blocked, file_format)
    if file:
        file.write(text, is_urgent=True)
    else:
        click.echo(text, nl=False)
    log.info("exported %d IPv4 and %d IPv6 entries", len(blocked.ipv4), len(blocked.ipv6))
    if blocked.challenged and file_format in WITH_CHALLENGES:
        log.info("exported %d challenges", len(blocked.challenged))
