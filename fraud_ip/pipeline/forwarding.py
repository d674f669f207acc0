"""A scan beside the job sends its events with its rows, and the job counts them with its own."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace

import pyarrow as pa

from fraud_ip.errors import FraudIpError
from fraud_ip.incidents import figures, samples
from fraud_ip.incidents.sampling import Sampled
from fraud_ip.infra.runners import Runner
from fraud_ip.pipeline import staging
from fraud_ip.pipeline.intake import Intake
from fraud_ip.pipeline.judging import Judge, Judgement, Pace
from fraud_ip.pipeline.staging import BatchContext, Label, Staged
from fraud_ip.rules.engine.clocks import SourcePartition
from fraud_ip.rules.engine.events import EventSummary
from fraud_ip.rules.engine.evidence import with_memories
from fraud_ip.rules.seen import MEMORY
from fraud_ip.rules.state import joining, pieces
from fraud_ip.rules.threshold import Threshold
from fraud_ip.rules.watching import GAUGE
from fraud_ip.tables import figure_store
from fraud_ip.tables.inbox.changes import Events, Judged, RefusedError
from fraud_ip.tables.inbox.sender import InboxWriter
from fraud_ip.tables.log.writer import Committer, Writer

_SAMPLED = (samples.SAMPLES, figures.FIGURES)


@dataclass
class Forwarder:
    """It stands where the loop has its judge."""

    sender: InboxWriter

    def is_due(self, writer: Committer, rules: Sequence[Threshold], live_at: int | None) -> bool:
        return False

    def judge(
        self,
        writer: Committer,
        runner: Runner,
        batch: BatchContext,
        staged: Staged,
        source: Pace,
        behind: Collection[SourcePartition],
    ) -> Judgement:
        files = {path: label.summary for path, label in staged.items() if label.summary}
        rules = [(each.name, each.fingerprint) for each in with_memories(batch.detector.thresholds)]
        sampled = []
        if parts := [label.sampled for label in staged.values() if label.sampled]:
            sampled = [f"{batch.folder}/{name}" for name in Sampled._fields]
            for path, tables in zip(sampled, zip(*parts, strict=True), strict=True):
                writer.storage.write(
                    path, figure_store.encode(samples.joined(tables, tables[0].schema))
                )
        self.sender.events = Events(rules, files, list(behind), sampled) if files else None
        return Judgement(writer.state.windows)


@dataclass
class ScanJudge:
    """For the inbox. Only the rules that the scan and the writer both have count."""

    intake: Intake
    judge: Judge
    runner: Runner
    is_live: bool = False

    def __call__(self, writer: Writer, events: Events) -> Judged:
        batch = self.intake.begin(writer)
        rules = with_memories(batch.detector.thresholds)
        theirs = {(name, fingerprint): n for n, (name, fingerprint) in enumerate(events.rules)}
        places = [theirs.get((rule.name, rule.fingerprint)) for rule in rules]
        owners = {old: new for new, old in enumerate(places) if old is not None}
        staged = {}
        for number, (path, summary) in enumerate(events.files.items()):
            try:
                data = joining.renumbered(
                    pieces.EVENTS, pieces.decode(writer.storage.read(path)), owners
                )
                counted, untimed = (
                    [0 if old is None else numbers[old] for old in places]
                    for numbers in (summary["counted"], summary["untimed"])
                )
            except (FraudIpError, pa.ArrowException, ValueError, LookupError) as error:
                raise RefusedError(f"its events in {path} are damaged") from error
            writer.storage.write(own := f"{batch.folder}/events-{number}", data.to_pybytes())
            summary = EventSummary(
                counted=counted, untimed=untimed, asked=summary["asked"], tails=summary["tails"]
            )
            staged[own] = Label("events", sum(counted), summary=summary)
        if events.sampled and staged:
            try:
                own_files = zip(map(writer.storage.read, events.sampled), _SAMPLED, strict=True)
                sampled = Sampled._make(figure_store.decode(*each)[0] for each in own_files)
            except ValueError as error:
                raise RefusedError(f"its samples in {events.sampled[0]} are damaged") from error
            staged[own] = replace(staged[own], sampled=sampled)
        pace = SimpleNamespace(kind="scan", is_live=self.is_live)
        behind = [*self.judge.behind, *events.behind]
        judged = self.judge.judge(writer, self.runner, batch, staged, pace, behind)
        moves = [*judged.moves, *staging.to_outbox(judged.staged, writer.next_number)]
        lacking = [
            name
            for old, (name, _) in enumerate(events.rules)
            if old not in owners and not name.startswith((MEMORY, GAUGE))
        ]
        return Judged(
            judged.windows,
            staging.files_of(judged.staged),
            moves,
            judged.deletes,
            lacking,
            judged.amend,
        )
