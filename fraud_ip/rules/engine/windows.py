"""The sliding window. Each request ends one, which has its group's requests in (T - within, T]."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fraud_ip.base.arrays import Integers, Mask
from fraud_ip.rules.threshold import Threshold

_LONGEST = 100 * 365 * 86_400  # seconds; stands for "for ever" and keeps sums of times in range
_MOST = 2**40


def microseconds(seconds: float) -> int:
    return round(min(seconds, _LONGEST) * 1e6)


@dataclass(frozen=True)
class Window:
    """A rule's numbers, with durations in microseconds."""

    count: int
    within: int
    expires: int
    lateness: int
    #: How long after its expiry an offence makes the next one longer.
    memory: int = 0

    @classmethod
    def of(cls, rule: Threshold) -> "Window":
        durations = (rule.within, rule.expires, rule.lateness, rule.repeat and rule.repeat.within)
        within, expires, lateness, memory = (microseconds(each or 0) for each in durations)
        lateness += microseconds(rule.foresight)
        return cls(min(rule.count, _MOST), max(within, 1), max(expires, 1), lateness, memory)

    @property
    def reach(self) -> int:
        """How far behind a partition's clock a request can still matter."""
        return self.within + self.lateness


class Requests(NamedTuple):
    """Groups are numbered from 0, and so are members: the pairs of a group and a client."""

    groups: Integers
    members: Integers
    times: Integers
    values: Integers
    passes: Mask
    #: Whether the window that it ends is to be judged.
    is_judged: Mask

    def take(self, rows: Integers) -> "Requests":
        return Requests._make(column[rows] for column in self)


class Measures(NamedTuple):
    """Of some windows. `counted` is their requests, or else their distinct values."""

    requests: Integers
    counted: Integers
    passing: Integers

    def take(self, rows: Integers) -> "Measures":
        return Measures._make(column[rows] for column in self)


def measure(rule: Threshold, requests: Requests) -> tuple[Measures, Mask]:
    """Each request's window, and whether it is over. They are in order of group, then time."""
    groups, times, window = requests.groups, requests.times, Window.of(rule)
    keys = pairs(groups, times)
    ends = keys.searchsorted(keys, "right")
    starts = keys.searchsorted(pairs(groups, times - window.within), "right")
    sizes: Integers = ends - starts
    counted = passing = sizes
    if rule.distinct:
        counted = _distinct(requests, starts)[ends - 1]
    is_over = requests.is_judged & (counted >= window.count)
    if rule.share:
        sums = np.append(0, np.cumsum(requests.passes))
        passing = sums[ends] - sums[starts]
        least, most = rule.share.at_least, rule.share.at_most
        is_over &= passing * least.denominator >= sizes * least.numerator
        is_over &= passing * most.denominator <= sizes * most.numerator
    return Measures(sizes, counted, passing), is_over


def next_over(is_over: Mask) -> Integers:
    """For each row, and for one past the last, the first row from there on that is over."""
    places = np.append(np.where(is_over, np.arange(len(is_over)), len(is_over)), len(is_over))
    following: Integers = np.minimum.accumulate(places[::-1])[::-1]
    return following


def pairs(groups: Integers, times: Integers) -> NDArray[np.complex128]:
    """Keys that numpy orders by group, then by time. They are exact from 1685 to 2255."""
    keys = np.empty(len(groups), np.complex128)
    keys.real, keys.imag = groups, times
    return keys


def _distinct(requests: Requests, starts: Integers) -> Integers:
    """A request stands for its value until that comes again, or it leaves the window."""
    rows = np.arange(len(starts))
    order = np.argsort(requests.values, kind="stable")
    is_repeated = requests.values[order[1:]] == requests.values[order[:-1]]
    until = starts.searchsorted(rows, "right")
    repeated = order[:-1][is_repeated]
    until[repeated] = np.minimum(until[repeated], order[1:][is_repeated])
    distinct: Integers = rows + 1 - np.cumsum(np.bincount(until, minlength=len(rows) + 1))[:-1]
    return distinct
