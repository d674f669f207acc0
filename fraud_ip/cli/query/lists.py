"""`fraud-ip lists`: shows the lists in use, and loads and edits the ones in HBase."""

import contextlib
import logging
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from typing import TYPE_CHECKING

import click

from fraud_ip.base import values
from fraud_ip.cli.common import with_period, with_settings
from fraud_ip.cli.output import format_option, print_rows
from fraud_ip.cli.startup import start_quickly
from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.lists.spec import Action, file_specs
from fraud_ip.settings import Settings

if TYPE_CHECKING:
    from fraud_ip.lookup import ListInfo
    from fraud_ip.lookup.hbase.store import ListStore

log = logging.getLogger(__name__)

_COLUMNS = (
    "name",
    "action",
    "entries",
    "ipv4_addresses",
    "ipv4_percent",
    "age",
    "updated",
    "version",
    "source",
    "warning",
)


@click.group("lists")
def command() -> None:
    """Show the lists in use and what they hit, and load or edit those in HBase."""


@command.command()
@click.argument("name", required=False)
@format_option
@with_settings
def show(settings: Settings, name: str | None, output_format: str) -> None:
    """Give each list's entries, coverage and age; or, with a NAME, that list's entries."""
    from fraud_ip.rules.in_force import open_lookup

    if name:
        print_rows(("entry",), ((entry,) for entry in _entries(settings, name)), output_format)
        return
    with contextlib.closing(open_lookup(settings)) as lookup:
        _print_lists(lookup.lists(), output_format)


@command.command()
@with_period
@format_option
@with_settings
def stats(
    settings: Settings, since: datetime | None, until: datetime | None, output_format: str
) -> None:
    """Count the stored records that each of today's lists hits, alone and with others."""
    start_quickly(settings)
    from fraud_ip.query.list_stats import ListStats, list_stats
    from fraud_ip.tables.period import Period

    print_rows(ListStats._fields, list_stats(settings, Period(since, until)), output_format)


@command.command()
@format_option
@with_settings
def load(settings: Settings, output_format: str) -> None:
    """Put the rules file's lists, or --list and --allow, into HBase.

    Each replaces the list of its name as a whole. Other lists in HBase stay.
    """
    from fraud_ip.lists.feeds.loading import load_lists, warn_of_demonstration
    from fraud_ip.rules.file import RulesFile

    specs = file_specs(settings.block_files, settings.allow_files)
    specs = specs or [spec for spec in RulesFile(settings).current().lists if spec.action != "tag"]
    lists = load_lists(specs, settings)
    if not lists:
        raise UsageError("the rules name no list to load")
    warn_of_demonstration([loaded.spec.name for loaded in lists])
    with _store(settings) as store:
        # HBase may hold a newer version than the last good one on this machine.
        stale = [one for one in lists if one.warning and store.catalog().find(one.spec.name)]
        store.load([one for one in lists if one not in stale])
        _print_lists([stored.info for stored in store.catalog().lists], output_format)
    if faulty := [one.spec.name for one in lists if one.warning]:
        raise FraudIpError(f"could not bring {', '.join(faulty)} up to date; see the warning above")


@command.command()
@click.argument("name")
@click.argument("entries", metavar="ENTRY...", nargs=-1, required=True)
@click.option(
    "--action", type=click.Choice(["block", "allow"]), help="For a new list; block by default."
)
@with_settings
def add(settings: Settings, name: str, entries: tuple[str, ...], action: Action | None) -> None:
    """Add addresses, networks, ranges or domains to the list NAME in HBase."""
    from fraud_ip.lists.readers.lines import looks_like_address
    from fraud_ip.lists.readers.reading import read_entries

    if not name.strip() or not name.isprintable() or looks_like_address(name):
        raise UsageError(f"{name[:80]!r} is no name for a list; the name comes before the entries")
    parsed = read_entries(entries, f"list {name}")
    with _store(settings) as store:
        new = store.add(name, parsed, action)
    click.echo(f"{name}: {new} added, {len(parsed) - new} there already")


@command.command()
@click.argument("name")
@click.argument("entries", metavar="ENTRY...", nargs=-1, required=True)
@with_settings
def remove(settings: Settings, name: str, entries: tuple[str, ...]) -> None:
    """Remove entries from the list NAME in HBase."""
    from fraud_ip.lists.readers.reading import read_entries

    parsed = read_entries(entries, f"list {name}")
    with _store(settings) as store:
        store.remove(name, parsed)
    click.echo(f"{name}: {len(parsed)} removed")


@command.command()
@click.argument("name")
@with_settings
def drop(settings: Settings, name: str) -> None:
    """Take the whole list NAME out of HBase."""
    with _store(settings) as store:
        store.drop(name)
    click.echo(f"{name}: dropped")


@contextlib.contextmanager
def _store(settings: Settings) -> Iterator["ListStore"]:
    from fraud_ip.lookup.hbase.store import ListStore

    if settings.lookup != "hbase":
        log.warning("this changes HBase, which a job with lookup=%s does not ask", settings.lookup)
    with contextlib.closing(ListStore(settings)) as store:
        yield store


def _entries(settings: Settings, name: str) -> Iterator[str]:
    from fraud_ip.lists.feeds.loading import load_lists
    from fraud_ip.rules.file import RulesFile

    if settings.lookup == "hbase":
        with _store(settings) as store:
            yield from store.entries(name)
        return
    specs = {spec.name: spec for spec in RulesFile(settings).current().lists}
    if name not in specs:
        raise UsageError(f"there is no list {name!r}; there are: {', '.join(specs) or 'none'}")
    (loaded,) = load_lists([specs[name]], settings)
    yield from loaded.entries.text().to_pylist()


def _print_lists(lists: Iterable["ListInfo"], output_format: str) -> None:
    now = datetime.now(timezone.utc)
    rows = [
        (
            info.name,
            info.action,
            info.entries,
            info.coverage,
            None if info.coverage is None else round(100 * info.coverage / 2**32, 4),
            values.brief_duration((now - info.updated).total_seconds()),
            info.updated.replace(microsecond=0),
            info.version,
            info.source,
            "; ".join(filter(None, (info.warning, info.skipped))) or None,
        )
        for info in lists
    ]
    print_rows(_COLUMNS, rows, output_format)
