"""The driver's side of the Spark jobs that stage files, for the job and for a scan of HDFS.

One of them advances the thresholds, if that is too much work for the driver.
"""

import functools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

from pyspark import Broadcast, SparkContext
from pyspark.sql import DataFrame, SparkSession

from fraud_ip.geo.index import Geo
from fraud_ip.infra.jvm.file_session import file_session
from fraud_ip.infra.jvm.gateway import transient_errors
from fraud_ip.infra.jvm.session import ARROW_ROWS, literal_path
from fraud_ip.infra.runners.routing import to_shards
from fraud_ip.infra.storage import LocalStorage, Storage, local_path
from fraud_ip.lookup import Lookup
from fraud_ip.lookup.tags import Tags
from fraud_ip.pipeline import tasks
from fraud_ip.pipeline.detect.blocks import Blocks
from fraud_ip.pipeline.judging import Batch, Workers
from fraud_ip.pipeline.manifest import SEPARATOR, Manifest, files_of, read_manifests
from fraud_ip.pipeline.staging import Round, Staged
from fraud_ip.rules.engine.steps import Step
from fraud_ip.rules.state import pieces
from fraud_ip.settings import Settings
from fraud_ip.tables import layout

T = TypeVar("T")

_PIECES_AT_A_TIME, _DRIVER_ROWS = "32", 500_000
_ONE_LINE_A_FILE = {
    "lineSep": SEPARATOR,
    "maxRecordsPerFile": "1",
    "compression": "none",
    "mapreduce.fileoutputcommitter.algorithm.version": "1",  # 2 keeps a failed attempt's files
}


class Executors:
    def __init__(self, spark: SparkSession, settings: Settings, storage: Storage) -> None:
        rows = settings.spark.get(ARROW_ROWS, _PIECES_AT_A_TIME)
        self._spark = file_session(spark, {ARROW_ROWS: rows})
        self._settings = settings
        self._storage = storage
        self._lookup, self._geo = _Shipped[Lookup](spark), _Shipped[Geo](spark)
        self._tags, self._blocks = _Shipped[Tags](spark), _Shipped[Blocks](spark)

    def ship(self, batch: Batch) -> tasks.ShippedBatch:
        known = batch.known
        return tasks.ShippedBatch(
            batch.detector,
            self._lookup.ship(known.lookup, known.lookup.version()),
            self._tags.ship(known.tags),
            self._geo.ship(known.geo),
            self._blocks.ship(known.blocks),
            batch.alerting,
        )

    def workers(self) -> Workers:
        """A local Spark has only the driver's cores, which threads use with no shuffle."""
        context, most = self._spark.sparkContext, self._settings.thresholds_driver_rows
        cores = task_slots(context)
        if most is None and context._jsc.sc().isLocal():
            return Workers(cores, functools.partial(_on_threads, int(cores)))
        return Workers(cores, elsewhere=self._advance, most_rows=most or _DRIVER_ROWS)

    def _advance(self, batch: Batch, step: Step, round_: Round, paths: Sequence[str]) -> Staged:
        """Have the executors run it on each shard. Pieces are shuffled whole, still compressed."""
        folder = f"{batch.folder}/shards-{layout.tag()}"
        with transient_errors(f"the thresholds of batch {batch.detector.batch_id}"):
            urls = (literal_path(self._storage.url(path)) for path in paths)
            found = self._spark.read.schema(pieces.SQL_SCHEMA).parquet(*urls)
            routed = to_shards(found, pieces.SLOTS, step.shards)
            task = tasks.ShardTask(step, round_)
            return files_of(self.stage(routed, task, folder, step.shards))

    def stage(self, rows: DataFrame, task: tasks.Task, folder: str, count: int) -> list[Manifest]:
        """Run a task on each of the `count` partitions of some rows, and store its files."""
        url, named = self._storage.url(folder), None
        if (path := local_path(url)) is None:
            rows.mapInArrow(task, tasks.OUTPUT_SCHEMA).write.options(**_ONE_LINE_A_FILE).text(url)
        else:
            lines = rows.mapInArrow(tasks.ToDisk(task, LocalStorage(path)), tasks.OUTPUT_SCHEMA)
            named = [names.split() for (names,) in lines.collect()]
        return read_manifests(self._storage, folder, count, named)


class _Shipped(Generic[T]):
    """A large value in the workers, sent again only when it has changed."""

    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark
        self._sent: tuple[T, str, Broadcast[T]] | None = None

    def ship(self, value: T, version: str = "") -> "Broadcast[T]":
        if self._sent and (self._sent[0] is not value or self._sent[1] != version):
            sent, self._sent = self._sent, None
            sent[2].destroy()
        if self._sent is None:
            self._sent = (value, version, self._spark.sparkContext.broadcast(value))
        return self._sent[2]


def _on_threads(count: int, work: Callable[[int], Staged], shards: range) -> list[Staged]:
    with ThreadPoolExecutor(count, "shard") as threads:
        return list(threads.map(work, shards))


def task_slots(context: SparkContext) -> float:
    """How many tasks could run at once. Dynamic allocation adds executors only if tasks wait."""
    option = context._conf.get
    is_dynamic = option("spark.dynamicAllocation.enabled", "false").lower() == "true"
    if not is_dynamic or context._jsc.sc().isLocal():
        return context.defaultParallelism
    executors = float(option("spark.dynamicAllocation.maxExecutors") or math.inf)
    return max(executors * int(option("spark.executor.cores", "1")), context.defaultParallelism)
