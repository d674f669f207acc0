"""`fraud-ip tables`."""

import time
from datetime import datetime

import click

from fraud_ip.cli.common import stop_on_signals, with_period, with_settings
from fraud_ip.cli.output import format_option, print_rows
from fraud_ip.errors import UsageError
from fraud_ip.infra.storage import needs_jvm, open_storage
from fraud_ip.settings import Settings
from fraud_ip.tables import hql, layout
from fraud_ip.tables.upkeep.retention_keys import retention_of


@click.group("tables")
def command() -> None:
    """Register, compact, expire and rebuild the tables."""


@command.command("create")
@with_settings
def create(settings: Settings) -> None:
    """Register the tables, views and partitions in the metastore, from the directories."""
    storage = open_storage(settings.output_path, settings.spark)
    for table in layout.TABLES:
        storage.make_folder(table)
    if not settings.hive_metastore_uris:
        click.echo("hive.metastore.uris is not set, and `fraud-ip query` needs no registration")
        return
    from fraud_ip.tables.catalog import Catalog

    Catalog(settings, storage).repair()
    count = sum(len(layout.partitions(storage, table)) for table in layout.TABLES)
    click.echo(
        f"{settings.hive_database} is registered at {storage.url()}, with {count} partitions"
    )


command.add_command(
    click.Command(
        "repair",
        callback=create.callback,
        params=create.params,
        help="Rebuild a lost or stale metastore. It is the same as `create`.",
    )
)


@command.command("ddl")
@with_settings
def ddl(settings: Settings) -> None:
    """Print the DDL with this database and location filled in, for beeline."""
    location = open_storage(settings.output_path, settings.spark).url()
    for name in ("tables.hql", "views.hql"):
        for statement in hql.statements(name, database=settings.hive_database, location=location):
            click.echo(f"{statement};\n")


@command.command("compact")
@with_settings
def compact(settings: Settings) -> None:
    """Merge the small files of each hour that has ended. It waits out compaction.grace twice."""
    from fraud_ip.tables.opening import open_writer
    from fraud_ip.tables.upkeep.schedule import compact_all

    stop = stop_on_signals()
    with open_writer(settings, "tables compact", stop) as writer:
        merger = None
        if needs_jvm(settings.output_path):
            from fraud_ip.infra.runners.spark import SparkRunner
            from fraud_ip.tables.upkeep.merging import Merger

            runner = SparkRunner(settings, writer.storage)
            cores = runner.spark.sparkContext.defaultParallelism
            merger = Merger(writer.storage, runner, cores)
        count = compact_all(writer, settings.compaction_grace, stop, merger)
    click.echo(f"compacted {count} partitions")


@command.command("expire")
@click.option("--yes", is_flag=True, help="Delete. Without it, this only shows what would go.")
@format_option
@with_settings
def expire(settings: Settings, yes: bool, output_format: str) -> None:
    """Show the hours that are past their table's retention, and with --yes delete them.

    An offence stays while it is in force.
    """
    from fraud_ip.tables.log.commit_log import CommitLog
    from fraud_ip.tables.opening import open_writer
    from fraud_ip.tables.upkeep import retention

    keep, now = retention_of(settings), time.time()
    if not keep:
        raise UsageError("no table has a retention; set one, such as retention.all=30d")
    storage = open_storage(settings.output_path, settings.spark)
    found = retention.find_expired(storage, CommitLog(storage).newest_state(), keep, now)
    rows = [(*each.partition, each.files, each.rows, each.size) for each in found]
    print_rows(("table", "dt", "hr", "files", "rows", "bytes"), rows, output_format)
    if not yes:
        click.echo(f"{len(found)} partitions would go; add --yes to delete them", err=True)
        return
    with open_writer(settings, "tables expire", stop_on_signals()) as writer:
        retention.enforce(writer, keep, now)


@command.command("rebuild")
@with_period
@with_settings
def rebuild(settings: Settings, since: datetime | None, until: datetime | None) -> None:
    """Derive `requests` again from the stored lines, with today's format and geo settings.

    Each hour that overlaps the period is replaced whole. The job may go on meanwhile.
    """
    from fraud_ip.pipeline.rebuild import rebuild
    from fraud_ip.tables.coverage import warn_if_lacking

    def show(last: layout.Partition) -> None:
        click.echo(f"committed up to {last.dt}T{last.hr}", err=True)

    done = rebuild(settings, since, until, stop_on_signals(), show)
    click.echo(f"rebuilt {done.hours} hours: {done.requests} requests, {done.rejected} rejected")
    warn_if_lacking(settings)
