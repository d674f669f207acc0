"""The `overrides` table: pardons, manual actions and undos. It is small, and is read whole."""

import re
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.infra.storage import Storage
from fraud_ip.tables import parquet
from fraud_ip.tables.layout import OVERRIDES
from fraud_ip.tables.reader import read_whole

Action = Literal["pardon", "block", "challenge", "undo"]
#: The client of a challenge for everyone.
EVERYONE = "*"
#: By IP version, the shortest prefix that each action takes, since a finger can slip.
WIDEST = {"block": {4: 16, 6: 32}, "pardon": {4: 8, 6: 16}, "challenge": {4: 8, 6: 16}}


@dataclass(frozen=True)
class Override:
    """Times are in seconds since the epoch."""

    client: str
    action: Action
    reason: str
    author: str
    event_time: float
    expires_at: float | None
    #: For an undo, the `event_time` of the client's override that it withdraws.
    undoes: float | None = None
    #: For a challenge for everyone, a glob of the paths that it covers.
    path: str | None = None

    def row(self, received_at: float, batch_id: int) -> pa.Table:
        seconds = {"event_time": self.event_time, "expires_at": self.expires_at}
        seconds |= {"received_at": received_at, "undoes": self.undoes}
        times = {name: time and round(time * 1e6) for name, time in seconds.items()}
        row = vars(self) | times | {"batch_id": batch_id}
        return pa.Table.from_pylist([row], parquet.schema(OVERRIDES))


def path_to_challenge(attacked: str | None) -> str | None:
    """An attacker chooses the path. It must not be one that covers every app and webhook."""
    is_narrow = (
        attacked and re.fullmatch(r"/[^/?#*][^?#*]*\*?", attacked) and attacked.isprintable()
    )
    return attacked if is_narrow else None


def read_overrides(storage: Storage) -> pa.Table:
    """The published pardons and manual actions that were not undone, oldest first."""
    return without_undone(with_undone_at(read_history(storage)))


def with_undone_at(history: pa.Table) -> pa.Table:
    """Adds when each row was undone, or null."""
    undos = history.filter(history["undoes"].is_valid())
    found = pc.index_in(_identities(history, "event_time"), _identities(undos, "undoes"))
    return history.append_column("undone_at", undos["event_time"].take(found))


def without_undone(history: pa.Table) -> pa.Table:
    """Of rows with `undone_at`, those that count."""
    return history.filter(pc.and_(history["undoes"].is_null(), history["undone_at"].is_null()))


def _identities(rows: pa.Table, time: str) -> pa.StringArray:
    times = rows[time].cast(pa.int64()).cast(pa.string())
    return pc.binary_join_element_wise(rows["client"], times, " ").combine_chunks()


def read_history(storage: Storage) -> pa.Table:
    """Every row that is published, oldest first."""
    return read_whole(storage, OVERRIDES).sort_by("batch_id")
