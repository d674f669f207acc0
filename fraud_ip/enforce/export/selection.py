"""Chooses whom to block or challenge. The tables propose them, and the decision has the last word.

A lookup that fails raises, so there is never a partial answer.
"""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Mask, as_mask
from fraud_ip.enforce.decisions import networks
from fraud_ip.enforce.decisions.decider import ALLOWED, OFFENCE, PARDON, PROTECTED, PROXY, Decider
from fraud_ip.enforce.decisions.ledger import Ledger
from fraud_ip.enforce.export.formats import BlockList
from fraud_ip.lists.entries import Entries
from fraud_ip.lists.ranges import Ranges
from fraud_ip.lookup import Lookup
from fraud_ip.parsing.proxy_signs import kind_of_proxy
from fraud_ip.settings import Settings
from fraud_ip.tables import layout
from fraud_ip.tables.period import Period

# Logs hold these in place of an address. nginx refuses a file that denies the second.
_NO_HOST = ("0.0.0.0", "255.255.255.255", "::")
_BEFORE_AN_OFFENCE = timedelta(days=1)
_SPARED = {
    PROXY: "that are trusted proxies",
    ALLOWED: "that are allowed today",
    PROTECTED: "that are protected",
    PARDON: "that are pardoned",
    None: "that are on no list today, or whose offence a pardon has ended",
}

Limit = Callable[[], datetime] | None


@dataclass(frozen=True)
class Criteria:
    """Which flagged clients to block. Offenders and manual blocks count whatever these say."""

    #: A function, since a period such as the last day moves.
    period: Callable[[], Period] = Period
    min_hits: int = 1
    include_demo: bool = False

    @classmethod
    def of(cls, since: Limit, until: Limit, min_hits: int, include_demo: bool) -> "Criteria":
        def period() -> Period:
            return Period(since() if since else None, until() if until else None)

        period()  # a bad one fails now
        return cls(period, min_hits, include_demo)


@dataclass(frozen=True)
class Selected:
    blocked: BlockList
    decider: Decider
    #: Who was passed over, and what the user should know.
    notes: list[str]
    warnings: list[str]


class Selector:
    def __init__(self, settings: Settings, criteria: Criteria) -> None:
        self._settings, self._criteria = settings, criteria
        self.ledger = Ledger(settings, hits_in=criteria.period)
        self._seen: dict[str, pa.StringArray] = {}

    def fork(self) -> "Selector":
        """One whose ledger can be refreshed, or fail half way, and leave this one as it is."""
        other = copy.copy(self)
        other.ledger = copy.copy(self.ledger)
        return other

    def renew(self) -> None:
        self.ledger.renew()
        self._seen = {}

    def select(self, lookup: Lookup) -> Selected:
        decider, notes = self.ledger.decider(lookup, self._criteria.include_demo), list[str]()
        manual = decider.overrides.filter(pc.not_equal(decider.overrides["action"], "pardon"))
        named = pa.concat_arrays([decider.offenders, _strings(manual["client"])])
        is_network = as_mask(pc.match_substring(named, "/"))
        wide, warnings = networks.entries_of(named.filter(is_network)), []
        suspects = [self._flagged(notes), named.filter(~is_network)]
        allowed = networks.allowed_entries(self._settings, lookup)
        if len(wide) and allowed is None:
            warnings.append(
                f"lookup={self._settings.lookup} cannot tell if a network holds an allowed address,"
                f" so of {len(wide)} networks only the addresses that were seen are exported"
            )
            suspects.append(self._seen_in(wide, decider))
        decided = decider.decide(pa.concat_arrays(suspects).unique())
        spared = decided.filter(pc.equal(decided["action"], "allow"))["basis"].value_counts()
        notes += [f"passed over {e['counts']} {_SPARED[e['values']]}" for e in spared.to_pylist()]
        warnings += _warnings_of_proxies(decided.filter(decided["blocked"]))

        def listed(action: str) -> BlockList:
            parts = [
                own[:0] if allowed is None else networks.parts_with(action, decider, own, allowed)
                for own in (wide.ipv4, wide.ipv6)
            ]
            clients = _strings(decided["client"].filter(pc.equal(decided["action"], action)))
            return _block_list(clients, parts)

        doubted = listed("challenge")
        both = replace(listed("block"), challenged=[*doubted.ipv4, *doubted.ipv6])
        return Selected(both, decider, notes, warnings)

    def _flagged(self, notes: list[str]) -> pa.StringArray:
        hits, criteria = self.ledger.hits, self._criteria
        often, really = (
            hits[name].to_numpy() >= criteria.min_hits for name in ("hits", "real_hits")
        )
        if not criteria.include_demo and (count := often.sum() - really.sum()):
            notes.append(
                f"passed over {count} flagged by the demonstration rules; see --include-demo"
            )
        return _strings(hits["client"].filter(often if criteria.include_demo else really))

    def _seen_in(self, wide: Entries, decider: Decider) -> pa.StringArray:
        """The clients of some networks, from a day before the first offence or override."""
        if wide.version not in self._seen:
            firsts = (
                pc.min(t["event_time"]).as_py() for t in (decider.offences, decider.overrides)
            )
            period, engine = (
                Period(min(filter(None, firsts)) - _BEFORE_AN_OFFENCE),
                self.ledger.engine,
            )
            like = "%" if len(wide.ipv4) else "%:%"
            rows = f"{engine.source(layout.RAW, period)} WHERE client LIKE '{like}'"
            seen = _strings(engine.table(f"SELECT DISTINCT client FROM {rows}", period)["client"])
            self._seen = {wide.version: seen.filter(_lies_in(seen, [wide.ipv4, wide.ipv6]))}
        return self._seen[wide.version]


def _warnings_of_proxies(decided: pa.Table) -> Iterator[str]:
    offenders = _strings(decided.filter(pc.equal(decided["basis"], OFFENCE))["client"])
    for whose, clients in kind_of_proxy(offenders):
        yield (
            f"blocking {whose} addresses, such as {clients.sort()[0]}; if they are your proxies,"
            " that blocks every visitor: add them to trusted.proxies"
        )


def _lies_in(clients: pa.StringArray, wide: list[Ranges]) -> Mask:
    found = np.zeros(len(clients), np.bool_)
    for ranges in filter(len, wide):
        keys, is_own = ranges.family.parse(clients)
        found |= is_own & Ranges(ranges.family, keys, keys).overlapping(ranges)
    return found


def _block_list(clients: pa.StringArray, parts: list[Ranges]) -> BlockList:
    clients = clients.filter(~_lies_in(clients, parts))
    is_other, families = np.ones(len(clients), np.bool_), []
    for ranges in parts:
        keys, is_own = ranges.family.parse(clients)
        entries = Ranges.join(ranges.family, [Ranges(ranges.family, keys, keys)[is_own], ranges])
        families.append([e for e in entries.distinct().text().to_pylist() if e not in _NO_HOST])
        is_other &= ~is_own
    is_other |= as_mask(pc.is_in(clients, pa.array(_NO_HOST)))
    return BlockList(families[0], families[1], clients.filter(is_other).sort().to_pylist())


def _strings(column: pa.ChunkedArray) -> pa.StringArray:
    return column.cast(pa.string()).combine_chunks()
