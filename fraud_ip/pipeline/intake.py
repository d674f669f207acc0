"""The driver's side of a batch: what to judge it by, and committing what the workers staged."""

import logging
import time
from collections.abc import Collection, Iterator

from fraud_ip.geo.watch import GeoWatch
from fraud_ip.lists.protected import Protected
from fraud_ip.lookup import Lookup
from fraud_ip.parsing.parser import LogParser
from fraud_ip.pipeline import staging
from fraud_ip.pipeline.detect.detector import Detector, Reference
from fraud_ip.pipeline.judging import Batch, Judge, Judgement, Workers
from fraud_ip.pipeline.past_blocks import PastBlocks
from fraud_ip.pipeline.proxy_check import ProxyCheck
from fraud_ip.pipeline.staging import Staged
from fraud_ip.rules.engine.clocks import SourcePartition
from fraud_ip.rules.in_force import open_in_force
from fraud_ip.settings import Settings
from fraud_ip.tables import coverage, layout
from fraud_ip.tables.log.commit import Counts, Move, State
from fraud_ip.tables.log.writer import Committer, StagedFile

log = logging.getLogger(__name__)

#: For each count: the share of a batch above which it is warned of, what is lost, and what follows.
_FLAWS = {
    "rejected": (0.5, "client", "if these are access logs,"),
    "unreadable_requests": (0.1, "path or status", "thresholds cannot filter them, so"),
    "unreadable_times": (0.1, "time", "thresholds cannot count them, so"),
}


class Intake:
    """Opens the lookup and the rules at once, so that bad ones are found before any work."""

    def __init__(self, settings: Settings) -> None:
        self.parser = LogParser.of(settings)
        self._geo, self._keeps_requests = GeoWatch(settings), settings.requests_enabled
        self._alerting = settings.output_topic is not None
        self._protected, self._blocks = Protected(settings.protect), PastBlocks()
        self._in_force = open_in_force(settings)
        self._judge, self._proxies = Judge(), ProxyCheck(self.parser)

    @property
    def lookup(self) -> Lookup:
        return self._in_force.snapshot.lookup

    @property
    def rules_warning(self) -> str | None:
        """Why the newest rules file is not in force, if it is not."""
        return self._in_force.snapshot.warning

    @property
    def proxy_warning(self) -> str | None:
        """Why the clients of the last sample look like proxies, if they do."""
        return self._proxies.warning.text

    def close(self) -> None:
        self.lookup.close()

    def keep_windows_apart(self) -> None:
        """For a scan that must not touch the job's. Call it before the first batch."""
        self._judge = Judge(is_apart=True)

    def refresh(self) -> None:
        """Take up changed rules, lists and geo databases. Call it between batches."""
        self._geo.refresh()
        self._in_force.refresh()

    def begin(self, writer: Committer, is_live: bool = False) -> Batch:
        rules, now = self._in_force.snapshot, time.time_ns() // 1000
        detector = Detector(
            self.parser,
            rules.thresholds,
            writer.next_number,
            now,
            self._keeps_requests,
            self._protected,
        )
        blocks = self._blocks.current(writer, rules.thresholds)
        known = Reference(rules.lookup, rules.tags, self._geo.geo, blocks)
        return Batch(detector, known, writer.new_staging(), self._alerting, is_live)

    def has_due_requests(self, writer: Committer, is_live: bool = False) -> bool:
        """Whether requests have waited long enough, given that nothing is left to read."""
        live_at = time.time_ns() // 1000 if is_live else None
        return self._judge.is_due(writer, self._in_force.snapshot.thresholds, live_at)

    def commit(
        self,
        writer: Committer,
        batch: Batch,
        staged: Staged,
        kind: str,
        state: State,
        behind: Collection[SourcePartition],
        workers: Workers,
    ) -> Counts:
        """Commit a staged batch. `behind` are the source partitions that have more to come."""
        storage, is_scan = writer.storage, kind == "scan"
        judged = Judgement(self._judge.index(state))  # a scan leaves those of rules that it lacks
        if batch.detector.thresholds:
            judged = self._judge.judge(writer, batch, staged, behind, is_scan, workers)
        elif not is_scan and writer.state.windows:
            judged = Judgement(None, deletes=self._judge.stored_files(storage))
        staged, state = {**staged, **judged.staged}, self._judge.with_index(state, judged.windows)

        files = list(_files(staged, "rows"))
        lost = (f.partition.hour for f in files if f.partition.table == layout.RAW)
        state = coverage.with_coverage(storage, state, () if self._keeps_requests else lost)
        versions = {f"list:{info.name}": info.version for info in batch.known.lookup.lists()}
        self._proxies.look_at(storage, staged)
        counts = staging.counts_of(staged)
        writer.add_rows(
            kind,
            state,
            files,
            counts,
            moves=[*judged.moves, *_to_outbox(staged, writer.next_number)],
            deletes=judged.deletes,
            versions={"lookup": batch.known.lookup.version(), **versions},
        )
        _warn_of_unread_lines(counts, staged)
        return counts


def _files(staged: Staged, role: str) -> Iterator[StagedFile]:
    for path, label in staged.items():
        if label.role == role and label.partition:
            yield StagedFile(path, label.partition, label.rows)


def _to_outbox(staged: Staged, number: int) -> Iterator[Move]:
    for file in _files(staged, "alerts"):
        outbox = f"{layout.OUTBOX}/{number}-{file.partition.home}"
        yield Move(file.path, f"{outbox}/{layout.file_name(number, file.rows)}")


def _warn_of_unread_lines(counts: Counts, staged: Staged) -> None:
    samples = {kind: text for label in staged.values() for kind, text in label.samples.items()}
    for kind, (share, loss, effect) in _FLAWS.items():
        count = getattr(counts, kind)
        if count > share * counts.records and kind in samples:
            log.warning(
                "no %s could be read in %s of %s records, such as %s; %s set log.format to the"
                " server's own format string",
                *(loss, f"{count:,}", f"{counts.records:,}", samples[kind], effect),
            )
