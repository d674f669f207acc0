"""What one scan keeps from its first file to its last, wherever they are read."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from fraud_ip.errors import FraudIpError
from fraud_ip.pipeline import staging
from fraud_ip.pipeline.intake import Intake
from fraud_ip.pipeline.judging import Batch, Workers
from fraud_ip.pipeline.staging import Staged
from fraud_ip.rules.engine.clocks import SourcePartition
from fraud_ip.sources.files.content.last_line import Ending
from fraud_ip.sources.files.inputs import Input
from fraud_ip.sources.files.known import Known
from fraud_ip.sources.files.last_lines import Amendment, say_left
from fraud_ip.sources.files.lines import Lines
from fraud_ip.tables.inbox.sender import InboxWriter, commit_overrides
from fraud_ip.tables.log import layered
from fraud_ip.tables.log.commit import Counts, FilePosition
from fraud_ip.tables.log.writer import Writer

#: Among the sources that have more to come, it stands for the files that are not yet open.
FILES_TO_COME = ("", 0)


class Session:
    def __init__(
        self,
        intake: Intake,
        writer: Writer | InboxWriter,
        stop: threading.Event,
        progress: Callable[[Input, int], None],
        send_alerts: Callable[[], None],
        left_line: Callable[[], None],
    ) -> None:
        self.intake, self.writer, self.stop = intake, writer, stop
        self.progress, self.send_alerts = progress, send_alerts
        self.is_beside_the_job = isinstance(writer, InboxWriter)
        self.known = Known(writer.state.files)
        self.started = time.time_ns() // 1000
        self.counts, self._left_line = Counts(), left_line
        #: Why some files could not be read to their ends. They hold no other file back.
        self.failures: list[FraudIpError] = []

    def begin(self) -> Batch:
        self.intake.refresh()
        return self.intake.begin(self.writer)

    def stage(self, batch: Batch, lines: Lines) -> Staged:
        """In this process."""
        detections = batch.detector.run(batch.known, lines.messages(self.started))
        files = staging.encode(detections, batch.alerting)
        return staging.write(self.writer.storage, batch.folder, files)

    def amend(self, amendment: Amendment) -> None:
        """Store it, unless an earlier scan has. Call it between batches."""
        lines, position = amendment
        if lines.source_id not in self.writer.state.files:
            batch, positions = self.begin(), {lines.source_id: position}
            self.commit(batch, self.stage(batch, lines), positions, [FILES_TO_COME], Workers())

    def leave(self, name: str, ending: Ending) -> None:
        say_left(name, ending)
        self._left_line()

    def commit(
        self,
        batch: Batch,
        staged: Staged,
        positions: Mapping[str, FilePosition],
        behind: Sequence[SourcePartition],
        workers: Workers,
    ) -> None:
        state = self.writer.state
        state = replace(state, files=layered.updated(state.files, positions))
        self.counts += self.intake.commit(
            self.writer, batch, staged, "scan", state, behind, workers
        )
        commit_overrides(self.writer)

    def finish(self, workers: Workers) -> None:
        """Judge the requests that wait for more, if the last file had no new lines to end with.

        Then raise the failures, if there were any.
        """
        if self.intake.has_due_requests(self.writer):
            self.commit(self.intake.begin(self.writer), {}, {}, (), workers)
            self.send_alerts()
        if self.failures:
            stored = [f"All else was scanned: {self.counts}"] * bool(self.counts.records)
            raise type(self.failures[0])("\n".join([*map(str, self.failures), *stored]))


def stopped_in(file: Input) -> FraudIpError:
    return FraudIpError(f"stopped in {file}; scan it again to go on from there")
