"""The job's loop.

The DStream says how far to read, and a batch always starts where the newest commit ended, so no
failure can make it skip or repeat. Every transient error gets one cure: end the stream, wait,
finish the newest commit, and start a new stream from there. New partitions come in the same way.
"""

import contextlib
import logging
import threading
import time
from dataclasses import dataclass, replace

from fraud_ip.base.ongoing_warning import OngoingWarning
from fraud_ip.base.values import brief_duration
from fraud_ip.enforce.notifications.notifier import notifying
from fraud_ip.errors import FraudIpError, UnavailableError
from fraud_ip.infra.jvm import gateway
from fraud_ip.infra.jvm.session import cancel_jobs, load_kafka_connectors, spark_session
from fraud_ip.infra.kafka.cluster import Cluster, Offsets, Ranges
from fraud_ip.jobs.backoff import Backoff
from fraud_ip.jobs.metrics import serve_metrics
from fraud_ip.jobs.progress import Progress
from fraud_ip.jobs.watchdog import deadline
from fraud_ip.pipeline.alerts import Alerts
from fraud_ip.pipeline.intake import Intake
from fraud_ip.settings import Settings
from fraud_ip.sources.kafka import positions
from fraud_ip.sources.kafka.dstream import DirectStream, Tick
from fraud_ip.sources.kafka.positions import Topics
from fraud_ip.sources.kafka.stager import Stager
from fraud_ip.tables import coverage
from fraud_ip.tables.log.opening import open_writer
from fraud_ip.tables.log.writer import Writer
from fraud_ip.tables.upkeep.merge_on_spark import open_spark_merger
from fraud_ip.tables.upkeep.schedule import Upkeep, open_upkeep

log = logging.getLogger(__name__)
_MERGING_SHARE = 0.25  # of the cores; the rest are always free for batches


class _TopicsChangedError(Exception):
    """A topic has gained partitions, or is no longer the same topic."""


def run_stream(
    settings: Settings, stop: threading.Event, progress: Progress, *, until_caught_up: bool = False
) -> None:
    """Run until `stop` is set, or until all that Kafka held at the start is committed."""
    with contextlib.closing(Intake(settings)) as intake, Cluster(settings) as cluster:
        cluster.describe(settings.topics)  # before the JVM starts: a wrong address fails at once
        with (
            open_writer(settings, "stream", stop, progress.status) as writer,
            serve_metrics(settings, progress),
            notifying(settings, writer.storage, lambda: intake.lookup),
        ):
            _warn_of_settings(settings)
            _Job(settings, stop, intake, cluster, writer, progress).run(until_caught_up)
    log.info("stopped after %s", progress.this_run)


def _warn_of_settings(settings: Settings) -> None:
    for topic in sorted(settings.topic_formats.keys() - settings.topics):
        log.warning("log.format.%s has no effect, since topic does not name %s", topic, topic)
    if settings.requests_enabled:
        coverage.warn_if_lacking(settings)


@dataclass
class _Job:
    _settings: Settings
    _stop: threading.Event
    _intake: Intake
    _cluster: Cluster
    _writer: Writer
    _progress: Progress

    def __post_init__(self) -> None:
        settings, writer = self._settings, self._writer
        self._topics = self._resume()
        self._spark = spark_session(settings)
        load_kafka_connectors(self._spark)
        self._stager = Stager(self._spark, settings, writer.storage, self._topics)
        topic = settings.output_topic
        self._alerts = Alerts(settings, topic, writer) if topic else None
        self._backoff = Backoff(settings.retry_timeout)
        self._goal: Offsets | None = None
        self._worked = time.monotonic()
        self._unreported: tuple[int, int, float] | None = None
        self._mirrored: Offsets = {}
        self._mirror_error = OngoingWarning()

    def run(self, until_caught_up: bool) -> None:
        if until_caught_up:
            self._goal = self._cluster.latest(self._offsets())
        is_first = True
        while not self._stop.is_set():
            try:
                if not is_first:
                    self._recover()
                is_first = False
                self._stream()
                return
            except _TopicsChangedError:
                log.info("the topics have changed; starting a new stream")
            except Exception as error:
                if self._stop.is_set():  # the signal may have reached the JVM as well
                    log.info("the work in hand is left to the next start")
                    return
                gateway.check_alive()  # without it, PySpark raises errors of any kind
                if not isinstance(error, UnavailableError | OSError):
                    raise
                self._wait_out(error)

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
            self._topics = self._resume()
            self._stager.reconnect(self._topics)
            if self._goal is not None:  # the topics may be others now
                self._goal = self._cluster.latest(self._offsets())

    def _resume(self) -> Topics:
        topics, state = positions.resume(self._settings, self._cluster, self._writer.state)
        self._cluster_id = self._cluster.id()
        if tuple(state.gaps) != tuple(self._writer.state.gaps):
            self._progress.last_gap = time.time()
        if state != self._writer.state:
            self._writer.commit("start", state)
        return topics

    def _stream(self) -> None:
        with (
            open_spark_merger(self._spark, self._writer.storage, _MERGING_SHARE) as merger,
            open_upkeep(self._settings, self._writer, merger) as upkeep,
        ):
            with self._deadline():
                self._warm_up()
                self._judge_waiting()
                self._between_batches(upkeep)
            if self._is_caught_up():
                return
            with DirectStream(self._spark, self._settings, self._offsets()) as stream:
                log.info("reading %s into %s", ", ".join(self._topics), self._writer.storage.url())
                for tick in stream.ticks(self._stop):
                    if tick is None:
                        with self._deadline():
                            upkeep.read_inbox()
                        continue
                    self._work_through(tick, upkeep)
                    if self._is_caught_up():
                        return

    def _warm_up(self) -> None:
        """A first batch takes seconds longer than the others. Spend them while nothing waits."""
        if self._goal is None and not self._stager.is_warm and not self._lag(self._offsets()):
            self._stager.warm_up(self._intake.begin(self._writer))
            self._writer.discard_staging()

    def _work_through(self, tick: Tick, upkeep: Upkeep) -> None:
        """Commit up to a tick's offsets.

        Late ticks are passed over, so that a slow batch is followed by a large one and not by a
        queue of small ones. Should only late ones come, Kafka is asked how far to read.
        """
        has_just_worked = time.monotonic() - self._worked < max(self._settings.batch_interval, 1)
        if tick.is_late and has_just_worked:
            return
        until = tick.until or self._cluster.latest(self._offsets())
        while not (self._stop.is_set() or self._is_caught_up()):
            ranges = positions.next_ranges(self._offsets(), until, self._settings.batch_max_records)
            with self._deadline():
                self._intake.refresh()
                if ranges:
                    self._batch(ranges)
                else:
                    self._check_topics()
                    self._judge_waiting()
                self._between_batches(upkeep)
            self._backoff.reset()
            self._progress.succeeded()
            self._worked = time.monotonic()
            if not positions.backlog(self._offsets(), until):
                return

    def _judge_waiting(self) -> None:
        """On a quiet topic, no record comes to end a request's wait."""
        is_due = self._intake.has_due_requests(self._writer, is_live=self._goal is None)
        if is_due and not self._lag(self._offsets()):
            self._batch({})

    def _batch(self, ranges: Ranges) -> None:
        started = time.monotonic()
        batch = self._intake.begin(self._writer, is_live=self._goal is None)
        staged = self._stager.stage(batch, ranges) if ranges else {}
        self._check_topics()  # after reading, so the records are surely those of this topic id
        state = positions.advanced(self._writer.state, self._topics, ranges)
        state = replace(state, last_intake=self._writer.clock())
        lag = self._lag(positions.offsets(state, self._topics))
        behind = [(self._topics[name].id, number) for name, number in lag]
        self._unreported = (self._writer.next_number, sum(lag.values()), started)
        workers = self._stager.workers()
        self._intake.commit(self._writer, batch, staged, "batch", state, behind, workers)
        self._report_batch()

    def _report_batch(self) -> None:
        """Count the last batch if it was committed, which a fault may have left in doubt."""
        if self._unreported:
            (number, lag, started), self._unreported = self._unreported, None
            if (commit := self._writer.head) and commit.number == number:
                self._progress.committed(commit, lag, time.monotonic() - started)

    def _between_batches(self, upkeep: Upkeep) -> None:
        if self._alerts:
            self._alerts.send()
        upkeep.step()
        self._mirror_offsets()
        lag = sum(self._lag(self._offsets()).values())
        lists, rules_warning = self._intake.lookup.lists(), self._intake.rules_warning
        self._progress.observed(self._writer.state, lag, lists, rules_warning)
        self._progress.proxy_warning = self._intake.proxy_warning

    def _mirror_offsets(self) -> None:
        """Copy the offsets to `group.id`. That is for lag monitors only, so it may fail."""
        if (offsets := self._offsets()) != self._mirrored:
            try:
                self._cluster.commit_group(self._settings.group_id, offsets)
                self._mirrored = offsets
                self._mirror_error.set(None)
            except FraudIpError as error:
                self._mirror_error.set(f"lag monitors will not see this job: {error}")

    def _check_topics(self) -> None:
        present = self._cluster.describe(self._topics)
        if positions.identify(self._writer.state, self._cluster_id, present) != self._topics:
            raise _TopicsChangedError

    def _offsets(self) -> Offsets:
        return positions.offsets(self._writer.state, self._topics)

    def _lag(self, offsets: Offsets) -> Offsets:
        return positions.backlog(offsets, self._cluster.latest(offsets))

    def _is_caught_up(self) -> bool:
        if self._goal is None:
            return False
        return all(at >= self._goal.get(key, 0) for key, at in self._offsets().items())

    def _deadline(self) -> contextlib.AbstractContextManager[None]:
        return deadline(self._settings.batch_timeout, self._stop, lambda: cancel_jobs(self._spark))
