"""A part of a batch as events: a row for each request and rule that counts it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fraud_ip.base.arrays import Integers, Mask, as_mask
from fraud_ip.base.hashing import Hashes, combine, hash_text
from fraud_ip.thresholds import pieces
from fraud_ip.thresholds.arrivals import MOST_AHEAD, arrivals, bounds
from fraud_ip.thresholds.clocks import TAIL_LINES, Line
from fraud_ip.thresholds.fields import Fields, Membership
from fraud_ip.thresholds.threshold import Threshold

_MAX_AHEAD = pa.scalar(MOST_AHEAD, pa.duration("us"))
_LONGEST_KEY, _LONGEST_SAMPLE = 200, 120


class Summary(TypedDict):
    """What the driver needs to know of some events. It travels as JSON."""

    #: For each rule: its events, and the requests that would be events if they had a time.
    counted: list[int]
    untimed: list[int]
    #: The last lines of each source partition, whether or not a rule counts them.
    tails: list[Line]


class Events(NamedTuple):
    rows: pa.RecordBatch
    summary: Summary


def select_events(
    rules: Sequence[Threshold],
    requests: pa.Table,
    allowed: Mask,
    lists: Mapping[str, Membership],
    lines: pa.Table | None = None,
    now: int | None = None,
) -> Events:
    """The events of some `requests`.

    `lines` are the records that they were read from, in offset order in each source partition.
    None of them arrived after `now`, whatever its sender's clock said.
    """
    fields, eligible, times = Fields(requests, lists), ~allowed, _times(requests)
    is_timed, numbers = as_mask(times.is_valid()), times.fill_null(0).to_numpy()
    if "is_cut" in requests.column_names:
        eligible &= ~as_mask(requests["is_cut"].combine_chunks())
    ahead, written = bounds(requests, numbers, now)
    copied: dict[str, NDArray[Any]] = {"time": numbers, "ahead": ahead, "written": written}
    if "is_forgeable" in requests.column_names:
        copied["is_forgeable"] = as_mask(requests["is_forgeable"].combine_chunks())
    found, untimed = [], []
    for owner, rule in enumerate(rules):
        rows = np.flatnonzero(eligible & rule.filter.mask(fields) if eligible.any() else eligible)
        timed = rows[is_timed[rows]]
        untimed.append(len(rows) - len(timed))
        found.append(_events(rule, owner, fields, timed, copied) if len(timed) else _NO_ROWS)
    tails = [] if lines is None else list(_tails(lines, now))
    summary = Summary(counted=list(map(len, found)), untimed=untimed, tails=tails)
    return Events(pieces.joined([rows for rows in found if len(rows)]), summary)


def group_hashes(rule_name: str, parts: Sequence[pa.StringArray]) -> Hashes:
    hashes = hash_text(pa.array([rule_name]))
    for part in parts:
        hashes = combine(hashes, hash_text(part))
    return hashes


def samples_of(fields: Fields, rows: Integers) -> pa.StringArray:
    """Requests in a few words, such as `GET /.env (404)`."""
    method, target, status = (
        pc.utf8_slice_codeunits(fields.text(name, False, rows), 0, _LONGEST_SAMPLE).fill_null("-")
        for name in ("method", "target", "status")
    )
    return pc.binary_join_element_wise(method, " ", target, " (", status, ")", "")


_NO_ROWS = pieces.rows_of(0)


def _events(
    rule: Threshold, owner: int, fields: Fields, rows: Integers, copied: Mapping[str, NDArray[Any]]
) -> pa.RecordBatch:
    """A request that lacks a field of `per` or `distinct` does not count."""
    needed = {"client", *rule.per, rule.distinct or "client"}
    texts = {name: fields.text(name, rule.normalize, rows) for name in needed}
    if any(text.null_count for text in texts.values()):
        whole = np.logical_and.reduce([as_mask(text.is_valid()) for text in texts.values()])
        rows, texts = rows[whole], {name: text.filter(whole) for name, text in texts.items()}
    parts = [texts[name] for name in rule.per]
    columns: dict[str, Any] = {"hash": group_hashes(rule.name, parts), "client": texts["client"]}
    if rule.per != ("client",):
        starts = [pc.utf8_slice_codeunits(part, 0, _LONGEST_KEY) for part in parts]
        columns["key"] = pc.binary_join_element_wise(*starts, " | ")
    if rule.distinct:
        columns["value"] = hash_text(texts[rule.distinct])
    if rule.share:
        columns["passes"] = rule.share.filter.passes(fields, rows)
    if rule.count == 1:
        columns["sample"] = samples_of(fields, rows)
    columns |= {name: values[rows] for name, values in copied.items()}
    columns["hash"] ^= np.asarray(columns.get("is_forgeable", 0), np.uint64)
    return pieces.rows_of(len(rows), owner=owner, **columns)


def _times(lines: pa.Table) -> pa.Int64Array:
    """Event times, with null for one that is too far ahead to believe."""
    too_far_ahead = pc.greater(lines["event_time"], pc.add(lines["received_at"], _MAX_AHEAD))
    times = pc.if_else(too_far_ahead.fill_null(False), None, lines["event_time"])
    return times.cast(pa.int64()).combine_chunks()


def _tails(lines: pa.Table, now: int | None) -> Iterator[Line]:
    names = ["source_id", "source_partition", "source_offset", "event_time", "received_at"]
    lines = lines.select(names)
    sources = pc.dictionary_encode(lines["source_id"].combine_chunks()).indices
    partitions = sources.to_numpy().astype(np.int64) << 32 | lines["source_partition"].to_numpy()
    run_starts = np.flatnonzero(np.diff(partitions, prepend=-1))
    lasts = [
        np.flatnonzero(partitions == partition)[-TAIL_LINES:]
        for partition in np.unique(partitions[run_starts])
    ]
    tail = lines.take(np.concatenate(lasts))
    columns = [*tail.columns[:3], _times(tail), arrivals(tail, now)]
    return map(Line, *(column.to_pylist() for column in columns))
