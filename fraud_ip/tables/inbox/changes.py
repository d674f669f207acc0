"""The changes that the inbox carries. Each is checked against the tables as the writer finds them.

A change's files are staged by its sender. `extra` is what else its commit has to do.
"""

import functools
import hashlib
import posixpath
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pyarrow as pa

from fraud_ip.errors import FraudIpError
from fraud_ip.infra.storage import Storage
from fraud_ip.rules.engine.events import EventSummary
from fraud_ip.tables import coverage, layout, parquet
from fraud_ip.tables.erasure.memories import Forgetting
from fraud_ip.tables.erasure.subject import Subject
from fraud_ip.tables.layout import ERASED, OVERRIDES, RAW, REQUESTS, Partition
from fraud_ip.tables.log import layered
from fraud_ip.tables.log.commit import Counts, FilePosition, Move, StagedFile, State
from fraud_ip.tables.log.writer import Writer, with_rows
from fraud_ip.tables.overrides import Override
from fraud_ip.tables.reader import TableRows, files_of
from fraud_ip.tables.reviews import Review

OVERTAKEN = "another scan, or the job, has added lines meanwhile; scan again"


class RefusedError(FraudIpError):
    """A change is left out whole."""


class ConflictError(RefusedError):
    """The tables are no longer those that it was made for, so it can be made again."""


class Extra(NamedTuple):
    moves: Sequence[Move] = ()
    deletes: Sequence[str] = ()


@dataclass(frozen=True)
class Events:
    """What the rules have to count of a scan's lines."""

    #: The name and the fingerprint of each owner.
    rules: Sequence[tuple[str, str]]
    files: Mapping[str, EventSummary]
    behind: Sequence[tuple[str, int]]
    #: The two files of its samples for incidents, if it has any.
    sampled: Sequence[str] = ()


class Judged(NamedTuple):
    """What the writer has staged of them."""

    windows: str | None
    files: Sequence[StagedFile] = ()
    moves: Sequence[Move] = ()
    deletes: Sequence[str] = ()
    #: The scan's rules that the writer does not have.
    lacking: Sequence[str] = ()
    #: What else the state gains.
    amend: Callable[[State], State] = lambda state: state

    @property
    def offenders(self) -> int:
        return sum(file.rows for file in self.files if file.partition.table == layout.OFFENDERS)


Judging = Callable[[Writer, Events], Judged]


@dataclass(frozen=True)
class ScannedLines:
    """New lines of a file."""

    #: The `scan_digest` of the state that it follows.
    basis: str
    positions: Mapping[str, FilePosition]
    files: Sequence[StagedFile]
    counts: Counts
    #: Up to format 3 its sender had judged them, with windows of its own.
    windows: str | None
    moves: Sequence[Move]
    deletes: Sequence[str]
    versions: Mapping[str, str]
    #: The hours in which it adds raw rows that `requests` may lack.
    uncovered: Sequence[int]
    #: The `kin_digest` of the state that it follows.
    kin: str | None = None
    events: Events | None = None
    objects: Mapping[str, str] = field(default_factory=dict)

    def judged(self, writer: Writer, judge: Judging | None) -> Judged:
        state = writer.state
        is_kin_same = self.kin in (None, kin_digest(state, self.positions))
        if scan_digest(state) != self.basis or not is_kin_same:
            raise ConflictError(OVERTAKEN)
        if not self.events:
            return Judged(state.windows)
        if not judge:
            raise ConflictError("the job ended before it had counted the lines; scan again")
        return judge(writer, self.events)

    def commit(self, writer: Writer, extra: Extra, judged: Judged) -> None:
        state = replace(
            writer.state,
            files=layered.updated(writer.state.files, self.positions),
            objects=layered.updated(writer.state.objects, self.objects),
            windows=judged.windows,
            scan_windows=self.windows or writer.state.scan_windows,
        )
        writer.add_rows(
            "scan",
            coverage.with_coverage(writer.storage, judged.amend(state), self.uncovered),
            [*self.files, *judged.files],
            self.counts + Counts(offenders=judged.offenders),
            moves=[*self.moves, *judged.moves, *extra.moves],
            deletes=[*self.deletes, *judged.deletes, *extra.deletes],
            versions=self.versions,
        )


class RebuiltHour(NamedTuple):
    #: Of `requests`, and the files there that are replaced.
    partition: Partition
    replaced: Sequence[str]
    #: The raw rows that it was derived from.
    lines: int


@dataclass(frozen=True)
class RebuiltHours:
    """Hours of `requests`, derived again. Rows that were added to them since then stay."""

    hours: Sequence[RebuiltHour]
    files: Sequence[StagedFile]

    def commit(self, writer: Writer, extra: Extra) -> None:
        storage, state = writer.storage, writer.state
        filled = {file.partition for file in self.files}
        covered, emptied = [], []
        for partition, replaced, lines in self.hours:
            present = set(files_of(storage, state, partition))
            if state.folder(partition) != partition.home or not present.issuperset(replaced):
                raise ConflictError(f"{partition.home} was compacted or expired meanwhile")
            newer = present.difference(replaced)
            raw = files_of(storage, state, partition._replace(table=RAW))
            if newer or layout.rows_in_all(raw) == lines:  # else the job writes no requests
                covered.append(partition.hour)
            if replaced and not newer and partition not in filled:
                emptied.append(partition)
        changes = [(hour.partition, -layout.rows_in_all(hour.replaced)) for hour in self.hours]
        changes += [(file.partition, file.rows) for file in self.files]
        state = coverage.with_coverage(storage, state, gained=covered)
        writer.commit(
            "rebuild",
            replace(state, rows=with_rows(state.rows, changes)),
            moves=[*writer.publishing(state, self.files), *extra.moves],
            deletes=[*(path for hour in self.hours for path in hour.replaced), *extra.deletes],
            placed=filled,
            dropped=emptied,
        )


@dataclass(frozen=True)
class Erasure:
    """Files of the tables, and what is left of them. A `subject` is for the writer to forget."""

    replaced: Sequence[str] = ()
    files: Sequence[StagedFile] = ()
    subject: Subject | None = None

    def commit(self, writer: Writer, extra: Extra) -> None:
        state = writer.state
        hours = {path: Partition.parse(posixpath.dirname(path)) for path in self.replaced}
        present = {hour: set(files_of(writer.storage, state, hour)) for hour in {*hours.values()}}
        for path, hour in hours.items():
            if path not in present[hour]:
                raise ConflictError(f"{hour.home} was compacted or expired meanwhile")
        filled = {file.partition for file in self.files}
        emptied = [h for h, own in present.items() if own <= hours.keys() and h not in filled]
        changes = [(hour, -layout.rows_in_all([path])) for path, hour in hours.items()]
        changes += [(file.partition, file.rows) for file in self.files]
        moves, deletes = writer.publishing(state, self.files), list(self.replaced)
        if self.subject:
            try:
                state = Forgetting(writer, self.subject, moves, deletes).staged(state)
            except (FraudIpError, pa.ArrowInvalid) as error:  # it must not stop the job
                raise RefusedError(f"cannot erase: {error!s:.300}") from error
        writer.touched.update((hour, writer.clock()) for hour in filled if hour.table == ERASED)
        writer.commit(
            "erasure",
            replace(state, rows=with_rows(state.rows, changes)),
            moves=[*moves, *extra.moves],
            deletes=[*deletes, *extra.deletes],
            placed=filled,
            dropped=emptied,
        )


#: What a person has asked for. It is one row, and is committed ahead of other changes.
Wish = Override | Review
Change = Wish | ScannedLines | RebuiltHours | Erasure


def commit_override(writer: Writer, change: Wish, extra: Extra) -> None:
    if isinstance(change, Review):
        table, row = layout.REVIEWS, change.row(writer.next_number)
    else:
        table, row = OVERRIDES, change.row(writer.clock(), writer.next_number)
    hour = Partition.at(table, change.event_time)
    if writer.storage.is_bucket and _is_stored(writer, hour, row):  # its put has landed twice
        writer.commit("sweep", writer.state, **extra._asdict())
        return
    file = StagedFile(f"{writer.new_staging()}/row", hour, 1)
    writer.storage.write(file.path, parquet.encode([row]).to_pybytes())
    writer.add_rows("override", writer.state, [file], Counts(), **extra._asdict())


def _is_stored(writer: Writer, hour: Partition, row: pa.Table) -> bool:
    paths = files_of(writer.storage, writer.state, hour)
    return any(_wishes(row) <= _stored_wishes(writer.storage, hour.table, path) for path in paths)


@functools.lru_cache(4096)
def _stored_wishes(storage: Storage, table: str, path: str) -> set[int]:
    return _wishes(TableRows(storage, table, [path]).whole())


def _wishes(rows: pa.Table) -> set[int]:
    """Each is told by whom it is about, and its microsecond."""
    return set(map(hash, zip(rows[0].to_pylist(), rows["event_time"].to_pylist(), strict=True)))


def scan_digest(state: State) -> str:
    """Changes with every commit of a scan. Before they were counted, it was of every position."""
    if state.scans:
        return str(state.scans)
    positions = sorted((source, at.size, at.crc) for source, at in state.files.items())
    return hashlib.sha256(ascii((positions, state.scan_windows)).encode()).hexdigest()


def kin_digest(state: State, positions: Mapping[str, FilePosition]) -> str:
    """Changes when the job stores lines that may be among those up to these positions."""
    ends = {at.key: at.lines for at in sorted(positions.values(), key=lambda at: at.lines)}
    read = [
        (source, at.lines)
        for source, at in state.files.items()
        if source in positions or (at.key and at.key in ends)
    ]
    shipped = [
        (each.first, min(each.last, ends[key]))
        for key in sorted(ends.keys() & state.shipped.keys())
        for each in state.shipped[key].ranges
        if each.first <= ends[key]
    ]
    return hashlib.sha256(ascii((sorted(read), shipped)).encode()).hexdigest()


def is_sound(change: Change, folder: str) -> bool:
    """Whether it moves only files of its own folder, and touches only what its kind may."""
    if isinstance(change, Wish):
        return isinstance(change, Review) or (change.action == "undo") == bool(change.undoes)
    sources = [file.path for file in change.files]
    others: Sequence[str]
    if isinstance(change, ScannedLines):
        sources += [move.source for move in change.moves]
        sources += [*change.events.files, *change.events.sampled] if change.events else ()
        others = [*change.deletes, *(move.target for move in change.moves)]
        places: tuple[str, ...] = (f"{layout.SCAN_STATE}/", f"{layout.OUTBOX}/")
    elif isinstance(change, Erasure):
        others, places = change.replaced, layout.TABLES
    else:
        others, places = [path for hour in change.hours for path in hour.replaced], (REQUESTS,)
    homes = [file.partition.home for file in change.files]
    return (
        all(source.startswith(f"{folder}/") for source in sources)
        and all(path.startswith(places) for path in others)
        and all(file.partition.table in layout.TABLES for file in change.files)
        and not any(".." in path for path in (*sources, *others, *homes))
    )
