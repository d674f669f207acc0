"""The tables' files as of one commit, and what a listing alone can tell about them."""

import posixpath
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from fraud_ip.errors import FraudIpError
from fraud_ip.infra.storage import Storage
from fraud_ip.tables import coverage, layout
from fraud_ip.tables.layout import Partition
from fraud_ip.tables.log.commit import Commit, Move
from fraud_ip.tables.log.commit_log import CommitLog
from fraud_ip.tables.log.lease import current_holder
from fraud_ip.tables.period import ALL_TIME, Period

_PUBLISH_SECONDS = 30


@dataclass(frozen=True)
class TableFile:
    partition: Partition
    path: str
    #: By its name; None if the name is not one of ours.
    rows: int | None


@dataclass
class Inventory:
    """It has the whole days that overlap a period, since the commit log counts rows by day."""

    commit: Commit
    period: Period
    #: The hours for which `requests` is known to lack rows.
    uncovered: set[int]
    files: list[TableFile] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def files_to_read(self, table: str) -> list[TableFile]:
        """An erased line's place is read as its row in iprecords."""
        as_table = {layout.ERASED: layout.RAW}
        own = (f for f in self.files if as_table.get(f.partition[0], f.partition[0]) == table)
        return [file for file in own if self.period.overlaps(file.partition)]


def take_inventory(storage: Storage, period: Period = ALL_TIME) -> Inventory:
    """The files of the newest commit, as they will be once it is published."""
    log = CommitLog(storage)
    commit = log.newest()
    if commit is None:
        raise FraudIpError(f"{storage.url()} has no commit log; is output.path right?")
    inventory = Inventory(commit, period, coverage.uncovered_hours(storage, commit.state))
    unpublished = _unpublished(storage, commit)
    if unpublished:
        inventory.notes.append(f"commit {commit.number} waits for the next writer to publish it")
    paths = dict(_listed(storage, commit, period)) | dict(_targets(unpublished, period))
    staged = {move.target: move.source for move in unpublished}
    newest = log.numbers()[-1]
    deleted = set(commit.deletes)
    for path, partition in sorted(paths.items()):
        name = posixpath.basename(path)
        is_later = commit.number < (layout.commit_of(name) or 0) <= newest
        is_deleted = path in deleted or posixpath.dirname(path) in deleted
        if not is_later and not is_deleted and path.startswith(commit.state.folder(partition)):
            inventory.files.append(
                TableFile(partition, staged.get(path, path), layout.rows_in(name))
            )
    inventory.damage += _missing(log, commit, set(paths), period)
    return inventory


def check_counts(inventory: Inventory) -> Iterator[str]:
    """Compare the rows that the files' names promise with the commit log's, day by day."""
    found: Counter[tuple[str, str]] = Counter()
    for file in inventory.files:
        found[file.partition.table, file.partition.dt] += file.rows or 0
        if file.rows is None:
            yield f"stray file: no commit wrote {file.path}"
    rows = inventory.commit.state.rows
    wanted = Counter({(table, dt): n for table, days in rows.items() for dt, n in days.items()})
    for table, dt in sorted({*found, *wanted}):
        have, want = found[table, dt], wanted[table, dt]
        if have != want and inventory.period.overlaps_day(dt):
            kind = "missing rows" if have < want else "extra rows"
            yield f"{kind}: {table}/dt={dt} has files for {have} rows, but {want} were committed"


def _listed(storage: Storage, commit: Commit, period: Period) -> Iterator[tuple[str, Partition]]:
    for table in layout.TABLES:
        hours = layout.partitions(storage, table, period.overlaps_day)
        folders = {commit.state.folder(partition): partition for partition in hours}
        for folder, entries in layout.data_files_in(storage, folders).items():
            yield from ((f"{folder}/{entry.name}", folders[folder]) for entry in entries)


def _targets(moves: Iterable[Move], period: Period) -> Iterator[tuple[str, Partition]]:
    for move in moves:
        if (partition := layout.partition_of(move.target)) and period.overlaps_day(partition.dt):
            yield move.target, partition


def _unpublished(storage: Storage, commit: Commit) -> list[Move]:
    """The commit's moves that are still to be made, after giving a live writer time for them."""
    deadline = time.monotonic() + _PUBLISH_SECONDS
    while moves := [move for move in commit.moves if storage.is_file(move.source)]:
        holder = current_holder(storage)
        if not (holder and holder.is_alive(time.time())) or time.monotonic() > deadline:
            break
        time.sleep(0.2)
    return moves


def _missing(log: CommitLog, newest: Commit, present: set[str], period: Period) -> Iterator[str]:
    """Name the missing files, as far back as the log goes and no upkeep has intervened."""
    commit = newest
    while not commit.removes:
        for path, _ in _targets(commit.moves, period):
            if path not in present:
                yield f"missing file: {path} of commit {commit.number}"
        try:
            commit = log.read(commit.number - 1)
        except FileNotFoundError:
            return
