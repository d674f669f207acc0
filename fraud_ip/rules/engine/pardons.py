"""A pardon wipes a client's slate: what it did before no longer counts, and it can offend again."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Integers, Mask
from fraud_ip.lists.overlay import Overlay
from fraud_ip.rules.state import pieces

_NEVER = -(2**62)


def whole_seconds(times: pa.Array | pa.ChunkedArray) -> Integers:
    """Microseconds, cut as a log cuts them. Within its second, a pardon goes by the arrival."""
    return np.asarray(times.cast(pa.int64())) // 10**6 * 10**6


class Pardons:
    """From rows of `overrides`, oldest first. An IPv6 client is a /64, and needs all of it."""

    def __init__(self, overrides: pa.Table) -> None:
        is_narrow = pc.match_substring_regex(overrides["client"], r":[^/]*(/(6[5-9]|[7-9].|1..))?$")
        pardons = overrides.filter(pc.and_not(pc.equal(overrides["action"], "pardon"), is_narrow))
        self._clients = Overlay(pardons["client"].to_pylist())
        self._given = np.append(whole_seconds(pardons["event_time"]), _NEVER)
        self._exactly = np.append(pardons["event_time"].cast(pa.int64()), _NEVER)
        self._received = np.append(pardons["received_at"].cast(pa.int64()), _NEVER)

    def __len__(self) -> int:
        return len(self._clients)

    def wipe(self, rows: pa.RecordBatch) -> Mask:
        """Which of the state's requests and offences came before their client's last pardon."""
        rows = pieces.whole(rows)
        clients = rows["client"].dictionary_encode()
        found = self._clients.find(pc.replace_substring(clients.dictionary, "/64", ""))
        found = found[clients.indices.to_numpy()]
        began, arrived = rows["began"].to_numpy(), rows["arrived"].to_numpy()
        times = np.where(began != 0, began, rows["time"].to_numpy())
        wiped: Mask = (times < self._given[found]) | (arrived <= self._received[found])
        written = rows["written"].to_numpy()
        wiped |= (written != 0) & (written < self._exactly[found])
        return wiped
