"""The `overrides` table: pardons and manual blocks. It is small, and is read whole."""

from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from fraud_ip.base.retry import retrying
from fraud_ip.storage import Storage
from fraud_ip.warehouse import parquet, stored_rows
from fraud_ip.warehouse.layout import OVERRIDES
from fraud_ip.warehouse.snapshot import take_snapshot


@dataclass(frozen=True)
class Override:
    """Times are in seconds since the epoch."""

    client: str
    action: Literal["pardon", "block"]
    reason: str
    author: str
    event_time: float
    expires_at: float | None

    def row(self, received_at: float, batch_id: int) -> pa.Table:
        seconds = {"event_time": self.event_time, "expires_at": self.expires_at}
        seconds["received_at"] = received_at
        times = {name: time and round(time * 1e6) for name, time in seconds.items()}
        row = vars(self) | times | {"batch_id": batch_id}
        return pa.Table.from_pylist([row], parquet.schema(OVERRIDES))


def read_overrides(storage: Storage) -> pa.Table:
    """Every one that is published, oldest first."""

    def read() -> pa.Table:
        paths = take_snapshot(storage, [OVERRIDES]).paths(OVERRIDES)
        return stored_rows.table(storage, OVERRIDES, paths).sort_by("batch_id")

    return retrying(FileNotFoundError, tries=3)(read)  # compaction may replace a file
