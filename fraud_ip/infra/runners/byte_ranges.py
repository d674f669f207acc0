"""Has executors read ranges of files' stored bytes, a bounded chunk at a time.

None of Spark's readers can. `binaryFile` holds a whole file, `binaryRecords` fails on a file's last
bytes, and `text` holds a whole line, drops a byte order mark and unpacks by a file's name. So a few
lines of Java do it. The compiler that Spark brings for its own queries builds them, which needs no
JDK and fits every version of Spark. The runners' contract tests read through it.
"""

import atexit
import functools
import itertools
import json
import shutil
import tempfile
import threading
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from fraud_ip.infra.jvm import gateway
from fraud_ip.infra.jvm.file_session import file_session
from fraud_ip.infra.jvm.session import ARROW_ROWS, share_jars
from fraud_ip.infra.runners import Partitions, Splits
from fraud_ip.infra.runners.spark import SparkRunner
from fraud_ip.infra.storage.hadoop import hadoop_configuration

CHUNK_BYTES = 4 * 2**20
_TASKS = "array<array<struct<number: int, url: string, start: bigint, stop: bigint>>>"
_compiling = threading.Lock()

#: A range's bytes, as far as the file has them. None says that the file has gone.
Chunks = Iterator[pa.Buffer | None]
#: The ranges of one task, each with its number among those of all tasks.
NumberedChunks = Iterator[tuple[int, Chunks]]


@dataclass
class ByteRanges(Splits[NumberedChunks]):
    #: For each task, its ranges: a URL, a start and a later stop.
    tasks: Sequence[Sequence[tuple[str, int, int]]]
    doing: str = "reading files"

    def on_spark(self, runner: SparkRunner) -> Partitions[NumberedChunks]:
        numbers, count = itertools.count(), len(self.tasks)
        ranges = [
            [{"number": next(numbers), "url": url, "start": a, "stop": b} for url, a, b in task]
            for task in self.tasks
        ]
        with _compiling:
            spark = _session(runner.spark, frozenset(runner.options.items()))
        own = F.from_json(F.lit(json.dumps(ranges)), _TASKS)[F.col("id").cast("int")]
        offsets = f"explode(sequence(start, stop - 1, {CHUNK_BYTES}L)) AS at"
        chunks = spark.range(count, numPartitions=count).select(F.inline(own))
        # In one stage of generated code, all chunks of a range would be read before any is sent.
        rows = (
            chunks.selectExpr("*", offsets)
            .coalesce(count)
            .selectExpr("number", f"read_range(url, at, least(stop - at, {CHUNK_BYTES})) data")
        )
        return Partitions(rows, lambda batches: [_numbered(batches)], count)


def _numbered(batches: Iterator[pa.RecordBatch]) -> NumberedChunks:
    rows = (row for batch in batches for row in zip(batch["number"], batch["data"], strict=True))
    for number, own in itertools.groupby(rows, lambda row: row[0].as_py()):
        yield number, (data.as_buffer() if data.is_valid else None for _, data in own)


@functools.cache
def _session(spark: SparkSession, options: frozenset[tuple[str, str]]) -> SparkSession:
    _load_class(spark)
    java, session = gateway.jvm(), file_session(spark, {ARROW_ROWS: "1"})
    binary = java.org.apache.spark.sql.types.DataTypes.BinaryType
    reader = java.fraudip.ByteRanges(hadoop_configuration(dict(options)))
    session._jsparkSession.udf().register("read_range", reader, binary)
    return session


@functools.cache
def _load_class(spark: SparkSession) -> None:
    compiler = gateway.jvm().org.codehaus.janino.SimpleCompiler()
    compiler.cook(Path(__file__).with_name("ByteRanges.java").read_text())
    folder = tempfile.mkdtemp(prefix="fraud-ip-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with zipfile.ZipFile(jar := Path(folder, "fraud-ip-byte-ranges.jar"), "w") as archive:
        for name, code in compiler.getBytecodes().items():
            archive.writestr(f"{name.replace('.', '/')}.class", bytes(code))
    share_jars(spark, [jar])
