"""What the rules say about one threshold. docs/rules.md has the meaning of each part."""

import functools
import hashlib
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from fraud_ip.rules.fields import Source
from fraud_ip.rules.filters import EVERY_REQUEST, Filter, Listed
from fraud_ip.rules.seen import Seen, mark_of

WEEK = 7 * 86_400.0
#: In order of strength.
Action = Literal["block", "challenge", "watch"]


@dataclass(frozen=True)
class Share:
    filter: Filter
    at_least: Fraction = Fraction(0)
    at_most: Fraction = Fraction(1)
    #: Whether only the requests that pass the filter make offenders of a group's clients.
    spares_others: bool = False
    #: What a reason calls those requests, such as "failed".
    called: str | None = None


@dataclass(frozen=True)
class Repeat:
    """An offence that starts `within` of the last one's expiry lasts `factor` times as long."""

    factor: float
    longest: float = WEEK
    within: float = WEEK


@dataclass(frozen=True)
class Threshold:
    """Durations are in seconds."""

    name: str
    count: int
    within: float
    expires: float = 3600.0
    lateness: float = 60.0
    filter: Filter = EVERY_REQUEST
    per: tuple[str, ...] = ("client",)
    distinct: str | None = None
    #: Whether `per` and `distinct` see paths and queries normalized.
    normalize: bool = False
    share: Share | None = None
    action: Action = "block"
    repeat: Repeat | None = None
    #: The words that start an offender's reason.
    reason: str | None = None
    source: Source = "requests"

    @property
    def noun(self) -> str:
        """One of what it counts."""
        return self.source.removesuffix("s")

    @property
    def leaves(self) -> list[tuple[Filter, bool]]:
        return [*self.filter.leaves(), *(self.share.filter.leaves() if self.share else ())]

    @functools.cached_property
    def questions(self) -> tuple[Seen, ...]:
        """Their order numbers them in stored rows."""
        return tuple(sorted({leaf for leaf, _ in self.leaves if isinstance(leaf, Seen)}, key=str))

    @functools.cached_property
    def candidates(self) -> Filter:
        """The requests that count, unless the answers to its questions speak for them."""
        return self.filter.bound(True)

    @property
    def foresight(self) -> float:
        """How far past a request its questions look."""
        return max([0, *(seen.last for seen in self.questions)])

    @property
    def waits(self) -> bool:
        """Whether a request that is still unread could speak for one that was read."""
        return bool(self.share or self.questions)

    @property
    def lists(self) -> set[str]:
        """The lists that its filters name."""
        return {name for leaf, _ in self.leaves if isinstance(leaf, Listed) for name in leaf.names}

    @functools.cached_property
    def fingerprint(self) -> str:
        """Equal for rules that turn the same requests into the same events. It is stored."""
        grouped = {*self.per, self.distinct}
        is_normalized = self.normalize and bool(grouped & {"path", "query", "target"})
        share = self.share and str(self.share.filter)
        parts = (
            str(self.filter),
            self.per,
            self.distinct,
            is_normalized,
            share,
            *mark_of(self.source),
        )
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Gauge(Threshold):
    """Nobody offends against it, and nothing is held. The engine only settles which of its
    requests pass its share, and hands them on for the figures of `incidents`.
    """

    @property
    def waits(self) -> bool:
        return bool(self.questions)
