"""Has the executors make compaction's files. The driver only names and renames them.

Each Spark job is one task with about one merged file's worth of work. Few run at once, and Spark
serves jobs in turn, so a batch finds most cores free and at worst waits for one such task.
"""

import contextlib
import errno
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, wait

from pyspark.sql import DataFrame, SparkSession

from fraud_ip.infra.jvm import gateway
from fraud_ip.infra.jvm.file_session import file_session
from fraud_ip.infra.jvm.session import ARROW_ROWS, literal_path
from fraud_ip.infra.storage import Entry, Storage
from fraud_ip.tables import layout
from fraud_ip.tables.upkeep.merge_task import (
    OUTPUT_SCHEMA,
    SEPARATOR,
    MergeTask,
    Outcomes,
    OutcomesParam,
)
from fraud_ip.tables.upkeep.merging import Failures, Merge, groups

#: A larger file has a task to itself, and passes through the JVM in pieces.
_WHOLE_BYTES = 16 * 2**20
_BYTES_A_TASK = 64 * 2**20
_MOST_TASKS = 32
_POLL_SECONDS = 0.2
_FULL = re.compile("No space left on device|Disk quota exceeded|QuotaExceededException")
_OPTIONS = {
    "spark.sql.files.maxPartitionBytes": str(2**40),  # a copy's lines must stay in order
    "spark.sql.files.minPartitionNum": "1",
    ARROW_ROWS: "1",
}
_LINES = {
    "lineSep": SEPARATOR.decode(),
    "compression": "none",
    "mapreduce.fileoutputcommitter.algorithm.version": "1",  # one attempt's files, whole
}


@contextlib.contextmanager
def open_spark_merger(
    spark: SparkSession, storage: Storage, share: float = 1
) -> Iterator["SparkMerger"]:
    """A merger that takes a share of the cores that Spark has now, and at least one."""
    tasks = min(max(int(spark.sparkContext.defaultParallelism * share), 1), _MOST_TASKS)
    with ThreadPoolExecutor(tasks, "merge") as threads:
        yield SparkMerger(spark, storage, threads)


class SparkMerger:
    def __init__(self, spark: SparkSession, storage: Storage, threads: Executor) -> None:
        self._spark = file_session(spark, _OPTIONS)
        self._context = spark.sparkContext
        self._storage = storage
        self._threads = threads
        self._group = layout.tag()
        self._reported: Outcomes = {}
        self._outcomes = self._context.accumulator(self._reported, OutcomesParam())

    def make(self, merges: Sequence[Merge], is_cancelled: Callable[[], bool]) -> Failures:
        work = [self._threads.submit(self._make, task, is_cancelled) for task in _tasks(merges)]
        while wait(work, _POLL_SECONDS).not_done:
            if is_cancelled():  # again and again, since a job may be about to start
                with contextlib.suppress(*gateway.JVM_ERRORS, OSError):
                    self._context.cancelJobGroup(self._group)
        return {target: error for each in work for target, error in each.result().items()}

    def _make(self, merges: Sequence[Merge], is_cancelled: Callable[[], bool]) -> Failures:
        """If Spark cannot read one file, halving finds it, and spares the others."""
        if is_cancelled():
            return {}
        folder = f"{layout.COMPACTED}/{layout.tag()}"
        try:
            return self._place(self._write(merges, folder), folder)
        except OSError as error:
            failure = error
        except gateway.JVM_ERRORS as error:
            cause = gateway.root_cause(error)
            failure = OSError(errno.ENOSPC if _FULL.search(cause) else errno.EIO, cause)
        finally:
            self._storage.delete(folder)
        if len(merges) == 1 or failure.errno == errno.ENOSPC:
            return {merge.target: failure for merge in merges}
        left = [merge for merge in merges if not self._storage.stat(merge.target)]
        halves = filter(None, (left[: len(left) // 2], left[len(left) // 2 :]))
        return {t: e for half in halves for t, e in self._make(half, is_cancelled).items()}

    def _write(self, merges: Sequence[Merge], folder: str) -> Outcomes:
        self._context.setJobGroup(self._group, "compaction")  # for this thread
        urls = [literal_path(self._storage.url(path)) for m in merges for path in m.sources]
        if merges[0].is_copy and merges[0].size > _WHOLE_BYTES:
            self._save(self._spark.read.text(urls[0], lineSep=SEPARATOR.decode()), folder, 0)
            return {merges[0].target: merges[0].size}
        files = self._spark.read.format("binaryFile").load(urls).select("path", "content")
        lines = files.coalesce(1).mapInArrow(MergeTask(merges, self._outcomes), OUTPUT_SCHEMA)
        self._save(lines.selectExpr("string(line)"), folder, int(len(merges) > 1))
        return {m.target: self._reported.pop(m.target, "its task did not report") for m in merges}

    def _save(self, lines: DataFrame, folder: str, lines_a_file: int) -> None:
        writer = lines.write.options(**_LINES, maxRecordsPerFile=lines_a_file)
        writer.text(self._storage.url(folder))

    def _place(self, outcomes: Outcomes, folder: str) -> Failures:
        made = {target: size for target, size in outcomes.items() if isinstance(size, int)}
        parts = sorted((f for f in layout.data_files(self._storage, folder) if f.size), key=_number)
        if [part.size for part in parts] != list(made.values()):
            raise OSError(f"the files in {self._storage.url(folder)} are not as encoded")
        for part, target in zip(parts, made, strict=True):
            self._storage.sync(f"{folder}/{part.name}")
            self._storage.move(f"{folder}/{part.name}", target)
        return {t: OSError(why) for t, why in outcomes.items() if isinstance(why, str)}


def _number(part: Entry) -> int:
    """Spark counts a task's files, as in `part-00000-<id>-c012.txt`."""
    return int(part.name.rpartition("-c")[2].removesuffix(".txt"))


def _tasks(merges: Sequence[Merge]) -> Iterator[list[Merge]]:
    yield from ([merge] for merge in merges if merge.size > _WHOLE_BYTES)
    yield from groups((merge for merge in merges if merge.size <= _WHOLE_BYTES), _BYTES_A_TASK)
