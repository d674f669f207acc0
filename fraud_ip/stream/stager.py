"""The driver's side of the Spark job that reads a batch from Kafka and stages its files.

Spark 3.5 cannot bound the bytes that it sends a worker at a time, and Spark 4 does so by measuring
after every row, which is a quarter of the JVM's work. So there is a limit on each message, and as
many rows go at a time as would fit if all were that long. A longer message has its batch read
again, and raises the limit for a while.
"""

import logging
from collections import deque
from collections.abc import Mapping

from pyspark.sql import SparkSession

from fraud_ip.ingest.executors import Executors, task_slots
from fraud_ip.ingest.judging import Batch, Workers
from fraud_ip.ingest.manifest import Manifest, read_manifests
from fraud_ip.ingest.staging import Staged
from fraud_ip.jvm.gateway import transient_errors
from fraud_ip.jvm.kafka_source import (
    LONGEST_LINE,
    LONGEST_MESSAGE,
    consumer_options,
    poll_records,
    private_group,
    read_ranges,
)
from fraud_ip.jvm.session import ARROW_BYTES, ARROW_ROWS
from fraud_ip.kafka.cluster import Ranges
from fraud_ip.settings import Settings
from fraud_ip.storage import Storage
from fraud_ip.stream import worker
from fraud_ip.stream.positions import Topics
from fraud_ip.stream.shares import share_out
from fraud_ip.warehouse import hql

log = logging.getLogger(__name__)

_BYTES_AT_A_TIME = 16 * 2**20
_UNMEASURED = 2**31 - 1  # Spark's word for no limit
_LEAST_LIMIT = 8 * 2**10
_BATCHES_REMEMBERED = 100


class Stager:
    def __init__(
        self, spark: SparkSession, settings: Settings, storage: Storage, topics: Topics
    ) -> None:
        self._spark = spark
        self._settings = settings
        self._storage = storage
        self._executors = Executors(spark, settings, storage)
        self._is_tuned = ARROW_BYTES in settings.spark or ARROW_ROWS in settings.spark
        self._longest = deque([0], _BATCHES_REMEMBERED)
        self.reconnect(topics)

    def reconnect(self, topics: Topics) -> None:
        """Leave the executors' cached consumers, which may hold a deleted topic's records."""
        self._group = private_group(self._settings)
        self._partitions = sum(len(topic.partitions) for topic in topics.values())
        self._has_read = False
        self._topic_ids = {name: topic.id for name, topic in topics.items()}

    def stage(self, batch: Batch, ranges: Ranges) -> Staged:
        """Have the workers detect and stage these offset ranges."""
        while True:
            limit = self._limit()
            manifests = self._run(batch, ranges, limit)
            self._longest.append(longest := max(manifest.longest for manifest in manifests))
            self._has_read = True
            if longest <= limit:
                break
            log.info("a message has %s bytes; reading the batch again to fit it", f"{longest:,}")
        return self._executors.synced(manifests)

    def workers(self) -> Workers:
        return self._executors.workers()

    def _limit(self) -> int:
        if self._is_tuned:
            return _UNMEASURED
        return self._longest_expected(_LEAST_LIMIT)

    def _longest_expected(self, least: int) -> int:
        return max(1 << max(self._longest).bit_length(), least)

    def _consumer_options(self) -> dict[str, str]:
        """A poll that was too large may be the cause of a start or a fault: expect the worst."""
        least = LONGEST_LINE if self._has_read else LONGEST_MESSAGE
        records = poll_records(self._spark.sparkContext, self._longest_expected(least))
        group = f"{self._group}-{records}"  # Spark refuses other options for a cached consumer
        return consumer_options(self._settings, group, self._partitions, records)

    def _run(self, batch: Batch, ranges: Ranges, limit: int) -> list[Manifest]:
        folder = f"{batch.folder}/{limit}"  # its own, since a killed task may still be writing
        with transient_errors(f"batch {batch.detector.batch_id}"):
            if not self._is_tuned:
                self._spark.conf.set(ARROW_BYTES, _UNMEASURED)
                self._spark.conf.set(ARROW_ROWS, max(_BYTES_AT_A_TIME // limit, 1))
            shares = share_out(ranges.values(), task_slots(self._spark.sparkContext))
            records = read_ranges(self._spark, self._consumer_options() | shares.options, ranges)
            columns = records.selectExpr(*_input_columns(self._topic_ids, limit))
            known = self._executors.ship(batch.known)
            task = worker.Task(batch.detector, *known, batch.alerting, self._topic_ids, limit)
            self._executors.write(columns.coalesce(shares.tasks), task, folder)
        return read_manifests(self._storage, folder, shares.tasks)


def _input_columns(topic_ids: Mapping[str, str], limit: int) -> list[str]:
    """SQL for a task's input, from Kafka's columns. A message over `limit` bytes is left out."""
    numbered = " ".join(f"WHEN {hql.quote(name)} THEN {n}" for n, name in enumerate(topic_ids))
    return [
        f"if(length(value) > {limit}, null, value) AS value",
        "coalesce(length(value), 0) AS length",
        f"CASE topic {numbered} END AS topic",
        "timestamp",
        "partition",
        "offset",
    ]
