"""Merges a closed hour's small files, so that a query through the metastore never notices.

Hive lists a folder and reads it later, so a folder that a query may be reading only ever gains
files. A partition therefore takes these steps, each a commit:

1. A merged copy, its replacement, becomes its location. Late rows now go there.
2. After the grace, its home folder is made equal to the replacement,
3. and at once becomes its location again. The replacement is retired.
4. After another grace, the replacement is deleted.

A grace outlasts its writer: the commit log tells the next one when it began.

Files are merged and copied on a background thread into `_compacted/`, which nobody reads until a
commit says so; a crash leaves only an orphan there. The commits are made between batches.
"""

import logging
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from functools import partial

from fraud_ip.base.values import brief_duration
from fraud_ip.errors import FraudIpError
from fraud_ip.storage import Entry, Storage
from fraud_ip.warehouse import history, layout, parquet, removal, reserve
from fraud_ip.warehouse.commit import Move, Replacement
from fraud_ip.warehouse.layout import Partition
from fraud_ip.warehouse.sweep import sweep
from fraud_ip.warehouse.writer import Writer

log = logging.getLogger(__name__)

SMALL_FILE_BYTES = 32 * 2**20
MERGED_FILE_BYTES = 128 * 2**20
_PARTITIONS_A_ROUND = 48
_MOST_REPLACEMENTS = 500  # each is listed in every commit


@dataclass(frozen=True)
class _Merged:
    """A replacement that is ready to be committed, and the home files that went into it."""

    partition: Partition
    replacement: Replacement
    replaced: frozenset[str]


class Compactor:
    """Call `step` between batches. Make a new one whenever the writer has had to recover.

    An hour is closed `delay` seconds after its end and its last new rows. With an infinite delay,
    only what was already under way is finished.
    """

    def __init__(self, writer: Writer, background: Executor, grace: float, delay: float) -> None:
        self._writer = writer
        self._storage = writer.storage
        self._background = background
        self._grace = grace
        self._delay = delay
        self._since = history.grace_starts(writer)
        self._cancelled = threading.Event()
        self.compacted = 0
        self.passed_over: list[Partition] = []
        self._work: Future[Callable[[], None]] | None = None
        sweep(writer)
        self._survey: Future[history.Survey] | None = background.submit(
            history.survey, self._storage, writer.head
        )

    @property
    def is_done(self) -> bool:
        """Whether no closed hour is left to look at, and none is on its way."""
        return not (self._survey or self._work or self._writer.state.replacements or self._closed())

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
        if not (self._take_survey() and self.settle()):
            return
        self._delete_retired()
        folder = self._new_folder()
        if due := self._past_grace(retired=False):
            self._work = self._background.submit(self._prepare_return, due, folder)
        elif closed := self._closed()[:_PARTITIONS_A_ROUND]:
            for partition in closed:
                del self._writer.touched[partition]
            self._work = self._background.submit(self._prepare_replacements, closed, folder)

    def wind_up(self) -> None:
        """Make every partition's home its location again, without waiting for a grace.

        Queries may still be reading the old files of one whose grace has not passed. So those
        stay, its late rows join them, and its merge is given up.
        """
        self._delete_retired()
        live = {home: s for home, s in self._writer.state.replacements.items() if not s.retired}
        if live:
            early = live.keys() - self._past_grace(retired=False).keys()
            self._return_home(live, self._new_folder(), early)

    def _new_folder(self) -> str:
        return f"{layout.COMPACTED}/{self._writer.next_number}-{layout.tag()}"

    def _take_survey(self) -> bool:
        """Note when the hours last got rows. False if the background is still finding out."""
        if self._survey and self._survey.done():
            survey, self._survey = self._survey.result(), None
            now, touched = self._writer.clock(), self._writer.touched
            for partition, changed in survey.changed.items():
                last = touched.get(partition, changed)
                # An hour that was open when intake broke off may have rows waiting in Kafka.
                was_open = max(last, partition.end) > survey.last_intake - self._delay
                touched[partition] = now if was_open else min(last, now)
        return self._survey is None

    def _closed(self) -> list[Partition]:
        replacements, limit = self._writer.state.replacements, self._writer.clock() - self._delay
        if len(replacements) >= _MOST_REPLACEMENTS:
            return []
        return sorted(
            partition
            for partition, touched in self._writer.touched.items()
            if max(touched, partition.end) <= limit and partition.home not in replacements
        )

    def _past_grace(self, *, retired: bool) -> dict[str, Replacement]:
        limit = self._writer.clock() - self._grace
        return {
            home: replacement
            for home, replacement in self._writer.state.replacements.items()
            if replacement.retired == retired and self._since[home] <= limit
        }

    def _prepare_replacements(self, closed: Sequence[Partition], folder: str) -> Callable[[], None]:
        merged = []
        for partition in closed:
            if self._cancelled.is_set():
                break
            target = f"{folder}/{partition.home}"
            try:
                merged.append(_merge(self._storage, partition, target))
            except (parquet.DamagedFileError, OSError) as error:  # it must not stop intake
                self._storage.delete(target)
                removal.remove_empty(self._storage, [target])
                self.passed_over.append(partition)
                is_full = isinstance(error, OSError) and reserve.is_full(error)
                remedy = "make room" if is_full else "run `fraud-ip audit`"
                log.warning("cannot compact %s: %s; %s", partition.home, error, remedy)
        return partial(self._switch, [each for each in merged if each])

    def _switch(self, merged: Sequence[_Merged]) -> None:
        for each in merged:  # late rows have come meanwhile
            _copy_new(self._storage, each.partition.home, each.replacement.folder, each.replaced)
        if merged:
            self._relocate({each.partition.home: each.replacement for each in merged})
            files = sum(len(each.replaced) for each in merged)
            log.info(
                "merged %d files in %d partitions; the old ones go after compaction.grace (%s)",
                files,
                len(merged),
                brief_duration(self._grace),
            )

    def _prepare_return(self, due: dict[str, Replacement], folder: str) -> Callable[[], None]:
        for home, replacement in due.items():
            _copy_new(
                self._storage, replacement.folder, f"{folder}/{home}", _names(self._storage, home)
            )
        return partial(self._return_home, due, folder)

    def _return_home(
        self, due: dict[str, Replacement], folder: str, given_up: Collection[str] = ()
    ) -> None:
        moves, deletes = [], []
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
            _copy_new(self._storage, replacement.folder, f"{folder}/{home}", skipped)
            moves += [Move(f"{folder}/{home}/{n}", f"{home}/{n}") for n in sorted(wanted - present)]
            deletes += [
                f"{home}/{name}" for name in sorted(present - wanted) if layout.rows_in(name)
            ]
        if moves or deletes:
            self._writer.commit("compaction", self._writer.state, moves=moves, deletes=deletes)
        self._relocate({home: replace(each, retired=True) for home, each in due.items()})
        self.compacted += len(due)

    def _relocate(self, changed: dict[str, Replacement]) -> None:
        state = self._writer.state
        state = replace(state, replacements={**state.replacements, **changed})
        self._writer.commit("compaction", state, placed=map(Partition.parse, changed))
        self._since |= dict.fromkeys(changed, self._writer.clock())
        if self._writer.has_registry:  # shows the next writer by when the metastore had been told
            self._writer.commit("compaction", state)

    def _delete_retired(self) -> None:
        if due := self._past_grace(retired=True):
            state = self._writer.state
            kept = {home: copy for home, copy in state.replacements.items() if home not in due}
            deletes = removal.files_below(self._storage, (copy.folder for copy in due.values()))
            self._writer.commit("compaction", replace(state, replacements=kept), deletes=deletes)
            self._since = {home: self._since[home] for home in kept}


def _names(storage: Storage, folder: str) -> frozenset[str]:
    return frozenset(entry.name for entry in layout.data_files(storage, folder))


def _copy_new(storage: Storage, source: str, target: str, skipped: frozenset[str]) -> None:
    for name in sorted(_names(storage, source) - skipped - _names(storage, target)):
        storage.write(f"{target}/{name}", storage.read(f"{source}/{name}"))


def _merge(storage: Storage, partition: Partition, folder: str) -> _Merged | None:
    files = layout.data_files(storage, partition.home)
    small = [file for file in files if file.size < SMALL_FILE_BYTES and layout.rows_in(file.name)]
    if len(small) < 2:
        return None
    schema, names = parquet.schema(partition.table), []
    for group in _groups(sorted(small, key=lambda file: layout.commit_of(file.name) or 0)):
        paths = [f"{partition.home}/{file.name}" for file in group]
        data = parquet.encode(
            rows for path in paths for rows in parquet.decode_in_parts(storage.read(path), schema)
        )
        names.append(layout.file_name("merged", sum(layout.rows_in(f.name) or 0 for f in group)))
        storage.write(f"{folder}/{names[-1]}", data.to_pybytes())
    replaced = frozenset(file.name for file in small)
    _copy_new(storage, partition.home, folder, replaced)
    return _Merged(partition, Replacement(folder, names), replaced)


def _groups(files: Sequence[Entry]) -> Iterator[list[Entry]]:
    group, size = [], 0
    for file in files:
        group.append(file)
        size += file.size
        if size >= MERGED_FILE_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group
