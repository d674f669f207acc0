"""What a Python worker does with its share of a batch, and how its files reach storage.

The worker encodes Parquet itself, which is much faster than handing rows back to the JVM. It has no
way to HDFS, though, so it returns each file as one "line" for Spark's text writer, which puts one
line in a file and ends it with the separator. The separator is Parquet's own closing magic, which
the worker leaves off. So files go through Hadoop's file system API and Spark's commit protocol,
and of a task that ran twice only one attempt's files remain.

A task's last line is its manifest: a label and a size for each of its files, its tally, and the
length of its longest message. If that was over the limit, it was withheld and the task gave up.
"""

import functools
import gc
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import Broadcast

from fraud_ip.detect.detector import Detector, Label, Tally
from fraud_ip.errors import FraudIpError, UnavailableError
from fraud_ip.lookup import Lookup
from fraud_ip.storage import Entry, Storage
from fraud_ip.warehouse import hql, layout
from fraud_ip.warehouse.commit import Counts

SEPARATOR = "PAR1"
OUTPUT_SCHEMA = "file string"
_PART = re.compile(r"part-(\d+)-.*-c(\d+)\.txt")
_ROWS, _BYTES = 10_000, 8 * 2**20  # either is enough to make up for a call's fixed cost


def input_columns(topic_ids: Mapping[str, str], limit: int) -> list[str]:
    """SQL for a task's input, from Kafka's columns. Messages over `limit` bytes are withheld."""
    numbered = " ".join(f"WHEN {hql.quote(name)} THEN {n}" for n, name in enumerate(topic_ids))
    return [
        f"if(length(value) > {limit}, null, value) AS value",
        "coalesce(length(value), 0) AS length",
        f"CASE topic {numbered} END AS topic",
        "timestamp",
        "partition",
        "offset",
    ]


@dataclass(frozen=True)
class Task:
    """The function for `mapInArrow`."""

    detector: Detector
    lookup: "Broadcast[Lookup]"
    topic_ids: Mapping[str, str]
    limit: int

    def __call__(self, records: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        tally, files, longest = Tally(), [], 0

        def within_limit() -> Iterator[pa.RecordBatch]:
            nonlocal longest
            for batch in records:  # to the end, for the JVM fails if nobody reads
                longest = max(longest, pc.max(batch["length"]).as_py() or 0)
                if longest <= self.limit:
                    yield batch

        try:
            messages = map(self._messages, _joined(within_limit()))
            for label, data in self.detector.run(self.lookup.value, messages, tally):
                files.append({**asdict(label), "size": data.size})
                yield _line(data[: data.size - len(SEPARATOR)])
        except (OSError, UnavailableError) as error:  # the driver knows only this name as passing
            raise UnavailableError(str(error)) from None
        manifest = {"files": files, "longest": longest, **asdict(tally)}
        yield _line(pa.py_buffer(json.dumps(manifest).encode()))
        _freeze_heap()

    def _messages(self, records: pa.RecordBatch) -> pa.RecordBatch:
        names, ids = pa.array(self.topic_ids.keys()), pa.array(self.topic_ids.values())
        return pa.record_batch(
            {
                "value": records["value"],
                "received_at": records["timestamp"],
                "source": pa.DictionaryArray.from_arrays(records["topic"], names),
                "source_id": pa.DictionaryArray.from_arrays(records["topic"], ids),
                "source_partition": records["partition"],
                "source_offset": records["offset"],
            }
        )


def _joined(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Spark sends few rows at a time, since each might be as long as the limit."""
    held, rows, size = [], 0, 0
    for batch in batches:
        held.append(batch)
        rows, size = rows + len(batch), size + batch.get_total_buffer_size()
        if rows >= _ROWS or size >= _BYTES:
            yield pa.concat_batches(held)
            held, rows, size = [], 0, 0
    if held:
        yield pa.concat_batches(held)


@functools.cache
def _freeze_heap() -> None:
    """PySpark collects garbage after every task. Spare it the libraries' objects, which stay."""
    gc.collect()
    gc.freeze()


def _line(data: pa.Buffer) -> pa.RecordBatch:
    offsets = pa.py_buffer(np.array([0, data.size], np.int32))
    return pa.record_batch({"file": pa.Array.from_buffers(pa.string(), 1, [None, offsets, data])})


@dataclass(frozen=True)
class Output:
    """What one task left: its files by path, and their manifest."""

    files: dict[str, Label]
    tally: Tally
    longest: int


def outputs(storage: Storage, folder: str, tasks: int) -> list[Output]:
    """What the tasks wrote to a folder, after checking it against their manifests."""
    written: dict[str, dict[int, Entry]] = defaultdict(dict)
    for entry in layout.data_files(storage, folder):
        if part := _PART.fullmatch(entry.name):
            written[part[1]][int(part[2])] = entry
    if len(written) != tasks:
        raise FraudIpError(
            f"{len(written)} of {tasks} tasks left files in {storage.url(folder)};"
            " output.path must be on a file system that the driver and all executors share"
        )
    return [_output(storage, folder, [p[n] for n in sorted(p)]) for p in written.values()]


def _output(storage: Storage, folder: str, parts: list[Entry]) -> Output:
    *entries, last = parts
    manifest = json.loads(storage.read(f"{folder}/{last.name}").removesuffix(SEPARATOR.encode()))
    if [file["size"] for file in manifest["files"]] != [entry.size for entry in entries]:
        raise FraudIpError(f"the files in {storage.url(folder)} are not as encoded")
    files = {}
    for file, entry in zip(manifest["files"], entries, strict=True):
        partition = layout.Partition(*file["partition"]) if file["partition"] else None
        files[f"{folder}/{entry.name}"] = Label(file["role"], file["rows"], partition)
    tally = Tally(Counts(**manifest["counts"]), manifest["sample"])
    return Output(files, tally, manifest["longest"])
