"""The driver's part of a batch: planning a step, and the next state from its shards' reports.

Every request is counted with all that are held, however late it is. So an offence is always real,
and one can be missed only if part of it has been forgotten (see `retention`).

More requests can only raise a count, but they can turn a share either way. So the requests of a
rule with a share wait until no unread record within the lateness can join their windows, and those
of a rule with questions (see `evidence`) until none can answer one. A request that is ahead of its
arrival waits from its arrival. So the requests of a window may be due in any order, and those that
still wait count in it too.
"""

import itertools
import logging
import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypedDict

from fraud_ip.rules.engine.clocks import Clocks, SourcePartition
from fraud_ip.rules.engine.events import EventSummary
from fraud_ip.rules.engine.evidence import Memory, with_memories
from fraud_ip.rules.engine.pardons import Pardons
from fraud_ip.rules.engine.windows import Window, microseconds
from fraud_ip.rules.state import retention
from fraud_ip.rules.state.index import RuleState, Run, RunFile, Span, WindowState
from fraud_ip.rules.state.pieces import SLOTS
from fraud_ip.rules.state.retention import Horizon
from fraud_ip.rules.state.succession import awaited, beside_others, carried_over
from fraud_ip.rules.threshold import Gauge, Threshold

log = logging.getLogger(__name__)

EARLIEST, LATEST = -(2**62), 2**62
#: A shard has at most about this many rows, which bounds its memory. It is worth a core of its own
#: from the second number of fresh rows on.
ROWS_A_SHARD, _ROWS_A_CORE = 1_000_000, 100_000
#: A few fresh rows have only a few held ones unpacked, and the others take far less room.
_HELD_A_FRESH_ROW, _PACKED_A_ROW = 100, 16


class Judging(NamedTuple):
    """One rule in one step. Its requests whose true time is `complete` or later have to wait."""

    rule: Threshold
    held: RuleState
    complete: int


@dataclass(frozen=True)
class Step:
    """All that a shard needs to know, apart from its pieces."""

    #: For the runs that it writes.
    name: str
    #: The state that it starts from, with the new clocks and rules.
    state: WindowState
    rules: tuple[Judging, ...]
    #: For each owner whose rows are still read; None keeps them all.
    horizons: Mapping[int, Horizon | None]
    #: The runs that are written anew, the waiting ones that have rows to judge now, and those
    #: that may have rows in the windows of such rows.
    merged: frozenset[str]
    released: frozenset[str]
    near: frozenset[str]
    events: int
    #: About how many rows are unpacked and written, whatever the groups turn out to be.
    work: int
    shards: int
    pardons: Pardons | None
    #: Whether `shards.answers` has to come first.
    has_questions: bool

    @property
    def runs(self) -> list[Run]:
        """Those that the shards read."""
        if not self.events and not self.released:
            return [run for run in self.state.runs if run.name in self.merged]
        return [run for run in self.state.runs if not run.is_waiting or run.name in self.near]

    def run_name(self, is_waiting: bool) -> str:
        return f"{self.name}-waiting" if is_waiting else self.name


class Report(TypedDict):
    """What a shard says of a file that it wrote."""

    is_waiting: bool
    slots: tuple[int, int]
    size: int
    #: By owner: its rows, the newest time that was forgotten, and the requests that came too late.
    spans: list[tuple[int, Span]]
    forgotten: list[tuple[int, int]]
    late: list[tuple[int, int]]


def plan(
    state: WindowState,
    rules: Sequence[Threshold],
    summaries: Sequence[EventSummary],
    behind: Collection[SourcePartition],
    *,
    name: str,
    cores: float = 1,
    is_scan: bool = False,
    topic_ids: Collection[str] = (),
    pardons: Pardons | None = None,
    live_at: int | None = None,
) -> Step:
    """The step for a batch whose events have these summaries, in any order.

    `behind` names each (source_id, partition) that still has unread records; while one of them
    has never given a time, nothing is forgotten for its age. A scan leaves the states of other
    rules as they are, and waits for the `topic_ids` that the stream reads. `live_at` is the
    time, if the logs are being followed, so that what has not happened yet is waited for.
    """
    rules = with_memories(rules)
    clocks = state.clocks.after(line for summary in summaries for line in summary["tails"])
    unread = {*behind, *(awaited(clocks, topic_ids) if is_scan else ())}
    clocks = clocks.without_idle(unread, max(Window.of(rule).reach for rule in rules))
    if is_scan:
        read = (each for each in clocks.partitions if each not in unread)
        clocks = clocks.with_files_joined([each for each in read if each[0] not in topic_ids])
    numbers = itertools.count(state.owners)
    own = [carried_over(state, rule, is_scan, numbers) for rule in rules]
    named = beside_others(state, own, clocks.now) if is_scan else own
    horizons = _horizons(named, clocks, unread, is_scan, bool(behind))
    # The new clocks hold for what comes after this batch, so nothing is too old before it is done.
    runs, _ = retention.without_old(state.runs, dict.fromkeys(horizons), clocks.now)
    judgings = tuple(
        Judging(rule, held, _complete(rule, clocks, behind, live_at))
        for rule, held in zip(rules, own, strict=True)
    )
    events = _count_events(rules, summaries)
    released = [run for run in runs if run.is_waiting and _waiting(run, judgings) != run.spans]
    near = [run for run in runs if run.is_waiting and _is_near(run, judgings)]
    fresh = events + sum(map(len, released))
    merged = retention.to_merge(runs, fresh)
    work = fresh + sum(map(len, merged))
    held = sum(len(run) for run in runs if not run.is_waiting or run in near) if fresh else 0
    rows = work + max(min(held, _HELD_A_FRESH_ROW * fresh), held // _PACKED_A_ROW)
    shards = max(math.ceil(rows / ROWS_A_SHARD), int(min(cores, work // _ROWS_A_CORE)))
    if shards > cores:  # or some would idle while the last shards run
        shards += -shards % int(cores)
    asking = {each.held.owner for each in judgings if each.rule.questions}
    return Step(
        name,
        WindowState(clocks, tuple(named), tuple(runs), next(numbers)),
        judgings,
        horizons,
        frozenset(run.name for run in merged),
        frozenset(run.name for run in released),
        frozenset(run.name for run in near),
        events,
        work,
        min(shards, SLOTS),
        pardons,
        any(summary["asked"] for summary in summaries)
        or any(asking.intersection(run.spans) for run in released),
    )


def is_due(state: WindowState, rules: Sequence[Threshold], live_at: int | None) -> bool:
    """Whether waiting requests would be judged, if nothing were left to read."""
    complete = {rule.name: _complete(rule, state.clocks, (), live_at) for rule in rules}
    return any(
        run.spans[held.owner].first < complete.get(held.name, EARLIEST)
        for run in state.runs
        for held in state.rules
        if run.is_waiting and held.owner in run.spans
    )


def settle(step: Step, reports: Mapping[str, Report]) -> WindowState:
    """The state after a step, from the report on each file that it wrote, by the file's name."""
    runs = [
        replace(run, spans=_waiting(run, step.rules)) if run.is_waiting else run
        for run in step.state.runs
        if run.name not in step.merged
    ]
    for is_waiting in (False, True):
        own = {name: r for name, r in reports.items() if r["is_waiting"] == is_waiting}
        spans = _joined(pair for report in own.values() for pair in report["spans"])
        files = tuple(RunFile(name, *r["slots"], r["size"]) for name, r in sorted(own.items()))
        rows = sum(span.rows for span in spans.values())
        runs.append(Run(step.run_name(is_waiting), is_waiting, rows, spans, files))
    runs, dropped = retention.without_old(runs, step.horizons, step.state.clocks.now)
    forgotten = [*dropped.items(), *(pair for r in reports.values() for pair in r["forgotten"])]
    rules = tuple(_after_forgetting(step.state.rules, forgotten))
    _report_late(step, reports.values())
    return replace(step.state, rules=rules, runs=tuple(retention.capped(runs, rules)))


def _horizons(
    rules: Sequence[RuleState],
    clocks: Clocks,
    unread: Collection[SourcePartition],
    is_scan: bool,
    has_more: bool,
) -> dict[int, Horizon | None]:
    """A row stays while any rule that reads it needs it, and an idle rule needs all of its own."""
    horizons: dict[int, Horizon | None] = {}
    for rule in rules:
        window, slowest = rule.window if rule.idle_since is None else None, None
        if window:
            slowest = clocks.without_idle(unread, window.reach).slowest(unread)
        for owner in (*rule.requests, *rule.offences):
            horizon = None
            if window and slowest is not None:
                memory = window.memory if owner in rule.offences else 0
                time = slowest - window.reach - memory
                horizon = Horizon.of(time, window.reach, is_scan, has_more)
            other = horizons.get(owner, horizon)
            horizons[owner] = horizon and other and min(horizon, other)
    return horizons


def _complete(
    rule: Threshold, clocks: Clocks, behind: Collection[SourcePartition], live_at: int | None
) -> int:
    if not rule.waits or not behind:
        return live_at - microseconds(rule.foresight) if live_at and rule.foresight else LATEST
    slowest = clocks.of(behind).slowest(behind)
    return EARLIEST if slowest is None else slowest - Window.of(rule).lateness


def _waiting(run: Run, rules: Sequence[Judging]) -> dict[int, Span]:
    """A waiting run's spans, without the rows whose windows are complete."""
    complete = {each.held.owner: each.complete for each in rules}
    return {
        owner: span._replace(first=max(span.first, complete.get(owner, EARLIEST)))
        for owner, span in run.spans.items()
        if span.last >= complete.get(owner, EARLIEST)
    }


def _is_near(run: Run, rules: Sequence[Judging]) -> bool:
    return any(
        span.first <= complete + Window.of(rule).lateness
        for rule, held, complete in rules
        if (span := run.spans.get(held.owner))
    )


def _after_forgetting(
    rules: Iterable[RuleState], forgotten: Collection[tuple[int, int]]
) -> Iterator[RuleState]:
    for rule in rules:
        times = (time for owner, time in forgotten if owner in rule.requests)
        yield replace(rule, forgotten=max(times, default=rule.forgotten))


def _joined(spans: Iterable[tuple[int, Span]]) -> dict[int, Span]:
    joined = {}
    for owner, own in itertools.groupby(sorted(spans), key=lambda pair: pair[0]):
        rows, firsts, lasts, arrivals = zip(*(span for _, span in own), strict=True)
        joined[owner] = Span(sum(rows), min(firsts), max(lasts), max(arrivals))
    return joined


def _count_events(rules: Sequence[Threshold], summaries: Sequence[EventSummary]) -> int:
    for number, rule in enumerate(rules):
        counted = sum(summary["counted"][number] for summary in summaries)
        untimed = sum(summary["untimed"][number] for summary in summaries)
        if untimed and not isinstance(rule, Memory | Gauge):
            log.log(
                logging.WARNING if untimed > counted else logging.INFO,
                "threshold %s: %d of %d requests have no event time, or one over a day ahead, and"
                " do not count. Check log.format and the web servers' clocks.",
                *(rule.name, untimed, counted + untimed),
            )
    return sum(sum(summary["counted"]) for summary in summaries)


def _report_late(step: Step, reports: Iterable[Report]) -> None:
    late: Counter[int] = Counter()
    for report in reports:
        late.update(dict(report["late"]))
    counts = [f"{n} for {e.rule.name}" for e in step.rules if (n := late[e.held.owner])]
    if counts:
        log.log(
            logging.WARNING if 2 * late.total() > step.events else logging.INFO,
            "requests came after part of their window was forgotten (%s), so an offence may be"
            " missed. Raise the rule's lateness.",
            ", ".join(counts),
        )
