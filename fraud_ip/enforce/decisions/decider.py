"""The decision on each client. It reads nothing but its arguments.

The first of these that applies wins:

1. A trusted proxy, a client on an allow list and a protected client are never stopped.
2. Its newest unexpired pardon or manual block. A pardon with no end gives way to an offence that
   follows it, and any pardon to a manual challenge that follows it.
3. A block list.
4. An unexpired offence of a rule that blocks, unless a pardon came after it.
5. A manual challenge, and then an offence of a rule that challenges. So a challenge lifts no block.

A challenge for everyone is about requests, not clients. The gate applies it.
"""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Integers, Mask, as_mask, replace_rows, runs_of
from fraud_ip.lists.entries import Entries, parse_entries
from fraud_ip.lists.overlay import NONE, Overlay
from fraud_ip.lists.protected import Protected
from fraud_ip.lists.spec import DEMO_LIST_NAME
from fraud_ip.lookup import Lookup
from fraud_ip.lookup.interface import Verdicts
from fraud_ip.parsing.proxies import TrustedProxies
from fraud_ip.rules.engine.pardons import whole_seconds
from fraud_ip.rules.fields import widened
from fraud_ip.tables.overrides import EVERYONE
from fraud_ip.tables.parquet import TIMESTAMP

#: The columns of `offenders` that a decision needs.
OFFENCE_COLUMNS = ("rule", "client", "event_time", "expires_at", "batch_id", "action", "reason")
PROXY, ALLOWED, PROTECTED, PARDON, BLOCK, LISTED, OFFENCE, CHALLENGE = BASES = (
    *("trusted proxy", "allow list", "protected", "pardon"),
    *("manual block", "block list", "offence", "manual challenge"),
)
#: What each step of the decision rests on, and what it leads to.
_STEPS = (
    *((basis, "allow") for basis in (PROXY, ALLOWED, PROTECTED, PARDON)),
    *((basis, "block") for basis in (BLOCK, LISTED, OFFENCE)),
    *((basis, "challenge") for basis in (CHALLENGE, OFFENCE)),
)
_CLIENTS_A_CALL = 20_000
FOR_EVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Decision:
    """`name` is the list, the override's author or the rule. `detail` is its entry or reason."""

    client: str
    #: block, challenge or allow.
    action: str
    blocked: bool
    basis: str | None
    name: str | None
    detail: str | None
    #: When the action ends, which may be after its basis has.
    until: datetime | None
    #: For a network: only some of its addresses get the action.
    is_partial: bool = False

    @property
    def is_spared(self) -> bool:
        return self.basis in (PROXY, ALLOWED, PROTECTED, PARDON)

    @property
    def why(self) -> str:
        """In a few words."""
        if self.basis is None:
            return "nothing blocks it now"
        joints = {PROTECTED: " as ", OFFENCE: " against "}
        joints |= dict.fromkeys((PARDON, BLOCK, CHALLENGE), " by ")
        return self.basis + (joints.get(self.basis, " ") + self.name if self.name else "")

    @property
    def reasons(self) -> list[str]:
        """None, if nothing applies to the client."""
        return [self.why + (f" ({self.detail})" if self.detail else "")] if self.basis else []

    def __str__(self) -> str:
        until = f" until {self.until:%Y-%m-%d %H:%M:%S} UTC" if self.until else ""
        verdicts = {"block": f"blocked{until}", "challenge": f"challenged{until}"}
        verdict = "partly " * self.is_partial + verdicts.get(self.action, "not blocked")
        why = self.why + until * (self.action == "allow")
        return f"{self.client} is {verdict}: {why}" + (f" ({self.detail})" if self.detail else "")


class Decider:
    """`overrides` are oldest first. The demonstration list blocks nobody, unless it is included."""

    def __init__(
        self,
        proxies: Sequence[str],
        lookup: Lookup,
        overrides: pa.Table,
        offences: pa.Table,
        now: datetime,
        include_demo: bool = False,
        protect: Sequence[str] = (),
    ) -> None:
        self._protected = Protected(protect)
        self._proxies, self.lookup, self._include_demo = proxies, lookup, include_demo
        self._trusted, self._now = TrustedProxies(proxies), pa.scalar(now, TIMESTAMP)
        unexpired = overrides.filter(self.is_unexpired(overrides))
        is_for_everyone = pc.equal(unexpired["client"], EVERYONE)
        self.for_everyone = unexpired.filter(is_for_everyone)
        self.overrides = unexpired.filter(pc.invert(is_for_everyone)).combine_chunks()
        self._firm = self.overrides.filter(pc.not_equal(self.overrides["action"], "challenge"))
        self._pardons = overrides.filter(pc.equal(overrides["action"], "pardon"))
        self._overridden, self._firmly, self._pardoned = (
            Overlay(rows["client"].to_pylist())
            for rows in (self.overrides, self._firm, self._pardons)
        )
        actions = offences["action"].fill_null("block")
        offences = offences.set_column(offences.column_names.index("action"), "action", actions)
        stops = pc.is_in(actions, pa.array(["block", "challenge"]))
        offences = offences.filter(pc.and_(stops, self.is_unexpired(offences)))
        order = [("client", "ascending"), ("action", "descending")]  # so that blocks come last
        order += [("expires_at", "ascending"), ("rule", "ascending")]
        self.offences = offences.sort_by(order).combine_chunks()
        counts = _column(self.offences, "client").value_counts()
        self.offenders, self._counts = counts.field("values"), counts.field("counts").to_numpy()

    @cached_property
    def named(self) -> Entries:
        """All addresses and networks that a decision can turn on, but for those of the lists."""
        overridden = (_column(rows, "client") for rows in (self.overrides, self._pardons))
        spared = pa.array([*self._proxies, *self._protected.entries], pa.string())
        return parse_entries(pa.concat_arrays([spared, self.offenders, *overridden]))[0]

    def decide(self, clients: pa.StringArray, *, by_block_lists: bool = True) -> pa.Table:
        """For each canonical address or host name, a row with the fields of `Decision`."""
        starts = range(0, max(len(clients), 1), _CLIENTS_A_CALL)
        parts = (clients.slice(start, _CLIENTS_A_CALL) for start in starts)
        return pa.concat_tables(self._decide(part, by_block_lists) for part in parts)

    def decide_one(self, client: str) -> Decision:
        """The same. It is quick for the usual client, to whom nothing applies."""
        clients = pa.array([client])
        name = widened(clients)[0].as_py()
        place = bisect.bisect_left(self.offenders, name, key=lambda each: each.as_py())
        verdicts = self.lookup.match(clients)
        if (
            self.offenders[place : place + 1].to_pylist() == [name]
            or (verdicts.blocked | verdicts.allowed)[0]
            or self._overridden.find(clients)[0] != NONE
            or self._protected.names(clients)[0].is_valid
            or (self._trusted and self._trusted.trusts(clients)[0])
        ):
            return Decision(**self._decide(clients, True, verdicts).to_pylist()[0])
        return Decision(client, "allow", False, None, None, None, None)

    def is_ended(self, clients: pa.StringArray, offences: pa.Table) -> Mask:
        """Whether each client was pardoned after the offence beside it."""
        found = self._pardoned.find(clients)
        given = np.append(whole_seconds(self._pardons["event_time"]), np.iinfo(np.int64).min)
        committed = np.append(self._pardons["batch_id"], -1)
        is_earlier = np.asarray(offences["event_time"].cast(pa.int64())) < given[found]
        ended: Mask = is_earlier | (np.asarray(offences["batch_id"]) <= committed[found])
        return ended

    def next_expiry(self) -> datetime | None:
        """When a decision next changes by itself."""
        ending = (self.offences, self.overrides, self.for_everyone)
        ends = (pc.min(rows["expires_at"]).as_py() for rows in ending)
        return min(filter(None, ends), default=None)

    def _decide(
        self, clients: pa.StringArray, by_block_lists: bool, verdicts: Verdicts | None = None
    ) -> pa.Table:
        count, offence = len(clients), self._lasting_offences(clients)
        is_listed = is_allowed = np.zeros(count, np.bool_)
        names = details = pa.nulls(count, pa.string())
        if count:
            verdicts = verdicts or self.lookup.match(clients)
            is_listed, is_allowed = verdicts.blocked & by_block_lists, verdicts.allowed
            rows = np.flatnonzero(is_listed | is_allowed)
            names, details = (replace_rows(names, rows, text) for text in verdicts.details(rows))
            if not self._include_demo:
                is_listed = is_listed & ~as_mask(pc.equal(names, DEMO_LIST_NAME))
        firm = self._firm.take(_places(self._firmly.find(clients)))
        newest = self.overrides.take(_places(self._overridden.find(clients)))
        caught = self.offences.take(_places(offence))
        is_pardon, is_challenge = _is(firm, "pardon"), _is(newest, "challenge")
        is_overtaken = as_mask(_column(firm, "expires_at").is_null()) & (offence != NONE)
        is_spared = is_pardon & ~is_overtaken
        protection = self._protected.names(clients)
        tests = (
            *(self._trusted.trusts(clients), is_allowed, as_mask(protection.is_valid())),
            *(is_spared & ~is_challenge, _is(firm, "block"), is_listed & ~is_pardon),
            *(_is(caught, "block") & ~is_spared, is_challenge, _is(caught, "challenge")),
        )
        chosen = _places(np.select(tests, range(len(_STEPS)), NONE))
        bases, actions = (pa.array(column).take(chosen) for column in zip(*_STEPS, strict=True))
        actions = actions.fill_null("allow")

        def by_step(
            lists: pa.Array, of_override: str, of_offence: str, protected: pa.Array | None = None
        ) -> pa.Array:
            own, rule = _column(firm, of_override), _column(caught, of_offence)
            nothing = pa.nulls(count, lists.type)
            spared = (nothing, lists, nothing if protected is None else protected, own)
            return pc.choose(chosen, *spared, own, lists, rule, _column(newest, of_override), rule)

        ends = ends_of(by_step(pa.nulls(count, TIMESTAMP), "expires_at", "expires_at"))
        for basis, action in ((BLOCK, "block"), (CHALLENGE, "challenge")):
            if len(rows := np.flatnonzero(as_mask(pc.equal(bases, basis)))):
                offends = np.where(_is(caught, action), ends_of(caught["expires_at"]), 0)[rows]
                ends[rows] = self._lasting(action, clients.take(rows), is_listed[rows], offends)
        return pa.table(
            {
                "client": clients,
                "action": actions,
                "blocked": pc.equal(actions, "block"),
                "basis": bases,
                "name": by_step(names, "author", "rule", protection),
                "detail": by_step(details, "reason", "reason"),
                "until": pa.array(ends, TIMESTAMP, mask=ends == FOR_EVER),
            }
        )

    def _lasting(
        self, action: str, clients: pa.StringArray, is_listed: Mask, offence_ends: Integers
    ) -> Integers:
        """When a manual action ends, given the older ones, lists and offences that lie under it."""
        rows, overlay = (
            (self._firm, self._firmly) if action == "block" else (self.overrides, self._overridden)
        )
        coded, expiries = clients.dictionary_encode(), ends_of(rows["expires_at"])
        is_alike = _is(rows, action)
        #: For each client, the end so far, and that of the override which then takes over.
        ends, successors = np.zeros((2, len(coded.dictionary)), np.int64)
        for row, client in sorted(overlay.covers(coded.dictionary), reverse=True):
            if not successors[client] and expiries[row] > ends[client]:
                (ends if is_alike[row] else successors)[client] = expiries[row]
        ends, successors = (each[coded.indices.to_numpy()] for each in (ends, successors))
        ends = np.where(np.isin(successors, (0, FOR_EVER)), np.maximum(ends, offence_ends), ends)
        return np.where(is_listed & (successors == 0) & (action == "block"), FOR_EVER, ends)

    def _lasting_offences(self, clients: pa.StringArray) -> Integers:
        """For each client, the row of its strongest offence that lasts longest, or `NONE`."""
        found = pc.index_in(widened(clients), self.offenders).fill_null(NONE).to_numpy()
        askers, firsts = np.flatnonzero(found != NONE), np.cumsum(self._counts) - self._counts
        sizes = self._counts[found[askers]]
        askers, rows = np.repeat(askers, sizes), runs_of(firsts[found[askers]], sizes)
        stands = ~self.is_ended(clients.take(askers), self.offences.take(rows))
        longest = np.full(len(clients), NONE)
        np.maximum.at(longest, askers[stands], rows[stands])
        return longest

    def is_unexpired(self, rows: pa.Table) -> pa.BooleanArray:
        return pc.greater(rows["expires_at"].cast(TIMESTAMP), self._now).fill_null(True)


def ends_of(times: pa.Array | pa.ChunkedArray) -> Integers:
    """In epoch microseconds, with `FOR_EVER` for null."""
    return np.array(times.cast(TIMESTAMP).cast(pa.int64()).fill_null(FOR_EVER))


def _is(rows: pa.Table, action: str) -> Mask:
    return as_mask(pc.equal(_column(rows, "action"), action))


def _column(rows: pa.Table, name: str) -> pa.Array:
    return rows[name].combine_chunks()


def _places(found: Integers) -> pa.Int64Array:
    return pa.array(found, mask=found == NONE)
