"""The thresholds' part of a batch: load the state, run the shards, stage the result.

A batch adds a run and a new index to `_state/`, and leaves most older runs as they are. The files
of the previous index stay as well, so that the previous commit is whole too.
"""

import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from fraud_ip.infra.storage import Storage
from fraud_ip.pipeline import staging
from fraud_ip.pipeline.detect.detector import Detector, Reference
from fraud_ip.pipeline.staging import Round, Staged
from fraud_ip.rules.engine import steps
from fraud_ip.rules.engine.clocks import SourcePartition
from fraud_ip.rules.engine.pardons import Pardons
from fraud_ip.rules.engine.steps import Step
from fraud_ip.rules.state import pieces
from fraud_ip.rules.state.index import RunFile, WindowState
from fraud_ip.rules.state.pieces import Piece
from fraud_ip.rules.state.upgrade import read_state
from fraud_ip.rules.threshold import Threshold
from fraud_ip.tables import layout
from fraud_ip.tables.log.commit import Move, State
from fraud_ip.tables.log.writer import Committer
from fraud_ip.tables.overrides import read_overrides

#: So much of a state stays in memory, still compressed, from one batch to the next.
CACHED_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Batch:
    """What the workers need to know: how to judge the messages, and where to stage the files."""

    detector: Detector
    known: Reference
    folder: str
    alerting: bool
    #: Whether the logs are being followed, so that the next seconds will be read too.
    is_live: bool = False


@dataclass(frozen=True)
class Workers:
    """Where shards are advanced: by `map` in this process, or `elsewhere`, from the files at some
    paths, if the step has more than `most_rows` of work or the state is too large to be cached.
    """

    cores: float = 1
    map: Callable[[Callable[[int], Staged], range], Iterable[Staged]] = map
    elsewhere: Callable[[Batch, Step, Round, Sequence[str]], Staged] | None = None
    most_rows: int = 0


@dataclass(frozen=True)
class Judgement:
    """What the commit has to do: publish offenders, and put the state at `windows` in force."""

    windows: str | None
    staged: Staged = field(default_factory=dict)
    moves: Sequence[Move] = ()
    deletes: Sequence[str] = ()


class Judge:
    """`is_apart` has it use the scans' own windows, and leave the job's alone."""

    def __init__(self, is_apart: bool = False) -> None:
        self._is_apart = is_apart
        self._folder = layout.SCAN_STATE if is_apart else layout.STATE
        #: The newest state by its index's path, which spares reading it, and its files by name.
        self._states: dict[str | None, WindowState] = {}
        self._cached: dict[str, list[Piece]] = {}
        #: The pardons, and the rows that `overrides` had when they were read.
        self._pardons: tuple[Pardons | None, Mapping[str, int]] = None, {}

    def index(self, state: State) -> str | None:
        """The path of the windows that are in force."""
        return state.scan_windows if self._is_apart else state.windows

    def with_index(self, state: State, path: str | None) -> State:
        return replace(state, scan_windows=path) if self._is_apart else replace(state, windows=path)

    def stored_files(self, storage: Storage) -> list[str]:
        return [self._path(entry.name) for entry in storage.list(self._folder)]

    def is_due(self, writer: Committer, rules: Sequence[Threshold], live_at: int | None) -> bool:
        if not any(rule.waits for rule in rules) or not (index := self.index(writer.state)):
            return False
        if (state := self._states.get(index)) is None:
            state, upgraded = _read(writer.storage, index)
            self._states = {index: state} if upgraded is None else {}
        return steps.is_due(state, rules, live_at)

    def judge(
        self,
        writer: Committer,
        batch: Batch,
        staged: Staged,
        behind: Collection[SourcePartition],
        is_scan: bool,
        workers: Workers,
    ) -> Judgement:
        storage, former = writer.storage, self.index(writer.state)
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
            cores=workers.cores,
            is_scan=is_scan,
            topic_ids=writer.state.topics,
            pardons=self._newest_pardons(writer),
            live_at=batch.detector.now if batch.is_live else None,
        )
        run = self._rounds(storage, batch, step, workers)
        if step.has_questions:
            inputs += run(staging.encode_answers, inputs)
        advance = functools.partial(staging.encode_shard, batch.detector, batch.alerting)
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
            [path for path in self.stored_files(storage) if path not in kept],
        )

    def _newest_pardons(self, writer: Committer) -> Pardons | None:
        if (rows := writer.state.rows.get(layout.OVERRIDES, {})) != self._pardons[1]:
            self._pardons = Pardons(read_overrides(writer.storage)), rows
        return self._pardons[0]

    def _rounds(
        self, storage: Storage, batch: Batch, step: Step, workers: Workers
    ) -> Callable[[Round, Sequence[str]], Staged]:
        """What runs a round of the step on some input files. This process reads each only once."""
        sizes = itertools.accumulate(file.size for file in step.state.files)
        names = {f.name for f, n in zip(step.state.files, sizes, strict=True) if n <= CACHED_BYTES}
        fits = len(names) == len(step.state.files)
        self._cached = {name: held for name, held in self._cached.items() if name in names}
        files = [file for run in step.runs for file in run.files]
        read = functools.cache(lambda path: pieces.decode(storage.read(path)))

        def run(round_: Round, inputs: Sequence[str]) -> Staged:
            if not step.shards:
                return {}
            if workers.elsewhere and (step.work > workers.most_rows or not fits):
                paths = [*inputs, *(self._path(file.name) for file in files)]
                return workers.elsewhere(batch, step, round_, paths)
            fresh = [piece for path in inputs for piece in read(path)]

            def on_shard(shard: int) -> Staged:
                slots = pieces.slots_of(shard, step.shards)
                own = (f for f in files if pieces.overlap(range(f.first_slot, f.end_slot), slots))
                held = (p for file in own for p in self._pieces(storage, file, file.name in names))
                return staging.write(storage, batch.folder, round_(step, shard, [*fresh, *held]))

            parts = workers.map(on_shard, range(step.shards))
            return {path: label for part in parts for path, label in part.items()}

        return run

    def _pieces(self, storage: Storage, file: RunFile, keep: bool) -> list[Piece]:
        if (found := self._cached.get(file.name)) is None:
            found = pieces.decode(storage.read(self._path(file.name)))
            if keep:
                self._cached[file.name] = found
        return found

    def _path(self, name: str) -> str:
        return f"{self._folder}/{name}"


def _read(storage: Storage, index: str | None) -> tuple[WindowState, bytes | None]:
    return read_state(storage.read(index)) if index else (WindowState(), None)
