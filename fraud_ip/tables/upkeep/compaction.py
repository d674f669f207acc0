"""Merges a closed hour's small files, so that a query through the metastore never notices.

Hive lists a folder and reads it later, so a folder that a query may be reading only ever gains
files. A partition therefore takes these steps, each a commit:

1. A merged copy, its replacement, becomes its location. Late rows now go there.
2. After the grace, its home folder is made equal to the replacement,
3. and at once becomes its location again. The replacement is retired.
4. After another grace, the replacement is deleted.

A grace outlasts its writer: the commit log tells the next one when it began.

A `Merger` makes the merged files and the copies in `_compacted/`, which nobody reads until a commit
says so; a crash leaves only an orphan there. A background thread waits for it, a round of
partitions at a time, and the commits are made between batches.
"""

import logging
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, wait
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, takewhile

from fraud_ip.base.values import brief_duration
from fraud_ip.errors import FraudIpError
from fraud_ip.infra.runners.threads import ThreadRunner
from fraud_ip.infra.storage import Storage, is_full
from fraud_ip.tables import layout
from fraud_ip.tables.layout import Partition
from fraud_ip.tables.log import layered, removal
from fraud_ip.tables.log.commit import Move, Replacement
from fraud_ip.tables.log.sweep import sweep
from fraud_ip.tables.log.writer import Writer
from fraud_ip.tables.upkeep import history
from fraud_ip.tables.upkeep.merging import Merge, Merger, groups

log = logging.getLogger(__name__)

SMALL_FILE_BYTES = 32 * 2**20
MERGED_FILE_BYTES = 128 * 2**20
_PARTITIONS_A_ROUND = 48
_MOST_REPLACEMENTS = 500  # beside batches, whose commits and readers handle each


@dataclass(frozen=True)
class _Merged:
    """A replacement, the home files that go into its merged ones, and how to make them all."""

    partition: Partition
    replacement: Replacement
    replaced: frozenset[str]
    merges: Sequence[Merge]


class Compactor:
    """Call `step` between batches. Make a new one whenever the writer has had to recover.

    An hour is closed `delay` seconds after its end and its last new rows. With an infinite delay,
    only what was already under way is finished. `is_alone` says that there are no batches to keep
    quick, so that any number of partitions may share a grace.
    """

    def __init__(
        self,
        writer: Writer,
        background: Executor,
        grace: float,
        delay: float,
        merger: Merger | None = None,
        *,
        is_alone: bool = False,
    ) -> None:
        self._writer = writer
        self._storage = writer.storage
        self._background = background
        self._grace = grace
        self._delay = delay
        self._merger = merger or Merger(writer.storage, ThreadRunner(writer.storage))
        self._is_alone = is_alone
        #: When each replacement's grace began, oldest first.
        self._since = dict(
            sorted(history.grace_starts(writer).items(), key=lambda item: item[::-1])
        )
        #: Hours that were found closed, newest first, so that a backlog is sorted only once.
        self._backlog: list[Partition] = []
        self._cancelled = threading.Event()
        self.compacted = 0
        self.passed_over: list[Partition] = []
        self._work: Future[Callable[[], None]] | None = None
        sweep(writer)
        self._activity: Future[history.Activity] | None = background.submit(
            history.activity, self._storage, writer.head
        )

    @property
    def is_done(self) -> bool:
        """Whether no closed hour is left to look at, and none is on its way."""
        is_busy = self._activity or self._work or self._writer.state.replacements
        return not (is_busy or any(map(self._is_closed, self._writer.touched)))

    def wait(self, seconds: float) -> None:
        """Let this long pass, or less if the background finishes."""
        if work := self._activity or self._work:
            wait([work], seconds)  # type: ignore[misc]
        else:
            self._cancelled.wait(seconds)

    def cancel(self) -> None:
        """Have the background give up soon. What it has written is an orphan."""
        self._cancelled.set()

    def settle(self) -> bool:
        """Commit what the background has prepared. False if it is still at work."""
        if self._work and self._work.done():
            work, self._work = self._work, None
            work.result()()
        return self._work is None

    def step(self) -> None:
        """`settle`, and give the background its next piece of work."""
        if not (self._take_activity() and self.settle()):
            return
        self._delete_retired(self._round(retired=True))
        folder = self._new_folder()
        if due := self._round(retired=False):
            self._work = self._background.submit(self._prepare_return, due, folder)
        elif closed := self._take_closed():
            self._work = self._background.submit(self._prepare_replacements, closed, folder)

    def wind_up(self) -> None:
        """Make every partition's home its location again, without waiting for a grace.

        Queries may still be reading the old files of one whose grace has not passed. So those
        stay, its late rows join them, and its merge is given up.
        """
        self._delete_retired(dict(self._past_grace(retired=True)))
        live = {home: s for home, s in self._writer.state.replacements.items() if not s.retired}
        if live:
            early = live.keys() - dict(self._past_grace(retired=False)).keys()
            self._return_home(live, self._new_folder(), early)

    def _new_folder(self) -> str:
        return f"{layout.COMPACTED}/{self._writer.next_number}-{layout.tag()}"

    def _take_activity(self) -> bool:
        """Note when the hours last got rows. False if the background is still finding out."""
        if self._activity and self._activity.done():
            activity, self._activity = self._activity.result(), None
            now, touched = self._writer.clock(), self._writer.touched
            for partition, changed in activity.changed.items():
                last = touched.get(partition, changed)
                # An hour that was open when intake broke off may have rows waiting in Kafka.
                was_open = max(last, partition.end) > activity.last_intake - self._delay
                touched[partition] = now if was_open else min(last, now)
        return self._activity is None

    def _round_size(self) -> int:
        """A commit's cost grows with the replacements, so for a linear total a round must too."""
        share = len(self._writer.state.replacements) // 4 if self._is_alone else 0
        return max(share, _PARTITIONS_A_ROUND)

    def _is_closed(self, partition: Partition) -> bool:
        limit, touched = self._writer.clock() - self._delay, self._writer.touched.get(partition)
        is_quiet = touched is not None and touched <= limit and partition.end <= limit
        is_quiet &= partition.table != layout.INCIDENTS  # its one file may yet be replaced
        return is_quiet and partition.home not in self._writer.state.replacements

    def _take_closed(self) -> list[Partition]:
        if not self._is_alone and len(self._writer.state.replacements) >= _MOST_REPLACEMENTS:
            return []
        if not self._backlog:
            self._backlog = sorted(filter(self._is_closed, self._writer.touched), reverse=True)
        taken: list[Partition] = []
        while self._backlog and len(taken) < self._round_size():
            if self._is_closed(partition := self._backlog.pop()):
                del self._writer.touched[partition]
                taken.append(partition)
        return taken

    def _round(self, *, retired: bool) -> dict[str, Replacement]:
        return dict(islice(self._past_grace(retired=retired), self._round_size()))

    def _past_grace(self, *, retired: bool) -> Iterator[tuple[str, Replacement]]:
        limit, replacements = self._writer.clock() - self._grace, self._writer.state.replacements
        for home in takewhile(lambda home: self._since[home] <= limit, self._since):
            if (replacement := replacements.get(home)) and replacement.retired == retired:
                yield home, replacement

    def _prepare_replacements(self, closed: Sequence[Partition], folder: str) -> Callable[[], None]:
        planned = []
        for partition in takewhile(lambda _: not self._cancelled.is_set(), closed):
            target = f"{folder}/{partition.home}"
            try:
                planned.append(_plan(self._storage, partition, target))
            except OSError as error:
                self._pass_over(partition, target, error)
        return partial(self._switch, self._made([each for each in planned if each]))

    def _made(self, planned: Sequence[_Merged]) -> list[_Merged]:
        """Those whose files could all be made. The others must not stop intake."""
        merges = [merge for each in planned for merge in each.merges]
        failures, made = self._merger.make(merges, self._cancelled.is_set), []
        for each in () if self._cancelled.is_set() else planned:
            if errors := [failures[m.target] for m in each.merges if m.target in failures]:
                self._pass_over(each.partition, each.replacement.folder, errors[0])
            else:
                made.append(each)
        return made

    def _pass_over(self, partition: Partition, folder: str, error: OSError) -> None:
        self._storage.delete(folder)
        removal.remove_empty(self._storage, [folder])
        self.passed_over.append(partition)
        remedy = "make room" if is_full(error) else "run `fraud-ip audit`"
        log.warning("cannot compact %s: %s; %s", partition.home, error, remedy)

    def _switch(self, prepared: Sequence[_Merged]) -> None:
        if merged := self._made([_with_late_rows(self._storage, each) for each in prepared]):
            self._relocate({each.partition.home: each.replacement for each in merged})
            files = sum(len(each.replaced) for each in merged)
            log.info(
                "merged %d files in %d partitions; the old ones go after compaction.grace (%s)",
                files,
                len(merged),
                brief_duration(self._grace),
            )

    def _prepare_return(self, due: dict[str, Replacement], folder: str) -> Callable[[], None]:
        storage = self._storage
        copies = [
            copy
            for home, each in due.items()
            for copy in _copies(storage, each.folder, f"{folder}/{home}", _names(storage, home))
        ]
        failures = self._merger.make(copies, self._cancelled.is_set)
        if failures and self._is_alone:  # it would wait for ever
            raise next(iter(failures.values()))
        failed = {p: e for target, e in failures.items() if (p := layout.partition_of(target))}
        for partition, error in () if self._cancelled.is_set() else failed.items():
            self._pass_over(partition, f"{folder}/{partition.home}", error)
        return partial(self._return_or_wait, due, folder, {each.home for each in failed})

    def _return_or_wait(self, due: dict[str, Replacement], folder: str, failed: set[str]) -> None:
        """A partition that could not be copied stays in its replacement for another grace."""
        self._begin_grace(failed)
        if ready := {home: each for home, each in due.items() if home not in failed}:
            self._return_home(ready, folder)

    def _return_home(
        self, due: dict[str, Replacement], folder: str, given_up: Collection[str] = ()
    ) -> None:
        copies, moves, deletes = [], [], []
        for home, replacement in due.items():
            wanted, present = _names(self._storage, replacement.folder), _names(self._storage, home)
            if not wanted.issuperset(replacement.merged):
                self._writer.check_not_overtaken()
                raise FraudIpError(
                    f"{self._storage.url(replacement.folder)} has lost files, so {home} is left"
                    " as it is; restore them, and run `fraud-ip audit`"
                )
            skipped = present
            if home in given_up:
                skipped = present.union(replacement.merged)
                wanted = present | (wanted - skipped)
            copies += _copies(self._storage, replacement.folder, f"{folder}/{home}", skipped)
            moves += [Move(f"{folder}/{home}/{n}", f"{home}/{n}") for n in sorted(wanted - present)]
            deletes += [
                f"{home}/{name}" for name in sorted(present - wanted) if layout.rows_in(name)
            ]
        if failures := self._merger.make(copies, self._cancelled.is_set):
            raise next(iter(failures.values()))
        if moves or deletes:
            self._writer.commit("compaction", self._writer.state, moves=moves, deletes=deletes)
        self._relocate({home: replace(each, retired=True) for home, each in due.items()})
        self.compacted += len(due)

    def _relocate(self, changed: dict[str, Replacement]) -> None:
        state = self._writer.state
        state = replace(state, replacements=layered.updated(state.replacements, changed))
        self._writer.commit("compaction", state, placed=map(Partition.parse, changed))
        self._begin_grace(changed)
        if self._writer.has_registry:  # shows the next writer by when the metastore had been told
            self._writer.commit("compaction", state)

    def _begin_grace(self, homes: Iterable[str]) -> None:
        now = self._writer.clock()
        for home in homes:
            self._since.pop(home, None)  # so that it comes last
            self._since[home] = now

    def _delete_retired(self, due: dict[str, Replacement]) -> None:
        if due:
            state = self._writer.state
            kept = layered.updated(state.replacements, dict.fromkeys(due))
            deletes = removal.files_below(self._storage, (copy.folder for copy in due.values()))
            self._writer.commit("compaction", replace(state, replacements=kept), deletes=deletes)
            for home in self._since.keys() - kept:  # also those that have expired
                del self._since[home]


def _names(storage: Storage, folder: str) -> frozenset[str]:
    return frozenset(entry.name for entry in layout.data_files(storage, folder))


def _copies(storage: Storage, source: str, target: str, skipped: frozenset[str]) -> list[Merge]:
    """For the files of a partition's folder that another folder of it lacks."""
    present, table = skipped | _names(storage, target), source.split("/")[-3]
    return [
        Merge(table, {f"{source}/{file.name}": file.size}, f"{target}/{file.name}")
        for file in layout.data_files(storage, source)
        if file.name not in present
    ]


def _plan(storage: Storage, partition: Partition, folder: str) -> _Merged | None:
    files = layout.data_files(storage, partition.home)
    small = [file for file in files if file.size < SMALL_FILE_BYTES and layout.rows_in(file.name)]
    if len(small) < 2:
        return None
    names, merges = [], []
    small.sort(key=lambda file: layout.commit_of(file.name) or 0)
    for group in groups(small, MERGED_FILE_BYTES):
        names.append(layout.file_name("merged", layout.rows_in_all(f.name for f in group)))
        sources = {f"{partition.home}/{file.name}": file.size for file in group}
        merges.append(Merge(partition.table, sources, f"{folder}/{names[-1]}"))
    replaced = frozenset(file.name for file in small)
    merges += _copies(storage, partition.home, folder, replaced)
    return _Merged(partition, Replacement(folder, names), replaced, merges)


def _with_late_rows(storage: Storage, merged: _Merged) -> _Merged:
    """With what is left to make: copies of the files that have come during the merge."""
    copies = _copies(storage, merged.partition.home, merged.replacement.folder, merged.replaced)
    return replace(merged, merges=copies)
