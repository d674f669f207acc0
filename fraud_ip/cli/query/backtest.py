"""`fraud-ip backtest`."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fraud_ip.base.text import printable
from fraud_ip.cli.common import with_period, with_settings
from fraud_ip.cli.output import format_option, print_rows
from fraud_ip.settings import Settings
from fraud_ip.settings.loading import locate

if TYPE_CHECKING:
    import pyarrow as pa

    from fraud_ip.query.backtest import Backtest

_OFFENDERS_SHOWN = 3


@click.command("backtest")
@click.option("--rules", metavar="FILE", help="The rules to try.  [default: rules.file]")
@with_period
@click.option("--all", "every", is_flag=True, help="List each offence, as csv and json do.")
@click.option("--lost", is_flag=True, help="List the stored offences that these rules miss.")
@click.option("--spark/--no-spark", default=None, help="[default: Spark above 10 million requests]")
@format_option
@with_settings
def command(
    settings: Settings,
    rules: str | None,
    since: datetime | None,
    until: datetime | None,
    every: bool,
    lost: bool,
    spark: bool | None,
    output_format: str,
) -> None:
    """Show whom a rules file would have caught in the stored requests.

    No table is changed and no alert is sent, so it can run beside the job.
    """
    from fraud_ip.infra.jvm.results import query_errors
    from fraud_ip.query.backtest import backtest
    from fraud_ip.tables.coverage import warn_if_lacking
    from fraud_ip.tables.period import Period

    if rules:
        settings = replace(settings, rules_file=locate(rules, Path.cwd()))
    is_summary = output_format == "table" and not (every or lost)
    warn_if_lacking(settings)
    with query_errors():
        result = backtest(settings, Period(since, until), spark, _OFFENDERS_SHOWN * is_summary)
    if is_summary:
        _print_summary(result)
        return
    rows = result.found
    if lost:
        rows = result.stored.filter(result.stored["is_lost"]).drop_columns("is_lost")
    listed = (row.values() for batch in rows.to_batches(10_000) for row in batch.to_pylist())
    print_rows(rows.column_names, map(list, listed), output_format)


def _print_summary(result: "Backtest") -> None:
    found, stored = result.found, result.stored
    counts = [
        _clients_by_rule(rows)
        for rows in (found, found.filter(found["is_new"]), stored.filter(stored["is_lost"]))
    ]
    actions = {rule.name: rule.action for rule in result.rules}
    names = [name for name in actions | counts[2] if any(name in each for each in counts)]
    if names:
        rows = [(n, actions.get(n, "removed"), *(each.get(n, 0) for each in counts)) for n in names]
        print_rows(("rule", "action", "offenders", "new", "lost"), rows, "table")
        click.echo()
    for name in names:
        _print_examples(result, name)
    if quiet := [name for name in actions if name not in counts[0]]:
        click.echo(click.wrap_text(printable(f"Caught nobody: {', '.join(quiet)}."), 100) + "\n")
    blocked, before = _clients(found, "block"), _clients(stored, "block")
    challenged = _clients(found, "challenge") - blocked
    click.echo(
        f"Clients blocked: {len(blocked):,}. Challenged: {len(challenged):,}. Only watched:"
        f" {len(_clients(found, 'watch') - blocked - challenged):,}. Against the stored offenders:"
        f" {len(blocked - before):,} newly blocked, {len(before - blocked):,} no longer."
    )


def _print_examples(result: "Backtest", rule: str) -> None:
    from fraud_ip.query.backtest.tasks import REQUESTS_AN_EXAMPLE, first_offences

    lines, examples = [], result.examples.to_pylist()
    for row in first_offences(result.found, rule, _OFFENDERS_SHOWN).to_pylist():
        lines.append(f"  {row['client']} at {row['event_time']:%Y-%m-%d %H:%M:%S}: {row['reason']}")
        own = {e["request"] for e in examples if (e["rule"], e["client"]) == (rule, row["client"])}
        told = sorted(request for request in own if request not in row["reason"])
        lines += [f"      {request}" for request in told[:REQUESTS_AN_EXAMPLE]]
    if lines:
        click.echo("\n".join(map(printable, [rule, *lines, ""])))


def _clients_by_rule(offences: "pa.Table") -> dict[str, int]:
    counts = offences.group_by("rule", use_threads=False).aggregate([("client", "count_distinct")])
    return dict(
        zip(*(counts[n].to_pylist() for n in ("rule", "client_count_distinct")), strict=True)
    )


def _clients(offences: "pa.Table", action: str) -> set[str]:
    import pyarrow.compute as pc

    return set(offences["client"].filter(pc.equal(offences["action"], action)).unique().to_pylist())
