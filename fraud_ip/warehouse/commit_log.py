"""The commit log: `_commits/<n>.json`, numbered from 0 without gaps.

Creating the next file, atomically and without overwriting, is the only commit point. A failure
leaves the file whole or absent. Only the newest `KEPT` stay.
"""

from collections.abc import Iterator

from fraud_ip.errors import FraudIpError
from fraud_ip.storage import Storage
from fraud_ip.warehouse.commit import Commit, NewerFormatError, State
from fraud_ip.warehouse.layout import COMMITS, commit_of

KEPT = 50


class OtherWriterError(FraudIpError):
    """Somebody else writes to the same tables."""


class CommitLog:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def numbers(self) -> list[int]:
        """The commits that are there, oldest first."""
        names = (entry.name for entry in self._storage.list(COMMITS))
        found = (commit_of(name) for name in names if name.endswith(".json"))
        return sorted(number for number in found if number is not None)

    def read(self, number: int) -> Commit:
        url = self._storage.url(_path(number))
        try:
            commit = Commit.from_json(self._storage.read(_path(number)))
            if commit.number != number:
                raise ValueError(f"it calls itself {commit.number}")
        except NewerFormatError as error:
            raise FraudIpError(f"{url} has {error}, from a later release; upgrade") from None
        except ValueError as error:
            raise FraudIpError(
                f"{url} is corrupt ({error}); restore it from a backup, or delete it and the"
                f" table files named {number}-*.parquet to have that batch read again"
            ) from None
        return commit

    def newest(self) -> Commit | None:
        while numbers := self.numbers():
            try:
                return self.read(numbers[-1])
            except FileNotFoundError:
                if self.numbers() == numbers:  # else a writer has moved on and pruned it
                    raise
        return None

    def newest_state(self) -> State:
        newest = self.newest()
        return newest.state if newest else State()

    def history(self, newest: int) -> Iterator[Commit]:
        """A commit and those before it, backwards, up to one that is pruned or unreadable."""
        for number in range(newest, -1, -1):
            try:
                yield self.read(number)
            except (FileNotFoundError, FraudIpError):
                return

    def append(self, commit: Commit) -> None:
        """Commit, or raise OtherWriterError if this is not the very next commit."""
        self.expect_newest(commit.number - 1)
        try:
            self._storage.create(_path(commit.number), commit.to_json())
        except FileExistsError:
            raise self.overtaken() from None
        # A writer that was paused just above can create a number that has since been pruned.
        self._remove(self.expect_newest(commit.number)[:-KEPT])

    def withdraw(self, number: int) -> None:
        """See that an `append` that has failed cannot still take effect, as a late request can."""
        for entry in self._storage.list(COMMITS):
            if entry.name.startswith(f".{number}.json"):  # the draft that would be renamed
                self._storage.remove(f"{COMMITS}/{entry.name}")

    def prune(self, kept: int) -> None:
        self._remove(self.numbers()[:-kept])

    def expect_newest(self, number: int) -> list[int]:
        """The commits that are there, or OtherWriterError if this is not the last of them."""
        numbers = self.numbers()
        if max(numbers, default=-1) != number:
            raise self.overtaken()
        return numbers

    def _remove(self, numbers: list[int]) -> None:
        for number in numbers:
            self._storage.remove(_path(number))

    def overtaken(self) -> OtherWriterError:
        return OtherWriterError(
            f"another writer has committed to {self._storage.url()}, so this one stops;"
            " run one writer for each output.path"
        )


def _path(number: int) -> str:
    return f"{COMMITS}/{number}.json"
