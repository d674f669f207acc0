"""Detected rows as Parquet files, each with a label that tells the driver what it holds."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.detect.detector import Detection
from fraud_ip.storage import Storage
from fraud_ip.warehouse import layout, parquet
from fraud_ip.warehouse.commit import Counts
from fraud_ip.warehouse.layout import FRAUD, OFFENDERS, RAW, Partition


@dataclass(frozen=True)
class Label:
    """A file has a partition's rows, a copy of them to alert on, or threshold events."""

    role: Literal["rows", "alerts", "events"]
    rows: int
    partition: Partition | None = None
    #: The rows that have no client, and one of them.
    rejected: int = 0
    sample: str | None = None


Files = Iterator[tuple[Label, pa.Buffer]]
#: Files in a staging folder, by path.
Staged = Mapping[str, Label]


def encode(detections: Iterable[Detection], alerting: bool) -> Files:
    for detection in detections:
        yield from encode_table(RAW, detection.raw, alerting=False)
        yield from encode_table(FRAUD, detection.fraud, alerting)
        if len(detection.events):
            yield Label("events", len(detection.events)), parquet.encode([detection.events])
        del detection  # or it would be held while the next one is made


def encode_table(table: str, rows: pa.Table, alerting: bool) -> Files:
    """A file for each `hour` among a table's rows."""
    for partition, own in _by_hour(table, rows):
        label, data = Label("rows", len(own), partition), parquet.encode([own])
        if rejected := own["client"].null_count:
            label = replace(label, rejected=rejected, sample=_rejected_sample(own))
        yield label, data
        if alerting:
            yield replace(label, role="alerts"), data


def write(storage: Storage, folder: str, files: Files) -> Staged:
    """Stage files that were encoded in this process."""
    staged = {}
    for label, data in files:
        storage.write(path := f"{folder}/{layout.tag()}", data.to_pybytes())
        staged[path] = label
    return staged


def counts_of(staged: Staged) -> Counts:
    rows: Counter[str] = Counter()
    for label in staged.values():
        if label.role == "rows" and label.partition:
            rows[label.partition.table] += label.rows
    rejected = sum(label.rejected for label in staged.values())
    return Counts(rows[RAW], rows[FRAUD], rejected, rows[OFFENDERS])


def _by_hour(table: str, rows: pa.Table) -> Iterator[tuple[Partition, pa.Table]]:
    if not len(rows):
        return
    rows, hours = parquet.rows_of(table, rows), rows["hour"].to_numpy()
    if (hours[1:] < hours[:-1]).any():
        order = np.argsort(hours, kind="stable")
        rows, hours = rows.take(order), hours[order]
    starts = [0, *np.flatnonzero(hours[1:] != hours[:-1]) + 1]
    for start, end in zip(starts, [*starts[1:], len(hours)], strict=True):
        yield Partition.at(table, int(hours[start]) * 3600), rows.slice(start, end - start)


def _rejected_sample(rows: pa.Table) -> str:
    row = pc.index(rows["error"].is_valid(), True).as_py()
    return f"{(rows['record'][row].as_py() or '')[:200]!r} ({rows['error'][row]})"
