"""One rule's rows as groups: judging them, and thinning the large ones."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fraud_ip.base.arrays import Integers, Mask, as_mask
from fraud_ip.rules.engine.offences import Offences, find_offences
from fraud_ip.rules.engine.offenders import offender_rows
from fraud_ip.rules.engine.windows import Requests, Window
from fraud_ip.rules.state import pieces
from fraud_ip.rules.threshold import Threshold

#: Only a group with more rows is thinned, and a window's `hits` are exact up to this many.
THIN_ABOVE = 1000


class Judged(NamedTuple):
    offenders: pa.RecordBatch
    #: The same as rows of the state, and which of the fresh requests are to be held.
    offences: pa.RecordBatch
    is_needed: Mask


def judge(
    rule: Threshold,
    fresh: pa.RecordBatch,
    held: pa.RecordBatch,
    waiting: pa.RecordBatch,
    known: pa.RecordBatch,
) -> Judged:
    """Judge each window that a fresh request is in, or that comes after one, given the requests
    that are `held` and the offences that are `known`. `waiting` ones count, but end no window.
    """
    rows, known = map(pieces.whole, (pieces.joined([fresh, held, waiting, known]), known))
    groups, members = _numbered(rule, rows)
    times, count = rows["time"].to_numpy(), len(rows) - len(known)
    since = np.full(groups.max() + 1, np.iinfo(np.int64).max)
    np.minimum.at(since, groups[: len(fresh)], times[: len(fresh)])
    is_judged = (times >= since[groups]) & (np.arange(len(rows)) < count - len(waiting))
    columns = (rows["value"].to_numpy(), as_mask(rows["passes"]), is_judged)
    requests = Requests._make(column[:count] for column in (groups, members, times, *columns))
    began, repeats = known["began"].to_numpy(), known["repeats"].to_numpy()
    shifts, is_spent = _lapsed(rows, members, len(fresh), count)
    offences = Offences(members[count:], began - shifts, times[count:] - shifts, repeats)
    counting = np.flatnonzero(~(is_spent & ("client" in rule.per)))

    found = find_offences(rule, requests.take(counting), offences)

    new, causes = found.offences, rows.take(counting[found.rows])
    stored = pieces.rows_of(
        len(causes),
        **{name: causes[name] for name in ("hash", "client", "key", "ahead", "is_forgeable")},
        time=new.expiries,
        began=new.times,
        repeats=new.repeats.astype(np.int32),
    )
    offenders = offender_rows(rule, causes, new, found.measures)
    return Judged(offenders, stored, found.is_needed[: len(fresh)])


def needed(rule: Threshold, requests: pa.RecordBatch) -> Mask:
    """Which of some judged requests can still decide who offends, so a flood is held as few rows.

    Cut time into buckets of `within`. A window is the end of one bucket and the start of the next,
    so of a bucket it is enough to know the first and the last of each kind. A share needs all.
    """
    keep = np.ones(len(requests), np.bool_)
    if rule.share:
        return keep
    requests = pieces.whole(requests)
    window, times = Window.of(rule), requests["time"].to_numpy()
    order = np.argsort(times, kind="stable")
    groups, members = (numbers[order] for numbers in _numbered(rule, requests))
    buckets = times[order] // window.within
    values = requests["value"].to_numpy()[order] if rule.distinct else np.arange(len(order))
    if rule.distinct:
        kinds = _combined(members, buckets, values)
        keep = _is_first(kinds) | _is_first(kinds[::-1])[::-1]
    if "client" not in rule.per:  # all clients of a bucket that is over are offenders already
        buckets, enough = _combined(groups, buckets), max(window.count, THIN_ABOVE)
        kinds = _combined(buckets, values)
        is_first, is_last = _is_first(kinds), _is_first(kinds[::-1])
        is_over = np.bincount(buckets[is_first])[buckets] >= enough
        early, late = (
            _earliest(buckets, is_first, enough),
            _earliest(buckets[::-1], is_last, enough),
        )
        keep &= ~is_over | early | late[::-1]
    keep[order] = keep.copy()
    return keep


def _lapsed(
    rows: pa.RecordBatch, members: Integers, fresh: int, count: int
) -> tuple[Integers, Mask]:
    """An offence from a clock that is ahead must not absorb a right clock's requests once its
    block is over. So: how far to move each offence back, and which held requests go with those.

    The rows are `count` requests, of which the first are `fresh`, and then the offences.
    """
    times, ahead = rows["time"].to_numpy(), rows["ahead"].to_numpy()
    if not ahead[count:].any():
        return ahead[count:], np.zeros(count, np.bool_)
    newest, spent_until = np.zeros((2, members.max() + 1), np.int64)
    right = np.flatnonzero(ahead[:fresh] == 0)
    np.maximum.at(newest, members[right], times[right])
    expiries, now = times[count:], newest[members[count:]]
    is_lapsed = (expiries - ahead[count:] <= now) & (now < expiries)
    np.maximum.at(spent_until, members[count:][is_lapsed], expiries[is_lapsed])
    is_spent = (ahead > 0) & (times < spent_until[members]) & (np.arange(len(rows)) >= fresh)
    return ahead[count:] * is_lapsed, is_spent[:count]


def _numbered(rule: Threshold, rows: pa.RecordBatch) -> tuple[Integers, Integers]:
    """Each row's group and member. Texts are compared, so that no forged hash joins a group."""
    clients, keys = (
        rows[name].dictionary_encode().indices.to_numpy() for name in ("client", "key")
    )
    if (is_forgeable := as_mask(rows["is_forgeable"])).any():
        clients = _combined(clients, is_forgeable.astype(np.int64))
    if rule.per == ("client",):
        return clients, clients
    groups = _combined(keys, rows["hash"].to_numpy())
    members = _combined(groups, clients)
    return members if "client" in rule.per else groups, members


def _combined(first: Integers, *others: Integers) -> Integers:
    """One number from 0 for each distinct row of some columns. The first is numbered so already."""
    for other in others:
        first = _ranks(first.astype(np.int64) << 32 | _ranks(other))
    return first


def _ranks(numbers: Integers) -> Integers:
    ranks: Integers = pa.array(numbers).dictionary_encode().indices.to_numpy()
    return ranks


def _is_first(kinds: Integers) -> Mask:
    is_first = np.zeros(len(kinds), np.bool_)
    is_first[np.unique(kinds, return_index=True)[1]] = True
    return is_first


def _earliest(buckets: Integers, among: Mask, count: int) -> Mask:
    """The first so many of some rows in each bucket."""
    rows = np.flatnonzero(among)
    rows = rows[np.argsort(buckets[rows], kind="stable")]
    ranks = np.arange(len(rows)) - buckets[rows].searchsorted(buckets[rows])
    chosen = np.zeros(len(buckets), np.bool_)
    chosen[rows[ranks < count]] = True
    return chosen
