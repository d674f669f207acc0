"""The parts of an offender's IPv6 /64 that may be blocked, which is all but the allowed ones."""

from collections.abc import Iterator
from ipaddress import IPv6Address, IPv6Network, summarize_address_range

import numpy as np

from fraud_ip.lists.loading import load_lists
from fraud_ip.lists.ranges import IPV6, Keys, Ranges
from fraud_ip.lookup import Lookup
from fraud_ip.rules.file import RulesFile
from fraud_ip.settings import Settings

# ::/64 holds these, and a server on a dual-stack socket sees every IPv4 client as one of them.
_IPV4_MAPPED = IPv6Network("::ffff:0:0/96")


def allowed_ranges(settings: Settings, lookup: Lookup) -> Ranges | None:
    """Every allowed IPv6 range, or None if the lookup can be asked only about single addresses."""
    if settings.lookup == "memory":
        specs = [spec for spec in RulesFile(settings).current().lists if spec.action == "allow"]
        return Ranges.join(IPV6, [one.entries.ipv6 for one in load_lists(specs, settings)])
    if settings.lookup == "hbase" and all(info.action == "block" for info in lookup.lists()):
        return Ranges.join(IPV6, [])
    return None


def without(networks: Ranges, allowed: Ranges) -> Ranges:
    """The fewest networks that cover each of `networks` but no allowed address."""
    spared = Ranges.join(IPV6, [allowed, _ranges([_IPV4_MAPPED])]).distinct()
    parts: list[IPv6Network] = []
    for row in range(len(networks)):
        network = networks[row : row + 1]
        for first, last in _gaps(network, spared[spared.overlapping(network)]):
            parts += summarize_address_range(IPv6Address(first), IPv6Address(last))
    return _ranges(parts)


def _gaps(network: Ranges, holes: Ranges) -> Iterator[tuple[int, int]]:
    (start,), (end,) = _numbers(network.first), _numbers(network.last)
    for first, last in zip(_numbers(holes.first), _numbers(holes.last), strict=True):
        if start < first:
            yield start, first - 1
        start = max(start, last + 1)
    if start <= end:
        yield start, end


def _numbers(keys: Keys) -> list[int]:
    return [high << 64 | low for high, low in IPV6.words(keys).tolist()]


def _ranges(networks: list[IPv6Network]) -> Ranges:
    first = np.array([network.network_address.packed for network in networks], IPV6.dtype)
    return IPV6.networks(first, np.array([network.prefixlen for network in networks], np.intp))
