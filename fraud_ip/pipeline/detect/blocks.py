"""Which answers are our own, and so no evidence.

A blocked client gets 403 whatever it sends. A challenged one gets 401 with the gate's page, which
is known by its size: where nothing enforces the challenge, a 401 is still the site's.

Times are microseconds since the epoch.
"""

import copy

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fraud_ip.base.arrays import Integers, Mask, as_mask, runs_of
from fraud_ip.base.hashing import hash_text
from fraud_ip.lists.overlay import Overlay
from fraud_ip.lists.spec import DEMO_LIST_NAME
from fraud_ip.rules.fields import widened
from fraud_ip.tables.filing import HOUR, microseconds
from fraud_ip.tables.overrides import EVERYONE, without_undone

OFFENCE_COLUMNS = ("client", "event_time", "expires_at", "batch_id", "action")
#: A block is remembered for lines that arrive up to this long after its end.
MEMORY = 7 * 24 * HOUR
#: The size of the gate's page, and where the page sends its solution.
CHALLENGE_BYTES, PASS_PATH = 5003, "/.fraud-ip/pass"
#: Apache's usual format counts the headers too.
_PAGE_SIZES = pa.array(range(CHALLENGE_BYTES, CHALLENGE_BYTES + 1000))
#: 444 is what nginx logs when it closes the connection instead.
REFUSALS = (403, 444)
#: Servers enforce a change this late at most: a bouncer may ask only once a minute.
_LAG = 90 * 10**6
_NEVER = 2**62
_OFFENCE = np.dtype([("hash", "u8"), ("start", "i8"), ("end", "i8"), ("batch_id", "i8")])


class Blocks:
    """Who was stopped when. A value never changes, since workers are sent each one once."""

    def __init__(self, history: pa.Table, former: "Blocks | None" = None) -> None:
        """`history` has the rows of `overrides`, oldest first, with `undone_at`. The offences are
        those of `former`.
        """
        self._blocks: _Periods = _Periods("block", history, former._blocks if former else None)
        self._challenges: _Periods = _Periods(
            "challenge", history, former._challenges if former else None
        )

    def with_offences(self, rows: pa.Table, now: int) -> "Blocks":
        """Those too, and without the ones that had been over for too long by `now`."""
        other = copy.copy(self)
        other._blocks = self._blocks.with_offences(rows, now)
        other._challenges = self._challenges.with_offences(rows, now)
        return other

    def refused(self, requests: pa.Table) -> Mask:
        """Which rows of `requests` got one of our answers."""
        statuses = requests["status"].combine_chunks()
        sizes = requests["bytes_sent"].combine_chunks()
        is_our_page = pc.and_(pc.equal(statuses, 401), pc.is_in(sizes, _PAGE_SIZES))
        found = as_mask(pc.equal(requests["path"], PASS_PATH).combine_chunks()).copy()
        rows = requests.select(["client", "list_name", "event_time", "received_at", "batch_id"])
        for periods, may_be in (
            (self._blocks, pc.is_in(statuses, pa.array(REFUSALS, pa.int32()))),
            (self._challenges, is_our_page),
        ):
            if len(places := np.flatnonzero(as_mask(may_be))):
                found[places] |= periods.cover(rows.take(places).combine_chunks().to_batches()[0])
        return found


class _Periods:
    """When each client got one action. Its manual ones count as one, from the first to the last."""

    def __init__(self, action: str, history: pa.Table, former: "_Periods | None") -> None:
        self._action = action
        self._offences: NDArray[np.void] = former._offences if former else np.empty(0, _OFFENCE)
        manual = history.filter(pc.equal(history["action"], action))
        is_for_everyone = pc.equal(manual["client"], EVERYONE)
        for_everyone = manual.filter(is_for_everyone)
        manual = pa.concat_tables(
            [manual.filter(pc.invert(is_for_everyone))]
            + [
                for_everyone.set_column(0, "client", pa.repeat(family, len(for_everyone)))
                for family in ("0.0.0.0/0", "::/0")
            ]
        ).sort_by("event_time")
        ends = pc.min_element_wise(
            *(manual[n].cast(pa.int64()) for n in ("expires_at", "undone_at"))
        )
        self._first_start, self._last_start = _OverrideTimes(manual[::-1]), _OverrideTimes(manual)
        self._last_end = _OverrideTimes(manual.append_column("end", ends).sort_by("end"), "end")
        self._pardons = _OverrideTimes(
            without_undone(history.filter(pc.equal(history["action"], "pardon")))
        )

    def with_offences(self, rows: pa.Table, now: int) -> "_Periods":
        rows = rows.filter(pc.equal(rows["action"].fill_null("block"), self._action))
        new = np.empty(len(rows), _OFFENCE)
        new["hash"], new["batch_id"] = hash_text(rows["client"].combine_chunks()), rows["batch_id"]
        new["start"], new["end"] = map(microseconds, (rows["event_time"], rows["expires_at"]))
        new, old = new[np.argsort(new["hash"])], self._offences
        both, other = np.insert(old, old["hash"].searchsorted(new["hash"]), new), copy.copy(self)
        other._offences = both[both["end"] > now - MEMORY]
        return other

    def cover(self, rows: pa.RecordBatch) -> Mask:
        clients, arrivals = rows["client"], microseconds(rows["received_at"])
        logged = microseconds(rows["event_time"])
        # A block that ended before this, or was lifted by then, was no longer enforced.
        over = np.minimum(logged, arrivals) - _LAG
        pardoned = self._pardons.times(clients, _NEVER)
        lifted = np.where(pardoned < over, pardoned, -_NEVER)

        found = as_mask(pc.not_equal(rows["list_name"], DEMO_LIST_NAME)) & (lifted == -_NEVER)
        found &= self._action == "block"
        found |= (
            (self._first_start.times(clients, _NEVER) <= logged + _LAG)
            & (self._last_end.times(clients, -_NEVER) >= over)
            & (self._last_start.times(clients, -_NEVER) > lifted)
        )
        hashes = hash_text(widened(clients))
        firsts = self._offences["hash"].searchsorted(hashes)
        counts = self._offences["hash"].searchsorted(hashes, "right") - firsts
        own, offences = (
            np.repeat(np.arange(len(rows)), counts),
            self._offences[runs_of(firsts, counts)],
        )
        is_in_force = (
            (offences["start"] < logged[own])
            & (offences["start"] > lifted[own])
            & (offences["end"] >= np.maximum(over, arrivals - MEMORY)[own])
            & (offences["batch_id"] < rows["batch_id"].to_numpy()[own])
        )
        found[own[is_in_force]] = True
        return found


class _OverrideTimes:
    """A client finds the time of the last row that covers it."""

    def __init__(self, rows: pa.Table, column: str = "event_time") -> None:
        self._overlay, self._times = Overlay(rows["client"].to_pylist()), microseconds(rows[column])

    def times(self, clients: pa.StringArray, otherwise: int) -> Integers:
        return np.append(self._times, otherwise)[self._overlay.find(clients)]
