"""Snapshots for a process that takes many. It lists again only the hours that commits touch."""

import math
import threading
import time
from collections.abc import Callable, Collection, Sequence

from fraud_ip.infra.storage import Storage
from fraud_ip.tables import layout
from fraud_ip.tables.layout import Partition
from fraud_ip.tables.log.commit import ADDING
from fraud_ip.tables.log.commit_log import CommitLog
from fraud_ip.tables.reader import Snapshot, first_unpublished, snapshot_of, take_snapshot

#: Files that somebody restores by hand come with no commit.
_WHOLE_SECONDS = 300


class Listing:
    def __init__(self, storage: Storage, tables: Collection[str]) -> None:
        self._storage, self._tables, self._log = storage, tables, CommitLog(storage)
        self._lock = threading.Lock()
        self._snapshot, self._listed = Snapshot({}), -math.inf
        #: The first commit that the snapshot may lack some of.
        self._next = 0

    def whole(self) -> Snapshot:
        """The very same object, for as long as there is no new commit."""
        with self._lock:
            newest = max(self._log.numbers(), default=-1)
            is_due = newest < self._next - 1 or time.monotonic() - self._listed > _WHOLE_SECONDS
            if is_due or newest >= self._next:
                self._catch_up(is_due)
            return self._snapshot

    def snapshot(self, tables: Sequence[str], is_wanted: Callable[[Partition], bool]) -> Snapshot:
        hours = self.whole().files.items()
        return Snapshot({h: paths for h, paths in hours if h.table in tables and is_wanted(h)})

    def forget(self) -> None:
        self._listed = -math.inf

    def _catch_up(self, is_due: bool) -> None:
        newest = self._log.newest()
        after = first_unpublished(self._storage, newest)
        touched = None if is_due or not newest else self._touched(newest.number)
        if touched is None:
            self._snapshot = take_snapshot(self._storage, self._tables)
            self._listed = time.monotonic()
        else:
            fresh = snapshot_of(self._storage, lambda: touched)
            self._snapshot = Snapshot({**self._snapshot.files, **fresh.files})
        self._next = after

    def _touched(self, newest: int) -> set[Partition] | None:
        """None if the log does not tell, as after upkeep."""
        try:
            commits = list(map(self._log.read, range(self._next, newest + 1)))
        except FileNotFoundError:
            return None
        if any(commit.kind not in ADDING for commit in commits):
            return None
        hours = (layout.partition_of(move.target) for commit in commits for move in commit.moves)
        return {hour for hour in hours if hour and hour.table in self._tables}
