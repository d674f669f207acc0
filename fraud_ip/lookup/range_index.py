"""Finds the most specific range that holds each address, among any number of lists.

Single addresses are one sorted array. The wider ranges are cut at each other's ends into disjoint
segments, each with its winner, so a search costs the same however deeply they nest. The smaller
range wins, then the earlier list, then the lower range.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from fraud_ip.addresses.sorted_keys import SortedKeys
from fraud_ip.base.arrays import Integers
from fraud_ip.lists.ranges import Family, Keys, Ranges, changes

NOWHERE = -1


class RangeIndex:
    """A *hit* numbers an entry: first the single addresses, then the wider ranges."""

    def __init__(self, family: Family, lists: Sequence[Ranges]) -> None:
        self._family = family
        ranges = Ranges.join(family, list(lists))
        numbers = np.arange(len(lists), dtype=np.min_scalar_type(len(lists)))
        owners = numbers.repeat([len(part) for part in lists])
        is_single = ranges.first == ranges.last

        singles, single_owners = ranges.first[is_single], owners[is_single]
        if len(lists) > 1:  # one list is in order already
            order = np.argsort(singles, kind="stable")
            order = order[changes(singles[order])]
            singles, single_owners = singles[order], single_owners[order]
        self._singles = SortedKeys(singles)

        wide = ranges[~is_single]
        by_rank = np.argsort(wide.spans(), kind="stable")
        self._wide = wide[by_rank]
        self._owners = np.concatenate([single_owners, owners[~is_single][by_rank]])
        starts, winners = _segments(self._wide)
        self._segments = SortedKeys(starts)
        self._winners = np.where(winners < len(wide), winners + len(singles), NOWHERE)

    def __len__(self) -> int:
        return len(self._owners)

    def find(self, addresses: Keys) -> Integers:
        """Each address's hit, or NOWHERE."""
        hits: Integers = np.full(len(addresses), NOWHERE)
        if len(self._wide):
            hits = self._winners.take(self._segments.floor(addresses))
        if len(self._singles.keys):
            positions = self._singles.floor(addresses)
            hits = np.where(self._singles.keys.take(positions) == addresses, positions, hits)
        return hits

    def describe(self, hits: Integers) -> tuple[Integers, pa.StringArray]:
        """Each hit's list, by its number, and its entry."""
        singles = self._singles.keys
        is_wide = hits >= len(singles)
        first, last = np.empty((2, len(hits)), self._family.dtype)
        first[~is_wide] = last[~is_wide] = singles[hits[~is_wide]]
        wide = self._wide[hits[is_wide] - len(singles)]
        first[is_wide], last[is_wide] = wide.first, wide.last
        return self._owners[hits], Ranges(self._family, first, last).text()


def _segments(ranked: Ranges) -> tuple[Keys, Integers]:
    """Each segment's first address, and the first of the ranges that hold it, else their count.

    A run of segments is the union of two runs whose length is a power of two. Each range marks its
    two, and the marks are handed down from the longest runs to single segments.
    """
    family, count = ranked.family, len(ranked)
    zero = np.zeros(1, family.dtype)
    cuts = np.concatenate([zero, ranked.first, family.successors(ranked.last)])
    starts, places = np.unique(cuts, return_inverse=True)
    low, high = places[1 : count + 1], places[count + 1 :]
    high[high == 0] = len(starts)  # the successor of the highest address wrapped around
    levels = np.frexp(high - low)[1] - 1
    winners = np.full(len(starts), count, np.int32)
    for level in reversed(range(levels.max(initial=-1) + 1)):
        width = 2**level
        winners[width:] = np.minimum(winners[width:], winners[:-width])
        ranks = np.flatnonzero(levels == level).astype(np.int32)
        np.minimum.at(winners, low[ranks], ranks)
        np.minimum.at(winners, high[ranks] - width, ranks)
    return starts, winners
