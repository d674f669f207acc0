"""How a Python worker's files reach storage, and what the job's and the scan's tasks share.

The worker encodes Parquet itself, which is much faster than handing rows back to the JVM. It has no
way to HDFS, though, so it returns each file as one "line" for Spark's text writer, which puts one
line in a file and ends it with the separator. The separator is Parquet's own closing magic, which
the worker leaves off. So files go through Hadoop's file system API and Spark's commit protocol,
and of a task that ran twice only one attempt's files remain.

To a local disk the worker writes them itself, since Hadoop starts a `chmod` for each file there.
"""

import functools
import gc
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark import Broadcast

from fraud_ip.errors import UnavailableError
from fraud_ip.geo.index import Geo
from fraud_ip.infra.storage import LocalStorage
from fraud_ip.lookup import Lookup
from fraud_ip.lookup.tags import Tags
from fraud_ip.pipeline import staging
from fraud_ip.pipeline.detect.blocks import Blocks
from fraud_ip.pipeline.detect.detector import Detector, Reference
from fraud_ip.pipeline.manifest import SEPARATOR, encode_manifest
from fraud_ip.rules.engine.steps import Step
from fraud_ip.rules.state import pieces
from fraud_ip.tables import layout

OUTPUT_SCHEMA = "file string"
Task = Callable[[Iterator[pa.RecordBatch]], Iterator[pa.RecordBatch]]


@dataclass(frozen=True)
class ToDisk:
    """Writes a task's lines as files, and gives only their names, as one line.

    Those of a failed attempt are named by nobody, and go with the folder.
    """

    task: Task
    folder: LocalStorage

    def __call__(self, rows: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        names = []
        for line in self.task(rows):
            names.append(layout.tag())
            data = b"".join((line["file"][0].as_buffer(), SEPARATOR.encode()))
            try:
                self.folder.write(names[-1], data)
            except OSError as error:  # the driver retries only this name
                raise UnavailableError(str(error)) from None
        yield pa.record_batch({"file": [" ".join(names)]})


@dataclass(frozen=True)
class ShippedBatch:
    """What a worker needs of a batch to turn its messages into files."""

    detector: Detector
    lookup: "Broadcast[Lookup]"
    tags: "Broadcast[Tags]"
    geo: "Broadcast[Geo]"
    blocks: "Broadcast[Blocks]"
    alerting: bool

    def stage(
        self, messages: Iterator[pa.RecordBatch], longest: Callable[[], int] = lambda: 0
    ) -> Iterator[pa.RecordBatch]:
        try:
            known = Reference(self.lookup.value, self.tags.value, self.geo.value, self.blocks.value)
            detections = self.detector.run(known, messages)
            yield from _as_lines(staging.encode(detections, self.alerting), longest)
        except (OSError, UnavailableError) as error:  # the driver retries only this name
            raise UnavailableError(str(error)) from None
        freeze_heap()


@dataclass(frozen=True)
class ShardTask:
    """The function for `mapInArrow` that runs a round of a step, given a shard's pieces."""

    step: Step
    round: staging.Round

    def __call__(self, routed: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return _as_lines(self._files(routed), lambda: 0)

    def _files(self, routed: Iterator[pa.RecordBatch]) -> staging.Files:
        for shard, given in pieces.by_shard(routed).items():
            yield from self.round(self.step, shard, given)


def _as_lines(files: staging.Files, longest: Callable[[], int]) -> Iterator[pa.RecordBatch]:
    """Each file, and then their manifest."""
    written = []
    for label, data in files:
        written.append((label, data.size))
        yield _line(data[: data.size - len(SEPARATOR)])
    yield _line(pa.py_buffer(encode_manifest(written, longest())))


@functools.cache
def freeze_heap() -> None:
    """PySpark collects garbage after every task. Spare it the libraries' objects, which stay."""
    gc.collect()
    gc.freeze()


def _line(data: pa.Buffer) -> pa.RecordBatch:
    offsets = pa.py_buffer(np.array([0, data.size], np.int32))
    return pa.record_batch({"file": pa.Array.from_buffers(pa.string(), 1, [None, offsets, data])})
