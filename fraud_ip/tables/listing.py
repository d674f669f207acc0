"""Snapshots for a process that takes many. It lists again only the hours that commits touch."""

import math
import threading
import time
from collections.abc import Collection, Sequence

from fraud_ip.infra.storage import Storage
from fraud_ip.tables import layout
from fraud_ip.tables.layout import OFFENDERS, Partition
from fraud_ip.tables.log import layered
from fraud_ip.tables.log.commit import Commit, State
from fraud_ip.tables.log.feed import CommitFeed
from fraud_ip.tables.period import Period
from fraud_ip.tables.snapshot import Snapshot, snapshot_of, take_snapshot

#: Files that somebody restores by hand come with no commit. A bucket is not searched for them.
_WHOLE_SECONDS = 300


class Listing:
    def __init__(self, storage: Storage, tables: Collection[str]) -> None:
        self._storage, self._tables, self._feed = storage, tables, CommitFeed(storage)
        self._lock = threading.Lock()
        self._snapshot, self._listed = Snapshot({}), -math.inf
        #: The first commit that the snapshot may lack some of.
        self._next, self._state = 0, State()

    def whole(self) -> Snapshot:
        """The very same object, for as long as there is no new commit."""
        with self._lock:
            end = self._feed.next_number()
            age = time.monotonic() - self._listed
            is_old = age == math.inf if self._storage.is_bucket else age > _WHOLE_SECONDS
            is_due = end < self._next or is_old
            if is_due or end > self._next:
                self._catch_up(is_due)
            return self._snapshot

    def snapshot(self, tables: Sequence[str], period: Period) -> Snapshot:
        """With every hour of `offenders`, since an offence outlasts its own."""
        hours = ((h, own) for h, own in self.whole().files.items() if h.table in tables)
        return Snapshot({h: own for h, own in hours if h.table == OFFENDERS or period.overlaps(h)})

    def forget(self) -> None:
        self._listed = -math.inf

    def _catch_up(self, is_due: bool) -> None:
        newest = self._feed.log.newest()
        after = self._feed.first_unpublished(newest)
        touched = None if is_due or not newest else self._touched(newest)
        if touched is None:
            self._snapshot = take_snapshot(self._storage, self._tables)
            self._listed = time.monotonic()
        else:
            fresh = snapshot_of(self._storage, lambda: touched)
            files = {**self._snapshot.files, **fresh.files}
            self._snapshot = Snapshot({hour: own for hour, own in files.items() if own})
        self._next, self._state = after, newest.state if newest else State()

    def _touched(self, newest: Commit) -> set[Partition] | None:
        """None if the log no longer tells."""
        try:
            commits = list(self._feed.since(self._next, newest.number + 1))
        except FileNotFoundError:
            return None
        paths = [move.target for commit in commits for move in commit.moves]
        paths += [path for commit in commits if commit.removes for path in commit.deletes]
        moved = layered.changes(self._state.replacements, newest.state.replacements)
        hours = [*map(layout.partition_of, paths), *map(Partition.parse, moved)]
        return {hour for hour in hours if hour and hour.table in self._tables}
