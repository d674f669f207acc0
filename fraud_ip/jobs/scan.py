"""Scans files. Those of this machine are read on all its cores, a few blocks for each commit."""

import contextlib
import itertools
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from fraud_ip.enforce.notifications.notifier import notifying
from fraud_ip.errors import FraudIpError, UnavailableError, UsageError
from fraud_ip.pipeline.intake import Intake
from fraud_ip.pipeline.judging import Workers
from fraud_ip.pipeline.staging import Label, Staged
from fraud_ip.settings import Settings
from fraud_ip.sources.files.blocks import Block, new_blocks
from fraud_ip.sources.files.content.stream import DamagedLogError, open_log
from fraud_ip.sources.files.copies.local_lines import LocalLines
from fraud_ip.sources.files.inputs import Input, RemoteFile, find_inputs
from fraud_ip.sources.files.session import FILES_TO_COME, Session, stopped_in
from fraud_ip.tables.inbox.sender import InboxWriter, open_committer
from fraud_ip.tables.log.commit import Counts
from fraud_ip.tables.log.writer import Writer

_THREADS = min(os.cpu_count() or 1, 8)
_BLOCKS_A_COMMIT = 16 * _THREADS
#: The job takes no records while it publishes a scan's files, so it gets few at a time.
_FILES_A_CHANGE, _SHARE_OF_A_BLOCK = 100, 0.25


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
        _alerting(settings, intake, writer) as send_alerts,
        ThreadPoolExecutor(_THREADS, "scan") as threads,
    ):
        if isinstance(writer, InboxWriter) or writer.state.scan_windows:  # so that it can resume
            intake.keep_windows_apart()
        session = Session(intake, writer, stop, progress, send_alerts, left_line)
        left, remote = len(files), None
        for _, run in itertools.groupby(files, type):
            own = list(run)
            left -= len(own)
            if paths := [file for file in own if isinstance(file, Path)]:
                _LocalScanner(session, threads).scan(paths, more_follow=left > 0)
                continue
            from fraud_ip.sources.files.remote.scanner import (
                RemoteScanner,  # only now is Spark needed
            )

            remote = remote or RemoteScanner(settings, session)
            remote.scan([file for file in own if isinstance(file, RemoteFile)], left > 0)
        session.finish(remote.workers() if remote else Workers(_THREADS, threads.map))
    return session.counts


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
        from fraud_ip.pipeline.alerts import Alerts  # only now is Spark needed

        yield Alerts(settings, settings.output_topic, writer).send


class _LocalScanner:
    def __init__(self, session: Session, threads: ThreadPoolExecutor) -> None:
        self._session, self._threads = session, threads
        self._stored = LocalLines(session.writer, session.intake.parser)

    def scan(self, paths: Sequence[Path], more_follow: bool) -> None:
        for number, path in enumerate(paths, 1):
            self._scan(path, [FILES_TO_COME] * (more_follow or number < len(paths)))
            self._session.send_alerts()

    def _scan(self, path: Path, behind: Sequence[tuple[str, int]]) -> None:
        session = self._session
        is_sent = session.is_beside_the_job
        share, most_files = (_SHARE_OF_A_BLOCK, _FILES_A_CHANGE) if is_sent else (1, math.inf)
        blocks = _until_damage(new_blocks(path, session, self._stored, share), session.failures)
        following = next(blocks, None)
        while following and not session.stop.is_set():
            batch = session.begin()
            running: deque[Future[Staged]] = deque()
            staged: dict[str, Label] = {}
            for block in itertools.chain([following], itertools.islice(blocks, _BLOCKS_A_COMMIT)):
                running.append(self._threads.submit(session.stage, batch, block.lines))
                if len(running) > _THREADS:
                    staged |= running.popleft().result()
                session.progress(path, block.progress)
                if session.stop.is_set() or len(staged) >= most_files:
                    break
            for future in running:
                staged |= future.result()
            following, source_id = next(blocks, None), block.lines.source_id
            unread = [*behind, (source_id, 0)] if following else behind
            workers = Workers(_THREADS, self._threads.map)
            session.commit(batch, staged, {source_id: block.position}, unread, workers)
            session.known.note(source_id, block.position)
        if following:
            raise stopped_in(path)


def _until_damage(blocks: Iterator[Block], damage: list[FraudIpError]) -> Iterator[Block]:
    """The readable blocks. Damage is noted, and reported when the scan ends."""
    try:
        yield from blocks
    except UnavailableError:  # no fault of the file's
        raise
    except FraudIpError as error:
        damage.append(error)
