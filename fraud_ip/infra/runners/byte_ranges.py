"""Has executors read ranges of files' stored bytes, a bounded chunk at a time.

None of Spark's readers can. `binaryFile` holds a whole file, `binaryRecords` fails on a file's last
bytes, and `text` holds a whole line, drops a byte order mark and unpacks by a file's name. So a few
lines of Java do it. The compiler that Spark brings for its own queries builds them, which needs no
JDK and fits every version of Spark.
"""

import atexit
import functools
import json
import shutil
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from fraud_ip.infra.jvm import gateway
from fraud_ip.infra.jvm.file_session import file_session
from fraud_ip.infra.jvm.session import ARROW_ROWS, share_jars

CHUNK_BYTES = 4 * 2**20
_TASKS = "array<array<struct<number: int, url: string, start: bigint, stop: bigint>>>"


class ByteRanges:
    def __init__(self, spark: SparkSession, hadoop_conf: Any) -> None:
        _load_class(spark)
        java = gateway.jvm()
        self._spark = file_session(spark, {ARROW_ROWS: "1"})
        binary = java.org.apache.spark.sql.types.DataTypes.BinaryType
        reader = java.fraudip.ByteRanges(hadoop_conf)
        self._spark._jsparkSession.udf().register("read_range", reader, binary)

    def read(self, tasks: Sequence[Sequence[tuple[str, int, int]]]) -> DataFrame:
        """A partition for each task, with the chunks of its ranges in order.

        A range is a URL, a start and a later stop. A chunk has the `number` of its range among
        those of all tasks, and `data`, which is null if the file no longer has it.
        """
        numbers = iter(range(sum(map(len, tasks))))
        ranges = [
            [{"number": next(numbers), "url": url, "start": a, "stop": b} for url, a, b in task]
            for task in tasks
        ]
        own = F.from_json(F.lit(json.dumps(ranges)), _TASKS)[F.col("id").cast("int")]
        offsets = f"explode(sequence(start, stop - 1, {CHUNK_BYTES}L)) AS at"
        chunks = self._spark.range(len(tasks), numPartitions=len(tasks)).select(F.inline(own))
        # In one stage of generated code, all chunks of a range would be read before any is sent.
        return (
            chunks.selectExpr("*", offsets)
            .coalesce(len(tasks))
            .selectExpr("number", f"read_range(url, at, least(stop - at, {CHUNK_BYTES})) data")
        )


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
