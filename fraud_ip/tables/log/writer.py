"""The commit protocol: stage, commit, publish, register, sweep.

Nothing enters or leaves a table's directory unless a commit says so, and all that follows the
commit point can be done twice. After any failure, `recover` finishes the newest commit.

A writer can be paused between any two calls while a successor commits, so each call must be
harmless however late it comes. The metastore's cannot be, and are put right afterwards.
"""

import contextlib
import posixpath
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

from fraud_ip.errors import FraudIpError
from fraud_ip.infra.storage import Storage
from fraud_ip.tables import layout
from fraud_ip.tables.layout import Partition
from fraud_ip.tables.log import layered, removal, reserve
from fraud_ip.tables.log.commit import Commit, Counts, Move, StagedFile, State
from fraud_ip.tables.log.commit_log import CommitLog, OtherWriterError

_MAKING_ROOM = ("expiry", "sweep")
#: Gives those of some texts that name whoever is being erased.
Picking = Callable[[Sequence[str]], Sequence[str]]


class Registry(Protocol):
    """What the writer needs of a metastore."""

    def reconcile(self, state: State) -> None:
        """Create what is missing, and make the partitions match the directories."""

    def place(self, folders: Mapping[Partition, str]) -> None:
        """Register partitions, or point them at other folders."""

    def drop(self, partitions: Sequence[Partition]) -> None:
        """Forget partitions."""


class Committer(Protocol):
    """What adds rows: the writer, or a process that sends them to its inbox."""

    storage: Storage
    clock: Callable[[], float]

    @property
    def state(self) -> State: ...

    @property
    def next_number(self) -> int: ...

    def new_staging(self) -> str: ...

    def add_rows(
        self,
        kind: str,
        state: State,
        files: Sequence[StagedFile],
        counts: Counts,
        *,
        moves: Iterable[Move] = (),
        deletes: Iterable[str] = (),
        versions: Mapping[str, str] | None = None,
    ) -> object: ...


class Writer:
    """The one writer of an output path. Call `recover` first, and again after any failure."""

    def __init__(
        self,
        storage: Storage,
        registry: Registry | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.storage = storage
        self.clock = clock
        #: When this process last added rows to each partition, for compaction to consume.
        self.touched: dict[Partition, float] = {}
        #: Each drops from memory those of its texts that a function picks out.
        self.on_erasure: list[Callable[[Picking], None]] = []
        self._registry = registry
        self._log = CommitLog(storage)
        self._head: Commit | None = None
        self._has_recovered = False
        self._in_doubt: Commit | None = None  # its `append` failed, perhaps after taking effect
        self._staging: list[str] = []
        self._may_have_misled = False  # the metastore, by calling it after being overtaken

    @property
    def has_registry(self) -> bool:
        return self._registry is not None

    @property
    def head(self) -> Commit | None:
        """The newest commit."""
        return self._head

    @property
    def state(self) -> State:
        return self._head.state if self._head else State()

    @property
    def next_number(self) -> int:
        return self._head.number + 1 if self._head else 0

    def recover(self) -> None:
        """Load the newest commit and finish it, and delete what this writer staged in vain."""
        self.discard_staging()
        newest = self._log.newest()
        own = (self._head, self._in_doubt or self._head)
        if self._has_recovered and _identity(newest) not in map(_identity, own):
            self._mend_metastore()
            raise self._log.overtaken()
        self._head, self._in_doubt, self._has_recovered = newest, None, True
        if newest:
            self._finish(newest)
        else:
            self._refuse_unlogged_rows()
        for table in layout.TABLES:
            self.storage.make_folder(table)
        if self._registry:
            with self._telling_metastore():
                self._registry.reconcile(self.state)

    def new_staging(self) -> str:
        """A fresh folder name for the files of the next commit."""
        reserve.keep(self.storage)
        self._staging.append(f"{layout.STAGING}/{self.next_number}-{layout.tag()}")
        return self._staging[-1]

    def discard_staging(self) -> None:
        """Delete this writer's staged files, unless they were committed. It needs no room."""
        if self._in_doubt:
            self._log.withdraw(self._in_doubt.number)
        if self._staging:
            newest = self._log.newest()  # any earlier one has been published
            sources = [move.source for move in newest.moves] if newest else []
            for folder in self._staging:
                if not any(source.startswith(f"{folder}/") for source in sources):
                    self.storage.delete(folder)
            self._staging = []

    def publishing(self, state: State, files: Sequence[StagedFile]) -> list[Move]:
        """The moves that put staged files into their partitions, under the next commit's number."""
        number = self.next_number
        return [
            Move(file.path, f"{state.folder(file.partition)}/{layout.file_name(number, file.rows)}")
            for file in files
        ]

    def add_rows(
        self,
        kind: str,
        state: State,
        files: Sequence[StagedFile],
        counts: Counts,
        *,
        moves: Iterable[Move] = (),
        deletes: Iterable[str] = (),
        versions: Mapping[str, str] | None = None,
    ) -> Commit:
        """Commit staged table files, with the `state` that records where their sources stand."""
        rows = with_rows(state.rows, ((file.partition, file.rows) for file in files))
        self.touched.update((file.partition, self.clock()) for file in files)
        return self.commit(
            kind,
            replace(state, totals=state.totals + counts, rows=rows),
            moves=[*self.publishing(state, files), *moves],
            deletes=deletes,
            placed={file.partition for file in files},
            counts=counts,
            versions=versions,
        )

    def commit(
        self,
        kind: str,
        state: State,
        *,
        moves: Iterable[Move] = (),
        deletes: Iterable[str] = (),
        placed: Iterable[Partition] = (),
        dropped: Sequence[Partition] = (),
        counts: Counts = Counts(),  # noqa: B008
        versions: Mapping[str, str] | None = None,
    ) -> Commit:
        """Commit a change and carry it out.

        `deletes` are files, whose folders go once they are empty. `placed` and `dropped` go to the
        metastore.
        """
        commit = Commit(
            self.next_number,
            kind,
            self.clock(),
            replace(state, drops=state.drops + bool(dropped), scans=state.scans + (kind == "scan")),
            tuple(moves),
            tuple(deletes),
            counts,
            versions or {},
        )
        self._in_doubt = commit
        if kind in _MAKING_ROOM:
            append = partial(self._log.append, commit, may_checkpoint=False)  # one can be large
            commit = reserve.drawing_on(self.storage, append)
        else:
            commit = self._log.append(commit)
        self._head, self._in_doubt, self._staging = commit, None, []
        if self._registry and dropped:
            with self._telling_metastore():
                self._registry.drop(dropped)
        self._apply(commit, commit.deletes)
        folders = {partition: state.folder(partition) for partition in placed}
        if self._registry and folders:
            with self._telling_metastore():
                self._registry.place(folders)
        return commit

    def check_not_overtaken(self) -> None:
        """Raise OtherWriterError if somebody else has committed since this writer did."""
        self._log.expect_newest(self.next_number - 1)

    @contextlib.contextmanager
    def _telling_metastore(self) -> Iterator[None]:
        """The metastore cannot refuse a writer that has been overtaken, so look at both ends."""
        self.check_not_overtaken()
        self._may_have_misled = True
        yield
        try:
            self.check_not_overtaken()
        except OtherWriterError:
            self._mend_metastore()
            raise
        self._may_have_misled = False

    def _mend_metastore(self) -> None:
        """Undo late calls: tell it what the successor has, until no partition moves meanwhile."""
        told = None
        while self._registry and self._may_have_misled and (newest := self._log.newest()):
            with contextlib.suppress(OtherWriterError):  # then its own writer has finished it
                self._finish(newest)
            state = newest.state
            found = [layout.partitions(self.storage, table) for table in layout.TABLES]
            if told == (state.replacements, state.drops, found):
                return
            self._registry.reconcile(state)
            told = (state.replacements, state.drops, found)

    def _finish(self, commit: Commit) -> None:
        """Carry out a commit from the log. Those of earlier releases name whole folders."""
        named = () if self.storage.is_bucket else commit.deletes
        folders = [path for path in named if (entry := self.storage.stat(path)) and entry.is_dir]
        files = removal.files_below(self.storage, folders)
        if files:  # they were all there before the commit, if none has followed it even now
            self._log.expect_newest(commit.number)
        reserve.drawing_on(self.storage, lambda: self._apply(commit, [*files, *commit.deletes]))
        removal.remove_empty_trees(self.storage, folders)

    def _apply(self, commit: Commit, deletes: Sequence[str]) -> None:
        for target in self.storage.move_all([(each.source, each.target) for each in commit.moves]):
            self._expect_published(commit, target)
        self.storage.remove_all(deletes)
        copies = (m.source for m in commit.moves if m.source.startswith(layout.COMPACTED))
        removal.remove_empty(self.storage, map(posixpath.dirname, [*deletes, *copies]))
        # Later staging folders may be those of a writer that has taken over.
        for entry in self.storage.list(layout.STAGING):
            if (layout.commit_of(entry.name) or 0) <= commit.number:
                self.storage.delete(f"{layout.STAGING}/{entry.name}")

    def _expect_published(self, commit: Commit, target: str) -> None:
        # Alerts go once they are sent, and a receipt once it is read.
        was_consumed = target.startswith((layout.OUTBOX, layout.INBOX))
        if not was_consumed and not self.storage.stat(target):
            self._log.expect_newest(commit.number)  # a successor may have deleted it
            raise FraudIpError(
                f"{self.storage.url(target)} of commit {commit.number} is missing; restore"
                f" it, or delete _commits/{commit.number}.json and the table files named"
                f" {commit.number}-*.parquet to have that batch read again"
            )

    def _refuse_unlogged_rows(self) -> None:
        for table in layout.TABLES:
            for partition in layout.partitions(self.storage, table):
                if layout.data_files(self.storage, partition.home):
                    self.check_not_overtaken()
                    raise FraudIpError(
                        f"{self.storage.url(table)} has rows but no commit log, so they would be"
                        f" read again; restore {layout.COMMITS}, or choose a new output.path"
                    )


def _identity(commit: Commit | None) -> object:
    return commit and (commit.number, commit.kind, commit.time, commit.moves)


def with_rows(
    rows: Mapping[str, Mapping[str, int]], changes: Iterable[tuple[Partition, int]]
) -> dict[str, Mapping[str, int]]:
    """The rows of each table and day, after adding each partition's change."""
    changed: dict[str, dict[str, int | None]] = {table: {} for table in layout.TABLES}
    for (table, dt, _), change in changes:
        before = changed[table].get(dt, rows.get(table, {}).get(dt))
        changed[table][dt] = ((before or 0) + change) or None
    return {table: layered.updated(rows.get(table, {}), days) for table, days in changed.items()}
