"""What Spark's Python workers run for a `SparkRunner`.

A worker encodes Parquet itself, which is much faster than handing rows back to the JVM. It has no
way to HDFS, though, so it returns each file as a "line" for Spark's text writer, which ends each
line with the separator. That is the last byte of every Parquet file, which the worker leaves off.
So files go through Hadoop's file system API and Spark's commit protocol, and of a task that ran
twice only one attempt's files remain. A large file goes in pieces, cut at any such bytes, since the
JVM holds a line several times over.
"""

import functools
import gc
import pickle
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark import Accumulator, AccumulatorParam, TaskContext

from fraud_ip.errors import FraudIpError, UnavailableError

SEPARATOR = b"1"
_PIECE_BYTES = 2**20


class Outcome(NamedTuple):
    """Of one partition. An error comes as a value, so that the driver has it with its class."""

    values: list[Any]
    error: Exception | None = None


#: By folder and partition.
Outcomes = dict[tuple[str, int], Outcome]


class ByKey(AccumulatorParam[dict[Any, Any]]):
    """A task that is tried again reports the same keys, and so counts once."""

    def zero(self, value: dict[Any, Any]) -> dict[Any, Any]:
        return {}

    def addInPlace(self, value1: dict[Any, Any], value2: dict[Any, Any]) -> dict[Any, Any]:
        value1.update(value2)
        return value1


@dataclass(frozen=True)
class Work:
    """A task, with what makes its splits. Its public methods are for `mapInArrow`."""

    task: Callable[[Any], Iterable[Any]]
    decode: Callable[[Iterator[pa.RecordBatch]], Iterable[Any]]
    #: How often Spark runs a task that fails.
    tries: int

    def rows(self, rows: Iterator[pa.RecordBatch]) -> Iterator[Any]:
        for split in self.decode(rows):
            yield from self.task(split)

    def pickled(self, rows: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        try:
            outcome = Outcome(list(self.rows(rows)))
        except (FraudIpError, OSError) as error:
            outcome = self._failed(error)
        _finish(rows)
        yield pa.record_batch({"outcome": [pickle.dumps(outcome)]})

    def lines(
        self,
        outcomes: "Accumulator[Outcomes]",
        folder: str,
        in_pieces: bool,
        rows: Iterator[pa.RecordBatch],
    ) -> Iterator[pa.RecordBatch]:
        """The outcome has each file's label and size."""
        outcome = Outcome([])
        try:
            for label, data in self.rows(rows):
                outcome.values.append((label, data.size))
                yield from map(_line, _cut(data, _PIECE_BYTES if in_pieces else data.size))
        except (FraudIpError, OSError) as error:
            outcome = self._failed(error)
        _finish(rows)
        outcomes.add({(folder, _context().partitionId()): outcome})

    def _failed(self, error: Exception) -> Outcome:
        is_transient = isinstance(error, UnavailableError | OSError)
        if is_transient and _context().attemptNumber() + 1 < self.tries:
            raise error
        return Outcome([], error)


def _context() -> TaskContext:
    context = TaskContext.get()
    assert context
    return context


def _finish(rows: Iterator[pa.RecordBatch]) -> None:
    deque(rows, maxlen=0)  # the JVM requires that all is read
    _freeze_heap()


@functools.cache
def _freeze_heap() -> None:
    """PySpark collects garbage after every task. Spare it the libraries' objects, which stay."""
    gc.collect()
    gc.freeze()


def _cut(data: pa.Buffer, least: int) -> Iterator[pa.Buffer]:
    if data[-1:].to_pybytes() != SEPARATOR:
        raise FraudIpError("a file is damaged, or is not Parquet")
    start, search = 0, re.compile(SEPARATOR).search
    while start < len(data) and (found := search(data, min(start + least, len(data) - 1))):
        yield data[start : found.start()]
        start = found.end()


def _line(data: pa.Buffer) -> pa.RecordBatch:
    offsets = pa.py_buffer(np.array([0, data.size], np.int32))
    return pa.record_batch({"line": pa.Array.from_buffers(pa.string(), 1, [None, offsets, data])})
