"""Runs tasks in Spark's Python workers. `worker.py` says how their files reach storage."""

import contextlib
import functools
import math
import pickle
import re
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from pyspark import Broadcast, SparkContext, StorageLevel
from pyspark.sql import DataFrame, SparkSession

from fraud_ip.errors import FraudIpError, UnavailableError
from fraud_ip.infra.jvm import gateway
from fraud_ip.infra.jvm.file_session import file_session
from fraud_ip.infra.jvm.session import spark_session
from fraud_ip.infra.runners import (
    Batches,
    FileTask,
    Partitions,
    Runner,
    S,
    Shared,
    Splits,
    T,
)
from fraud_ip.infra.runners.threads import ThreadRunner
from fraud_ip.infra.runners.worker import SEPARATOR, ByKey, Outcome, Outcomes, Work
from fraud_ip.infra.storage import LocalStorage, Storage, local_path
from fraud_ip.settings import Settings

_LINES = {
    "lineSep": SEPARATOR.decode(),
    "compression": "none",
    "mapreduce.fileoutputcommitter.algorithm.version": "1",  # 2 keeps a failed attempt's files
}
#: Spark names a file by its partition, and by its place among that one's files.
_PART = re.compile(r"part-(\d+)-.*-c(\d+)\.txt")
_WRITES_AT_ONCE = 3


class SparkRunner(Runner):
    def __init__(self, settings: Settings, storage: Storage) -> None:
        self.spark = spark_session(settings)
        #: They may be newer than the session's.
        self.options = settings.spark
        self._storage, self._context = storage, self.spark.sparkContext
        scala = self._context._jsc.sc()
        self.is_local, self._tries = scala.isLocal(), scala.taskScheduler().maxTaskFailures()
        self._threads = ThreadRunner(
            storage, self._context.defaultParallelism if self.is_local else 1
        )
        self._group = uuid.uuid4().hex
        self._sessions: dict[frozenset[tuple[str, str]], SparkSession] = {}
        self._shared: dict[str, tuple[object, str, Broadcast[Any]]] = {}
        self._reported: Outcomes = {}
        self._outcomes = self._context.accumulator(self._reported, ByKey())

    @property
    def cores(self) -> float:
        return task_slots(self._context)

    @property
    def threads(self) -> Runner:
        return self._threads

    def session(self, options: Mapping[str, str]) -> SparkSession:
        """For splits that are read with options of their own."""
        if (key := frozenset(options.items())) not in self._sessions:
            self._sessions[key] = file_session(self.spark, options)
        return self._sessions[key]

    def share(self, name: str, value: T, version: str = "") -> Shared[T]:
        with gateway.transient_errors(f"sending the {name} to the workers"):
            if (sent := self._shared.get(name)) and (sent[0] is not value or sent[1] != version):
                self._shared.pop(name)[2].destroy()
            if name not in self._shared:
                self._shared[name] = (value, version, self._context.broadcast(value))
        return self._shared[name][2]

    def collect(self, task: Callable[[S], Iterable[T]], splits: Splits[S]) -> list[T]:
        with self._running(task, splits) as (partitions, work):
            rows = partitions.rows.mapInArrow(work.pickled, "outcome binary").collect()
        return [value for (data,) in rows for value in _values(pickle.loads(data))]

    @contextlib.contextmanager
    def keep(
        self, task: Callable[[S], Batches], splits: Splits[S], schema: str
    ) -> Iterator[Splits[Batches]]:
        with self._running(task, splits) as (partitions, work):
            rows = partitions.rows.mapInArrow(work.rows, schema).persist(StorageLevel.DISK_ONLY)
            try:
                yield _Kept(rows)
            finally:
                rows.unpersist()

    def stage(
        self, task: FileTask[S, T], splits: Splits[S], folder: str, *, is_one_file: bool = False
    ) -> dict[str, T]:
        folder = f"{folder}/{uuid.uuid4().hex}"
        if self._storage.is_bucket:
            staged = dict(self.collect(_Storing(task, self._storage, folder), splits))
        elif (root := local_path(self._storage.url())) is None:
            staged = self._through_hadoop(task, splits, folder, is_one_file)
        else:  # Hadoop would start a `chmod` for each file
            staged = dict(self.collect(_Storing(task, LocalStorage(root), folder), splits))
            present = {f"{folder}/{entry.name}" for entry in self._storage.list(folder)}
            if not present.issuperset(staged):
                raise FraudIpError(
                    f"the tasks' files are not in {self._storage.url(folder)}; output.path must be"
                    " on a file system that the driver and all executors share"
                )
        return staged

    def cancel(self) -> None:
        with contextlib.suppress(*gateway.JVM_ERRORS, OSError):
            self._context.cancelJobGroup(self._group)

    @contextlib.contextmanager
    def _running(
        self, task: Callable[[S], Iterable[Any]], splits: Splits[S]
    ) -> Iterator[tuple[Partitions[S], Work]]:
        with gateway.transient_errors(splits.doing):
            self._context.setJobGroup(self._group, splits.doing)  # for this thread
            partitions = splits.on_spark(self)
            yield partitions, Work(task, partitions.decode, self._tries)

    def _through_hadoop(
        self, task: FileTask[S, T], splits: Splits[S], folder: str, is_one_file: bool
    ) -> dict[str, T]:
        try:
            with self._running(task, splits) as (partitions, work):
                function = functools.partial(work.lines, self._outcomes, folder, is_one_file)
                lines = partitions.rows.mapInArrow(function, "line string")
                writer = lines.write.options(**_LINES, maxRecordsPerFile=int(not is_one_file))
                writer.text(self._storage.url(folder))
                count = partitions.count or partitions.rows.rdd.getNumPartitions()
        finally:
            own = sorted(key for key in list(self._reported) if key[0] == folder)
            outcomes = [self._reported.pop(key) for key in own]
        if len(outcomes) != count:
            raise UnavailableError(f"{splits.doing}: {len(outcomes)} of {count} tasks reported")
        return self._labelled(folder, [file for outcome in outcomes for file in _values(outcome)])

    def _labelled(self, folder: str, encoded: Sequence[tuple[T, int]]) -> dict[str, T]:
        parts = sorted(
            (int(part[1]), int(part[2]), f"{folder}/{entry.name}", entry.size)
            for entry in self._storage.list(folder)
            if entry.size and (part := _PART.fullmatch(entry.name))
        )
        if [size for *_, size in parts] != [size for _, size in encoded]:
            raise FraudIpError(f"the files in {self._storage.url(folder)} are not as encoded")
        return {part[2]: label for part, (label, _) in zip(parts, encoded, strict=True)}


@dataclass
class _Kept(Splits[Batches]):
    rows: DataFrame

    def on_spark(self, runner: SparkRunner) -> Partitions[Batches]:
        return Partitions(self.rows, lambda batches: [batches])


@dataclass(frozen=True)
class _Storing:
    """The files of a failed attempt are named by nobody, and go with the folder."""

    task: FileTask[Any, Any]
    storage: Storage
    folder: str

    def __call__(self, split: object) -> Iterator[tuple[str, Any]]:
        """The next files are encoded while the disk or the bucket takes the last few."""
        writes: deque[Future[None]] = deque()
        with ThreadPoolExecutor(_WRITES_AT_ONCE, "write") as threads:
            for label, data in self.task(split):
                if len(writes) == _WRITES_AT_ONCE:
                    writes.popleft().result()
                path = f"{self.folder}/{uuid.uuid4().hex}"
                writes.append(threads.submit(self.storage.write, path, data.to_pybytes()))
                yield path, label
            for write in writes:
                write.result()


def _values(outcome: Outcome) -> list[Any]:
    if outcome.error:
        raise outcome.error
    return outcome.values


def task_slots(context: SparkContext) -> float:
    """How many tasks could run at once. Dynamic allocation adds executors only if tasks wait."""
    option = context._conf.get
    is_dynamic = option("spark.dynamicAllocation.enabled", "false").lower() == "true"
    if not is_dynamic or context._jsc.sc().isLocal():
        return context.defaultParallelism
    executors = float(option("spark.dynamicAllocation.maxExecutors") or math.inf)
    return max(executors * int(option("spark.executor.cores", "1")), context.defaultParallelism)
