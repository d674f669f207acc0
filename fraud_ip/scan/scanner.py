"""Runs the detector over files on all cores, and commits a few blocks at a time."""

import contextlib
import itertools
import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from fraud_ip.base.arrays import constant
from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.ingest import staging
from fraud_ip.ingest.intake import Intake
from fraud_ip.ingest.judging import Batch, Workers
from fraud_ip.ingest.notifier import notifying
from fraud_ip.ingest.staging import Label, Staged
from fraud_ip.logs.files.stream import DamagedLogError, open_log
from fraud_ip.scan.blocks import Block, new_blocks
from fraud_ip.scan.known import Known
from fraud_ip.scan.local_lines import LocalLines
from fraud_ip.settings import Settings
from fraud_ip.warehouse import layered, parquet
from fraud_ip.warehouse.commit import Counts, State
from fraud_ip.warehouse.inbox_writer import InboxWriter, commit_overrides, open_committer
from fraud_ip.warehouse.writer import Writer

_THREADS = min(os.cpu_count() or 1, 8)
_BLOCKS_A_COMMIT = 16 * _THREADS
_LINES_A_SLICE = 25_000  # small enough for the processor's cache
_FILES_TO_COME = ("", 0)
#: The job takes no records while it publishes a scan's files, so it gets few at a time.
_FILES_A_CHANGE, _SHARE_OF_A_BLOCK = 100, 0.25


def scan_files(settings: Settings, files: Sequence[str | Path]) -> Counts:
    """Add the files' new lines to the tables, and count them."""
    if isinstance(files, str):
        raise UsageError(f"scan_files takes a list of files, such as [{files!r}]")
    return scan(settings, list(map(Path, files)), threading.Event())


def scan(
    settings: Settings,
    paths: Sequence[Path],
    stop: threading.Event,
    progress: Callable[[Path, int], None] = lambda path, size: None,
) -> Counts:
    """The same, until `stop` is set. `progress` hears how many bytes of each file are read."""
    for path in paths:  # a bad name should not come to light after an hour's work
        with open_log(path, keep_hole=True):  # which spares unpacking it
            pass
    with (
        contextlib.closing(Intake(settings)) as intake,
        open_committer(settings, "scan", stop) as writer,
        _alerting(settings, intake, writer) as send_alerts,
        ThreadPoolExecutor(_THREADS, "scan") as threads,
    ):
        if isinstance(writer, InboxWriter) or writer.state.scan_windows:  # so that it can resume
            intake.keep_windows_apart()
        stored = LocalLines(writer, intake.parser)
        known = Known(writer.state.files)
        scanner = _Scanner(intake, writer, known, stored, threads, stop, time.time_ns() // 1000)
        for index, path in enumerate(paths):
            more_files = index + 1 < len(paths)
            for size in scanner.scan(path, [_FILES_TO_COME] * more_files):
                progress(path, size)
            send_alerts()
        if intake.has_waiting_requests(writer):  # the last file had no new lines
            scanner.commit(intake.begin(writer), {}, writer.state, ())
            send_alerts()
    return scanner.counts


@contextlib.contextmanager
def _alerting(
    settings: Settings, intake: Intake, writer: Writer | InboxWriter
) -> Iterator[Callable[[], None]]:
    """Gives what sends the alerts of the commits so far. Beside the job, the job sends them."""
    if isinstance(writer, InboxWriter):
        yield lambda: None
        return
    with notifying(settings, writer.storage, lambda: intake.lookup):
        if settings.output_topic is None:
            yield lambda: None
            return
        from fraud_ip.ingest.alerts import Alerts  # only now is Spark needed

        yield Alerts(settings, settings.output_topic, writer).send


@dataclass
class _Scanner:
    _intake: Intake
    _writer: Writer | InboxWriter
    _known: Known
    _stored: LocalLines
    _threads: ThreadPoolExecutor
    _stop: threading.Event
    _started: int
    counts: Counts = Counts()

    def scan(self, path: Path, behind: Sequence[tuple[str, int]]) -> Iterator[int]:
        """Scan one file, and tell how many of its bytes are read as it goes."""
        damage: list[DamagedLogError] = []
        is_sent = isinstance(self._writer, InboxWriter)
        share, most_files = (_SHARE_OF_A_BLOCK, _FILES_A_CHANGE) if is_sent else (1, math.inf)
        blocks = new_blocks(path, self._known, self._stored, share)
        blocks = _until_damage(blocks, damage)
        following = next(blocks, None)
        while following and not self._stop.is_set():
            self._intake.refresh()
            batch = self._intake.begin(self._writer)
            running: deque[Future[Staged]] = deque()
            staged: dict[str, Label] = {}
            for block in itertools.chain([following], itertools.islice(blocks, _BLOCKS_A_COMMIT)):
                running.append(self._threads.submit(self._stage, batch, block))
                if len(running) > _THREADS:
                    staged |= running.popleft().result()
                yield block.progress
                if self._stop.is_set() or len(staged) >= most_files:
                    break
            for future in running:
                staged |= future.result()
            following = next(blocks, None)
            state = self._writer.state
            files = layered.updated(state.files, {block.source_id: block.position})
            self._known.note(block.source_id, block.position)
            unfinished = [(block.source_id, 0)] if following else []
            self.commit(batch, staged, replace(state, files=files), [*behind, *unfinished])
        if following:
            raise FraudIpError(f"stopped in {path}; scan it again to go on from there")
        if damage:
            raise damage[0]

    def commit(
        self, batch: Batch, staged: Staged, state: State, behind: Sequence[tuple[str, int]]
    ) -> None:
        workers = Workers(_THREADS, self._threads.map)
        self.counts += self._intake.commit(
            self._writer, batch, staged, "scan", state, behind, workers
        )
        commit_overrides(self._writer)

    def _stage(self, batch: Batch, block: Block) -> Staged:
        detections = batch.detector.run(batch.known, self._messages(block))
        files = staging.encode(detections, batch.alerting)
        return staging.write(self._writer.storage, batch.folder, files)

    def _messages(self, block: Block) -> Iterator[pa.RecordBatch]:
        lines = block.lines()
        headers = block.headers(lines)
        for start in range(0, len(lines), _LINES_A_SLICE):
            values = lines.slice(start, _LINES_A_SLICE)
            count = len(values)
            yield pa.record_batch(
                {
                    "value": values,
                    "context": headers.slice(start, count),
                    "received_at": pa.array(np.full(count, self._started), parquet.TIMESTAMP),
                    "source": constant(block.position.name, count),
                    "source_id": constant(block.source_id, count),
                    "source_partition": np.zeros(count, np.int32),
                    "source_offset": np.arange(count) + (block.first_line + start),
                }
            )


def _until_damage(blocks: Iterator[Block], damage: list[DamagedLogError]) -> Iterator[Block]:
    """The readable blocks, so that they are committed before the damage is reported."""
    try:
        yield from blocks
    except DamagedLogError as error:
        damage.append(error)
