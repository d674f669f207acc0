"""What one scan keeps from its first file to its last, wherever they are read."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from fraud_ip.errors import FraudIpError
from fraud_ip.ingest.intake import Intake
from fraud_ip.ingest.judging import Batch, Workers
from fraud_ip.ingest.staging import Staged
from fraud_ip.scan.inputs import Input
from fraud_ip.scan.known import Known
from fraud_ip.thresholds.clocks import SourcePartition
from fraud_ip.warehouse import layered
from fraud_ip.warehouse.commit import Counts, FilePosition
from fraud_ip.warehouse.inbox_writer import InboxWriter, commit_overrides
from fraud_ip.warehouse.writer import Writer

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
    ) -> None:
        self.intake, self.writer, self.stop = intake, writer, stop
        self.progress, self.send_alerts = progress, send_alerts
        self.is_beside_the_job = isinstance(writer, InboxWriter)
        self.known = Known(writer.state.files)
        self.started = time.time_ns() // 1000
        self.counts = Counts()

    def begin(self) -> Batch:
        self.intake.refresh()
        return self.intake.begin(self.writer)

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
        """Judge the requests that wait for more, since the last file had no new lines."""
        if self.intake.has_waiting_requests(self.writer):
            self.commit(self.intake.begin(self.writer), {}, {}, (), workers)
            self.send_alerts()


def stopped_in(file: Input) -> FraudIpError:
    return FraudIpError(f"stopped in {file}; scan it again to go on from there")
