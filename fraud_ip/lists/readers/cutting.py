"""Cuts a list's exceptions out of its entries, so that a lookup knows only what is listed.

Within a scope the entry of the best rank decides, and an exception wins a tie. Between scopes,
allow beats block: a block list's exceptions cut all of it, an allow list's only their own scope.
"""

import bisect
import heapq
import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Integers, as_mask
from fraud_ip.lists.ranges import Ranges
from fraud_ip.lists.readers.context import Group

_Span = tuple[int, int]


@dataclass(frozen=True)
class Marked:
    """Ranges, each with the number of its group and its place in the file."""

    ranges: Ranges
    groups: Integers
    places: Integers


class _Rule(NamedTuple):
    priority: int
    rank: int
    is_listed: bool
    first: int
    last: int


def cut_ranges(marked: Marked, groups: Sequence[Group], is_block_list: bool) -> Ranges:
    """The listed ranges without the exceptions. One that no exception cuts stays as it is."""
    ranges, family = marked.ranges, marked.ranges.family
    is_listed = np.array([group.effect == "listed" for group in groups])[marked.groups]
    is_exception = np.array([group.effect == "exception" for group in groups])[marked.groups]
    is_touched = is_listed & ranges.overlapping(ranges[is_exception])
    if not is_touched.any():
        return ranges[is_listed]

    rows = np.flatnonzero(is_touched | is_exception)
    scopes: dict[Hashable, list[_Rule]] = defaultdict(list)
    marks = zip(marked.groups[rows].tolist(), marked.places[rows].tolist(), strict=True)
    for (first, last), (number, place) in zip(ranges[rows].numbers(), marks, strict=True):
        group = groups[number]
        rank = {"narrowest": last - first, "first": place, "last": -place}[group.order]
        rule = _Rule(group.priority, rank, group.effect == "listed", first, last)
        scopes[group.scope].append(rule)

    kept: list[_Span] = []
    shared: list[_Span] = []
    for rules in scopes.values():
        holes = [(span, rule) for span, rule in _winners(rules) if not rule.is_listed]
        listed = [(rule.first, rule.last) for rule in rules if rule.is_listed]
        kept += _without(listed, (span for span, _ in holes))
        if is_block_list:  # `allow all` ends its own scope, and says nothing of the others
            shared += (span for span, rule in holes if rule.last - rule.first < 2**family.bits - 1)
    remains = Ranges.of_numbers(family, list(_without(kept, shared)))
    return Ranges.join(family, [ranges[is_listed & ~is_touched], remains])


def cut_domains(
    listed: pa.StringArray, excepted: pa.StringArray
) -> tuple[pa.StringArray, list[str]]:
    """The domains clear of the exceptions; and those lost for covering one, as none has holes."""
    if not len(excepted):
        return listed, []
    is_under = np.zeros(len(listed), bool)
    for rows, names in _parents(listed):
        is_under[rows] |= as_mask(pc.is_in(names, excepted))
    above = pa.concat_arrays([names for _, names in _parents(excepted)])
    is_above = as_mask(pc.is_in(listed, above)) & ~is_under
    return listed.filter(~is_under & ~is_above), listed.filter(is_above).to_pylist()


def _parents(names: pa.StringArray) -> Iterator[tuple[Integers, pa.StringArray]]:
    """The names with their rows, then their parents, and so on."""
    rows: Integers = np.arange(len(names))
    while len(rows):
        yield rows, names
        has_parent = as_mask(pc.match_substring(names, "."))
        rows = rows[has_parent]
        names = pc.replace_substring_regex(names.filter(has_parent), r"^[^.]*\.(.*)", r"\1")


def _winners(rules: list[_Rule]) -> Iterator[tuple[_Span, _Rule]]:
    """Each stretch between the rules' ends, with the best rule that covers it."""
    waiting = sorted(rules, key=lambda rule: rule.first, reverse=True)
    covering: list[_Rule] = []
    ends = sorted({end for rule in rules for end in (rule.first, rule.last + 1)})
    for start, after in itertools.pairwise(ends):
        while waiting and waiting[-1].first == start:
            heapq.heappush(covering, waiting.pop())
        while covering and covering[0].last < start:
            heapq.heappop(covering)
        if covering:
            yield (start, after - 1), covering[0]


def _without(spans: list[_Span], cuts: Iterable[_Span]) -> Iterator[_Span]:
    """The spans less the cuts. Those that are cut are merged first, so no piece comes twice."""
    holes = _merged(cuts)
    lasts = [last for _, last in holes]
    touched = []
    for first, last in spans:
        n = bisect.bisect_left(lasts, first)
        if n < len(holes) and holes[n][0] <= last:
            touched.append((first, last))
        else:
            yield first, last
    for first, last in _merged(touched):
        n = bisect.bisect_left(lasts, first)
        while n < len(holes) and holes[n][0] <= last:
            if first < holes[n][0]:
                yield first, holes[n][0] - 1
            first, n = holes[n][1] + 1, n + 1
        if first <= last:
            yield first, last


def _merged(spans: Iterable[_Span]) -> list[_Span]:
    merged: list[_Span] = []
    for first, last in sorted(spans):
        if merged and first <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
        else:
            merged.append((first, last))
    return merged
