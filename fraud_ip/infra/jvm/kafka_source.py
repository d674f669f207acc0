"""Reading offset ranges from Kafka through Spark, with bounded memory."""

import json
import uuid
from collections import defaultdict
from collections.abc import Mapping

from pyspark import SparkContext
from pyspark.sql import DataFrame, SparkSession

from fraud_ip.infra.jvm.kafka_options import kafka_options
from fraud_ip.infra.kafka.cluster import Ranges
from fraud_ip.settings import Settings

#: Kafka's default limit, for a reader that has seen nothing yet.
LONGEST_MESSAGE = 2**20
#: The 32 KB of headers that nginx takes by default, with each byte logged as `\xNN`.
LONGEST_LINE = 2**17
_MOST_RECORDS_A_POLL = 20_000
_FETCH_BYTES = 64 * 2**20  # over all partitions, since an executor keeps a consumer for each


def read_ranges(spark: SparkSession, options: Mapping[str, str], ranges: Ranges) -> DataFrame:
    """The Kafka records in these ranges. Reading fails if any of them is gone."""
    assign: dict[str, list[int]] = defaultdict(list)
    starts: dict[str, dict[int, int]] = defaultdict(dict)
    ends: dict[str, dict[int, int]] = defaultdict(dict)
    for (topic, number), offsets in ranges.items():
        assign[topic].append(number)
        starts[topic][number], ends[topic][number] = offsets.start, offsets.stop
    bounds = {"assign": assign, "startingOffsets": starts, "endingOffsets": ends}
    reader = spark.read.format("kafka").options(
        **options, failOnDataLoss="true", includeHeaders="true"
    )
    reader = reader.option("kafkaConsumer.pollTimeoutMs", "20000")
    return reader.options(**{name: json.dumps(value) for name, value in bounds.items()}).load()


def consumer_options(
    settings: Settings, group: str, partitions: int = 1, poll_records: int = 500
) -> dict[str, str]:
    """Options for a JVM consumer, with the `kafka.` prefix, under a group that is its alone."""
    # Kafka's own timeouts take minutes to notice a dead broker. It wants these two in this order.
    given = settings.kafka
    timeout = given.get("default.api.timeout.ms") or given.get("request.timeout.ms") or "15000"
    defaults = {
        "kafka.default.api.timeout.ms": timeout,
        "kafka.request.timeout.ms": timeout,
        "kafka.max.poll.records": str(poll_records),
        "kafka.max.partition.fetch.bytes": str(min(max(_FETCH_BYTES // partitions, 2**18), 2**22)),
        "kafka.receive.buffer.bytes": "-1",
        # Only records that exist are asked for. But the consumer also fetches past a partition's
        # end, and Spark's next request waits behind that, once for each partition of a batch.
        "kafka.fetch.max.wait.ms": "5",
    }
    fixed = {
        "kafka.group.id": group,
        "kafka.isolation.level": "read_committed",
        "kafka.allow.auto.create.topics": "false",
    }
    options = defaults | kafka_options(settings) | fixed
    managed = ("auto.offset.reset", "enable.auto.commit", "key.deserializer", "value.deserializer")
    return {key: value for key, value in options.items() if not key.endswith(managed)}


def private_group(settings: Settings) -> str:
    """A group for one run. Nothing is committed to it, so it leaves nothing behind."""
    return f"{settings.group_id}-{uuid.uuid4().hex[:12]}"


def poll_records(context: SparkContext, longest: int) -> int:
    """As many messages of this length as fill half of a task's share of the heap.

    A poll unpacks its records all at once, and a small compressed fetch can hold gigabytes. But
    Spark makes two more requests after each poll, so 500 at a time cost a quarter of the speed.
    """
    return min(max(_heap_per_core(context) // 2 // longest, 1), _MOST_RECORDS_A_POLL)


def _heap_per_core(context: SparkContext) -> int:
    scala = context._jsc.sc()
    if scala.isLocal():
        runtime = context._jvm.Runtime.getRuntime()  # type: ignore[union-attr]
        return runtime.maxMemory() // context.defaultParallelism
    heap = scala.getConf().getSizeAsMb("spark.executor.memory", "1g") * 2**20
    return heap // int(context._conf.get("spark.executor.cores", "1"))
