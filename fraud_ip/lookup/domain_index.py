"""Finds the longest listed domain that each host name is, or lies under.

Arrow would build a hash table of the whole list for every batch, so the domains are kept in the
order of a hash of our own. A hit is always confirmed on the text.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fraud_ip.base.arrays import Integers, Spans, as_mask
from fraud_ip.lists.ranges import changes
from fraud_ip.lookup.range_index import NOWHERE

_LONGEST_NAME = 253
_NAMES_AT_ONCE = 2**14


class DomainIndex:
    """A *hit* numbers a domain. Where several lists have it, the first one owns it."""

    def __init__(self, lists: Sequence[pa.StringArray]) -> None:
        listed = pa.chunked_array(lists, pa.string()).combine_chunks()
        distinct = len(listed.unique()) if len(lists) > 1 else len(listed)
        for seed in itertools.count():
            generator = np.random.default_rng(seed)
            self._weights = generator.integers(2**64, size=_LONGEST_NAME, dtype=np.uint64)
            hashes = self._hash(listed)
            order = np.argsort(hashes, kind="stable")
            order = order[changes(hashes[order])]
            if len(order) == distinct:  # no two domains share a hash
                break
        self._hashes, self._domains = hashes[order], listed.take(order)
        numbers = np.arange(len(lists), dtype=np.min_scalar_type(len(lists)))
        self._owners = numbers.repeat([len(part) for part in lists])[order]

    def __len__(self) -> int:
        return len(self._domains)

    def find(self, names: pa.StringArray) -> Integers:
        """Each name's hit, or NOWHERE."""
        hits = np.full(len(names), NOWHERE)
        rows = np.arange(len(names) if len(self) else 0)
        while len(rows):
            positions = np.searchsorted(self._hashes, self._hash(names)).clip(max=len(self) - 1)
            found = as_mask(pc.equal(self._domains.take(positions), names))
            hits[rows[found]] = positions[found]
            onward = ~found & as_mask(pc.match_substring(names, "."))
            rows = rows[onward]
            names = pc.list_element(pc.split_pattern(names.filter(onward), ".", max_splits=1), 1)
        return hits

    def describe(self, hits: Integers) -> tuple[Integers, pa.StringArray]:
        """Each hit's list, by its number, and its entry."""
        return self._owners[hits], self._domains.take(hits)

    def _hash(self, names: pa.StringArray) -> NDArray[np.uint64]:
        """The sum of each name's bytes, each times the weight of its place."""
        hashes = np.zeros(len(names), np.uint64)
        for first in range(0, len(names), _NAMES_AT_ONCE):
            spans = Spans.of(names[first : first + _NAMES_AT_ONCE])
            low, high = spans.starts[0], spans.ends[-1]
            places = np.arange(low, high) - spans.starts.repeat(spans.lengths)
            sums = np.zeros(high - low + 1, np.uint64)
            np.cumsum(self._weights.take(places, mode="wrap") * spans.data[low:high], out=sums[1:])
            hashes[first : first + _NAMES_AT_ONCE] = (
                sums[spans.ends - low] - sums[spans.starts - low]
            )
        return hashes
