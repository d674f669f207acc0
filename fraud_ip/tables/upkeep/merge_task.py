"""What a Python worker does for compaction.

It has no way to HDFS. Spark's `binaryFile` reader brings it the sources, and its text writer takes
the new files as "lines", each of which it ends with the separator. That is the last byte of every
Parquet file, so a file is restored from one line that lacks it, or from its pieces between any such
bytes. Pieces spare the JVM's heap, which would hold a whole line several times over.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
from pyspark import Accumulator, AccumulatorParam

from fraud_ip.tables.parquet import DamagedFileError
from fraud_ip.tables.upkeep.merging import Merge

SEPARATOR = b"1"
OUTPUT_SCHEMA = "line binary"
_PIECE_BYTES = 2**20

#: By target: its size, or why it was left out.
Outcomes = dict[str, int | str]


class OutcomesParam(AccumulatorParam[Outcomes]):
    def zero(self, value: Outcomes) -> Outcomes:
        return {}

    def addInPlace(self, value1: Outcomes, value2: Outcomes) -> Outcomes:
        value1.update(value2)
        return value1


@dataclass(frozen=True)
class MergeTask:
    """The function for `mapInArrow`. A lone merge gives pieces, and several give a line each."""

    merges: Sequence[Merge]
    outcomes: "Accumulator[Outcomes]"

    def __call__(self, files: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        sources = {_key(f["path"]): f["content"] for batch in files for f in batch.to_pylist()}

        def read(path: str) -> bytes:
            data = sources.pop(_key(path), b"")  # Spark passes over an empty file
            if not data.endswith(SEPARATOR):
                raise DamagedFileError(f"{path} is damaged, or is not Parquet")
            return data

        for merge in self.merges:
            try:
                data = merge.content(read)
            except DamagedFileError as error:
                self.outcomes.add({merge.target: str(error)})
                continue
            self.outcomes.add({merge.target: len(data)})
            for line in _lines(data, _PIECE_BYTES if len(self.merges) == 1 else len(data)):
                yield pa.record_batch({"line": [line]})


def _key(path: str) -> tuple[str, ...]:
    """The table, day, hour and name, which a URL and a path have in common."""
    return tuple(path.split("/")[-4:])


def _lines(data: pa.Buffer, least: int) -> Iterator[bytes]:
    start, search = 0, re.compile(SEPARATOR).search
    while start < len(data) and (found := search(data, min(start + least, len(data) - 1))):
        yield data[start : found.start()].to_pybytes()
        start = found.end()
