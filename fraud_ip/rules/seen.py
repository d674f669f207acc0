"""The filter that asks what else is in the log, near a request. `evidence` finds the answer."""

import functools
import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from fraud_ip.base.arrays import Integers, Mask
from fraud_ip.rules.fields import Fields, Rows, Source
from fraud_ip.rules.filters import ASKS, EVERY_REQUEST, NO_REQUEST, Filter, Tables

#: For one rule. The cases of so many fill a truth table.
MAX_QUESTIONS = 6
#: How the name of a memory starts.
MEMORY = "seen "


@dataclass(frozen=True)
class Seen(Filter):
    """Passes a request if one that passes `inner` has the `same` fields and an `other` one, and
    lies from `first` to `last` seconds after it. Both ends count, and so does the request itself.
    """

    inner: Filter
    first: float
    last: float
    same: tuple[str, ...] = ("client",)
    other: str | None = None
    normalize: bool = False
    source: Source = "requests"

    @functools.cached_property
    def memory(self) -> str:
        """Equal for those that ask about the same requests, at whatever times. It is stored."""
        parts = (str(self.inner), self.same, self.other, self.normalize, *mark_of(self.source))
        return f"{MEMORY}{hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]}"

    def _passes(self, fields: Fields, rows: Rows) -> Mask:
        raise TypeError("one request cannot tell; use `bound` or `tables`")

    @property
    def cost(self) -> int:
        return ASKS

    def leaves(self, is_negated: bool = False) -> Iterator[tuple[Filter, bool]]:
        yield self, is_negated
        yield from self.inner.leaves(is_negated)

    def bound(self, is_upper: bool) -> Filter:
        return EVERY_REQUEST if is_upper else NO_REQUEST

    def tables(self, fields: Fields, rows: Integers, asked: Mapping[Filter, np.uint64]) -> Tables:
        return np.full(len(rows), asked[self])

    def __str__(self) -> str:
        same = f"{'normalized ' * self.normalize}{' and '.join(self.same)}"
        other = f" and another {self.other}" if self.other else ""
        span = f"from {self.first:+.10g}s to {self.last:+.10g}s"
        inner = " with ".join([*mark_of(self.source), str(self.inner)])
        return f"seen ({inner}) with the same {same}{other} {span}"


def mark_of(source: Source) -> list[str]:
    """For what is stored. Requests have none."""
    return [source] * (source != "requests")
