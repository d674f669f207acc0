"""`fraud-ip hunt`."""

import contextlib
from collections.abc import Sequence
from datetime import datetime

import click

from fraud_ip.cli.common import with_period, with_settings
from fraud_ip.cli.output import format_option, print_object, print_result, print_rows
from fraud_ip.cli.startup import start_quickly
from fraud_ip.errors import UsageError
from fraud_ip.settings import Settings


@click.command("hunt")
@click.argument("clients", metavar="[CLIENT]...", nargs=-1)
@with_period
@click.option("--records", is_flag=True, help="Show each matching line.")
@click.option("--requests", is_flag=True, help="Show the host, path and status of each.")
@click.option("--all", "everything", is_flag=True, help="Show every row that `erase` would touch.")
@click.option("--account", "accounts", multiple=True, help="The same for an account.")
@format_option
@with_settings
def command(
    settings: Settings,
    clients: tuple[str, ...],
    since: datetime | None,
    until: datetime | None,
    records: bool,
    requests: bool,
    everything: bool,
    accounts: tuple[str, ...],
    output_format: str,
) -> None:
    """Find past visits by some clients, or by those on a list.

    A CLIENT is an address, network, range or domain. With no CLIENT and no --list, today's lists
    are hunted. No table is changed.
    """
    start_quickly(settings)
    if everything or accounts:
        if since or until or records or requests:
            raise UsageError("--all and --account give every table and period; add no more to them")
        return _print_everything(settings, clients, accounts, output_format)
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


def _print_everything(
    settings: Settings, clients: Sequence[str], accounts: Sequence[str], output_format: str
) -> None:
    """In JSON each row has its own table's columns, in CSV those of all, and a table has a few."""
    from fraud_ip.enforce.decisions.ledger import require_tables
    from fraud_ip.infra.storage import open_storage
    from fraud_ip.pipeline.erasing.search import SEARCHED, Search, subject_of
    from fraud_ip.query.rows import rows
    from fraud_ip.tables import parquet

    subject = subject_of(clients, accounts)
    require_tables(settings)
    search = Search(settings, open_storage(settings.output_path, settings.spark), subject)
    found = (
        {"table": table, **dict(zip(part.column_names, row, strict=True))}
        for table, part in search.everything()
        for row in rows(part.to_batches())
    )
    if output_format == "json":
        for row in found:
            print_object(row)
        return
    names = ["table", *dict.fromkeys(n for t in SEARCHED for n in parquet.schema(t).names)]
    if output_format == "table":
        names = ["table", "event_time", "client", "account", "path", "reason", "record"]
    print_rows(names, ([row.get(name) for name in names] for row in found), output_format)
