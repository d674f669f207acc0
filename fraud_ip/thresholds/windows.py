"""One batch's step on the driver: the old state and the events in, a new state and offenders out.

Every matching request is counted with all that are held, however late it is. So an offence is
always real, and one can be missed only if part of it has been forgotten (see `retention`).
"""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.thresholds.clocks import SourcePartition
from fraud_ip.thresholds.events import TIME, requests_of
from fraud_ip.thresholds.offences import Offences, Window, find_offences
from fraud_ip.thresholds.retention import capped, only, without_old
from fraud_ip.thresholds.state import OFFENCES, RuleState, WindowState
from fraud_ip.thresholds.succession import awaited, beside_others, carried_over
from fraud_ip.thresholds.threshold import Threshold

log = logging.getLogger(__name__)

OFFENDER_SCHEMA = pa.schema(
    {
        "rule": pa.string(),
        "client": pa.string(),
        "event_time": TIME,
        "hits": pa.int64(),
        "expires_at": TIME,
    }
)


def advance(
    state: WindowState,
    rules: Sequence[Threshold],
    events: pa.Table,
    behind: Collection[SourcePartition],
    *,
    is_scan: bool = False,
    topic_ids: Collection[str] = (),
) -> tuple[WindowState, pa.Table]:
    """The state after a batch, and the batch's new offenders by time. `state` is not changed.

    `events` has the results of `select_events` for these rules and all slices, in any order.
    `behind` names each (source_id, partition) that still has unread records; while one of them
    has never given a time, nothing is forgotten for its age. A scan leaves the states of other
    rules as they are, and waits for the `topic_ids` that the stream reads.
    """
    if not rules:
        return state if is_scan else WindowState(), OFFENDER_SCHEMA.empty_table()
    windows = [Window.of(rule) for rule in rules]
    clocks = state.clocks.after(events)
    behind = {*behind, *(awaited(clocks, topic_ids) if is_scan else ())}
    clocks = clocks.without_idle(behind, max(each.reach for each in windows))
    states, found = {}, []
    for rule, window in zip(rules, windows, strict=True):
        held = carried_over(state, rule, is_scan)
        requests = requests_of(events, rule)
        _report_unusual(rule.name, window, requests["time"], held.forgotten)
        if len(requests := requests.drop_null()):
            held, offenders = _count(held, rule.name, window, requests, clocks.now)
            found.append(offenders)
        slowest = clocks.without_idle(behind, window.reach).slowest(behind)
        states[rule.name] = capped(without_old(held, window, slowest, clocks.now), rule.name)
    order = [(column, "ascending") for column in ("event_time", "rule", "client")]
    offenders = pa.Table.from_batches(found, OFFENDER_SCHEMA).sort_by(order)
    named = beside_others(state, states, clocks.now) if is_scan else states.items()
    return WindowState.of(clocks, named), offenders


def _count(
    held: RuleState, name: str, window: Window, fresh: pa.RecordBatch, now: int
) -> tuple[RuleState, pa.RecordBatch]:
    """Add a batch's requests. Only the clients among them are looked at."""
    fresh = fresh.take(np.argsort(fresh["time"].to_numpy(), kind="stable"))
    requests = pa.concat_batches(
        [held.requests, fresh.append_column("arrived", pa.repeat(now, len(fresh)))]
    )
    numbered = fresh["client"].dictionary_encode()
    earlier = pa.chunked_array([held.offences["client"], held.requests["client"]])
    numbers = pc.index_in(earlier, numbered.dictionary).fill_null(-1).to_numpy()
    offenders, clients = np.split(
        np.concatenate([numbers, numbered.indices.to_numpy()], dtype=np.int64), [len(held.offences)]
    )
    known = Offences(offenders, *(held.offences[key].to_numpy() for key in ("time", "expires_at")))

    new, hits, absorbed = find_offences(window, clients, requests["time"].to_numpy(), known)

    names = numbered.dictionary.take(new.clients)
    offences = pa.record_batch(
        [names, new.times, pa.repeat(now, len(hits)), new.expiries], OFFENCES
    )
    held = replace(
        held,
        requests=only(requests, ~absorbed),
        offences=pa.concat_batches([held.offences, offences.sort_by("time")]),
    )
    columns = [pa.repeat(name, len(hits)), names, new.times, hits, new.expiries]
    return held, pa.record_batch(columns, schema=OFFENDER_SCHEMA)


def _report_unusual(name: str, window: Window, times: pa.Int64Array, forgotten: int | None) -> None:
    """Log requests that cannot be fully counted. It is a warning when they are the most."""

    def report(count: int, problem: str) -> None:
        if count:
            level = logging.WARNING if 2 * count > len(times) else logging.INFO
            log.log(level, "threshold %s: %d of %d requests %s", name, count, len(times), problem)

    report(
        times.null_count,
        "have no event time, or one over a day ahead, and do not count. "
        "Check log.format and the web servers' clocks.",
    )
    if forgotten is not None:
        report(
            pc.less(times, forgotten + window.within).true_count,
            "came after part of their window was forgotten, so an offence may be missed. "
            "Raise the rule's lateness.",
        )
