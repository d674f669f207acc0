"""Runs a lookup over the stored records: did these clients visit before?

The lookup is asked an Arrow batch at a time, on Spark in its workers. Only the rows that it blocks
are grouped or sorted. No table is written.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fraud_ip.lookup import Lookup
from fraud_ip.lookup.memory import lookup_of
from fraud_ip.query.engine import Engine, Result
from fraud_ip.rules.in_force import open_lookup
from fraud_ip.settings import Settings
from fraud_ip.tables import layout
from fraud_ip.tables.period import Period

_LISTING = "list_name, list_entry"
_REQUEST = "host, user_name, method, path, status, user_agent, country, asn"
_POSITION = "source, source_partition, source_offset"


def open_hunt_lookup(settings: Settings, entries: Sequence[str] = ()) -> Lookup:
    """What to hunt for: the entries and --list files if there are any, else today's lookup."""
    if entries or settings.block_files:
        return lookup_of(settings, settings.block_files, entries, settings.allow_files)
    return open_lookup(settings)


def hunt_clients(engine: Engine, lookup: Lookup, period: Period) -> Result:
    """Each blocked client that was seen in the period, the busiest first."""
    found = _blocked_rows(engine, lookup, period, layout.RAW, "`time`")
    return engine.stream(
        "SELECT client, count(*) AS hits, min(`time`) AS first_seen, max(`time`) AS last_seen,"
        f" {_LISTING} FROM {found} GROUP BY client, {_LISTING} ORDER BY hits DESC, client"
    )


def hunt_records(engine: Engine, lookup: Lookup, period: Period) -> Result:
    """Each record of a blocked client in the period, the oldest first."""
    columns = f"`time`, event_time, {_POSITION}, record"
    found = _blocked_rows(engine, lookup, period, layout.RAW, columns)
    return engine.stream(
        f"SELECT client, event_time, {_LISTING}, {_POSITION}, record FROM {found}"
        f" ORDER BY `time`, {_POSITION}"
    )


def hunt_requests(engine: Engine, lookup: Lookup, period: Period) -> Result:
    """The same from `requests`: the fields of each record, and not its line."""
    columns = f"`time`, event_time, {_REQUEST}, {_POSITION}"
    found = _blocked_rows(engine, lookup, period, layout.REQUESTS, columns)
    return engine.stream(
        f"SELECT client, event_time, {_REQUEST}, {_LISTING} FROM {found}"
        f" ORDER BY `time`, {_POSITION}"
    )


def _blocked_rows(engine: Engine, lookup: Lookup, period: Period, table: str, columns: str) -> str:
    """A view of the rows whose client is blocked."""
    rows = f"{engine.source(table, period)} WHERE client IS NOT NULL"
    sql = f"SELECT client, {columns} FROM {rows}"
    return engine.filtered(sql, period, _KeepBlocked(lookup), _LISTING.split(", "))


@dataclass(frozen=True)
class _KeepBlocked:
    lookup: Lookup

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        verdicts = self.lookup.match(batch["client"])
        if not len(blocked := np.flatnonzero(verdicts.blocked)):
            return batch[:0]
        arrays = [*batch.take(blocked).columns, *verdicts.details(blocked)]
        return pa.record_batch(arrays, names=[*batch.schema.names, *_LISTING.split(", ")])
