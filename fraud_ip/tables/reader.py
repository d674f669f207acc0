"""The tables' files as of one commit, listed without Spark while a writer goes on."""

import posixpath
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from fraud_ip.errors import UnavailableError
from fraud_ip.infra.storage import Storage
from fraud_ip.tables import layout
from fraud_ip.tables.layout import Partition
from fraud_ip.tables.log.commit import REMOVING, Commit, State
from fraud_ip.tables.log.commit_log import CommitLog

_TRIES = 20


@dataclass(frozen=True)
class Snapshot:
    files: Mapping[Partition, Sequence[str]]

    def paths(self, table: str) -> list[str]:
        return [path for hour, paths in self.files.items() if hour.table == table for path in paths]

    def has_lost_files(self, storage: Storage) -> bool:
        return not all(storage.stat(path) for paths in self.files.values() for path in paths)


def take_snapshot(
    storage: Storage,
    tables: Collection[str],
    is_wanted: Callable[[Partition], bool] = lambda partition: True,
) -> Snapshot:
    """Each row of the wanted partitions once."""

    def hours() -> Iterable[Partition]:
        return filter(is_wanted, (p for table in tables for p in layout.partitions(storage, table)))

    return snapshot_of(storage, hours)


def snapshot_of(
    storage: Storage, hours: Callable[[], Iterable[Partition]], *, whole: bool = False
) -> Snapshot:
    """Of a batch that is half published it has the files that Hive sees, or with `whole` none."""
    log = CommitLog(storage)
    for _ in range(_TRIES):
        commit = log.newest() or Commit(-1, "start", 0, State())
        is_atomic = whole or commit.kind in ("rebuild", "expiry")
        is_hidden = is_atomic and _is_unpublished(storage, commit)
        hidden = {move.target for move in commit.moves} if is_hidden else set(commit.deletes)
        folders = {hour: commit.state.folder(hour) for hour in hours()}
        files = {
            hour: [path for path in _files(storage, folder, commit.number) if path not in hidden]
            for hour, folder in folders.items()
        }
        was_published = is_hidden and not _is_unpublished(storage, commit)
        if not was_published and not _was_changed(log, commit.number, set(folders.values())):
            return Snapshot(files)
    raise UnavailableError(f"files in {storage.url()} were replaced during each of {_TRIES} tries")


def _files(storage: Storage, folder: str, newest: int) -> Iterable[str]:
    for entry in layout.data_files(storage, folder):
        is_later = layout.rows_in(entry.name) and (layout.commit_of(entry.name) or 0) > newest >= 0
        if not is_later:
            yield f"{folder}/{entry.name}"


def _is_unpublished(storage: Storage, commit: Commit) -> bool:
    moves = [move for move in commit.moves if layout.partition_of(move.target)]
    return bool(moves and storage.stat(moves[-1].source))  # they are made in order


def first_unpublished(storage: Storage, newest: Commit | None) -> int:
    """The number of the first commit that the tables may lack some of."""
    return newest.number + (not _is_unpublished(storage, newest)) if newest else 0


def _was_changed(log: CommitLog, number: int, folders: set[str]) -> bool:
    """Whether a later commit may have replaced files in these folders."""
    try:
        for later in map(log.read, range(number + 1, max(log.numbers(), default=-1) + 1)):
            paths = [*later.deletes, *(move.target for move in later.moves)]
            if later.kind in REMOVING and not folders.isdisjoint(map(posixpath.dirname, paths)):
                return True
    except FileNotFoundError:  # pruned
        return True
    return False
