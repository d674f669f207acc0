"""What is forgotten, and which runs are written anew.

A row is needed while a record within the lateness, from any active partition, could still meet
it. One that is not needed but arrived a moment ago is kept as a spare: when old logs are
replayed, a partition that has nothing unread now may yet bring records of that age. The next
scan may bring a log of any age, so scans keep more spares, and for longer.

Most rows are forgotten a span at a time, by leaving the index. The others go when their run is
merged. One that lingers until then does no harm, since it is a real request or offence.
"""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fraud_ip.base.arrays import Integers, Mask
from fraud_ip.rules.state.index import RuleState, Run, Span
from fraud_ip.rules.state.pieces import true_times

log = logging.getLogger(__name__)

#: For each rule, of requests and of offences alike. The runs that were written first go first.
MAX_ROWS = 100_000_000
MAX_SPARE_ROWS = 100_000
#: The spares that a scan holds, and those of earlier scans that it leaves, for a week. Each scan
#: reads them all, so the second is what a scan of a few new lines can afford.
SCAN_SPARE_ROWS, EARLIER_SCAN_ROWS = 10_000_000, 1_000_000
_WEEK, _FOR_EVER = 7 * 86_400 * 10**6, 2**62
#: A run this small is merged by every step, and none is merged with others beyond the largest.
SMALL_RUN, LARGEST_RUN = 2_000, 4_000_000
_RUNS_A_MERGE = 4


class Horizon(NamedTuple):
    """An owner's rows up to `time` are not needed. Those that arrived in `reach` are spares.

    So many `spares` are kept, of which so many `earlier` may have arrived before now.
    """

    time: int
    reach: int
    spares: int
    earlier: int

    @classmethod
    def of(cls, time: int, reach: int, is_scan: bool, has_more: bool) -> "Horizon":
        if not is_scan:
            return cls(time, reach, MAX_SPARE_ROWS, MAX_SPARE_ROWS)
        if has_more:
            return cls(time, _FOR_EVER, SCAN_SPARE_ROWS, SCAN_SPARE_ROWS)
        return cls(time, max(reach, _WEEK), SCAN_SPARE_ROWS, EARLIER_SCAN_ROWS)


def without_old(
    runs: Sequence[Run], owners: Mapping[int, Horizon | None], now: int
) -> tuple[list[Run], dict[int, int]]:
    """The runs with only the spans that can matter, and each owner's newest time among the rest."""
    spares: Counter[int] = Counter()
    earlier: Counter[int] = Counter()
    kept: list[Run] = []
    dropped: dict[int, int] = {}
    for run in reversed(runs):
        spans = {owner: span for owner, span in run.spans.items() if owner in owners}
        for owner, span in list(spans.items()):
            if (horizon := owners[owner]) and span.last <= horizon.time and not run.is_waiting:
                spares[owner] += span.rows
                fits = spares[owner] <= horizon.spares and earlier[owner] <= horizon.earlier
                earlier[owner] += span.rows * (span.arrived != now)
                if not (fits or len(run) <= SMALL_RUN) or abs(now - span.arrived) > horizon.reach:
                    dropped[owner] = max(dropped.get(owner, span.last), spans.pop(owner).last)
        if spans:
            kept.append(replace(run, spans=spans))
    return kept[::-1], dropped


def still_needed(
    rows: pa.RecordBatch, horizons: Mapping[int, Horizon | None], now: int, shards: int
) -> tuple[Mask, dict[int, int]]:
    """The same for the rows that one shard is about to write."""
    owners, times, arrived = (rows[name].to_numpy() for name in ("owner", "time", "arrived"))
    keep, dropped = np.ones(len(rows), np.bool_), {}
    for owner in np.flatnonzero(np.bincount(owners)).tolist():
        if horizon := horizons[owner]:
            old = np.flatnonzero((owners == owner) & (times <= horizon.time))
            recent = old[np.abs(now - arrived[old]) <= horizon.reach]
            keep[old] = False
            keep[recent[np.argsort(-times[recent])[: horizon.spares // shards]]] = True
            if len(gone := old[~keep[old]]):
                dropped[owner] = int(times[gone].max())
    return keep, dropped


def to_merge(runs: Sequence[Run], fresh_rows: int) -> list[Run]:
    """The runs to write again with a step's fresh rows. It keeps their number logarithmic.

    These are the small, the mostly forgotten, and the newest once several are of like size.
    """
    held = [run for run in runs if not run.is_waiting]
    due = {
        run.name: run
        for run in held
        if len(run) <= SMALL_RUN or 2 * len(run) < run.stored_rows or not run.files
    }
    alike, rows = [], fresh_rows + sum(map(len, due.values()))
    for run in reversed([run for run in held if run.name not in due]):
        if len(run) > 2 * max(rows, SMALL_RUN) or rows + len(run) > LARGEST_RUN:
            break
        alike.append(run)
        rows += len(run)
    return [*due.values(), *(alike if len(alike) >= _RUNS_A_MERGE else ())]


def capped(runs: Sequence[Run], rules: Sequence[RuleState]) -> list[Run]:
    """Enforce the hard limit, with a warning."""
    names = {owner: (rule.name, "requests") for rule in rules for owner in rule.requests}
    names |= {owner: (rule.name, "offenders") for rule in rules for owner in rule.offences}
    held: Counter[int] = Counter()
    lost: Counter[tuple[str, str]] = Counter()
    kept = []
    for run in reversed(runs):
        spans = dict(run.spans)
        for owner, span in run.spans.items():
            if held[owner] and held[owner] + span.rows > MAX_ROWS:
                lost[names[owner]] += spans.pop(owner).rows
            held[owner] += span.rows
        if spans:
            kept.append(replace(run, spans=spans))
    for (name, kind), rows in lost.items():
        log.warning(
            "threshold %s is at its limit of %d %s: forgot the %d that were read first, so an"
            " offence may be missed or reported again. Narrow the rule's filters, or shorten it.",
            *(name, MAX_ROWS, kind, rows),
        )
    return kept[::-1]


def span_times(rows: pa.RecordBatch, is_waiting: bool) -> Integers:
    return true_times(rows) if is_waiting else rows["time"].to_numpy()


def spans_of(rows: pa.RecordBatch, is_waiting: bool = False) -> dict[int, Span]:
    owners, arrived = rows["owner"].to_numpy(), rows["arrived"].to_numpy()
    times = span_times(rows, is_waiting)
    spans = {}
    for owner in np.flatnonzero(np.bincount(owners)).tolist():
        own = times[is_own := owners == owner]
        spans[owner] = Span(len(own), int(own.min()), int(own.max()), int(arrived[is_own].max()))
    return spans
