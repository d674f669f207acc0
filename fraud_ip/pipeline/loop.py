"""The one loop: ask the source, run the tasks, judge, commit, do upkeep."""

import contextlib
import logging
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from fraud_ip.infra.runners import Batches, Runner, Splits
from fraud_ip.parsing.parser import LOG_REMEDY
from fraud_ip.pipeline import staging
from fraud_ip.pipeline.forwarding import Forwarder
from fraud_ip.pipeline.intake import Intake
from fraud_ip.pipeline.judging import Judge, Judgement
from fraud_ip.pipeline.staging import BatchContext, Staged
from fraud_ip.sources import Batch, End, Source
from fraud_ip.tables import coverage, layout
from fraud_ip.tables.log.commit import Counts
from fraud_ip.tables.log.writer import Committer

log = logging.getLogger(__name__)

#: For each count: the share of a batch above which it is warned of, what is lost, and what follows.
_FLAWS = {
    "rejected": (0.5, "client", "if these are access logs,"),
    "unreadable_requests": (0.1, "path or status", "thresholds cannot filter them, so"),
    "unreadable_times": (0.1, "time", "thresholds cannot count them, so"),
}


class Chores:
    """What a command does around the loop's batches."""

    def turn(self) -> AbstractContextManager[None]:
        """It holds one batch and what follows it."""
        return contextlib.nullcontext()

    def after_batch(self) -> None:
        pass

    def while_waiting(self) -> None:
        pass


@dataclass
class Loop:
    intake: Intake
    judge: Judge | Forwarder
    writer: Committer
    #: Of the batches that it has committed.
    counts: Counts = Counts()

    def run(self, source: Source, runner: Runner, chores: Chores) -> None:
        """Until the source ends."""
        with contextlib.closing(source.batches()) as batches:
            for batch in batches:
                with chores.turn():
                    if batch:
                        self.take(source, batch, runner)
                        chores.after_batch()
                    else:
                        chores.while_waiting()

    def take(self, source: Source, batch: Batch, runner: Runner) -> None:
        """An empty batch is committed only to judge requests that have waited long enough."""
        writer = self.writer
        self.intake.refresh()
        live_at = time.time_ns() // 1000 if source.is_live else None
        if not batch.splits and (
            not self.judge.is_due(writer, self.intake.thresholds, live_at)
            or batch.end(writer.state).behind
        ):
            return
        context = self.intake.begin(writer)
        staged = self.stage(context, batch.splits, runner) if batch.splits else {}
        if batch.splits and batch.sift(runner):
            context = self.intake.begin(writer)
            staged = self.stage(context, batch.splits, runner)
        end = batch.end(writer.state)
        judged = self.judge.judge(writer, runner, context, staged, source, end.behind)
        self._commit(source.kind, context, {**staged, **judged.staged}, end, judged)

    def stage(self, context: BatchContext, splits: Splits[Batches], runner: Runner) -> Staged:
        return runner.stage(staging.Staging.of(context, runner), splits, context.folder)

    def _commit(
        self, kind: str, context: BatchContext, staged: Staged, end: End, judged: Judgement
    ) -> None:
        writer, lookup, files = self.writer, context.known.lookup, staging.files_of(staged)
        counts = staging.counts_of(staged) + Counts(repeats=end.repeats)
        hours = [file.partition.hour for file in files if file.partition.table == layout.RAW]
        uncovered = () if context.detector.keeps_requests else hours
        state = judged.amend(replace(end.state, windows=judged.windows))
        versions = {f"list:{info.name}": info.version for info in lookup.lists()}
        self.intake.proxies.look_at(writer.storage, staged)
        writer.add_rows(
            kind,
            coverage.with_coverage(writer.storage, state, uncovered),
            files,
            counts,
            moves=[*judged.moves, *staging.to_outbox(staged, writer.next_number)],
            deletes=judged.deletes,
            versions={"lookup": lookup.version(), **versions},
        )
        self.counts += counts
        _warn_of_unread_lines(counts, staged)


def _warn_of_unread_lines(counts: Counts, staged: Staged) -> None:
    samples = {kind: text for label in staged.values() for kind, text in label.samples.items()}
    for kind, (share, loss, effect) in _FLAWS.items():
        count = getattr(counts, kind)
        if count > share * counts.records and kind in samples:
            line, remedy = samples[kind]
            advice = f"{effect} {remedy}" if remedy == LOG_REMEDY else remedy
            log.warning(
                "no %s could be read in %s of %s records, such as %s; %s",
                *(loss, f"{count:,}", f"{counts.records:,}", line, advice),
            )
