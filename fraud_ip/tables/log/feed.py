"""What has been committed since a number, for those who follow a writer.

tests/tables/test_feed.py is the contract.
"""

import contextlib
import posixpath
from collections.abc import Collection, Iterator

from fraud_ip.infra.storage import Storage
from fraud_ip.tables import layout
from fraud_ip.tables.log.commit import Commit
from fraud_ip.tables.log.commit_log import CommitLog


class CommitFeed:
    """It keeps no position, so any number of followers can share one."""

    def __init__(self, storage: Storage) -> None:
        self._storage, self.log = storage, CommitLog(storage)
        self._newest = -1

    def next_number(self) -> int:
        """Less than a follower's own, if the tables were deleted or restored."""
        newest = self._newest
        if not (self._storage.is_bucket and newest >= 0 and self.log.ends_with(newest)):
            self._newest = newest = max(self.log.numbers(), default=-1)
        return newest + 1

    def since(self, first: int, end: int | None = None) -> Iterator[Commit]:
        """In order, up to `end` or to the newest. A pruned one is FileNotFoundError."""
        return map(self.log.read, range(first, self.next_number() if end is None else end))

    def kept_since(self, first: int) -> Iterator[Commit]:
        """The same, for a follower that can do without the pruned ones."""
        for number in self.log.numbers() if first < self.next_number() else ():
            if number >= first:
                with contextlib.suppress(FileNotFoundError):
                    yield self.log.read(number)

    def has_removed(self, first: int, folders: Collection[str] | None = None) -> bool:
        """Whether commits from this one on may have replaced files, in these folders or in any."""
        try:
            for commit in (each for each in self.since(first) if each.removes):
                paths = [*commit.deletes, *(move.target for move in commit.moves)]
                if folders is None or any(posixpath.dirname(path) in folders for path in paths):
                    return True
        except FileNotFoundError:
            return True
        return False

    def is_unpublished(self, commit: Commit) -> bool:
        moves = [move for move in commit.moves if layout.partition_of(move.target)]
        return bool(moves and self._storage.is_file(moves[-1].source))  # it goes last

    def first_unpublished(self, newest: Commit | None) -> int:
        """Where one goes on from who has read the tables: they may lack some of this commit."""
        return newest.number + (not self.is_unpublished(newest)) if newest else 0
