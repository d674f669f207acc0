"""The one pass over a batch's messages: read each client, look it up, and make the tables' rows.

It runs in Spark's Python workers and in `scan`'s threads, on Arrow arrays throughout. Each record
is looked up once and both tables come from that answer, so they cannot disagree.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fraud_ip.base.arrays import Mask, as_mask, columns_of
from fraud_ip.detect.filing import believable, filing_hours
from fraud_ip.logs.parser import LogParser
from fraud_ip.lookup import Lookup
from fraud_ip.thresholds import select_events
from fraud_ip.thresholds.threshold import Threshold
from fraud_ip.warehouse.parquet import TIMESTAMP

# Rows held before they are handed on. That bounds a worker's memory, and a file's size in the JVM.
_HELD_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Detection:
    """Rows for iprecords and fraudips, each with the `hour` to file it under; and the events that
    the thresholds count.
    """

    raw: pa.Table
    fraud: pa.Table
    events: pa.Table


@dataclass(frozen=True)
class Detector:
    """How to treat one batch. The lookup is passed apart, since it is large and seldom changes."""

    parser: LogParser
    thresholds: Sequence[Threshold]
    batch_id: int
    #: When the batch began, in microseconds since the epoch.
    now: int

    def run(self, lookup: Lookup, slices: Iterable[pa.RecordBatch]) -> Iterator[Detection]:
        """What is in messages that have the column `value` and the tables' origin columns."""
        held, size = [], 0
        for messages in filter(len, slices):
            lines, hits, allowed = self._judge(lookup, messages)
            held.append((lines, hits, select_events(self.thresholds, lines, allowed, self.parser)))
            size += messages.nbytes + 2 * hits["record"].nbytes  # a hit is parsed as well
            if size >= _HELD_BYTES:
                yield self._joined(held)
                held, size = [], 0
        if held:
            yield self._joined(held)

    def _judge(
        self, lookup: Lookup, messages: pa.RecordBatch
    ) -> tuple[pa.RecordBatch, pa.RecordBatch, Mask]:
        """The lines, the flagged ones again with their list and entry, and which are allowed."""
        read = self.parser.read(messages["value"])
        readable = np.flatnonzero(as_mask(read["client"].is_valid()))
        verdicts = lookup.match(read["client"].drop_null())
        flagged = readable[verdicts.blocked]

        received = believable(messages["received_at"], self.now)
        added = {
            "received_at": pa.array(received, TIMESTAMP),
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
        return lines, hits, _mask(len(read), readable[verdicts.allowed])

    def _joined(self, held: Sequence[tuple[pa.RecordBatch, ...]]) -> Detection:
        raw, fraud, events = map(pa.Table.from_batches, zip(*held, strict=True))
        if len(fraud):  # parsed here, all at once, since a few lines at a time cost twice as much
            fraud = pa.table(columns_of(fraud) | columns_of(self.parser.requests(fraud["record"])))
        return Detection(raw, fraud, events)


def _mask(length: int, rows: NDArray[np.intp]) -> Mask:
    mask = np.zeros(length, bool)
    mask[rows] = True
    return mask
