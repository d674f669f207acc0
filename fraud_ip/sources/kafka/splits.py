"""A batch's offset ranges, as Spark reads them for the Python workers."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from pyspark import Accumulator, SparkContext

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
from fraud_ip.infra.runners import Batches, Partitions, Splits
from fraud_ip.infra.runners.spark import SparkRunner
from fraud_ip.infra.runners.worker import ByKey
from fraud_ip.settings import Settings
from fraud_ip.sources.kafka import worker
from fraud_ip.sources.kafka.fragments import FRAGMENTS_AT_A_TIME, fragmented
from fraud_ip.sources.kafka.positions import Topics
from fraud_ip.sources.kafka.repeats.headers import HEADER_SQL
from fraud_ip.sources.kafka.repeats.ranges import Sent
from fraud_ip.sources.kafka.shares import share_out
from fraud_ip.sources.kafka.worker import Decoder, Dropped, Greatest
from fraud_ip.tables import hql

_UNMEASURED = 2**31 - 1  # Spark's word for no limit
_FRAGMENT_OPTIONS = {ARROW_BYTES: str(_UNMEASURED), ARROW_ROWS: str(FRAGMENTS_AT_A_TIME)}
_BATCHES_REMEMBERED = 100
_NO_RECORD = (
    *("X'' AS value", "'' AS topic", "now() AS timestamp"),
    *("0 AS partition", "id AS offset"),
    "cast(NULL AS array<struct<key: string, value: binary>>) AS headers",
)


class Consumers:
    """The executors' consumers. They poll less at a time while messages are long."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._lengths = deque([0], _BATCHES_REMEMBERED)
        self._longest: Accumulator[int] | None = None
        self._sent: Accumulator[worker.Ranges] | None = None

    def reconnect(self, topics: Topics) -> None:
        """Leave the cached ones, which may hold a deleted topic's records."""
        self.topics, self._group, self._has_read = topics, private_group(self.settings), False

    def options(self, context: SparkContext) -> dict[str, str]:
        """A poll that was too large may be the cause of a start or a fault: expect the worst."""
        least = LONGEST_LINE if self._has_read else LONGEST_MESSAGE
        records = poll_records(context, max(1 << max(self._lengths).bit_length(), least))
        group = f"{self._group}-{records}"  # Spark refuses other options for a cached consumer
        partitions = sum(len(topic.partitions) for topic in self.topics.values())
        return consumer_options(self.settings, group, partitions, records)

    def decoder(self, context: SparkContext, dropped: Dropped) -> Decoder:
        self._longest = self._longest or context.accumulator(0, Greatest())
        self._sent = self._sent or context.accumulator({}, ByKey())
        self._sent.value = {}
        ids = {name: topic.id for name, topic in self.topics.items()}
        return Decoder(ids, self._longest, self._sent, dropped)

    def sent(self) -> Iterable[Sent]:
        """The ranges of files in what was last read."""
        assert self._sent
        return self._sent.value.values()

    def note_read(self) -> None:
        assert self._longest
        self._lengths.append(self._longest.value)
        self._longest.value, self._has_read = 0, True


@dataclass
class OffsetRanges(Splits[Batches]):
    """With no ranges it has one empty message, for the JVM and a worker to load their code by."""

    consumers: Consumers
    ranges: Ranges
    dropped: Dropped = field(default_factory=dict)

    doing = "reading a batch"

    def on_spark(self, runner: SparkRunner) -> Partitions[Batches]:
        consumers, context = self.consumers, runner.spark.sparkContext
        is_tuned = consumers.settings.spark.keys() & _FRAGMENT_OPTIONS.keys()
        spark = runner.session({} if is_tuned else _FRAGMENT_OPTIONS)
        shares = share_out(self.ranges.values(), runner.cores)
        if self.ranges:
            records = read_ranges(spark, consumers.options(context) | shares.options, self.ranges)
        else:
            records = spark.range(1, numPartitions=1).selectExpr(*_NO_RECORD)
        cases = (f"WHEN {hql.quote(name)} THEN {n}" for n, name in enumerate(consumers.topics))
        topic = f"CASE topic {' '.join(cases)} ELSE 0 END AS topic"
        fragments = fragmented(
            records, (topic, "timestamp", "partition", "offset", f"{HEADER_SQL} AS origin")
        )
        return Partitions(
            fragments.coalesce(shares.tasks), consumers.decoder(context, self.dropped), shares.tasks
        )
