"""What a rule forgets after a batch.

A row is needed while a record within the lateness, from any active partition, could still meet
it. One that is not needed but arrived a moment ago is kept as a spare: when old logs are
replayed, a partition that has nothing unread now may yet bring records of that age.
"""

import logging
from dataclasses import replace

import numpy as np
import pyarrow as pa

from fraud_ip.base.arrays import Mask
from fraud_ip.thresholds.offences import Window
from fraud_ip.thresholds.state import RuleState

log = logging.getLogger(__name__)

#: For each rule, of requests and of offences alike. The rows that were read first go first.
MAX_ROWS = 1_000_000
MAX_SPARE_ROWS = 100_000


def without_old(held: RuleState, window: Window, slowest: int | None, now: int) -> RuleState:
    """Drop what can no longer matter, given the slowest partition's clock."""
    if slowest is None:
        return held

    def kept(rows: pa.RecordBatch, needed: Mask) -> Mask:
        recent = np.abs(now - rows["arrived"].to_numpy()) <= window.reach
        keep = needed.copy()
        keep[np.flatnonzero(recent & ~needed)[::-1][:MAX_SPARE_ROWS]] = True
        return keep

    times, expiries = held.requests["time"].to_numpy(), held.offences["expires_at"].to_numpy()
    requests = kept(held.requests, times > slowest - window.reach)
    offences = kept(held.offences, expiries > slowest - window.lateness)
    return replace(
        held,
        requests=only(held.requests, requests),
        offences=only(held.offences, offences),
        forgotten=held.forgotten if requests.all() else int(times[~requests].max()),
    )


def capped(held: RuleState, name: str) -> RuleState:
    """Enforce the hard limit, with a warning."""
    if (excess := len(held.requests) - MAX_ROWS) > 0:
        log.warning(
            "threshold %s is at its limit of %d requests: forgot the %d that were read first, so "
            "an offence that needs them is missed. Narrow the rule's filters, or shorten it.",
            *(name, MAX_ROWS, excess),
        )
        held = replace(held, requests=held.requests.slice(excess))
    if (excess := len(held.offences) - MAX_ROWS) > 0:
        log.warning(
            "threshold %s is at its limit of %d offenders: forgot the %d that were found first, "
            "so they may be reported again before they expire. Raise the rule's count.",
            *(name, MAX_ROWS, excess),
        )
        held = replace(held, offences=held.offences.slice(excess))
    return held


def only(rows: pa.RecordBatch, keep: Mask) -> pa.RecordBatch:
    """The rows to keep, with no copy when that is all of them."""
    return rows if keep.all() else rows.filter(keep)
