"""The jobs that fraud-ip is compared with, and the loader that fills a topic.

Each runs in a process of its own: `python -m bench.rivals NAME FILE SETTINGS`. It reads the
topic in batches, and prints a line in the product's style as each one ends.
"""

import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from kafka import KafkaConsumer, TopicPartition
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from fraud_ip.infra.jvm.kafka_source import (
    LONGEST_LINE,
    consumer_options,
    poll_records,
    private_group,
    read_ranges,
)
from fraud_ip.infra.jvm.session import load_kafka_connectors, spark_session
from fraud_ip.infra.kafka.cluster import Cluster, Ranges
from fraud_ip.settings import Settings, load_settings
from fraud_ip.sources.kafka.positions import next_ranges

_HEAD = r"^(\S+) \S+ \S+ \[([^\]]+)\]"
_REQUEST = _HEAD + r' "(\S+) (\S+) ([^"]*)" (\d{3}) (\S+) "([^"]*)" "([^"]*)"'
_FIELDS = ("method", "path", "protocol", "status", "bytes_sent", "referrer", "user_agent")
_ORIGIN = ("timestamp", "topic", "partition", "offset")


@dataclass(frozen=True)
class Job:
    spark: SparkSession
    settings: Settings
    #: The block list, or for `load` the log.
    file: str

    @property
    def topic(self) -> str:
        return self.settings.topics[0]

    def consumer_options(self) -> dict[str, str]:
        """The product's own consumer tuning, so that no rival is slower for lack of it."""
        records = poll_records(self.spark.sparkContext, LONGEST_LINE)
        return consumer_options(self.settings, private_group(self.settings), poll_records=records)

    def batches(self) -> Iterator[tuple[int, Ranges]]:
        with Cluster(self.settings) as cluster:
            numbers = cluster.describe([self.topic])[self.topic].partitions
            ends = cluster.latest((self.topic, number) for number in numbers)
        starts, number = dict.fromkeys(ends, 0), 0
        while ranges := next_ranges(starts, ends, self.settings.batch_max_records):
            yield number, ranges
            _report(number, sum(map(len, ranges.values())))
            starts |= {key: offsets.stop for key, offsets in ranges.items()}
            number += 1


def _report(number: int, records: int) -> None:
    print(f"batch {number}: records={records}", file=sys.stderr, flush=True)


def load(job: Job) -> None:
    """Send a log's lines to the topic, far faster than a Python producer could."""
    options = {"kafka.batch.size": "262144", "kafka.linger.ms": "20"}
    options["kafka.bootstrap.servers"] = job.settings.brokers[0]
    with Cluster(job.settings) as cluster:
        partitions = len(cluster.describe([job.topic])[job.topic].partitions)
    lines = job.spark.read.text(job.file.split(",")).coalesce(1)
    spread = (F.monotonically_increasing_id() % partitions).cast("int").alias("partition")
    sink = lines.select("value", spread).write.format("kafka").mode("append")
    sink.options(**options, topic=job.topic).save()


def copy(job: Job) -> None:
    """The limit: the same messages to Parquet, with no logic."""
    options = job.consumer_options()
    for number, ranges in job.batches():
        records = read_ranges(job.spark, options, ranges).select(_record())
        records.write.parquet(f"{job.settings.output_path}/iprecords/{number}")


def textbook(job: Job) -> None:
    """kafka-python in each partition, a Python filter on a broadcast set, two text outputs."""
    context, brokers = job.spark.sparkContext, list(job.settings.brokers)
    listed = context.broadcast(set(Path(job.file).read_text().split()))

    def read(part: tuple[tuple[str, int], range]) -> Iterator[str]:
        partition, offsets = TopicPartition(*part[0]), part[1]
        consumer = KafkaConsumer(
            bootstrap_servers=brokers,
            enable_auto_commit=False,
            check_crcs=False,
            max_poll_records=20_000,
            max_partition_fetch_bytes=4 * 2**20,
        )
        consumer.assign([partition])
        consumer.seek(partition, offsets.start)
        while consumer.position(partition) < offsets.stop:
            for record in consumer.poll(1000).get(partition, ()):
                if record.offset < offsets.stop:
                    yield record.value.decode()
        consumer.close()

    for number, ranges in job.batches():
        lines = context.parallelize(list(ranges.items()), len(ranges)).flatMap(read).cache()
        lines.saveAsTextFile(f"{job.settings.output_path}/iprecords/{number}")
        fraud = lines.filter(lambda line: line.partition(" ")[0] in listed.value)
        fraud.saveAsTextFile(f"{job.settings.output_path}/fraudips/{number}")
        lines.unpersist()


def structured(job: Job) -> None:
    """Structured Streaming, with `regexp_extract` and a join, into the product's three tables."""
    out = job.settings.output_path
    listed = job.spark.read.text(job.file).select(F.col("value").alias("client")).cache()
    listed = listed.withColumn("list_name", F.lit("listed"))

    def write(messages: DataFrame, number: int) -> None:
        lines = messages.select(_record(), *_ORIGIN).withColumn("batch_id", F.lit(number))
        client, stamp = (F.regexp_extract("record", _HEAD, n) for n in (1, 2))
        time = F.try_to_timestamp(stamp, F.lit("dd/MMM/yyyy:HH:mm:ss Z"))
        texts = (F.regexp_extract("record", _REQUEST, n) for n in range(3, 3 + len(_FIELDS)))
        fields = {"client": client, "event_time": time, **dict(zip(_FIELDS, texts, strict=True))}
        hours = {"dt": F.to_date("event_time"), "hr": F.hour("event_time")}
        rows = lines.withColumns(fields).withColumns(hours)
        rows = rows.join(F.broadcast(listed), "client", "left")
        rows = rows.withColumn("is_fraud", F.col("list_name").isNotNull()).persist()
        tables = {
            "iprecords": rows.drop(*_FIELDS, "list_name"),
            "fraudips": rows.where("is_fraud"),
            "requests": rows.drop("record"),
        }
        for name, table in tables.items():
            table.write.partitionBy("dt", "hr").parquet(f"{out}/{name}/{number}")
        _report(number, rows.count())
        rows.unpersist()

    source = job.spark.readStream.format("kafka").options(
        **job.consumer_options(),
        subscribe=job.topic,
        startingOffsets="earliest",
        maxOffsetsPerTrigger=job.settings.batch_max_records,
    )
    sink = source.load().writeStream.foreachBatch(write).trigger(availableNow=True)
    sink.option("checkpointLocation", f"{out}/checkpoint").start().awaitTermination()


def _record() -> Column:
    return F.col("value").cast("string").alias("record")


RIVALS: dict[str, Callable[[Job], None]] = {f.__name__: f for f in (copy, textbook, structured)}


def main(name: str, file: str, overrides: str) -> None:
    settings = load_settings(None, json.loads(overrides))
    spark = spark_session(settings)
    load_kafka_connectors(spark)
    {**RIVALS, "load": load}[name](Job(spark, settings, file))


if __name__ == "__main__":
    main(*sys.argv[1:])
