"""Checks the tables against the commit log, and against Kafka. It changes nothing."""

from dataclasses import dataclass

from fraud_ip.errors import FraudIpError, UnavailableError
from fraud_ip.infra.storage import Storage, open_storage
from fraud_ip.query.audit import files, rows
from fraud_ip.query.audit.engine import open_audit_engine
from fraud_ip.query.audit.tallies import take_tallies
from fraud_ip.settings import Settings
from fraud_ip.tables import coverage
from fraud_ip.tables.layout import RAW, TABLES
from fraud_ip.tables.log.feed import CommitFeed
from fraud_ip.tables.period import ALL_TIME, Period

_TRIES = 3


@dataclass(frozen=True)
class Audit:
    """`damage` is empty if all is well. `notes` say what was checked and what could not be."""

    damage: list[str]
    notes: list[str]


def audit(settings: Settings, period: Period = ALL_TIME) -> Audit:
    """Audit the newest commit, in the hours that overlap a period. A job may go on meanwhile."""
    storage = open_storage(settings.output_path, settings.spark)
    feed = CommitFeed(storage)
    for _ in range(_TRIES):
        inventory = files.take_inventory(storage, period)
        try:
            result = _audit(settings, storage, inventory)
            if not result.damage or not feed.has_removed(inventory.commit.number + 1):
                return result
            finding = result.damage[0]
        except UnavailableError as error:  # Spark refuses a file that went before it was listed
            if not feed.has_removed(inventory.commit.number + 1):
                raise
            finding = str(error)
    raise FraudIpError(
        f"the job may have moved files during each try, so this is not certain: {finding};"
        " stop the job, and audit again"
    )


def _audit(settings: Settings, storage: Storage, inventory: files.Inventory) -> Audit:
    state = inventory.commit.state
    damage = [*inventory.damage, *files.check_counts(inventory)]
    notes = [*inventory.notes, *(f"recorded gap: {gap}" for gap in state.gaps)]
    if settings.requests_enabled and (runs := coverage.lacking(settings, storage, state)):
        notes.append(coverage.describe(runs))
    if repeats := state.totals.repeats:
        notes.append(f"dropped {repeats} Kafka records, whose lines were stored already")
    if borrowed := sum(b - a + 1 for at in state.files.values() for a, b in at.borrowed):
        notes.append(f"passed over {borrowed} lines of files, which were stored already")
    engine = open_audit_engine(settings, storage)
    tallies = take_tallies(engine, inventory)
    damage += rows.check(engine, inventory, tallies)
    if state.topics and settings.get("broker.list"):
        from fraud_ip.query.audit import against_kafka  # it needs Spark

        against_kafka.check(settings, storage, inventory, tallies[RAW], damage, notes)
    elif state.topics:
        notes.append("not compared with Kafka, since broker.list is not set")
    if inventory.period != ALL_TIME:
        counts = dict.fromkeys(TABLES, 0)
        for tally in (tally for own in tallies.values() for tally in own.of_files):
            counts[tally.file.partition.table] += tally.rows
        read = (f"{count} rows in {table}" for table, count in counts.items())
        notes.append(f"read only the hours of the period: {', '.join(read)}")
    stored = (f"{sum(days.values())} rows in {table}" for table, days in state.rows.items())
    notes.append(f"commit {inventory.commit.number} calls for {', '.join(stored) or 'no rows'}")
    return Audit(damage, notes)
