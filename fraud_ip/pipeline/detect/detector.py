"""The one pass over a batch's messages: read each, look its client up, and make the tables' rows.

It runs in Spark's Python workers and in `scan`'s threads, on Arrow arrays throughout. Each record
is read and looked up once and all tables come from those answers, so they cannot disagree.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Integers, Mask, as_mask, columns_of, replace_rows
from fraud_ip.geo.index import Geo
from fraud_ip.incidents import sampling
from fraud_ip.incidents.sampling import Sampled
from fraud_ip.lists.protected import Protected
from fraud_ip.lookup import Lookup
from fraud_ip.lookup.tags import Tags
from fraud_ip.parsing.parser import LogParser
from fraud_ip.pipeline.detect.blocks import Blocks
from fraud_ip.rules.engine.events import Events, select_events
from fraud_ip.rules.fields import networks_of, widened
from fraud_ip.rules.threshold import Threshold
from fraud_ip.rules.watching import Watching
from fraud_ip.tables.filing import believable, filing_hours
from fraud_ip.tables.parquet import TIMESTAMP

# Rows held before they are handed on. That bounds a worker's memory, and a file's size in the JVM.
_HELD_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Detection:
    """Rows for the tables, each with the `hour` to file it under; and the events that the
    thresholds count, if there are any thresholds.
    """

    raw: pa.Table
    fraud: pa.Table
    requests: pa.Table
    #: The rows of the table `events`.
    logged: pa.Table
    events: Events | None
    sampled: Sampled | None


class Reference(NamedTuple):
    """What is known of clients. It is large, and each part is sent only when it changes."""

    lookup: Lookup
    tags: Tags
    geo: Geo
    blocks: Blocks


@dataclass(frozen=True)
class Detector:
    """How to treat one batch. The `Reference` is passed apart, and sent only when it changes."""

    parser: LogParser
    thresholds: Sequence[Threshold]
    batch_id: int
    #: When the batch began, in microseconds since the epoch.
    now: int
    keeps_requests: bool
    protected: Protected
    watching: Watching = field(default_factory=Watching)

    def run(self, known: Reference, slices: Iterable[pa.RecordBatch]) -> Iterator[Detection]:
        """What is in messages with a `value`, its parser's `context`, and the origin columns."""
        held, size = [], 0
        for messages in filter(len, slices):
            held.append(found := self._detect(known, messages))
            size += 2 * messages.nbytes + found[1].nbytes  # the fields are a second copy
            if size >= _HELD_BYTES:
                yield self._joined(known, held)
                held, size = [], 0
        if held:
            yield self._joined(known, held)

    def _joined(self, known: Reference, held: Sequence[tuple[pa.RecordBatch, ...]]) -> Detection:
        """Thresholds see many slices at once, since values that repeat are matched only once."""
        lines, hits, requests = map(pa.Table.from_batches, zip(*held, strict=True))
        events = sampled = None
        if self.thresholds:
            allowed = requests["is_allowed"].to_numpy()
            if self.parser.proxies:
                allowed = allowed | self.parser.proxies.trusts(requests["client"].combine_chunks())
            tags, ours = known.tags.lists, known.blocks.refused(requests)
            events = select_events(self.thresholds, requests, allowed, tags, lines, self.now, ours)
            if len(rows := sampling.of_requests(self.watching, events.part, allowed)):
                sampled = Sampled.of(rows, is_of_file="modified_at" in requests.column_names)
        logged = requests[:0]
        if pc.any(is_event := requests["is_event"]).as_py():
            logged, requests = requests.filter(is_event), requests.filter(pc.invert(is_event))
            clients = logged["client"].combine_chunks()
            logged = logged.append_column("offender", widened(clients))
            logged = logged.append_column("network", networks_of(clients))
        requests = requests if self.keeps_requests else requests[:0]
        return Detection(lines, hits, requests, logged, events, sampled)

    def _detect(self, known: Reference, messages: pa.RecordBatch) -> tuple[pa.RecordBatch, ...]:
        """The rows of `iprecords`, `fraudips`, and `requests` together with `events`."""
        read = self.parser.read(messages["value"], messages["context"])
        readable = np.flatnonzero(as_mask(read["client"].is_valid()))
        verdicts = known.lookup.match(read["client"].drop_null())
        flagged = readable[verdicts.blocked]

        received = believable(messages["received_at"], self.now)
        added = {
            "received_at": pa.array(received, TIMESTAMP),
            "batch_id": pa.array(np.full(len(read), self.batch_id)),
            "is_fraud": pa.array(_mask(len(read), flagged)),
            "hour": pa.array(filing_hours(read["event_time"], received)),
        }
        origins = columns_of(messages.drop_columns(["value", "context"]))
        lines = pa.record_batch(origins | columns_of(read) | added)
        name, entry = verdicts.details(np.flatnonzero(verdicts.blocked))
        hits = (
            lines.take(flagged).append_column("list_name", name).append_column("list_entry", entry)
        )
        if not (self.keeps_requests or self.thresholds or read["is_event"].true_count):
            none = request_rows(lines[:0], flagged[:0], name[:0], known.geo)
            return lines, hits, none.append_column("is_allowed", pa.array([], pa.bool_()))
        requests = request_rows(lines, flagged, name, known.geo)
        return lines, hits, requests.append_column("is_allowed", pa.array(verdicts.allowed))


def request_rows(
    lines: pa.RecordBatch, flagged: Integers, list_names: pa.Array, geo: Geo
) -> pa.RecordBatch:
    """The lines that have a client, with the columns that only `requests` has."""
    names = replace_rows(pa.nulls(len(lines), pa.string()), flagged, list_names.cast(pa.string()))
    rows = lines.drop_columns(["record", "record_bytes"]).append_column("list_name", names)
    if rows["client"].null_count:
        rows = rows.filter(rows["client"].is_valid())
    return pa.record_batch(columns_of(rows) | geo.locate(rows["client"]))


def _mask(length: int, rows: Integers) -> Mask:
    mask = np.zeros(length, bool)
    mask[rows] = True
    return mask
