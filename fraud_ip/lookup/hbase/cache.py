"""Remembers verdicts, "unlisted" too, for a limited time and a limited number of clients.

It is sorted arrays, so a batch of repeat visitors runs no Python per client. New verdicts go into
a small tier, which is merged into the large one when it is full.
"""

import threading
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fraud_ip.addresses.sorted_keys import SortedKeys
from fraud_ip.base.arrays import Integers, Mask
from fraud_ip.lists.ranges import Keys

_LARGEST_RECENT = 2**15


@dataclass(frozen=True)
class Answers:
    """A `Verdict` for each client, and what it says as two masks."""

    blocked: Mask
    allowed: Mask
    verdicts: NDArray[np.object_]

    @classmethod
    def blank(cls, size: int) -> "Answers":
        return cls(np.zeros(size, bool), np.zeros(size, bool), np.empty(size, object))

    def __getitem__(self, rows: Integers) -> "Answers":
        return Answers(self.blocked[rows], self.allowed[rows], self.verdicts[rows])

    def __setitem__(self, rows: Integers, other: "Answers") -> None:
        self.blocked[rows], self.allowed[rows] = other.blocked, other.allowed
        self.verdicts[rows] = other.verdicts


@dataclass(frozen=True)
class _Tier:
    clients: SortedKeys
    answers: Answers
    expiries: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.expiries)


class VerdictCache:
    """For clients of one kind. Times are passed in. Readers need no lock, as tiers never change."""

    def __init__(self, size: int, ttl: float) -> None:
        self._ttl = ttl
        self._recent_room = min(size // 2, _LARGEST_RECENT)
        self._settled_room = size - self._recent_room
        self._tiers: tuple[list[_Tier], list[_Tier]] = ([], [])
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return sum(len(tier) for tiers in self._tiers for tier in tiers)

    def get(self, clients: Keys, now: float) -> tuple[Answers, Integers]:
        """The answers that are known, and the rows of the clients that have none."""
        answers, missing = Answers.blank(len(clients)), np.arange(len(clients))
        settled, recent = self._tiers
        for tier in (*settled, *recent):
            wanted = clients[missing]
            places = tier.clients.floor(wanted)
            found = (tier.clients.keys[places] == wanted) & (tier.expiries[places] > now)
            answers[missing[found]] = tier.answers[places[found]]
            missing = missing[~found]
        return answers, missing

    def put(self, clients: Keys, answers: Answers, now: float) -> None:
        """Remember answers for ascending clients, asked for at `now`. The oldest make room."""
        new = _Tier(SortedKeys(clients), answers, np.full(len(clients), now + self._ttl))
        with self._lock:
            settled, recent = self._tiers
            if sum(map(len, recent)) + len(new) <= self._recent_room:
                self._tiers = settled, _merge([*recent, new], now, self._recent_room)
            else:
                self._tiers = _merge([*settled, *recent, new], now, self._settled_room), []


def _merge(tiers: list[_Tier], now: float, room: int) -> list[_Tier]:
    """The newest answers that are still good, as one tier or none."""
    clients = np.concatenate([tier.clients.keys for tier in tiers])
    expiries = np.concatenate([tier.expiries for tier in tiers])
    answers = Answers(
        np.concatenate([tier.answers.blocked for tier in tiers]),
        np.concatenate([tier.answers.allowed for tier in tiers]),
        np.concatenate([tier.answers.verdicts for tier in tiers]),
    )
    kept = np.flatnonzero(expiries > now)
    if len(kept) > room:
        kept = np.sort(kept[np.argpartition(expiries[kept], -room)[-room:]])
    kept = kept[np.argsort(clients[kept], kind="stable")]
    return [_Tier(SortedKeys(clients[kept]), answers[kept], expiries[kept])] if len(kept) else []
