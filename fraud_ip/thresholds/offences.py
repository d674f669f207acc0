"""The sliding window itself: numbered clients and times in, offences out.

An offence at time T is `count` requests in (T - within, T]. It absorbs the client's requests up
to its expiry, so counting then starts afresh. It also absorbs those before it that made it, or
that could only make an offence still running at T. So a client's offences never overlap, in
whatever order its requests come.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fraud_ip.base.arrays import Mask
from fraud_ip.thresholds.threshold import Threshold

Numbers = NDArray[np.int64]

_LONGEST = 100 * 365 * 86_400  # seconds; stands for "for ever" and keeps sums of times in range


@dataclass(frozen=True)
class Window:
    """A rule's numbers, with durations in microseconds."""

    count: int
    within: int
    expires: int
    lateness: int

    @classmethod
    def of(cls, rule: Threshold) -> "Window":
        durations = (rule.within, rule.expires, rule.lateness)
        within, expires, lateness = (round(min(each, _LONGEST) * 1e6) for each in durations)
        return cls(rule.count, max(within, 1), max(expires, 1), lateness)

    @property
    def reach(self) -> int:
        """How far behind a partition's clock a request can still matter."""
        return self.within + self.lateness


class Offences(NamedTuple):
    clients: Numbers
    times: Numbers
    expiries: Numbers


def find_offences(
    window: Window, clients: Numbers, times: Numbers, known: Offences
) -> tuple[Offences, Numbers, Mask]:
    """The new offences, the hits of each, and which requests are absorbed by any offence.

    Clients are numbered from 0. Requests and known offences of client -1 are passed over.
    """
    size = max(clients.max(initial=0), known.clients.max(initial=0)) + 2
    suspects = np.bincount(clients[clients >= 0], minlength=size) >= window.count
    suspects[known.clients] = True
    suspects[-1] = False
    rows = np.flatnonzero(suspects[clients])
    rows = rows[np.lexsort((times[rows], clients[rows]))]

    absorbed = np.zeros(len(clients), np.bool_)
    known = Offences(*(column[known.clients >= 0] for column in known))
    absorbed[rows] = _absorbed(window, clients[rows], times[rows], known)
    rows = rows[~absorbed[rows]]
    clients, times = clients[rows], times[rows]
    new = _first_full_windows(window, clients, times)
    absorbed[rows] = _absorbed(window, clients, times, new)

    requests = _pairs(clients, times)
    up_to = requests.searchsorted(_pairs(new.clients, new.times), "right")
    before = requests.searchsorted(_pairs(new.clients, new.times - window.within), "right")
    return new, up_to - before, absorbed


def _first_full_windows(window: Window, clients: Numbers, times: Numbers) -> Offences:
    """Each client's first full window, then the first that starts after its expiry, and so on."""
    starts = max(len(times) - window.count + 1, 0)
    first, last = slice(starts), slice(len(times) - starts, None)
    full = (clients[first] == clients[last]) & (times[last] - times[first] < window.within)
    clients, opened, filled = clients[first][full], times[first][full], times[last][full]

    # Past a client's last window lies the next client's first, which is taken already.
    following = _pairs(clients, opened).searchsorted(_pairs(clients, filled + window.expires))
    taken = np.append(np.diff(clients, prepend=-1) != 0, True)
    newest = np.flatnonzero(taken[:-1])
    while len(newest):
        newest = following[newest]
        newest = newest[~taken[newest]]
        taken[newest] = True
    chosen = taken[:-1]
    return Offences(clients[chosen], filled[chosen], filled[chosen] + window.expires)


def _absorbed(window: Window, clients: Numbers, times: Numbers, offences: Offences) -> Mask:
    """Whether each request lies in the span of its client's next offence to expire."""
    if len(offences.clients) == 0:
        return np.zeros(len(clients), np.bool_)
    order = np.lexsort((offences.expiries, offences.clients))
    ends = _pairs(offences.clients[order], offences.expiries[order])
    nearest = order.take(ends.searchsorted(_pairs(clients, times), "right"), mode="clip")
    absorbed: Mask = (
        (clients == offences.clients[nearest])
        & (times > offences.times[nearest] - max(window.within, window.expires))
        & (times < offences.expiries[nearest])
    )
    return absorbed


def _pairs(clients: Numbers, times: Numbers) -> NDArray[np.complex128]:
    """Keys that numpy orders by client, then by time. They are exact from 1685 to 2255."""
    keys = np.empty(len(clients), np.complex128)
    keys.real, keys.imag = clients, times
    return keys
