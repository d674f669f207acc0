"""`run`: the loop over followed files, on this process's threads."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa

from fraud_ip.base.pacer import Pacer
from fraud_ip.enforce.notifications.notifier import notifying
from fraud_ip.infra.runners import Runner
from fraud_ip.infra.runners.threads import THREADS, ThreadRunner
from fraud_ip.jobs.job import Job
from fraud_ip.jobs.metrics import serve_metrics
from fraud_ip.jobs.progress import Progress
from fraud_ip.pipeline.intake import Intake
from fraud_ip.settings import Settings
from fraud_ip.sources.files.followed import FollowedFiles
from fraud_ip.tables.layout import ERASURES, OVERRIDES
from fraud_ip.tables.opening import open_writer

log = logging.getLogger(__name__)

#: How often the allocator gives back what a backlog or a page took.
_RELEASE_SECONDS = 30

#: Runs the batches until it is stopped, and wakes some threads when decisions may have changed.
Following = Callable[[Sequence[Pacer]], None]


@contextlib.contextmanager
def open_run(
    settings: Settings, patterns: Sequence[str], stop: threading.Event, progress: Progress
) -> Iterator[Following]:
    """Inside the block the tables are there, and this process is their writer."""
    with (
        contextlib.closing(Intake(settings)) as intake,
        open_writer(settings, "run", stop, progress.status) as writer,
        serve_metrics(settings, progress),
        contextlib.closing(FollowedFiles(writer, intake.parser, stop, patterns)) as source,
        notifying(settings, writer, lambda: intake.lookup),
    ):
        yield _Job(settings, stop, intake, source, writer, progress).follow
    log.info("stopped after %s", progress.this_run)


class _Job(Job[FollowedFiles]):
    IS_TIDY = True
    _released = 0.0

    def follow(self, pacers: Sequence[Pacer]) -> None:
        self._pacers, self._decisive = pacers, self._decisive_rows()
        self.run()

    def _start(self) -> Runner:
        return ThreadRunner(self._writer.storage, THREADS)

    def _between_batches(self) -> None:
        self._tell_news()  # first, since upkeep may take a while
        super()._between_batches()
        self._tell_news()
        if not self._source.lag() and time.monotonic() - self._released > _RELEASE_SECONDS:
            self._released = time.monotonic()
            pa.default_memory_pool().release_unused()

    def _tell_news(self) -> None:
        if (rows := self._decisive_rows()) != self._decisive:
            self._decisive = rows
            for pacer in self._pacers:
                pacer.wake()

    def _decisive_rows(self) -> object:
        state = self._writer.state
        return (
            state.totals.offenders,
            state.totals.fraud,
            state.rows.get(OVERRIDES),
            state.rows.get(ERASURES),
        )
