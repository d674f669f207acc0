"""Compares iprecords with the records that Kafka still has."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from fraud_ip.base.arrays import as_mask
from fraud_ip.infra.jvm.gateway import transient_errors
from fraud_ip.infra.jvm.kafka_source import (
    LONGEST_MESSAGE,
    consumer_options,
    poll_records,
    private_group,
    read_ranges,
)
from fraud_ip.infra.jvm.session import load_kafka_connectors
from fraud_ip.infra.kafka.cluster import Cluster, Ranges
from fraud_ip.infra.storage import Storage
from fraud_ip.parsing.parser import LogParser
from fraud_ip.query.audit.files import Inventory
from fraud_ip.query.audit.on_spark import SparkAudit
from fraud_ip.query.audit.rows import name_rows
from fraud_ip.query.audit.tallies import Origin, Tallies
from fraud_ip.settings import Settings
from fraud_ip.sources.kafka import positions
from fraud_ip.sources.kafka.repeats.headers import HEADER_SQL
from fraud_ip.tables.erasure import as_erased
from fraud_ip.tables.filing import HOUR, believable, filing_hours
from fraud_ip.tables.layout import ERASED, RAW
from fraud_ip.tables.log.commit import State
from fraud_ip.tables.period import ALL_TIME, Period, micros
from fraud_ip.tables.reader import exact_lines

_IDENTITY = ("source_id", "source_partition", "source_offset")
#: Stands for the moment of intake, under which a record with no believable time was filed.
_UNKNOWN_HOUR = 2**30

#: By source id.
Held = dict[str, Ranges]


def check(
    settings: Settings,
    storage: Storage,
    inventory: Inventory,
    raw: Tallies,
    damage: list[str],
    notes: list[str],
) -> None:
    """Every committed record that Kafka holds is in the table, byte for byte, unless it expired
    or was erased.

    One that was dropped as a repeat must have a row with its text.
    """
    state, period = inventory.commit.state, inventory.period
    held = _still_held(settings, state)
    if period != ALL_TIME:
        held = _around(raw, held, period)
    by_source = {
        Origin(source_id, number): offsets
        for source_id, ranges in held.items()
        for (_, number), offsets in ranges.items()
    }
    notes.append(f"compared with {sum(map(len, by_source.values()))} offsets that Kafka still has")
    if not held:
        return
    files = {
        tally.file
        for tally in raw.of_files
        if tally.source in by_source and tally.last >= by_source[tally.source].start
    }
    engine = SparkAudit(settings, storage)
    with transient_errors("the audit failed"):
        sent = _sent(engine.spark, settings, held)
        if not engine.rows(RAW, files).where("is_event").isEmpty():
            sent = _as_stored(sent, settings)
        if RAW in state.expired or period != ALL_TIME:
            sent = _filed_in(sent, settings, _hours(period, state.expired.get(RAW, 0)))
        exact = F.coalesce("record_bytes", F.col("record").cast("binary"))
        stored = engine.rows(RAW, files).select(*_IDENTITY, F.xxhash64(exact).alias("digest"))
        twins = None
        if state.totals.repeats:
            rows = engine.rows(RAW, inventory.files_to_read(RAW))
            twins = rows.select(F.xxhash64(exact).alias("digest"), F.lit(True).alias("has_origin"))
        forms = ["value"]
        if state.rows.get(ERASED):
            sent = sent.withColumn("erased", F.col("value"))
            sent, forms = sent.mapInArrow(_with_erased, sent.schema), ["value", "erased"]
        missing = sent.select(*_IDENTITY, "has_origin", *(F.xxhash64(f).alias(f) for f in forms))
        for form in forms:
            missing = missing.withColumn("digest", F.col(form))
            missing = missing.join(stored, [*_IDENTITY, "digest"], "anti")
            if twins is not None:
                missing = missing.join(twins, ["digest", "has_origin"], "anti")
        missing.createOrReplaceTempView("missing")
    what = "gap: Kafka records missing or altered in iprecords"
    damage += name_rows(engine, "missing", by_source, state, what)


def _sent(spark: SparkSession, settings: Settings, held: Held) -> DataFrame:
    load_kafka_connectors(spark)
    records = poll_records(spark.sparkContext, LONGEST_MESSAGE)
    options = consumer_options(settings, private_group(settings), poll_records=records)
    sources = (
        read_ranges(spark, options, ranges).select(
            "topic",
            F.lit(source_id).alias("source_id"),
            F.col("partition").alias("source_partition"),
            F.col("offset").alias("source_offset"),
            "value",
            "timestamp",
            F.expr(HEADER_SQL).isNotNull().alias("has_origin"),
        )
        for source_id, ranges in held.items()
    )
    return functools.reduce(lambda one, other: one.union(other), sources)


def _as_stored(sent: DataFrame, settings: Settings) -> DataFrame:
    """Of an event, only the known keys are stored."""
    parser = LogParser.of(settings)

    def read(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            rows = parser.read(batch["value"], batch["topic"].dictionary_encode())
            yield batch.set_column(batch.column_names.index("value"), "value", exact_lines(rows))

    return sent.mapInArrow(read, sent.schema)


def _with_erased(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        erased = as_erased(batch["value"].fill_null(b""))
        yield batch.set_column(batch.column_names.index("erased"), "erased", erased)


def _still_held(settings: Settings, state: State) -> Held:
    """The committed offsets that Kafka still has."""
    held: Held = defaultdict(dict)
    deleted = {gap.source_id for gap in state.gaps if gap.end is None}
    with Cluster(settings) as cluster:
        cluster_id = cluster.id()
        present = cluster.describe({position.name for position in state.topics.values()})
        for name, topic in positions.identify(state, cluster_id, present).items():
            if topic.id not in state.topics:
                continue
            earliest = cluster.earliest((name, number) for number in topic.partitions)
            # What was read before the topic had an id is a source of its own.
            earlier = {positions.source_by_name(state, cluster_id, name)} - deleted
            for source_id in state.topics.keys() & {topic.id, *earlier}:
                position = state.topics[source_id]
                for number, end in position.next.items():
                    start = max(earliest.get((name, number), end), position.first[number])
                    if start < end:
                        held[source_id][name, number] = range(start, end)
    return held


def _around(raw: Tallies, held: Held, period: Period) -> Held:
    """From the period's first stored offset on, up to its last one if the period has an end."""
    around: Held = defaultdict(dict)
    for source_id, ranges in held.items():
        for (name, number), offsets in ranges.items():
            if tallies := raw.by_source.get(Origin(source_id, number)):
                start = max(offsets.start, min(tally.first for tally in tallies))
                last = max(tally.last for tally in tallies) if period.until else offsets.stop
                if kept := range(start, min(offsets.stop, last + 1)):
                    around[source_id][name, number] = kept
    return around


def _hours(period: Period, horizon: float) -> range:
    """Those that overlap the period, and have not expired."""
    first = micros(period.since) // HOUR if period.since else 0
    end = -(-micros(period.until) // HOUR) if period.until else _UNKNOWN_HOUR
    return range(max(first, int(horizon) // 3600), end)


def _filed_in(sent: DataFrame, settings: Settings, wanted: range) -> DataFrame:
    parser = LogParser.of(settings)

    def keep(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            event_time = parser.read(batch["value"], batch["topic"].dictionary_encode())[
                "event_time"
            ]
            hours = filing_hours(event_time, believable(batch["timestamp"], _UNKNOWN_HOUR * HOUR))
            # A repeat with no time of its own may have its row in any hour.
            is_placed = as_mask(pc.or_(event_time.is_valid(), pc.invert(batch["has_origin"])))
            yield batch.filter((hours >= wanted.start) & (hours < wanted.stop) & is_placed)

    return sent.mapInArrow(keep, sent.schema)
