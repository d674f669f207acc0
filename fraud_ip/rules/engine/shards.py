"""One shard's part of a step: its pieces in; its offenders and its file of the new run out.

A group with fewer rows than its rule's count cannot be over, and the pieces' hashes alone show
that. So a flood of one-off clients is looked up and appended, but never unpacked or sorted by time.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fraud_ip.base.arrays import Integers, Mask, columns_of, runs_of, starts_of
from fraud_ip.base.hashing import Hashes
from fraud_ip.rules.engine import evidence, groups
from fraud_ip.rules.engine.evidence import Facts, Memory
from fraud_ip.rules.engine.offenders import OFFENDER_SCHEMA
from fraud_ip.rules.engine.steps import EARLIEST, LATEST, Report, Step
from fraud_ip.rules.engine.windows import Window
from fraud_ip.rules.state import pieces, retention
from fraud_ip.rules.state.index import Run
from fraud_ip.rules.state.pieces import ANSWERS, EVENTS, Kind, Piece
from fraud_ip.rules.threshold import Gauge

_EVIDENCE = (Kind.FACTS, Kind.QUESTIONS)


class Advanced(NamedTuple):
    offenders: pa.Table
    files: list[tuple[Report, pa.Buffer]]
    #: By its name, the settled rows of each gauge that has any.
    gauged: dict[str, pa.RecordBatch]


def answers(step: Step, shard: int, given: Iterable[Piece]) -> pa.RecordBatch:
    """The questions that are due and true, as pieces for any shard. `given` is as for `advance`."""
    slots, runs = pieces.slots_of(shard, step.shards), {run.name: run for run in step.runs}
    own = [p for p in given if pieces.overlap(p.slots, slots) and p.kind in _EVIDENCE]
    due, _ = _due(step, slots, own, runs)
    questions, found = due[Kind.QUESTIONS], [due[Kind.FACTS]]
    hashes = np.sort(questions["hash"].to_numpy())
    hashes = hashes[_groups_in(hashes)[0]]
    for piece in (p for p in own if p.run in runs and not runs[p.run].is_waiting):
        _, places, counts = _look_up(piece, hashes)
        if len(places):
            found.append(piece.unpack().take(runs_of(places, counts)))
    facts, asked = Facts.of(pieces.joined(found)).by_hash(), Facts.of(questions)
    owners, numbers = questions["owner"].to_numpy(), evidence.numbers_of(questions)
    is_true = np.zeros(len(questions), np.bool_)
    for rule, state, _ in step.rules:
        for number, seen in enumerate(rule.questions):
            if len(rows := np.flatnonzero((owners == state.owner) & (numbers == number))):
                is_true[rows] = evidence.are_true(seen, facts, asked.take(rows))
    tickets = pieces.numbers(questions, "ticket")[is_true]
    return pieces.pack(ANSWERS, [pieces.rows_of(len(tickets), hash=tickets)])


def advance(step: Step, shard: int, given: Iterable[Piece]) -> Advanced:
    """`given` has the pieces of the events, the answers and `step.runs` that touch it."""
    slots, runs = pieces.slots_of(shard, step.shards), {run.name: run for run in step.runs}
    own = [piece for piece in given if pieces.overlap(piece.slots, slots)]
    held = [piece for piece in own if piece.run in runs]

    fresh, facts, waiting = _fresh(step, slots, own, runs)
    fresh, gauged = _without_gauged(step, fresh)
    counted = [piece for piece in held if piece.kind not in _EVIDENCE]
    later = pieces.joined(rows for kind, rows in waiting.items() if kind not in _EVIDENCE)
    offenders, added = _judge(step, fresh, later, counted, runs)

    merged = [_counting(runs[p.run], _unpacked(p, slots)) for p in held if p.run in step.merged]
    kept, forgotten, now = [], dict[int, int](), step.state.clocks.now
    for rows in pieces.by_kind([*merged, facts, *added]).values():
        keep, gone = retention.still_needed(rows, step.horizons, now, step.shards)
        kept.append(_thinned(step, pieces.by_hash(_only(rows, keep))))
        forgotten |= gone
    report, data = _file(step, False, slots, kept)
    report["forgotten"], report["late"] = list(forgotten.items()), list(_late(step, fresh))
    files = [(report, data)]
    if any(map(len, waiting.values())):
        files.append(_file(step, True, slots, list(waiting.values())))
    return Advanced(pa.Table.from_batches(offenders, OFFENDER_SCHEMA), files, gauged)


def offenders_of(step: Step, shard: int, events: Iterable[Piece]) -> pa.Table:
    """Just the offenders, for a step that starts from no state and leaves none."""
    slots = pieces.slots_of(shard, step.shards)
    fresh, *_ = _fresh(step, slots, [p for p in events if pieces.overlap(p.slots, slots)], {})
    return pa.Table.from_batches(_judge(step, fresh, fresh[:0], [], {})[0], OFFENDER_SCHEMA)


def _fresh(
    step: Step, slots: range, given: Sequence[Piece], runs: dict[str, Run]
) -> tuple[pa.RecordBatch, pa.RecordBatch, dict[Kind, pa.RecordBatch]]:
    """The requests to judge now, in the order of their hashes, the facts, and what has to wait."""
    due, waiting = _due(step, slots, given, runs)
    true = [np.empty(0, np.uint64), *(piece.hashes for piece in given if piece.run == ANSWERS)]
    settled = evidence.settled(due[Kind.OPEN_REQUESTS], np.concatenate(true))
    return pieces.by_hash(pieces.joined([due[Kind.REQUESTS], settled])), due[Kind.FACTS], waiting


def _without_gauged(
    step: Step, fresh: pa.RecordBatch
) -> tuple[pa.RecordBatch, dict[str, pa.RecordBatch]]:
    owners = fresh["owner"].to_numpy()
    gauges = {e.rule.name: e.held.owner for e in step.rules if isinstance(e.rule, Gauge)}
    gauged = {name: own for name, n in gauges.items() if len(own := _only(fresh, owners == n))}
    return _only(fresh, ~np.isin(owners, list(gauges.values()))), gauged


def _due(
    step: Step, slots: range, given: Sequence[Piece], runs: dict[str, Run]
) -> tuple[dict[Kind, pa.RecordBatch], dict[Kind, pa.RecordBatch]]:
    """The rows whose turn has come, and the new ones that have to wait."""
    owners = np.array([each.held.owner for each in step.rules], np.int32)
    due, waiting = [], []
    for piece in given:
        if piece.run == EVENTS:
            rows = _unpacked(piece, slots)
            rows = _with(
                rows, owner=owners[rows["owner"].to_numpy()], arrived=step.state.clocks.now
            )
            due.append(_only(rows, is_complete := _is_complete(step, rows)))
            waiting.append(_only(rows, ~is_complete))
        elif piece.run in step.released:
            rows = _counting(runs[piece.run], _unpacked(piece, slots))
            due.append(_only(rows, _is_complete(step, rows)))
    return pieces.by_kind(due), pieces.by_kind(waiting)


def _is_complete(step: Step, rows: pa.RecordBatch) -> Mask:
    complete = {each.held.owner: each.complete for each in step.rules}
    return pieces.true_times(rows) < _by_owner(rows, complete, EARLIEST)


def _judge(
    step: Step,
    fresh: pa.RecordBatch,
    waiting: pa.RecordBatch,
    held: Sequence[Piece],
    runs: dict[str, Run],
) -> tuple[list[pa.RecordBatch], list[pa.RecordBatch]]:
    """The new offenders, and the rows to add to the state."""
    hashes, owners = fresh["hash"].to_numpy(), fresh["owner"].to_numpy()
    starts, sizes = _groups_in(hashes)
    found = [(piece, *_look_up(piece, hashes[starts])) for piece in held]
    theirs = waiting["hash"].to_numpy()
    waiting = _only(waiting, hashes.searchsorted(theirs) < hashes.searchsorted(theirs, "right"))
    places = hashes[starts].searchsorted(waiting["hash"].to_numpy())
    totals = sizes + np.bincount(places, minlength=len(sizes))
    for _, which, _, counts in found:
        totals[which] += counts
    counts_by_owner = {e.held.owner: Window.of(e.rule).count for e in step.rules}
    is_suspect = totals >= np.minimum.reduceat(_by_owner(fresh, counts_by_owner, 0), starts)

    def stored(is_waiting: bool) -> pa.RecordBatch:
        parts = [
            _counting(runs[piece.run], piece.unpack().take(runs_of(places[taken], counts[taken])))
            for piece, which, places, counts in found
            if runs[piece.run].is_waiting == is_waiting and (taken := is_suspect[which]).any()
        ]
        return pieces.joined(parts)

    earlier, waited = stored(False), stored(True)
    waiting = pieces.joined([waiting, _only(waited, ~_is_complete(step, waited))])
    waiting = _only(waiting, pieces.numbers(waiting, "ticket") == 0)
    suspects = runs_of(starts[is_suspect], sizes[is_suspect])
    offenders, offences, keep = [], [], np.ones(len(fresh), np.bool_)
    if step.pardons:
        keep[suspects] = ~step.pardons.wipe(fresh.take(suspects))
        suspects, earlier = suspects[keep[suspects]], _only(earlier, ~step.pardons.wipe(earlier))
        waiting = _only(waiting, ~step.pardons.wipe(waiting))
    for rule, state, _ in step.rules:
        if len(rows := suspects[owners[suspects] == state.owner]):
            requests, known = (
                earlier.filter(np.isin(earlier["owner"].to_numpy(), wanted))
                for wanted in (state.requests, state.offences)
            )
            later = waiting.filter(waiting["owner"].to_numpy() == state.owner)
            judged = groups.judge(rule, fresh.take(rows), requests, later, known)
            keep[rows] = judged.is_needed
            offenders.append(judged.offenders)
            now = step.state.clocks.now
            offences.append(_with(judged.offences, owner=state.offences[-1], arrived=now))
    return offenders, [_only(fresh, keep), *offences]


def _look_up(piece: Piece, hashes: Hashes) -> tuple[Integers, Integers, Integers]:
    """Which of some ascending hashes a piece has, where it has each first, and how often."""
    within = pieces.within(hashes, piece.slots) if len(piece.hashes) else slice(0, 0)
    places = piece.hashes.searchsorted(asked := hashes[within])
    which = np.flatnonzero(piece.hashes.take(places, mode="clip") == asked)
    counts = piece.hashes.searchsorted(asked[which], "right") - places[which]
    return which + within.start, places[which], counts


def _thinned(step: Step, rows: pa.RecordBatch) -> pa.RecordBatch:
    starts, sizes = _groups_in(rows["hash"].to_numpy())
    is_large = sizes > (2 if Kind.of(rows.schema) is Kind.FACTS else groups.THIN_ABOVE)
    large, keep = runs_of(starts[is_large], sizes[is_large]), np.ones(len(rows), np.bool_)
    owners = rows["owner"].to_numpy()[large]
    for rule, state, _ in step.rules:
        if len(own := large[owners == state.owner]):
            keep[own] = (
                evidence.needed(rule, Facts.of(rows).take(own))
                if isinstance(rule, Memory)
                else groups.needed(rule, rows.take(own))
            )
    return _only(rows, keep)


def _late(step: Step, fresh: pa.RecordBatch) -> Iterator[tuple[int, int]]:
    whole = {
        state.owner: state.forgotten + Window.of(rule).within
        for rule, state, _ in step.rules
        if state.forgotten is not None and not isinstance(rule, Memory)
    }
    is_late = fresh["time"].to_numpy() < _by_owner(fresh, whole, EARLIEST)
    owners, counts = np.unique(fresh["owner"].to_numpy()[is_late], return_counts=True)
    return zip(owners.tolist(), counts.tolist(), strict=True)


def _file(
    step: Step, is_waiting: bool, slots: range, kinds: Sequence[pa.RecordBatch]
) -> tuple[Report, pa.Buffer]:
    data = pieces.encode(pieces.pack(step.run_name(is_waiting), kinds, slots))
    report = Report(
        is_waiting=is_waiting,
        slots=(slots.start, slots.stop),
        size=data.size,
        spans=[pair for rows in kinds for pair in retention.spans_of(rows, is_waiting).items()],
        forgotten=[],
        late=[],
    )
    return report, data


def _groups_in(hashes: Hashes) -> tuple[Integers, Integers]:
    starts = starts_of(hashes)
    return starts, np.diff(starts, append=len(hashes))


def _unpacked(piece: Piece, slots: range) -> pa.RecordBatch:
    return piece.unpack()[pieces.within(piece.hashes, slots)]


def _counting(run: Run, rows: pa.RecordBatch) -> pa.RecordBatch:
    """Those of a run's rows that the index still has."""
    firsts = {owner: span.first for owner, span in run.spans.items()}
    times = retention.span_times(rows, run.is_waiting)
    return _only(rows, times >= _by_owner(rows, firsts, LATEST))


def _by_owner(rows: pa.RecordBatch, numbers: dict[int, int], default: int) -> Integers:
    table = np.full(max(numbers, default=0) + 2, default)
    table[list(numbers)] = list(numbers.values())
    return table.take(rows["owner"].to_numpy(), mode="clip")


def _with(rows: pa.RecordBatch, **columns: object) -> pa.RecordBatch:
    return pieces.rows_of(len(rows), **columns_of(rows) | columns)


def _only(rows: pa.RecordBatch, keep: Mask) -> pa.RecordBatch:
    return rows if keep.all() else rows.filter(keep) if keep.any() else rows[:0]
