"""Detected rows as Parquet files, each with a label that tells the driver what it holds."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import columns_of
from fraud_ip.incidents import sampling
from fraud_ip.incidents.sampling import Sampled
from fraud_ip.infra.runners import Batches, Runner, Shared
from fraud_ip.infra.storage import Storage
from fraud_ip.parsing.parser import EVENTS_REMEDY, HEADER_LINE, LOG_REMEDY
from fraud_ip.pipeline.detect.detector import Detector, Reference
from fraud_ip.pipeline.sharding import Shard
from fraud_ip.rules.engine import shards
from fraud_ip.rules.engine.events import Events, EventSummary
from fraud_ip.rules.engine.steps import Report, Step
from fraud_ip.rules.state import pieces
from fraud_ip.tables import layout, parquet
from fraud_ip.tables.filing import HOUR, microseconds
from fraud_ip.tables.layout import EVENTS, FRAUD, OFFENDERS, RAW, REQUESTS, Partition
from fraud_ip.tables.log.commit import Counts, Move, StagedFile


@dataclass(frozen=True)
class Label:
    """A file has a partition's rows, a copy of them to alert on, or pieces for the thresholds."""

    role: Literal["rows", "alerts", "events", "windows"]
    rows: int
    partition: Partition | None = None
    #: For raw rows, by the names in `Counts`: how many could not be read, and one of each kind.
    flaws: Mapping[str, int] = field(default_factory=dict)
    samples: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    #: For events, and for windows.
    summary: EventSummary | None = None
    report: Report | None = None
    #: For either. It is small, and so spares the driver a file.
    sampled: Sampled | None = None


Files = Iterator[tuple[Label, pa.Buffer]]
#: Files in a staging folder, by path.
Staged = Mapping[str, Label]


@dataclass(frozen=True)
class BatchContext:
    """How to judge one batch's messages, and where to stage its files."""

    detector: Detector
    known: Reference
    folder: str
    alerting: bool


@dataclass(frozen=True)
class Staging:
    """The task that makes files of messages."""

    detector: Detector
    #: The parts of a `Reference`.
    known: Sequence[Shared[Any]]
    alerting: bool

    @classmethod
    def of(cls, context: BatchContext, runner: Runner) -> "Staging":
        versions = {"lookup": context.known.lookup.version()}
        parts = context.known._asdict().items()
        known = [runner.share(name, part, versions.get(name, "")) for name, part in parts]
        return cls(context.detector, known, context.alerting)

    def __call__(self, messages: Batches) -> Files:
        known = Reference(*(part.value for part in self.known))
        for detection in self.detector.run(known, messages):
            yield from encode_table(RAW, detection.raw, alerting=False)
            yield from encode_table(FRAUD, detection.fraud, self.alerting)
            yield from encode_table(REQUESTS, detection.requests, alerting=False)
            yield from encode_table(EVENTS, detection.logged, alerting=False)
            if detection.events:
                yield _encode_events(detection.events, detection.sampled)
            del detection  # or it would be held while the next one is made


def encode_answers(step: Step, shard: Shard) -> Files:
    yield Label("events", 0), pieces.encode(shards.answers(step, *shard))


def encode_shard(detector: Detector, alerting: bool, step: Step, shard: Shard) -> Files:
    advanced = shards.advance(step, *shard)
    offenders = detector.protected.watched(advanced.offenders)
    offenders = offenders.sort_by([("event_time", "ascending"), ("client", "ascending")])
    added = {
        "batch_id": np.full(len(offenders), detector.batch_id),
        "hour": microseconds(offenders["event_time"]) // HOUR,
    }
    yield from encode_table(OFFENDERS, pa.table(columns_of(offenders) | added), alerting)
    sampled = Sampled.of(sampling.of_gauges(advanced.gauged)) if advanced.gauged else None
    for report, data in advanced.files:
        yield Label("windows", 0, report=report, sampled=sampled), data
        sampled = None


def stage_rows(
    storage: Storage,
    batch: BatchContext,
    partition: Partition,
    rows: pa.Table,
    role: Literal["rows", "alerts"] = "rows",
) -> dict[str, Label]:
    """A few that the driver has made."""
    file = stage_file(storage, batch.folder, partition, parquet.encode([rows]), len(rows))
    return {file.path: Label(role, len(rows), partition)}


def stage_file(
    storage: Storage, folder: str, partition: Partition, data: pa.Buffer, rows: int
) -> StagedFile:
    storage.write(path := f"{folder}/{layout.tag()}", data.to_pybytes())
    return StagedFile(path, partition, rows)


def encode_table(table: str, rows: pa.Table, alerting: bool) -> Files:
    """A file for each `hour` among a table's rows."""
    for partition, own in _by_hour(table, rows):
        label = Label("rows", len(own), partition, *(_flaws(own) if table == RAW else ()))
        data = parquet.encode([parquet.rows_of(table, own)])
        yield label, data
        if alerting:
            yield replace(label, role="alerts"), data


def counts_of(staged: Staged) -> Counts:
    rows: Counter[str] = Counter()
    flaws: Counter[str] = Counter()
    for label in staged.values():
        if label.role == "rows" and label.partition:
            rows[label.partition.table] += label.rows
            flaws.update(label.flaws)
    return Counts(rows[RAW], rows[FRAUD], offenders=rows[OFFENDERS], **flaws)


def files_of(staged: Staged, role: str = "rows") -> list[StagedFile]:
    own = ((path, label) for path, label in staged.items() if label.role == role)
    return [StagedFile(path, each.partition, each.rows) for path, each in own if each.partition]


def to_outbox(staged: Staged, number: int) -> Iterator[Move]:
    for file in files_of(staged, "alerts"):
        outbox = f"{layout.OUTBOX}/{number}-{file.partition.home}"
        yield Move(file.path, f"{outbox}/{layout.file_name(number, file.rows)}")


def _encode_events(events: Events, sampled: Sampled | None) -> tuple[Label, pa.Buffer]:
    label = Label("events", sum(events.summary["counted"]), summary=events.summary, sampled=sampled)
    return label, pieces.encode(events.packed)


def _by_hour(table: str, rows: pa.Table) -> Iterator[tuple[Partition, pa.Table]]:
    if not len(rows):
        return
    wanted = {*parquet.schema(table).names, "is_half_read"}
    hours = rows["hour"].to_numpy()
    rows = rows.select([name for name in rows.column_names if name in wanted])
    if (hours[1:] < hours[:-1]).any():
        order = np.argsort(hours, kind="stable")
        rows, hours = rows.take(order), hours[order]
    starts = [0, *np.flatnonzero(hours[1:] != hours[:-1]) + 1]
    for start, end in zip(starts, [*starts[1:], len(hours)], strict=True):
        yield Partition.at(table, int(hours[start]) * 3600), rows.slice(start, end - start)


def _flaws(raw: pa.Table) -> tuple[dict[str, int], dict[str, tuple[str, str]]]:
    has_client = raw["client"].is_valid()
    kinds = {
        "rejected": pc.invert(has_client),
        "unreadable_requests": pc.and_(has_client, raw["is_half_read"]),
        "unreadable_times": pc.and_(has_client, raw["event_time"].is_null()),
    }
    counts = {kind: count for kind, rows in kinds.items() if (count := pc.sum(rows).as_py())}
    if "rejected" in counts:  # a header is no sign of a wrong format
        kinds["rejected"] = pc.not_equal(raw["error"], HEADER_LINE)
    firsts = {kind: pc.index(kinds[kind], True).as_py() for kind in counts}
    return counts, {kind: _sample(raw, row) for kind, row in firsts.items() if row >= 0}


def _sample(raw: pa.Table, row: int) -> tuple[str, str]:
    """The line, and the remedy."""
    error = raw["error"][row].as_py()
    line = repr((raw["record"][row].as_py() or "")[:200]) + (f" ({error})" if error else "")
    return line, EVENTS_REMEDY if raw["is_event"][row].as_py() else LOG_REMEDY
