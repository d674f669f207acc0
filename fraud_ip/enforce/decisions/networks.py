"""Decisions on networks. Each is cut into pieces whose addresses all share one decision."""

from collections.abc import Iterator, Sequence
from ipaddress import IPv4Address, IPv6Address, summarize_address_range
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Mask, as_mask, runs_of
from fraud_ip.enforce.decisions.decider import Decider, Decision, ends_of
from fraud_ip.lists.entries import Entries, parse_entries, trace_entries
from fraud_ip.lists.ranges import IPV4, IPV6, Ranges, changes
from fraud_ip.lookup import Lookup
from fraud_ip.lookup.memory import MemoryLookup
from fraud_ip.settings import Settings

# ::/64 holds these, and a server on a dual-stack socket sees every IPv4 client as one of them.
_IPV4_MAPPED = Ranges.of_numbers(IPV6, [(0xFFFF << 32, (0x10000 << 32) - 1)])
_BY_STRENGTH = ("block", "challenge", "allow")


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
    pieces = _pieces(networks, [each.of(networks.family) for each in (decider.named, allowed)])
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
    """For canonical clients or networks."""
    rows = decider.decide(pa.array([c for c in clients if "/" not in c], pa.string())).to_pylist()
    for table in of_networks(decider, pa.array({c for c in clients if "/" in c}, pa.string())):
        rows += table.to_pylist()
    found = {row["client"]: Decision(**row) for row in rows}
    return [found[client] for client in clients]


def of_networks(
    decider: Decider, networks: pa.StringArray, *, by_block_lists: bool = True
) -> Iterator[pa.Table]:
    """The fields of `Decision`, family by family. A network has its addresses' strongest action.

    If they all get it, it rests on the piece that ends first, and otherwise on the largest.
    """
    entries, origins = trace_entries(networks)
    for own, rows in zip((entries.ipv4, entries.ipv6), origins, strict=False):
        if not len(own):
            continue
        pieces, decided = _decided(decider, own, by_block_lists)
        starts = pieces.first.searchsorted(own.first)
        sizes = pieces.first.searchsorted(own.last, "right") - starts
        owners, inside = np.arange(len(own)).repeat(sizes), runs_of(starts, sizes)
        firsts, ends = np.cumsum(sizes) - sizes, ends_of(decided["until"])[inside]
        strengths = pc.index_in(decided["action"], pa.array(_BY_STRENGTH)).to_numpy()[inside]
        is_partial = np.minimum.reduceat(strengths, firsts) < np.maximum.reduceat(strengths, firsts)
        extents = np.unique(pieces.spans(), return_inverse=True)[1][inside]
        has_basis = decided["basis"].is_valid().to_numpy()[inside]
        keys = (
            -ends,
            -extents,
            np.where(is_partial[owners], 0, ends),
            has_basis,
            strengths,
            owners,
        )
        decided = decided.take(inside[np.lexsort(keys)[firsts]])
        decided = decided.set_column(0, "client", networks.take(rows))
        yield decided.append_column("is_partial", pa.array(is_partial))


def parts_of(decider: Decider, network: str, most: int) -> list[Decision]:
    """The first runs of a network's addresses that something applies to, each as its `client`."""
    pieces, decided = _decided(decider, _ranges_of(network), by_block_lists=True)
    keys = (decided[name].fill_null("").to_numpy() for name in ("action", "basis", "name"))
    begins = np.logical_or.reduce([changes(key) for key in keys])
    runs = Ranges(pieces.family, pieces.first[begins], pieces.last[np.roll(begins, -1)])
    decided = decided.filter(begins).set_column(0, "client", runs.text())
    return [
        Decision(**row) for row in decided.filter(decided["basis"].is_valid())[:most].to_pylist()
    ]


def telling_addresses(lookup: Lookup, target: str) -> pa.StringArray:
    """A canonical client, or addresses of a network that meet each of a lookup's entries in it."""
    if "/" not in target:
        return pa.array([target])
    own = _ranges_of(target)
    return own.family.format(_pieces(own, [_listed_in(lookup, own)]).first)


def overlap(clients: Sequence[str], other: str) -> Mask:
    """Which canonical clients or networks share an address, or their name, with another."""
    entries, origins = trace_entries(pa.array(clients, pa.string()))
    found, wanted = np.array([client == other for client in clients], np.bool_), entries_of([other])
    for ranges, rows in zip((entries.ipv4, entries.ipv6), origins, strict=False):
        found[rows] = ranges.overlapping(wanted.of(ranges.family))
    return found


def _ranges_of(network: str) -> Ranges:
    return entries_of([network]).of(IPV6 if ":" in network else IPV4)


def _decided(decider: Decider, networks: Ranges, by_block_lists: bool) -> tuple[Ranges, pa.Table]:
    """Their pieces in order, and the decision on each."""
    family = networks.family
    listed = [_listed_in(decider.lookup, networks)] if by_block_lists else []
    pieces = _pieces(networks, [decider.named.of(family), *listed])
    return pieces, decider.decide(family.format(pieces.first), by_block_lists=by_block_lists)


def _listed_in(lookup: Lookup, networks: Ranges) -> Ranges:
    """A lookup that cannot name its entries is asked about the networks' first addresses."""
    if isinstance(lookup, MemoryLookup):
        return lookup.entries_in(networks)
    family, keys = networks.family, networks.first
    if family is IPV4:
        keys = runs_of(
            keys.astype(np.int64), np.minimum(networks.spans(), 255).astype(np.int64) + 1
        )
    asked = family.format(keys.astype(family.dtype))
    verdicts = zip(asked.to_pylist(), lookup.match(asked).to_list(), strict=True)
    hits = [
        (address, verdict.list_entry or address) for address, verdict in verdicts if verdict.action
    ]
    return entries_of([text for hit in hits for text in hit]).of(family)


def _pieces(networks: Ranges, cuts: list[Ranges]) -> Ranges:
    family = networks.family
    cuts = [networks, *cuts, *[_IPV4_MAPPED] * (family is IPV6)]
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
