"""The thresholds' part of a batch: load the state, run the shards, stage the result.

A batch adds a run and a new index to `_state/`, and leaves most older runs as they are. The files
of the previous index stay as well, so that the previous commit is whole too.
"""

import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from fraud_ip.infra.runners import FileTask, Runner
from fraud_ip.infra.storage import Storage
from fraud_ip.pipeline import staging
from fraud_ip.pipeline.sharding import Shard, Shards
from fraud_ip.pipeline.staging import BatchContext, Label, Staged
from fraud_ip.pipeline.watch import Watch, Watched
from fraud_ip.rules.engine import steps
from fraud_ip.rules.engine.clocks import Clocks, SourcePartition
from fraud_ip.rules.engine.pardons import Pardons
from fraud_ip.rules.engine.steps import Step
from fraud_ip.rules.state import pieces
from fraud_ip.rules.state.index import RunFile, WindowState
from fraud_ip.rules.state.pieces import Piece
from fraud_ip.rules.state.upgrade import read_state
from fraud_ip.rules.threshold import Threshold
from fraud_ip.settings import Settings
from fraud_ip.tables import layout
from fraud_ip.tables.log.commit import Move, State
from fraud_ip.tables.log.writer import Committer
from fraud_ip.tables.overrides import read_overrides

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from fraud_ip.infra.runners.spark import SparkRunner

#: So much of a state stays in memory, still compressed, from one batch to the next.
CACHED_BYTES = 256 * 2**20
#: On a cluster, a step with more work goes to the executors.
_DRIVER_ROWS = 500_000
_PIECES_AT_A_TIME = "32"


@dataclass(frozen=True)
class Judgement:
    """What the commit has to do: publish offenders, and put the state at `windows` in force."""

    windows: str | None
    staged: Staged = field(default_factory=dict)
    moves: Sequence[Move] = ()
    deletes: Sequence[str] = ()
    #: What else the state gains.
    amend: Callable[[State], State] = lambda state: state

    def with_watched(self, watched: Watched) -> "Judgement":
        moves, deletes = [*self.moves, *watched.moves], [*self.deletes, *watched.deletes]
        staged = {**self.staged, **watched.staged}
        return Judgement(self.windows, staged, moves, deletes, watched.amend)


class Pace(Protocol):
    """As in a `Source`."""

    @property
    def kind(self) -> str: ...

    @property
    def is_live(self) -> bool: ...


class Judge:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._watch = settings, Watch()
        #: What had more to come after the last batch that was no scan's.
        self.behind: Collection[SourcePartition] = ()
        #: The newest state by its index's path, which spares reading it, and its files by name.
        self._states: dict[str | None, WindowState] = {}
        self._cached: dict[str, list[Piece]] = {}
        #: The pardons, and the rows that `overrides` had when they were read.
        self._pardons: tuple[Pardons | None, Mapping[str, int]] = None, {}

    def _stored_files(self, storage: Storage) -> list[str]:
        return [self._path(entry.name) for entry in storage.list(layout.STATE)]

    def is_due(self, writer: Committer, rules: Sequence[Threshold], live_at: int | None) -> bool:
        if (rules or live_at) and self._watch.is_due(writer, live_at):
            return True
        if not any(rule.waits for rule in rules) or not (index := writer.state.windows):
            return False
        if (state := self._states.get(index)) is None:
            state, upgraded = _read(writer.storage, index)
            self._states = {index: state} if upgraded is None else {}
        return steps.is_due(state, rules, live_at)

    def judge(
        self,
        writer: Committer,
        runner: Runner,
        batch: BatchContext,
        staged: Staged,
        source: Pace,
        behind: Collection[SourcePartition],
    ) -> Judgement:
        judged = self._by_thresholds(writer, runner, batch, staged, source, behind)
        if source.kind == "scan" and not batch.detector.thresholds:
            return judged
        parts = [
            each.sampled for each in (*staged.values(), *judged.staged.values()) if each.sampled
        ]
        clocks = self._states[judged.windows].clocks if judged.windows else Clocks()
        return judged.with_watched(
            self._watch.watch(writer, batch, parts, clocks, behind, source.is_live)
        )

    def _by_thresholds(
        self,
        writer: Committer,
        runner: Runner,
        batch: BatchContext,
        staged: Staged,
        source: Pace,
        behind: Collection[SourcePartition],
    ) -> Judgement:
        storage, former, is_scan = writer.storage, writer.state.windows, source.kind == "scan"
        self.behind = self.behind if is_scan else behind
        if not batch.detector.thresholds:
            if is_scan or not former:  # a scan leaves the windows of rules that it lacks
                return Judgement(former)
            return Judgement(None, deletes=self._stored_files(storage))
        name = f"{writer.next_number}-{layout.tag()}"
        inputs = [path for path, label in staged.items() if label.role == "events" and label.rows]
        if (before := self._states.get(former)) is None:
            before, upgraded = _read(storage, former)
            if upgraded is not None:
                storage.write(path := f"{batch.folder}/upgraded", upgraded)
                inputs.append(path)
        step = steps.plan(
            before,
            batch.detector.thresholds,
            [label.summary for label in staged.values() if label.summary],
            behind,
            name=name,
            cores=runner.cores,
            is_scan=is_scan,
            topic_ids=writer.state.topics,
            pardons=self._newest_pardons(writer),
            live_at=batch.detector.now if source.is_live else None,
        )
        run = self._rounds(storage, runner, batch.folder, step)
        if step.has_questions:
            inputs += run(functools.partial(staging.encode_answers, step), inputs)
        advance = functools.partial(staging.encode_shard, batch.detector, batch.alerting, step)
        written = run(advance, inputs)
        sources = {f"{name}-{n}.parquet": path for n, path in enumerate(written)}
        reports = {file: r for file, path in sources.items() if (r := written[path].report)}
        state = steps.settle(step, reports)
        storage.write(index := f"{batch.folder}/windows", state.to_bytes())
        moves = [
            Move(sources[f.name], self._path(f.name)) for f in state.files if f.name in sources
        ]
        kept = {former, *(self._path(file.name) for file in before.files)}
        self._states = {self._path(name): state}
        return Judgement(
            self._path(name),
            written,
            [*moves, Move(index, self._path(name))],
            [path for path in self._stored_files(storage) if path not in kept],
        )

    def _newest_pardons(self, writer: Committer) -> Pardons | None:
        if (rows := writer.state.rows.get(layout.OVERRIDES, {})) != self._pardons[1]:
            self._pardons = Pardons(read_overrides(writer.storage)), rows
        return self._pardons[0]

    def _rounds(
        self, storage: Storage, runner: Runner, folder: str, step: Step
    ) -> Callable[[FileTask[Shard, Label], Sequence[str]], Staged]:
        """What runs a task on each shard of some input files. This process reads each only once."""
        sizes = itertools.accumulate(file.size for file in step.state.files)
        names = {f.name for f, n in zip(step.state.files, sizes, strict=True) if n <= CACHED_BYTES}
        fits = len(names) == len(step.state.files)
        self._cached = {name: held for name, held in self._cached.items() if name in names}
        files = [file for run in step.runs for file in run.files]
        read = functools.cache(lambda path: pieces.decode(storage.read(path)))
        most = self._settings.thresholds_driver_rows
        # A local Spark has only the driver's cores, which threads use with no shuffle.
        if (runner.is_local and not most) or (fits and step.work <= (most or _DRIVER_ROWS)):
            runner = runner.threads

        def held(inputs: Sequence[str], shard: int) -> Iterator[Piece]:
            slots = pieces.slots_of(shard, step.shards)
            own = (f for f in files if pieces.overlap(range(f.first_slot, f.end_slot), slots))
            stored = (p for file in own for p in self._pieces(storage, file, file.name in names))
            return itertools.chain([piece for path in inputs for piece in read(path)], stored)

        def run(task: FileTask[Shard, Label], inputs: Sequence[str]) -> Staged:
            rows = functools.partial(
                self._rows, storage, [*inputs, *(self._path(f.name) for f in files)]
            )
            shards = Shards(step.shards, functools.partial(held, inputs), rows)
            return runner.stage(task, shards, folder) if step.shards else {}

        return run

    def _rows(self, storage: Storage, paths: Sequence[str], runner: "SparkRunner") -> "DataFrame":
        from fraud_ip.infra.jvm.file_session import read_parquet  # only now is Spark needed
        from fraud_ip.infra.jvm.session import ARROW_ROWS

        at_a_time = self._settings.spark.get(ARROW_ROWS, _PIECES_AT_A_TIME)
        session = runner.session({ARROW_ROWS: at_a_time})
        return read_parquet(session, pieces.SQL_SCHEMA, map(storage.url, paths))

    def _pieces(self, storage: Storage, file: RunFile, keep: bool) -> list[Piece]:
        if (found := self._cached.get(file.name)) is None:
            found = pieces.decode(storage.read(self._path(file.name)))
            if keep:
                self._cached[file.name] = found
        return found

    def _path(self, name: str) -> str:
        return f"{layout.STATE}/{name}"


def _read(storage: Storage, index: str | None) -> tuple[WindowState, bytes | None]:
    return read_state(storage.read(index)) if index else (WindowState(), None)
