"""The checks that read the rows, on Spark."""

import posixpath
from collections.abc import Collection, Iterator, Sequence

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from fraud_ip.analysis.audit.files import Snapshot, TableFile
from fraud_ip.jvm.session import literal_path
from fraud_ip.storage import Storage
from fraud_ip.stream.positions import CUT_OFF
from fraud_ip.warehouse.commit import State
from fraud_ip.warehouse.layout import FRAUD, RAW, REQUESTS, TABLES
from fraud_ip.warehouse.tables import DEFINITIONS

SOURCE = ("source_id", "source_partition")
IDENTITY = (*SOURCE, "source_offset")
_MOST_NAMED = 20


class Tables:
    """The snapshot's files as DataFrames. An unreadable file gives no rows, and so is found."""

    def __init__(self, spark: SparkSession, storage: Storage, snapshot: Snapshot) -> None:
        self.spark = spark
        self._storage = storage
        self._files = snapshot.files
        self._opened: dict[tuple[str, tuple[str, ...]], DataFrame] = {}

    def files(self, table: str, after: float = 0) -> list[TableFile]:
        return [f for f in self._files if f.partition.table == table and f.partition.end > after]

    def read(self, table: str, after: float = 0, but: Collection[int] = ()) -> DataFrame:
        """A table's hours that end after a time, `but` for some, with each row's `file`."""
        files = (file for file in self.files(table, after) if file.partition.hour not in but)
        paths = tuple(literal_path(self._storage.url(file.path)) for file in files)
        if (table, paths) not in self._opened:  # opening asks the file system about each file
            reader = self.spark.read.schema(DEFINITIONS[table].sql_schema())
            reader = reader.options(ignoreCorruptFiles="true", ignoreMissingFiles="true")
            rows = reader.parquet(*paths).withColumn("file", F.col("_metadata.file_name"))
            self._opened[table, paths] = rows
        return self._opened[table, paths]


def check(tables: Tables, snapshot: Snapshot) -> Iterator[str]:
    state = snapshot.commit.state
    for table in TABLES:
        yield from _check_files(tables, table)
    for table in (RAW, FRAUD, REQUESTS):
        counted = _outside_gaps(tables.read(table), state).groupBy(*IDENTITY).count()
        yield from name_rows(counted.where("count > 1"), state, f"duplicate rows in {table}")
    yield from _check_positions(_outside_gaps(tables.read(RAW), state), state)
    yield from _check_flagged(tables, state)
    yield from _check_requests(tables, snapshot)


def name_rows(rows: DataFrame, state: State, what: str) -> Iterator[str]:
    """A line for each source partition that has any of these rows."""
    offset = F.col("source_offset")
    spans = rows.groupBy(*SOURCE).agg(F.count("*"), F.min(offset), F.max(offset)).orderBy(*SOURCE)
    for source_id, partition, count, first, last in spans.take(_MOST_NAMED):
        yield f"{what}: {count} of {_describe(state, source_id, partition)} {first} to {last}"


def _describe(state: State, source_id: str, partition: int) -> str:
    if source_id in state.files:
        return f"{state.files[source_id].name}, lines"
    name = state.topics[source_id].name if source_id in state.topics else source_id
    return f"{name} partition {partition}, offsets"


def _outside_gaps(rows: DataFrame, state: State) -> DataFrame:
    """Where the end of a log was cut off, Kafka gives the same offsets to other records."""
    for gap in state.gaps:
        if gap.reason == CUT_OFF and gap.end:
            is_same = (F.col("source_id") == gap.source_id) & (F.col(SOURCE[1]) == gap.partition)
            offset = F.col("source_offset")
            rows = rows.where(~(is_same & (offset >= gap.start) & (offset < gap.end)))
    return rows


def _check_files(tables: Tables, table: str) -> Iterator[str]:
    files = tables.files(table)
    if not files:
        return
    counts = {
        row["file"]: row["count"] for row in tables.read(table).groupBy("file").count().collect()
    }
    for file in files:
        found = counts.get(posixpath.basename(file.path), 0)
        if file.rows is not None and found != file.rows:
            yield f"damaged file: {file.path} gives {found} rows, not {file.rows}"


def _check_positions(raw: DataFrame, state: State) -> Iterator[str]:
    """No row lies outside what was committed, and a file's lines have no gap."""
    spans = _committed_spans(raw.sparkSession, state)
    joined = raw.select(*IDENTITY).join(F.broadcast(spans), list(SOURCE), "left")
    is_inside = F.col("source_offset").between(F.col("first"), F.col("next") - 1)
    outside = joined.where(~F.coalesce(is_inside, F.lit(False)))
    yield from name_rows(outside, state, "rows that no commit covers")
    if state.files and RAW not in state.expired:
        yield from _check_lines(raw, spans.where(F.col("source_id").isin(list(state.files))), state)


def _committed_spans(spark: SparkSession, state: State) -> DataFrame:
    spans: Sequence[tuple[str, int, int, int]] = [
        *((source_id, 0, 1, file.lines + 1) for source_id, file in state.files.items()),
        *(
            (source_id, number, topic.first[number], offset)
            for source_id, topic in state.topics.items()
            for number, offset in topic.next.items()
        ),
    ]
    return spark.createDataFrame(
        spans, "source_id string, source_partition int, first long, next long"
    )


def _check_lines(raw: DataFrame, files: DataFrame, state: State) -> Iterator[str]:
    """Kafka's offsets may skip, by compaction and transactions. A file's lines never do."""
    joined = raw.select(*IDENTITY).join(F.broadcast(files), list(SOURCE))
    lines = joined.where(F.col("source_offset") < F.col("next")).select(*IDENTITY)
    ends = files.select(*SOURCE, F.col("next").alias("source_offset"))
    previous = F.lag("source_offset", 1, 0).over(
        Window.partitionBy(*SOURCE).orderBy("source_offset")
    )
    steps = lines.union(ends).withColumn("previous", previous)
    for gap in steps.where("source_offset > previous + 1").orderBy(*IDENTITY).take(_MOST_NAMED):
        source = _describe(state, gap.source_id, 0)
        yield f"gap in iprecords: {source} {gap.previous + 1} to {gap.source_offset - 1}"


def _check_flagged(tables: Tables, state: State) -> Iterator[str]:
    """In the hours that both tables still keep, fraudips is the flagged part of iprecords."""
    after = max(state.expired.get(RAW, 0), state.expired.get(FRAUD, 0))
    compared = (*IDENTITY, F.xxhash64("record", "client", "event_time", "batch_id"))
    flagged = tables.read(RAW, after).where("is_fraud").select(*compared)
    fraud = tables.read(FRAUD, after).select(*compared)
    yield from name_rows(flagged.subtract(fraud), state, "flagged rows missing from fraudips")
    yield from name_rows(fraud.subtract(flagged), state, "fraudips rows not flagged in iprecords")


def _check_requests(tables: Tables, snapshot: Snapshot) -> Iterator[str]:
    """In the hours that both tables still keep, requests has each raw row with a client.

    A rebuild may have found other clients than iprecords has, and some in its rejected rows.
    """
    state = snapshot.commit.state
    after = max(state.expired.get(RAW, 0), state.expired.get(REQUESTS, 0))
    compared = (*IDENTITY, "batch_id")
    readable = tables.read(RAW, after, snapshot.uncovered).where("client IS NOT NULL")
    requests = tables.read(REQUESTS, after).select(*compared)
    missing = readable.select(*compared).subtract(requests)
    yield from name_rows(missing, state, "rows missing from requests")
    extra = requests.subtract(tables.read(RAW, after).select(*compared))
    yield from name_rows(extra, state, "requests rows that are not in iprecords")
