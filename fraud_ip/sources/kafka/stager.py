"""The driver's side of the Spark job that reads a batch from Kafka and stages its files."""

from collections import deque

from pyspark.sql import DataFrame, SparkSession

from fraud_ip.infra.jvm.file_session import file_session
from fraud_ip.infra.jvm.gateway import transient_errors
from fraud_ip.infra.jvm.kafka_source import (
    LONGEST_LINE,
    LONGEST_MESSAGE,
    consumer_options,
    poll_records,
    private_group,
    read_ranges,
)
from fraud_ip.infra.jvm.session import ARROW_BYTES, ARROW_ROWS
from fraud_ip.infra.kafka.cluster import Ranges
from fraud_ip.infra.storage import Storage
from fraud_ip.pipeline.executors import Executors, task_slots
from fraud_ip.pipeline.judging import Batch, Workers
from fraud_ip.pipeline.manifest import Manifest, files_of
from fraud_ip.pipeline.staging import Staged
from fraud_ip.settings import Settings
from fraud_ip.sources.kafka import worker
from fraud_ip.sources.kafka.fragments import FRAGMENTS_AT_A_TIME, fragmented
from fraud_ip.sources.kafka.positions import Topics
from fraud_ip.sources.kafka.shares import share_out
from fraud_ip.tables import hql

_UNMEASURED = 2**31 - 1  # Spark's word for no limit
_FRAGMENT_OPTIONS = {ARROW_BYTES: str(_UNMEASURED), ARROW_ROWS: str(FRAGMENTS_AT_A_TIME)}
_BATCHES_REMEMBERED = 100
_NO_RECORD = (
    *("X'' AS value", "'' AS topic", "now() AS timestamp"),
    *("0 AS partition", "id AS offset"),
)


class Stager:
    def __init__(
        self, spark: SparkSession, settings: Settings, storage: Storage, topics: Topics
    ) -> None:
        is_tuned = settings.spark.keys() & _FRAGMENT_OPTIONS.keys()
        self._spark = file_session(spark, None if is_tuned else _FRAGMENT_OPTIONS)
        self._settings = settings
        self._executors = Executors(spark, settings, storage)
        self._longest = deque([0], _BATCHES_REMEMBERED)
        self.is_warm = False
        self.reconnect(topics)

    def reconnect(self, topics: Topics) -> None:
        """Leave the executors' cached consumers, which may hold a deleted topic's records."""
        self._group = private_group(self._settings)
        self._partitions = sum(len(topic.partitions) for topic in topics.values())
        self._has_read = False
        self._topic_ids = {name: topic.id for name, topic in topics.items()}

    def stage(self, batch: Batch, ranges: Ranges) -> Staged:
        """Have the workers detect and stage these offset ranges."""
        with transient_errors(f"batch {batch.detector.batch_id}"):
            shares = share_out(ranges.values(), task_slots(self._spark.sparkContext))
            records = read_ranges(self._spark, self._consumer_options() | shares.options, ranges)
            manifests = self._run(batch, records, shares.tasks)
        self._longest.append(max(manifest.longest for manifest in manifests))
        self._has_read = True
        return files_of(manifests)

    def warm_up(self, batch: Batch) -> None:
        """Stage an empty message in vain, so that the JVM and a worker have loaded their code."""
        with transient_errors("starting a Python worker"):
            self._run(batch, self._spark.range(1, numPartitions=1).selectExpr(*_NO_RECORD), 1)

    def workers(self) -> Workers:
        return self._executors.workers()

    def _consumer_options(self) -> dict[str, str]:
        """A poll that was too large may be the cause of a start or a fault: expect the worst."""
        least = LONGEST_LINE if self._has_read else LONGEST_MESSAGE
        longest = max(1 << max(self._longest).bit_length(), least)
        records = poll_records(self._spark.sparkContext, longest)
        group = f"{self._group}-{records}"  # Spark refuses other options for a cached consumer
        return consumer_options(self._settings, group, self._partitions, records)

    def _run(self, batch: Batch, records: DataFrame, tasks: int) -> list[Manifest]:
        cases = (f"WHEN {hql.quote(name)} THEN {n}" for n, name in enumerate(self._topic_ids))
        topic = f"CASE topic {' '.join(cases)} ELSE 0 END AS topic"
        fragments = fragmented(records, (topic, "timestamp", "partition", "offset"))
        task = worker.Task(self._executors.ship(batch), self._topic_ids)
        folder = f"{batch.folder}/records"
        manifests = self._executors.stage(fragments.coalesce(tasks), task, folder, tasks)
        self.is_warm = True
        return manifests
