"""The `reviews` table: what people have made of accounts at risk."""

from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from fraud_ip.tables import parquet
from fraud_ip.tables.layout import REVIEWS

Mark = Literal["reset", "safe", "open"]


@dataclass(frozen=True)
class Review:
    """It settles the account's logins up to its time, which is in seconds since the epoch."""

    account: str
    mark: Mark
    note: str
    author: str
    event_time: float

    def row(self, batch_id: int) -> pa.Table:
        row = vars(self) | {"event_time": round(self.event_time * 1e6), "batch_id": batch_id}
        return pa.Table.from_pylist([row], parquet.schema(REVIEWS))
