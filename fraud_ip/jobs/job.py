"""What `stream` and `run` do around the loop: upkeep, reports, deadlines and retries.

Every transient error gets one cure: wait, finish the newest commit, and resume the source there.
"""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from fraud_ip.base.values import brief_duration
from fraud_ip.errors import FraudIpError, UnavailableError
from fraud_ip.infra.runners import Runner
from fraud_ip.jobs.backoff import Backoff
from fraud_ip.jobs.progress import Progress
from fraud_ip.jobs.watchdog import deadline
from fraud_ip.pipeline.forwarding import ScanJudge
from fraud_ip.pipeline.intake import Intake
from fraud_ip.pipeline.judging import Judge
from fraud_ip.pipeline.loop import Chores, Loop
from fraud_ip.pipeline.scan_windows import join_scan_windows
from fraud_ip.settings import Settings
from fraud_ip.sources import JobSource, SourceChangedError
from fraud_ip.tables.log.writer import Writer
from fraud_ip.tables.upkeep.merging import Merger
from fraud_ip.tables.upkeep.schedule import open_upkeep

log = logging.getLogger(__name__)

S = TypeVar("S", bound=JobSource)


@dataclass
class Job(Chores, Generic[S]):
    """A subclass gives it its runners, in `_start`."""

    #: Whether its commits are so many and small that open hours are merged too.
    IS_TIDY = False

    _settings: Settings
    _stop: threading.Event
    _intake: Intake
    _source: S
    _writer: Writer
    _progress: Progress

    def __post_init__(self) -> None:
        settings = self._settings
        self._progress.interval = settings.batch_interval
        self._writer.on_erasure.append(self._intake.proxies.forget)
        self._resume()
        self._runner, self._judge = self._start(), Judge(settings)
        self._loop = Loop(self._intake, self._judge, self._writer)
        self._alerts = None
        if settings.output_topic:
            from fraud_ip.pipeline.alerts import Alerts  # only now is Spark needed

            self._alerts = Alerts(settings, settings.output_topic, self._writer)
        self._backoff = Backoff(settings.retry_timeout)
        #: The number that the batch in hand would have, and when it began.
        self._unreported: tuple[int, float] | None = None

    def run(self) -> None:
        is_first = True
        while not self._stop.is_set():
            try:
                if not is_first:
                    self._recover()
                is_first, is_cold = False, is_first
                self._work(is_cold)
                return
            except SourceChangedError as change:
                log.info("%s", change)
            except Exception as error:
                if self._stop.is_set():  # the signal may have reached the JVM as well
                    log.info("the work in hand is left to the next start")
                    return
                self._check_alive()
                if not isinstance(error, UnavailableError | OSError):
                    raise
                self._wait_out(error)

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        self._unreported = (self._writer.next_number, time.monotonic())
        with self._deadline():
            yield

    def after_batch(self) -> None:
        self._between_batches()
        self._backoff.reset()
        self._progress.succeeded()

    def while_waiting(self) -> None:
        self._upkeep.read_inbox()

    def _start(self) -> Runner:
        raise NotImplementedError

    def _merger(self) -> Merger | None:
        return None

    def _begin(self, is_cold: bool) -> None:
        """Before the source's first batch."""

    def _check_alive(self) -> None:
        """After an error: raise the true cause, if the runner has gone."""

    def _cancel(self) -> None:
        """From another thread: make the batch in hand fail."""

    def _work(self, is_cold: bool) -> None:
        judge = ScanJudge(self._intake, self._judge, self._runner, self._source.is_live)
        with open_upkeep(
            self._settings, self._writer, self._merger(), judge, is_tidy=self.IS_TIDY
        ) as self._upkeep:
            join_scan_windows(self._writer)
            with self.turn():
                self._begin(is_cold)
                self._between_batches()
            self._loop.run(self._source, self._runner, self)

    def _wait_out(self, error: Exception) -> None:
        self._progress.failed(error)
        pause = self._backoff.pause()
        if pause is None:
            patience = brief_duration(self._settings.retry_timeout)
            raise FraudIpError(f"{error} (gave up after retry.timeout, {patience})") from error
        log.warning("%s; trying again in %.0f s", error, pause)
        self._stop.wait(pause)

    def _recover(self) -> None:
        with self._deadline():
            self._writer.recover()
            self._report_batch()
            self._resume()

    def _resume(self) -> None:
        gaps = tuple(self._writer.state.gaps)
        self._source.resume()
        if tuple(self._writer.state.gaps) != gaps:
            self._progress.last_gap = time.time()

    def _report_batch(self) -> None:
        """Count the last batch if it was committed, which a fault may have left in doubt."""
        if self._unreported:
            (number, started), self._unreported = self._unreported, None
            if (commit := self._writer.head) and (commit.number, commit.kind) == (number, "batch"):
                self._progress.committed(commit, self._source.last_lag, time.monotonic() - started)

    def _between_batches(self) -> None:
        intake = self._intake
        self._report_batch()
        if self._alerts:
            self._alerts.send()
        self._upkeep.step()
        join_scan_windows(self._writer)
        lag, lists = self._source.lag(), intake.lookup.lists()
        self._progress.observed(self._writer.state, lag, lists, intake.rules_warning)
        self._progress.proxy_warning = intake.proxies.warning.text

    def _deadline(self) -> contextlib.AbstractContextManager[None]:
        return deadline(self._settings.batch_timeout, self._stop, self._cancel)
