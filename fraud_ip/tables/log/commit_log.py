"""The commit log: `_commits/<n>.json`, numbered from 0 without gaps.

Creating the next file, atomically and without overwriting, is the only commit point. A failure
leaves the file whole or absent. Only the newest `KEPT` stay.

A checkpoint, `_commits/<n>-<tag>.checkpoint`, is written before commit n and never changes. A
commit can name only its own and those of the commit before it. So one that commit n neither names
nor has retired, and whose number is n or less, is of no use for ever, however late it is deleted.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakValueDictionary

from fraud_ip.errors import FraudIpError
from fraud_ip.infra.storage import Storage
from fraud_ip.tables import layout
from fraud_ip.tables.layout import COMMITS, commit_of
from fraud_ip.tables.log import commit_json
from fraud_ip.tables.log.checkpoints import Checkpoint, Stack, changed_entries
from fraud_ip.tables.log.commit import Commit, State
from fraud_ip.tables.log.commit_json import NewerFormatError

KEPT = 50
_CHECKPOINT = ".checkpoint"
#: By URL, those that this process holds anyway. It spares reading them for each commit.
_loaded: WeakValueDictionary[str, Checkpoint] = WeakValueDictionary()


class OtherWriterError(FraudIpError):
    """Somebody else writes to the same tables."""


class CommitLog:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        #: The commit that was last read or appended.
        self._last = Commit(-1, "start", 0, State()), Stack()
        #: The checkpoint of an `append` that has failed.
        self._unconfirmed: str | None = None
        #: In a bucket, the commit of such an `append`, if it was sent.
        self._sent: bytes | None = None

    def numbers(self) -> list[int]:
        """The commits that are there, oldest first."""
        return _numbers(self._names())

    def ends_with(self, number: int) -> bool:
        """Whether this is the newest commit. In a bucket, that is far cheaper than a listing."""
        return not self._storage.is_file(_path(number + 1)) and self._storage.is_file(_path(number))

    def read(self, number: int) -> Commit:
        """Raises FileNotFoundError if it has been pruned."""
        return self._read(number)[0]

    def newest(self) -> Commit | None:
        while numbers := self.numbers():
            try:
                return self.read(numbers[-1])
            except FileNotFoundError as error:
                if self.numbers() == numbers:  # else a writer has moved on and pruned it
                    raise FraudIpError(
                        f"{error.filename}, which commit {numbers[-1]} needs, is missing; restore"
                        " it from a backup"
                    ) from None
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

    def append(self, commit: Commit, *, may_checkpoint: bool = True) -> Commit:
        """Commit, or raise OtherWriterError if this is not the very next commit.

        It returns an equal commit. A state that is made from that one's is the cheapest to append.
        """
        self.expect_newest(commit.number - 1)
        before, stack = self._before(commit.number)
        stack = stack.after(changed_entries(before, commit.state), commit.number + 1 - KEPT)
        if may_checkpoint and stack.is_due:
            stack = self._write_checkpoint(stack, commit.number)
        data = commit_json.encode(commit, stack)
        self._sent = data if self._storage.is_bucket else None
        try:
            self._storage.create(_path(commit.number), data)
        except FileExistsError:
            raise self.overtaken() from None
        commit = replace(commit, state=stack.share(commit.state))
        self._last, self._unconfirmed, self._sent = (commit, stack), None, None
        # A writer that was paused just above can create a number that has since been pruned.
        self._trim(self._names_up_to(commit.number), stack, KEPT)
        return commit

    def withdraw(self, number: int) -> None:
        """See that an `append` that has failed cannot still take effect, as a late request can.

        A put cannot be called back. So it is made again, after which the late one is refused.
        """
        if self._sent and max(self.numbers(), default=-1) < number:
            with contextlib.suppress(FileExistsError):
                self._storage.create(_path(number), self._sent)
        for name in self._names():
            if name.startswith(f".{number}.json"):  # the draft that would be renamed
                self._storage.remove(f"{COMMITS}/{name}")
        if self._unconfirmed and max(self.numbers(), default=-1) < number:
            self._storage.remove(f"{COMMITS}/{self._unconfirmed}")
        self._unconfirmed = self._sent = None

    def prune(self, kept: int) -> None:
        if numbers := _numbers(names := self._names()):
            with contextlib.suppress(FileNotFoundError):  # a writer has moved on, and pruned
                self._trim(names, self._read(numbers[-1])[1], kept)

    def expect_newest(self, number: int) -> None:
        """Raise OtherWriterError if this is not the last of the commits that are there."""
        self._names_up_to(number)

    def overtaken(self) -> OtherWriterError:
        return OtherWriterError(
            f"another writer has committed to {self._storage.url()}, so this one stops;"
            " run one writer for each output.path"
        )

    def _names(self) -> list[str]:
        return [entry.name for entry in self._storage.list(COMMITS)]

    def _names_up_to(self, newest: int) -> list[str]:
        names = self._names()
        if max(_numbers(names), default=-1) != newest:
            raise self.overtaken()
        return names

    def _read(self, number: int) -> tuple[Commit, Stack]:
        with self._parsing(_path(number), number):
            commit, stack = commit_json.decode(
                self._storage.read(_path(number)), lambda name: self._checkpoint(name, number)
            )
            if commit.number != number:
                raise ValueError(f"it calls itself {commit.number}")
        self._last = commit, stack
        return commit, stack

    def _checkpoint(self, name: str, number: int) -> Checkpoint:
        path = f"{COMMITS}/{name}"
        if (found := _loaded.get(url := self._storage.url(path))) is None:
            with self._parsing(path, number):
                found = _loaded[url] = commit_json.decode_checkpoint(name, self._storage.read(path))
        return found

    @contextlib.contextmanager
    def _parsing(self, path: str, number: int) -> Iterator[None]:
        """For a file that commit `number` needs."""
        url = self._storage.url(path)
        try:
            yield
        except NewerFormatError as error:
            raise FraudIpError(f"{url} has {error}, from a later release; upgrade") from None
        except ValueError as error:
            remedy = "restore it from a backup"
            if commit_of(path.removeprefix(f"{COMMITS}/")) == number:
                remedy += (
                    f", or delete {_path(number)} and the table files named {number}-*.parquet to"
                    " have that batch read again"
                )
            raise FraudIpError(f"{url} is corrupt ({error}); {remedy}") from None

    def _before(self, number: int) -> tuple[State, Stack]:
        if number == 0:
            return State(), Stack()
        commit, stack = self._last
        if commit.number != number - 1:
            commit, stack = self._read(number - 1)
        return commit.state, stack

    def _write_checkpoint(self, stack: Stack, number: int) -> Stack:
        name = self._unconfirmed = f"{number}-{layout.tag()}{_CHECKPOINT}"
        stack, path = stack.checkpointed(name, number), f"{COMMITS}/{name}"
        self._storage.write(path, commit_json.encode_checkpoint(stack.checkpoints[-1]))
        _loaded[self._storage.url(path)] = stack.checkpoints[-1]
        return stack

    def _trim(self, names: list[str], newest: Stack, kept: int) -> None:
        """Delete all but the last commits among these names, and what only the others needed."""
        numbers = _numbers(names)
        self._storage.remove_all(map(_path, numbers[:-kept]))
        needed = {checkpoint.name for checkpoint in newest.checkpoints}
        needed.update(name for name, last in newest.retired.items() if last > numbers[-1] - kept)
        for name in names:
            is_unused = _CHECKPOINT in name and name not in needed  # a draft's name has it too
            if is_unused and (commit_of(name.lstrip(".")) or 0) <= numbers[-1]:
                self._storage.remove(f"{COMMITS}/{name}")


def _numbers(names: list[str]) -> list[int]:
    found = (commit_of(name) for name in names if name.endswith(".json"))
    return sorted(number for number in found if number is not None)


def _path(number: int) -> str:
    return f"{COMMITS}/{number}.json"
