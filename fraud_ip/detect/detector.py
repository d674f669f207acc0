"""The one pass over a batch's messages: read the client, look it up, encode both tables.

It runs in Spark's Python workers and in `scan`'s threads, on Arrow arrays throughout. Each record
is looked up once and both tables come from that answer, so they cannot disagree.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fraud_ip.lists.rules import Threshold
from fraud_ip.logs import LogReader
from fraud_ip.lookup import Lookup
from fraud_ip.thresholds import select_events
from fraud_ip.warehouse import parquet
from fraud_ip.warehouse.commit import Counts
from fraud_ip.warehouse.layout import FRAUD, RAW, Partition

Role = Literal["rows", "alerts", "events"]

# Rows held before they are encoded. That bounds a worker's memory, and a file's size in the JVM.
_HELD_BYTES = 32 * 2**20
_SECOND = 1_000_000
_HOUR, _DAY = 3600 * _SECOND, 86400 * _SECOND
_YEAR_2200 = 7_258_118_400 * _SECOND


@dataclass(frozen=True)
class Label:
    """What a Parquet file holds: a partition's rows, a copy to alert on, or threshold events."""

    role: Role
    rows: int
    partition: Partition | None = None


@dataclass
class Tally:
    """What a pass has seen. `sample` is one rejected message."""

    counts: Counts = Counts()
    sample: str | None = None

    def add(self, other: "Tally") -> None:
        self.counts += other.counts
        self.sample = self.sample or other.sample


@dataclass(frozen=True)
class _Judged:
    """Some lines with their verdicts, and the flagged ones again with their list and entry."""

    lines: pa.RecordBatch
    hits: pa.RecordBatch
    allowed: NDArray[np.bool_]


@dataclass(frozen=True)
class Detector:
    """How to treat one batch. The lookup is passed apart, since it is large and seldom changes."""

    reader: LogReader
    thresholds: Sequence[Threshold]
    alerting: bool
    batch_id: int

    def run(
        self, lookup: Lookup, batches: Iterable[pa.RecordBatch], tally: Tally
    ) -> Iterator[tuple[Label, pa.Buffer]]:
        """Parquet files for messages with the column `value` and the tables' origin columns."""
        held: list[_Judged] = []
        events: list[pa.RecordBatch] = []
        size = 0
        for messages in filter(len, batches):
            judged = self._judge(lookup, messages, tally)
            held.append(judged)
            if self.thresholds:
                events.append(
                    select_events(self.thresholds, judged.lines, judged.allowed, self.reader)
                )
            size += messages.nbytes + 2 * judged.hits["record"].nbytes  # a hit is parsed as well
            if size >= _HELD_BYTES:
                yield from self._encode_both(held)
                held, size = [], 0
        if held:
            yield from self._encode_both(held)
        if events:
            table = pa.Table.from_batches(events)
            yield Label("events", table.num_rows), parquet.encode([table])

    def encode(
        self, table: str, columns: parquet.Columns, hours: NDArray[np.int64]
    ) -> Iterator[tuple[Label, pa.Buffer]]:
        """A file for each partition of a table's rows, given their hours since the epoch."""
        for partition, rows in _by_hour(table, parquet.rows_of(table, columns), hours):
            data = parquet.encode([rows])
            yield Label("rows", len(rows), partition), data
            if self.alerting and table != RAW:
                yield Label("alerts", len(rows), partition), data

    def _judge(self, lookup: Lookup, messages: pa.RecordBatch, tally: Tally) -> _Judged:
        read = self.reader.read(messages["value"])
        readable = np.flatnonzero(read["client"].is_valid().to_numpy(zero_copy_only=False))
        verdicts = lookup.match(read["client"].drop_null())
        flagged = readable[verdicts.blocked]
        counts = Counts(len(read), len(flagged), len(read) - len(readable))
        tally.add(Tally(counts, _rejected_sample(read) if counts.rejected else None))

        received = believable(messages["received_at"])
        added = {
            "received_at": pa.array(received, parquet.TIMESTAMP),
            "batch_id": pa.array(np.full(len(read), self.batch_id)),
            "is_fraud": pa.array(_mask(len(read), flagged)),
            "hour": pa.array(filing_hours(read["event_time"], received)),
        }
        lines = pa.record_batch(
            columns_of(messages.drop_columns("value")) | columns_of(read) | added
        )
        name, entry = verdicts.details(np.flatnonzero(verdicts.blocked))
        hits = (
            lines.take(flagged).append_column("list_name", name).append_column("list_entry", entry)
        )
        return _Judged(lines, hits, _mask(len(read), readable[verdicts.allowed]))

    def _encode_both(self, held: Sequence[_Judged]) -> Iterator[tuple[Label, pa.Buffer]]:
        lines = pa.Table.from_batches([each.lines for each in held])
        yield from self.encode(RAW, columns_of(lines), lines["hour"].to_numpy())
        hits = pa.Table.from_batches([each.hits for each in held])
        if len(hits):  # parsed here, all at once, since a few lines at a time cost twice as much
            columns = columns_of(hits) | columns_of(self.reader.requests(hits["record"]))
            yield from self.encode(FRAUD, columns, hits["hour"].to_numpy())


def _by_hour(
    table: str, rows: pa.Table, hours: NDArray[np.int64]
) -> Iterator[tuple[Partition, pa.Table]]:
    if (hours[1:] < hours[:-1]).any():
        order = np.argsort(hours, kind="stable")
        rows, hours = rows.take(order), hours[order]
    starts = [0, *np.flatnonzero(hours[1:] != hours[:-1]) + 1]
    for start, end in zip(starts, [*starts[1:], len(hours)], strict=True):
        yield Partition.at(table, int(hours[start]) * 3600), rows.slice(start, end - start)


def constant(text: str, length: int) -> pa.DictionaryArray:
    """A column with one value, which is stored once."""
    return pa.DictionaryArray.from_arrays(np.zeros(length, np.int32), pa.array([text]))


def columns_of(batch: pa.RecordBatch | pa.Table) -> dict[str, pa.Array]:
    return dict(zip(batch.schema.names, batch.columns, strict=True))


def _mask(length: int, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
    mask = np.zeros(length, bool)
    mask[rows] = True
    return mask


def _microseconds(times: pa.Array) -> NDArray[np.int64]:
    """Microseconds since the epoch, and -1 for null."""
    return np.asarray(times.cast(pa.int64()).fill_null(-1))


def believable(received_at: pa.Array) -> NDArray[np.int64]:
    """A Kafka timestamp is the sender's to set. One that no table can hold becomes now."""
    received = _microseconds(received_at)
    return np.where((received >= 0) & (received < _YEAR_2200), received, time.time_ns() // 1000)


def filing_hours(event_time: pa.Array, received: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each record's partition, in hours since the epoch."""
    event = _microseconds(event_time)
    return np.where((event >= 0) & (event <= received + _DAY), event, received) // _HOUR


def _rejected_sample(lines: pa.RecordBatch) -> str:
    row = pc.index(lines["error"].is_valid(), True).as_py()
    return f"{(lines['record'][row].as_py() or '')[:200]!r} ({lines['error'][row]})"
