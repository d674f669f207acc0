"""Entries laid over each other, so that a client finds the last one that covers it."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Integers, runs_of
from fraud_ip.lists.entries import trace_entries
from fraud_ip.lists.ranges import Ranges

#: The answer for a client that no entry covers. As an index it takes a last, neutral value.
NONE = -1


class Overlay:
    """Of canonical addresses, networks and host names. A name covers only itself."""

    def __init__(self, entries: Sequence[str]) -> None:
        words = pa.array(entries, pa.string())
        parsed, (ipv4, ipv6, names) = trace_entries(words)
        self._layers = [_Layer(parsed.ipv4, ipv4), _Layer(parsed.ipv6, ipv6)]
        self._words, self._reversed = words, words[::-1]
        self._names = names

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

    def covers(self, clients: pa.StringArray) -> list[tuple[int, int]]:
        """The place of each entry with that of each of the distinct clients that it covers."""
        named = pc.index_in(self._words.take(self._names), clients).to_pylist()
        found = [pair for pair in zip(self._names.tolist(), named, strict=True) if None not in pair]
        for layer in self._layers:
            keys, is_own = layer.family.parse(clients)
            order = np.flatnonzero(is_own)[np.argsort(keys[is_own])]
            starts = keys[order].searchsorted(layer.ranges.first)
            sizes = keys[order].searchsorted(layer.ranges.last, "right") - starts
            covered = order[runs_of(starts, sizes)]
            found += zip(layer.places.repeat(sizes).tolist(), covered.tolist(), strict=True)
        return found


class Networks:
    """The networks among some canonical entries."""

    def __init__(self, entries: pa.ChunkedArray) -> None:
        names = sorted(
            entries.filter(pc.match_substring(entries, "/")).to_pylist(), key=prefix_length
        )
        self._names, self._overlay = pa.array(names, pa.string()), Overlay(names)

    def holding(self, clients: pa.StringArray) -> pa.StringArray:
        """For each canonical client, the narrowest that holds it, or null."""
        found = self._overlay.find(clients)
        return self._names.take(pa.array(found, mask=found == NONE))


def prefix_length(entry: str) -> int:
    """An address is narrower than any network."""
    return int(entry.partition("/")[2] or 128)


class _Layer:
    """One family's addresses, cut wherever an entry begins or ends."""

    def __init__(self, ranges: Ranges, places: Integers) -> None:
        self.family, self.ranges, self.places = ranges.family, ranges, places
        self.edges = ranges.edges()
        self.owners = np.full(len(self.edges) + 1, NONE)
        starts = self.edges.searchsorted(ranges.first, "right")
        ends = self.edges.searchsorted(ranges.last, "right") + 1
        for row in np.argsort(places):
            self.owners[starts[row] : ends[row]] = places[row]
