"""`scan`: the loop over files, on this machine's cores or, for those on HDFS, on Spark."""

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fraud_ip.enforce.notifications.notifier import notifying
from fraud_ip.errors import UsageError
from fraud_ip.infra.runners import Runner
from fraud_ip.infra.runners.threads import THREADS, ThreadRunner
from fraud_ip.pipeline.forwarding import Forwarder, ScanJudge
from fraud_ip.pipeline.intake import Intake
from fraud_ip.pipeline.judging import Judge
from fraud_ip.pipeline.loop import Chores, Loop
from fraud_ip.pipeline.scan_windows import join_scan_windows
from fraud_ip.settings import Settings
from fraud_ip.sources import Source
from fraud_ip.sources.files.content.stream import DamagedLogError, open_log
from fraud_ip.sources.files.inputs import BucketObject, Input, RemoteFile, find_inputs
from fraud_ip.sources.files.local import LocalFiles
from fraud_ip.sources.files.objects import BucketObjects
from fraud_ip.sources.files.scan import FILES_TO_COME, Scan
from fraud_ip.tables.inbox.changes import ConflictError
from fraud_ip.tables.inbox.receiver import InboxReader
from fraud_ip.tables.inbox.sender import open_committer
from fraud_ip.tables.log.commit import Counts
from fraud_ip.tables.log.writer import Writer

_TRIES = 5


def scan_files(settings: Settings, files: Sequence[str | Path]) -> Counts:
    """Add the new lines of files, and of those in folders, to the tables, and count them."""
    if isinstance(files, str):
        raise UsageError(f"scan_files takes a list of files, such as [{files!r}]")
    return scan(settings, find_inputs(settings, files), threading.Event())


def scan(
    settings: Settings,
    files: Sequence[Input],
    stop: threading.Event,
    progress: Callable[[Input, int], None] = lambda file, size: None,
    left_line: Callable[[], None] = lambda: None,
) -> Counts:
    """The same, until `stop` is set. `progress` hears how many bytes of each file are read, and
    `left_line` of each half-written line that is left for a later scan.
    """
    for file in files:  # a bad name should not come to light after an hour's work
        if isinstance(file, Path):
            with contextlib.suppress(DamagedLogError), open_log(file, keep_hole=True):
                pass  # keeping the hole spares unpacking it
    with (
        contextlib.closing(Intake(settings)) as intake,
        open_committer(settings, "scan", stop) as writer,
        contextlib.ExitStack() as stack,
    ):
        chores: Chores
        if isinstance(writer, Writer):
            stack.enter_context(notifying(settings, writer, lambda: intake.lookup))
            join_scan_windows(writer)
            loop, chores = Loop(intake, Judge(settings), writer), _WritersChores(settings, writer)
        else:
            writer.judge = ScanJudge(intake, Judge(settings), ThreadRunner(writer.storage, THREADS))
            loop, chores = Loop(intake, Forwarder(writer), writer), Chores()
        own = Scan(writer, intake.parser, stop, progress, left_line)
        for tries_left in reversed(range(_TRIES)):
            try:
                for source, runner in _sources(settings, own, files):
                    loop.run(source, runner, chores)
                break
            except ConflictError:  # the job has stored some of the same lines
                if isinstance(writer, Writer) or not tries_left:
                    raise
                writer.catch_up()
                own = replace(own, failures=[])
        counts = loop.counts + Counts(
            offenders=0 if isinstance(writer, Writer) else writer.offenders
        )
        if own.failures:
            stored = [f"All else was scanned: {counts}"] * bool(counts.records)
            raise type(own.failures[0])("\n".join([*map(str, own.failures), *stored]))
    return counts


def _sources(
    settings: Settings, scan: Scan, files: Sequence[Input]
) -> Iterator[tuple[Source, Runner]]:
    """For each run of files that lie in one kind of place."""
    runs, storage = [list(run) for _, run in itertools.groupby(files, type)], scan.writer.storage
    for run in runs:
        behind = [FILES_TO_COME] * (run is not runs[-1])
        if remote := [file for file in run if isinstance(file, RemoteFile)]:
            from fraud_ip.infra.runners.spark import SparkRunner  # only now is Spark needed
            from fraud_ip.sources.files.remote.reading import PieceReader
            from fraud_ip.sources.files.remote.source import RemoteFiles

            runner = SparkRunner(settings, storage)
            yield RemoteFiles(scan, PieceReader(runner), remote, behind), runner
        elif objects := [file for file in run if isinstance(file, BucketObject)]:
            yield BucketObjects(scan, objects, behind), ThreadRunner(storage, THREADS)
        else:
            paths = [file for file in run if isinstance(file, Path)]
            yield LocalFiles(scan, paths, behind), ThreadRunner(storage, THREADS)


class _WritersChores(Chores):
    def __init__(self, settings: Settings, writer: Writer) -> None:
        self._inbox, self._alerts = InboxReader(writer), None
        if settings.output_topic:
            from fraud_ip.pipeline.alerts import Alerts  # only now is Spark needed

            self._alerts = Alerts(settings, settings.output_topic, writer)

    def after_batch(self) -> None:
        self._inbox.commit_overrides()  # a pardon should not wait for a long scan
        if self._alerts:
            self._alerts.send()
