"""The Spark Streaming job: the loop over Kafka's DStream, on Spark."""

import contextlib
import logging
import threading

from fraud_ip.enforce.notifications.notifier import notifying
from fraud_ip.errors import UsageError
from fraud_ip.infra.jvm import gateway
from fraud_ip.infra.jvm.session import cancel_jobs, load_kafka_connectors, load_s3a, spark_session
from fraud_ip.infra.kafka.cluster import Cluster
from fraud_ip.infra.runners import Runner
from fraud_ip.infra.runners.spark import SparkRunner
from fraud_ip.jobs.job import Job
from fraud_ip.jobs.metrics import serve_metrics
from fraud_ip.jobs.progress import Progress
from fraud_ip.pipeline.intake import Intake
from fraud_ip.settings import Settings
from fraud_ip.sources.kafka.source import KafkaSource
from fraud_ip.tables import coverage
from fraud_ip.tables.opening import open_writer
from fraud_ip.tables.upkeep.merging import Merger

log = logging.getLogger(__name__)
_MERGING_SHARE = 0.25  # of the cores; the rest are always free for batches


def run_stream(
    settings: Settings, stop: threading.Event, progress: Progress, *, until_caught_up: bool = False
) -> None:
    """Run until `stop` is set, or until all that Kafka held at the start is committed."""
    if both := set(settings.log_topics) & set(settings.events_topics):
        raise UsageError(
            f"topic and events.topic both name {min(both)}; events need a topic of their own, or"
            " a visitor could forge one"
        )
    with contextlib.closing(Intake(settings)) as intake, Cluster(settings) as cluster:
        cluster.describe(settings.topics)  # before the JVM starts: a wrong address fails at once
        with (
            open_writer(settings, "stream", stop, progress.status) as writer,
            serve_metrics(settings, progress),
            notifying(settings, writer, lambda: intake.lookup),
        ):
            _warn_of_settings(settings)
            source = KafkaSource(settings, cluster, writer, stop, is_live=not until_caught_up)
            _Job(settings, stop, intake, source, writer, progress).run()
    log.info("stopped after %s", progress.this_run)


def _warn_of_settings(settings: Settings) -> None:
    for topic in sorted(settings.topic_formats.keys() - settings.log_topics):
        log.warning("log.format.%s has no effect, since topic does not name %s", topic, topic)
    if settings.requests_enabled:
        coverage.warn_if_lacking(settings)


class _Job(Job[KafkaSource]):
    def _start(self) -> Runner:
        settings, storage = self._settings, self._writer.storage
        self._spark = spark_session(settings)
        load_kafka_connectors(self._spark)
        self._merging = SparkRunner(settings, storage)
        if storage.is_bucket and (settings.output_topic or not self._merging.is_local):
            load_s3a(self._spark)  # alerts and large judgements would fetch it in mid-batch
        return SparkRunner(settings, storage)

    def _merger(self) -> Merger:
        tasks = int(self._spark.sparkContext.defaultParallelism * _MERGING_SHARE)
        return Merger(self._writer.storage, self._merging, tasks)

    def _begin(self, is_cold: bool) -> None:
        source, writer = self._source, self._writer
        # A first batch takes seconds longer than the others. Spend them while none waits.
        if is_cold and source.is_live and not source.lag():
            self._loop.stage(self._intake.begin(writer), source.sample(), self._runner)
            writer.discard_staging()
        self._loop.take(source, source.batch_of({}), self._runner)

    def _check_alive(self) -> None:
        gateway.check_alive()  # without it, PySpark raises errors of any kind

    def _cancel(self) -> None:
        cancel_jobs(self._spark)

    def _between_batches(self) -> None:
        super()._between_batches()
        self._source.mirror_offsets()
