"""The Spark Streaming job: the loop over Kafka's DStream, on Spark.

Every transient error gets one cure: end the stream, wait, finish the newest commit, and start a new
stream from there. New partitions come in the same way.
"""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

from fraud_ip.base.values import brief_duration
from fraud_ip.enforce.notifications.notifier import notifying
from fraud_ip.errors import FraudIpError, UnavailableError
from fraud_ip.infra.jvm import gateway
from fraud_ip.infra.jvm.session import cancel_jobs, load_kafka_connectors, spark_session
from fraud_ip.infra.kafka.cluster import Cluster
from fraud_ip.infra.runners.spark import SparkRunner
from fraud_ip.jobs.backoff import Backoff
from fraud_ip.jobs.metrics import serve_metrics
from fraud_ip.jobs.progress import Progress
from fraud_ip.jobs.watchdog import deadline
from fraud_ip.pipeline.alerts import Alerts
from fraud_ip.pipeline.intake import Intake
from fraud_ip.pipeline.judging import Judge
from fraud_ip.pipeline.loop import Chores, Loop
from fraud_ip.settings import Settings
from fraud_ip.sources.kafka.source import KafkaSource, TopicsChangedError
from fraud_ip.tables import coverage
from fraud_ip.tables.log.writer import Writer
from fraud_ip.tables.opening import open_writer
from fraud_ip.tables.upkeep.merging import Merger
from fraud_ip.tables.upkeep.schedule import open_upkeep

log = logging.getLogger(__name__)
_MERGING_SHARE = 0.25  # of the cores; the rest are always free for batches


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
            source = KafkaSource(settings, cluster, writer, stop, is_live=not until_caught_up)
            _Job(settings, stop, intake, source, writer, progress).run()
    log.info("stopped after %s", progress.this_run)


def _warn_of_settings(settings: Settings) -> None:
    for topic in sorted(settings.topic_formats.keys() - settings.topics):
        log.warning("log.format.%s has no effect, since topic does not name %s", topic, topic)
    if settings.requests_enabled:
        coverage.warn_if_lacking(settings)


@dataclass
class _Job(Chores):
    _settings: Settings
    _stop: threading.Event
    _intake: Intake
    _source: KafkaSource
    _writer: Writer
    _progress: Progress

    def __post_init__(self) -> None:
        settings, storage = self._settings, self._writer.storage
        self._resume()
        self._spark = spark_session(settings)
        load_kafka_connectors(self._spark)
        self._loop = Loop(self._intake, Judge(settings), self._writer)
        self._runner, self._merging = SparkRunner(settings, storage), SparkRunner(settings, storage)
        topic = settings.output_topic
        self._alerts = Alerts(settings, topic, self._writer) if topic else None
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
                self._stream(is_cold)
                return
            except TopicsChangedError:
                log.info("the topics have changed; starting a new stream")
            except Exception as error:
                if self._stop.is_set():  # the signal may have reached the JVM as well
                    log.info("the work in hand is left to the next start")
                    return
                gateway.check_alive()  # without it, PySpark raises errors of any kind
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

    def _stream(self, is_cold: bool) -> None:
        settings, source, writer = self._settings, self._source, self._writer
        tasks = int(self._spark.sparkContext.defaultParallelism * _MERGING_SHARE)
        merger = Merger(writer.storage, self._merging, tasks)
        with open_upkeep(settings, writer, merger) as self._upkeep:
            with self.turn():
                # A first batch takes seconds longer than the others. Spend them while none waits.
                if is_cold and source.is_live and not source.lag():
                    self._loop.stage(self._intake.begin(writer), source.sample(), self._runner)
                    writer.discard_staging()
                self._loop.take(source, source.batch_of({}), self._runner)
                self._between_batches()
            self._loop.run(source, self._runner, self)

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
        self._source.mirror_offsets()
        lag, lists = self._source.lag(), intake.lookup.lists()
        self._progress.observed(self._writer.state, lag, lists, intake.rules_warning)
        self._progress.proxy_warning = intake.proxies.warning.text

    def _deadline(self) -> contextlib.AbstractContextManager[None]:
        return deadline(self._settings.batch_timeout, self._stop, lambda: cancel_jobs(self._spark))
