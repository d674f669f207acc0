"""Searching many sorted addresses for a whole batch at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fraud_ip.base.arrays import Integers


class SortedKeys:
    """Ascending keys.

    A binary search of millions of IPv4 addresses would miss the cache at most steps. So a table
    of the top bits gives each search its start, and the last few steps are taken for the whole
    batch at once, which lets the misses overlap.
    """

    def __init__(self, keys: NDArray[Any]) -> None:
        self.keys = keys
        self._starts: Integers | None = None
        if keys.dtype == np.uint32:
            bits = min(max(len(keys).bit_length() - 1, 12), 22)
            self._shift = 32 - bits
            self._starts = np.zeros(2**bits + 1, np.int32)
            np.cumsum(np.bincount(keys >> self._shift, minlength=2**bits), out=self._starts[1:])

    def floor(self, wanted: NDArray[Any]) -> Integers:
        """The position of the last key that is at most each wanted one, or -1."""
        if self._starts is None:
            return np.searchsorted(self.keys, wanted, "right") - 1
        buckets = (wanted >> self._shift).astype(np.intp)
        starts = self._starts.take(buckets)
        fullest = int((self._starts[1:].take(buckets) - starts).max(initial=0))
        positions = starts.astype(np.intp) - 1
        for level in reversed(range(fullest.bit_length())):
            positions += (self.keys.take(positions + 2**level, mode="clip") <= wanted) * 2**level
        return np.minimum(positions, len(self.keys) - 1)
