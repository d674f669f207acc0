"""Decisions on networks. Each is cut into pieces whose addresses all share one decision."""

from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, summarize_address_range
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Mask, as_mask
from fraud_ip.enforce.decisions.decider import Decider, Decision
from fraud_ip.lists.entries import Entries, parse_entries, trace_entries
from fraud_ip.lists.ranges import IPV4, IPV6, Ranges
from fraud_ip.lookup import Lookup
from fraud_ip.lookup.memory import MemoryLookup
from fraud_ip.settings import Settings

# ::/64 holds these, and a server on a dual-stack socket sees every IPv4 client as one of them.
_IPV4_MAPPED = Ranges.of_numbers(IPV6, [(0xFFFF << 32, (0x10000 << 32) - 1)])


def entries_of(texts: Sequence[str] | pa.StringArray) -> Entries:
    return parse_entries(pa.array(texts, pa.string()))[0]


def allowed_entries(settings: Settings, lookup: Lookup) -> Entries | None:
    """All that is allowed, or None if the lookup can be asked only about single addresses."""
    if isinstance(lookup, MemoryLookup):
        return lookup.allowed
    if settings.lookup == "hbase" and all(info.action == "block" for info in lookup.lists()):
        return entries_of([])
    return None


def parts_with(action: str, decider: Decider, networks: Ranges, allowed: Entries) -> Ranges:
    """The fewest networks, within each of `networks`, that get it by an override or an offence."""
    if not len(networks):
        return networks
    outermost = networks.merged()
    pieces = _pieces(decider, networks, allowed)
    decided = decider.decide(pieces.family.format(pieces.first), by_block_lists=False)
    pieces = pieces[as_mask(pc.equal(decided["action"], action).combine_chunks())]
    owners = outermost.first.searchsorted(pieces.first, "right")
    begins = np.ones(len(pieces), np.bool_)
    is_apart = pieces.first[1:] != pieces.family.successors(pieces.last[:-1])
    begins[1:] = is_apart | (owners[1:] != owners[:-1])
    runs = Ranges(pieces.family, pieces.first[begins], pieces.last[np.roll(begins, -1)])
    is_network = runs.prefix_lengths() >= 0
    return Ranges.join(runs.family, [runs[is_network], _as_networks(runs[~is_network])]).distinct()


def decisions(decider: Decider, clients: Sequence[str]) -> list[Decision]:
    """For canonical clients or networks. A network has the strongest action of its addresses."""
    found = []
    plain = pa.array([client.partition("/")[0] for client in clients], pa.string())
    for client, row in zip(clients, decider.decide(plain).to_pylist(), strict=True):
        if "/" in client:
            row = _of_network(decider, client)
        found.append(Decision(**row | {"client": client}))
    return found


def overlap(clients: Sequence[str], other: str) -> Mask:
    """Which canonical clients or networks share an address, or their name, with another."""
    entries, origins = trace_entries(pa.array(clients, pa.string()))
    found, wanted = np.array([client == other for client in clients], np.bool_), entries_of([other])
    for ranges, rows in zip((entries.ipv4, entries.ipv6), origins, strict=False):
        found[rows] = ranges.overlapping(_of_family(wanted, ranges))
    return found


def _of_network(decider: Decider, network: str) -> dict[str, Any]:
    entries, lookup = entries_of([network]), decider.lookup
    own = entries.ipv6 if len(entries.ipv6) else entries.ipv4
    allowed = lookup.allowed if isinstance(lookup, MemoryLookup) else entries_of([])
    pieces = _pieces(decider, own, allowed)
    decided = decider.decide(own.family.format(pieces.first))
    firsts = (pc.index(decided["action"], action).as_py() for action in ("block", "challenge"))
    first = next((place for place in firsts if place >= 0), 0)
    row: dict[str, Any] = decided.slice(first, 1).to_pylist()[0]
    return row


def _of_family(entries: Entries, like: Ranges) -> Ranges:
    return entries.ipv4 if like.family is IPV4 else entries.ipv6


def _pieces(decider: Decider, networks: Ranges, allowed: Entries) -> Ranges:
    family = networks.family
    cuts = [networks, _of_family(decider.named, networks), _of_family(allowed, networks)]
    cuts += [_IPV4_MAPPED] * (family is IPV6)
    everything = Ranges.join(family, cuts)
    zero = np.zeros(1, family.dtype)
    firsts = np.union1d(zero, everything[everything.overlapping(networks)].edges())
    pieces = Ranges(family, firsts, family.minus(np.roll(firsts, -1), family.successors(zero)))
    is_wanted = pieces.overlapping(networks)
    return pieces[is_wanted & ~pieces.overlapping(_IPV4_MAPPED) if family is IPV6 else is_wanted]


def _as_networks(ranges: Ranges) -> Ranges:
    address: Any = IPv4Address if ranges.family is IPV4 else IPv6Address
    ends = [
        (int(network[0]), int(network[-1]))
        for first, last in ranges.numbers()
        for network in summarize_address_range(address(first), address(last))
    ]
    return Ranges.of_numbers(ranges.family, ends)
