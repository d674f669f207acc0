"""Entries laid over each other, so that a client finds the last one that covers it."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Integers
from fraud_ip.lists.entries import trace_entries
from fraud_ip.lists.ranges import Ranges

#: The answer for a client that no entry covers. As an index it takes a last, neutral value.
NONE = -1


class Overlay:
    """Of canonical addresses, networks and host names. A name covers only itself."""

    def __init__(self, entries: Sequence[str]) -> None:
        words = pa.array(entries, pa.string())
        parsed, (ipv4, ipv6, _) = trace_entries(words)
        self._layers = [_Layer(parsed.ipv4, ipv4), _Layer(parsed.ipv6, ipv6)]
        self._reversed = words[::-1]

    def __len__(self) -> int:
        return len(self._reversed)

    def find(self, clients: pa.StringArray) -> Integers:
        """For each canonical client, the place of its entry or `NONE`."""
        named = pc.index_in(clients, self._reversed).fill_null(len(self)).to_numpy()
        found: Integers = len(self) - 1 - named.astype(np.int64)
        for layer in self._layers:
            if len(layer.edges):
                keys, is_own = layer.family.parse(clients)
                found[is_own] = layer.owners[layer.edges.searchsorted(keys[is_own], "right")]
        return found


class _Layer:
    """One family's addresses, cut wherever an entry begins or ends."""

    def __init__(self, ranges: Ranges, places: Integers) -> None:
        self.family = ranges.family
        self.edges = ranges.edges()
        self.owners = np.full(len(self.edges) + 1, NONE)
        starts = self.edges.searchsorted(ranges.first, "right")
        ends = self.edges.searchsorted(ranges.last, "right") + 1
        for row in np.argsort(places):
            self.owners[starts[row] : ends[row]] = places[row]
