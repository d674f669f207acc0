"""The tables' files as of one commit, listed without Spark while a writer goes on."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from fraud_ip.errors import UnavailableError
from fraud_ip.infra.storage import Entry, Storage
from fraud_ip.tables import layout
from fraud_ip.tables.layout import Partition
from fraud_ip.tables.log.commit import Commit, State
from fraud_ip.tables.log.feed import CommitFeed
from fraud_ip.tables.period import ALL_TIME, Period

_TRIES = 20


@dataclass(frozen=True)
class Snapshot:
    files: Mapping[Partition, Sequence[str]]

    def paths(self, table: str) -> list[str]:
        return [path for hour, paths in self.files.items() if hour.table == table for path in paths]

    def has_lost_files(self, storage: Storage) -> bool:
        return not all(storage.is_file(path) for paths in self.files.values() for path in paths)


def take_snapshot(storage: Storage, tables: Collection[str], period: Period = ALL_TIME) -> Snapshot:
    """Each row of the hours that overlap a period, once."""

    def hours() -> Iterable[Partition]:
        days = (p for t in tables for p in layout.partitions(storage, t, period.overlaps_day))
        return filter(period.overlaps, days)

    return snapshot_of(storage, hours)


def snapshot_of(
    storage: Storage, hours: Callable[[], Iterable[Partition]], *, whole: bool = False
) -> Snapshot:
    """Of a batch that is half published it has the files that Hive sees, or with `whole` none."""
    feed = CommitFeed(storage)
    for _ in range(_TRIES):
        commit = feed.log.newest() or Commit(-1, "start", 0, State())
        is_atomic = whole or (commit.removes and commit.kind != "compaction")
        is_hidden = is_atomic and feed.is_unpublished(commit)
        hidden = {move.target for move in commit.moves} if is_hidden else set(commit.deletes)
        folders = {hour: commit.state.folder(hour) for hour in hours()}
        listed = layout.data_files_in(storage, folders.values())
        files = {
            hour: [p for p in _files(folder, listed[folder], commit.number) if p not in hidden]
            for hour, folder in folders.items()
        }
        was_published = is_hidden and not feed.is_unpublished(commit)
        if not was_published and not feed.has_removed(commit.number + 1, set(folders.values())):
            return Snapshot(files)
    raise UnavailableError(f"files in {storage.url()} were replaced during each of {_TRIES} tries")


def _files(folder: str, entries: Iterable[Entry], newest: int) -> Iterable[str]:
    for entry in entries:
        is_later = layout.rows_in(entry.name) and (layout.commit_of(entry.name) or 0) > newest >= 0
        if not is_later:
            yield f"{folder}/{entry.name}"
