"""From windows to offences: numbered requests in, numbered offenders out.

An offence absorbs its client's requests up to its expiry, and those before it that made it or could
only make an offence still running at its time. So a client's offences in a group never overlap, in
whatever order the requests come.

Where a group is one client's, absorbed requests no longer count, and counting starts afresh at the
expiry. In a group of many they still count, since the others' offences must not depend on it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fraud_ip.base.arrays import Integers, Mask, runs_of
from fraud_ip.rules.engine.windows import (
    Measures,
    Requests,
    Window,
    measure,
    microseconds,
    next_over,
    pairs,
)
from fraud_ip.rules.threshold import Threshold

_NEVER = 2**62


class Offences(NamedTuple):
    members: Integers
    times: Integers
    expiries: Integers
    repeats: Integers


class Found(NamedTuple):
    offences: Offences
    #: For each: a request of the offender, and the window that was over.
    rows: Integers
    measures: Measures
    #: For each request: whether it can still matter.
    is_needed: Mask


#: Takes, for some members, the first request that counts and the end of their requests. Gives the
#: first that offends (or the end or beyond, if none does), when it does, and in what window.
_Search = Callable[[Integers, Integers], tuple[Integers, Integers, Measures]]


def find_offences(rule: Threshold, requests: Requests, known: Offences) -> Found:
    window, known = Window.of(rule), _in_order(known)
    is_free = ~_absorbed(window, requests, known)
    is_own = "client" in rule.per
    rows = np.flatnonzero(is_free | (not is_own))
    rows = rows[np.lexsort((requests.times[rows], requests.groups[rows]))]
    if is_own:
        search = (_by_probing if rule.distinct or rule.share else _by_count)(
            rule, requests.take(rows)
        )
    else:
        blamed, search = _in_groups(rule, requests.take(rows), is_free[rows])
        rows = rows[blamed]
    new, places, measures = _follow(rule, requests.take(rows), search, known)
    if is_own:
        is_free &= ~_absorbed(window, requests, _in_order(new))
    return Found(new, rows[places], measures, is_free | (not is_own))


def _follow(
    rule: Threshold, requests: Requests, search: _Search, known: Offences
) -> tuple[Offences, Integers, Measures]:
    """Each member's first offence, then the first after its expiry, and so on."""
    keys, known_keys = pairs(requests.members, requests.times), pairs(known.members, known.times)
    padded = Offences._make(np.append(column, -1) for column in known)
    starts: Integers = np.flatnonzero(np.diff(requests.members, prepend=-1))
    stops = np.append(starts, len(keys))[1:]
    expiries: Integers = np.full(len(starts), -_NEVER)
    repeats: Integers = np.zeros(len(starts), np.int64)
    rounds: list[list[Integers]] = [[np.empty(0, np.int64)] * 8]
    while len(starts):
        rows, times, measures = search(starts, stops)
        hit = np.flatnonzero(rows < stops)
        rows, times, stops, expiries, repeats = (
            each[hit] for each in (rows, times, stops, expiries, repeats)
        )
        members = requests.members[rows]
        after = known_keys.searchsorted(pairs(members, times))
        is_later = (padded.members[after - 1] == members) & (padded.expiries[after - 1] > expiries)
        expiries = np.where(is_later, padded.expiries[after - 1], expiries)
        repeats = np.where(is_later, padded.repeats[after - 1], repeats)
        repeats, lengths = _lengths(rule, times - expiries, repeats)
        limits = np.where(padded.members[after] == members, padded.times[after], _NEVER)
        expiries = np.minimum(times + lengths, np.maximum(limits, times + 1))
        rounds.append([members, times, expiries, repeats, rows, *measures.take(hit)])
        starts = keys.searchsorted(pairs(members, expiries))
        left = starts < stops
        starts, stops, expiries, repeats = (e[left] for e in (starts, stops, expiries, repeats))
    columns = list(map(np.concatenate, zip(*rounds, strict=True)))
    return Offences(*columns[:4]), columns[4], Measures(*columns[5:])


def _lengths(rule: Threshold, gaps: Integers, before: Integers) -> tuple[Integers, Integers]:
    """How many offences led up to each, and how long it lasts."""
    window = Window.of(rule)
    if rule.repeat is None:
        return before * 0, np.full(len(gaps), window.expires)
    repeats = np.where(gaps < window.memory, before + 1, 0)
    with np.errstate(over="ignore"):
        lengths = window.expires * float(rule.repeat.factor) ** repeats
    longest = max(microseconds(rule.repeat.longest), window.expires)
    return repeats, np.minimum(lengths, longest).round().astype(np.int64)


def _by_count(rule: Threshold, requests: Requests) -> _Search:
    measures, is_over = measure(rule, requests)
    following, size, count = next_over(is_over), len(is_over), Window.of(rule).count
    keys = pairs(requests.groups, requests.times)

    def search(starts: Integers, stops: Integers) -> tuple[Integers, Integers, Measures]:
        rows = following[np.minimum(starts + count - 1, size)]
        at = np.minimum(rows, size - 1)
        hits = np.minimum(measures.requests[at], keys.searchsorted(keys[at], "right") - starts)
        return rows, requests.times[at], Measures(hits, hits, hits)

    return search


def _by_probing(rule: Threshold, requests: Requests) -> _Search:
    """Measures ever longer stretches from each start, so the cost stays linear in the requests."""
    keys = pairs(requests.groups, requests.times)

    def search(starts: Integers, stops: Integers) -> tuple[Integers, Integers, Measures]:
        rows, found = stops.copy(), Measures._make(np.zeros((3, len(starts)), np.int64))
        open_, length = np.arange(len(starts)), max(4 * Window.of(rule).count, 64)
        while len(open_):
            lasts = np.minimum(starts[open_] + length, stops[open_]) - 1
            sizes = keys.searchsorted(keys[lasts], "right") - starts[open_]
            probed = runs_of(starts[open_], sizes)
            measures, is_over = measure(rule, requests.take(probed))
            ends = np.cumsum(sizes)
            first = next_over(is_over)[ends - sizes]
            hit = first < ends
            rows[open_[hit]] = probed[first[hit]]
            for column, values in zip(found, measures.take(first[hit]), strict=True):
                column[open_[hit]] = values
            open_, length = open_[~hit & (starts[open_] + sizes < stops[open_])], 8 * length
        return rows, requests.times.take(rows, mode="clip"), found

    return search


def _in_groups(rule: Threshold, requests: Requests, is_free: Mask) -> tuple[Integers, _Search]:
    """The requests that lie in a window that is over, in order of member, and a search of those."""
    measures, is_over = measure(rule, requests)
    groups, times = requests.groups, requests.times
    ends = np.minimum(next_over(is_over)[:-1], len(times) - 1)
    is_blamed = is_free & is_over[ends] & (groups[ends] == groups)
    is_blamed &= times[ends] - times < Window.of(rule).within
    if rule.share and rule.share.spares_others:
        is_blamed &= requests.passes
    blamed = np.flatnonzero(is_blamed)
    blamed = blamed[np.argsort(requests.members[blamed], kind="stable")]

    def search(starts: Integers, stops: Integers) -> tuple[Integers, Integers, Measures]:
        windows = ends[blamed[starts]]
        return starts, times[windows], measures.take(windows)

    return blamed, search


def _in_order(offences: Offences) -> Offences:
    order = np.lexsort((offences.times, offences.members))
    return Offences._make(column[order] for column in offences)


def _absorbed(window: Window, requests: Requests, offences: Offences) -> Mask:
    """Whether each request lies in the span of its member's next offence to expire."""
    members, times = requests.members, requests.times
    if len(offences.members) == 0:
        return np.zeros(len(members), np.bool_)
    ends = pairs(offences.members, offences.expiries)
    nearest = np.minimum(ends.searchsorted(pairs(members, times), "right"), len(ends) - 1)
    absorbed: Mask = (
        (members == offences.members[nearest])
        & (times > offences.times[nearest] - max(window.within, window.expires))
        & (times < offences.expiries[nearest])
    )
    return absorbed
