"""The real client behind proxies.

Each proxy appends the address that it saw, so the hops are the forwarded header and then the peer.
Reading from the right, a hop can be believed only while all after it are trusted.
"""

import ipaddress
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fraud_ip.addresses import canonical, parse_ipv4, parse_ipv6
from fraud_ip.base.arrays import Mask, as_mask, replace_rows, take_rows
from fraud_ip.errors import UsageError
from fraud_ip.parsing.text.patterns import joined

_MAPPED = 0xFFFF << 32
#: Cloudflare gives this address of its own to anybody's Worker, which chooses the hops before it.
_WORKERS = ipaddress.ip_address("2a06:98c0:3600::103").packed


class TrustedProxies:
    """A set of networks. Addresses are compared as 16 bytes, with IPv4 in its mapped form."""

    def __init__(self, networks: Sequence[str]) -> None:
        ranges = [_first_and_last(network) for network in networks]
        self._firsts = np.sort(np.array([first for first, _ in ranges], "S16"))
        self._lasts = np.sort(np.array([last for _, last in ranges], "S16"))

    def __bool__(self) -> bool:
        return len(self._firsts) > 0

    def trusts(self, clients: pa.StringArray) -> Mask:
        """Which canonical clients are proxies."""
        keys, is_address = _keys(clients)
        return is_address & self._covers(keys)

    def real_clients(
        self, peers: pa.StringArray, forwarded: pa.StringArray | None = None
    ) -> pa.StringArray:
        """The canonical client for each peer, which may itself be a chain, and its header."""
        clients = canonical(peers)
        has_hops = np.zeros(len(peers), np.bool_)
        if clients.null_count:
            has_hops = as_mask(pc.match_substring(peers, ","))
        if self and forwarded is not None:
            has_hops |= as_mask(forwarded.is_valid()) & self.trusts(clients)
            peers = joined(forwarded.fill_null(""), ",", peers)
        rows = np.flatnonzero(has_hops)
        if len(rows) == 0:
            return clients
        return replace_rows(clients, rows, self.nearest_untrusted(take_rows(peers, rows)))

    def nearest_untrusted(self, chains: pa.StringArray) -> pa.StringArray:
        """The right-most hop that is not trusted, or the first if all are.

        If that hop is no address, what lies before it is the visitor's word, so the answer is the
        proxy that wrote it, and null if there is none.
        """
        spaced = pc.ascii_trim_whitespace(pc.replace_substring(chains, ",", " "))
        split = pc.ascii_split_whitespace(spaced)
        bounds = split.offsets.to_numpy()
        hops = canonical(pc.if_else(pc.equal(split.values, "-"), None, split.values))
        keys, is_address = _keys(hops)
        is_trusted = is_address & self._covers(keys) & (keys != _WORKERS)
        untrusted = np.where(is_trusted, 0, np.arange(len(hops)))
        chosen = np.maximum(np.maximum.accumulate(untrusted)[bounds[1:] - 1], bounds[:-1])
        chosen += ~is_address[chosen]
        return hops.take(pa.array(chosen, mask=chosen == bounds[1:]))

    def _covers(self, keys: NDArray[np.bytes_]) -> Mask:
        """A key is inside a network when more of them begin than end before it."""
        return self._firsts.searchsorted(keys, side="right") > self._lasts.searchsorted(keys)


def _first_and_last(text: str) -> tuple[bytes, bytes]:
    try:
        network = ipaddress.ip_network(text, strict=False)
    except ValueError:
        raise UsageError(
            f"trusted.proxies: {text!r} is no address or network; write it like 192.0.2.0/28"
        ) from None
    base = _MAPPED if network.version == 4 else 0
    first, last = base + int(network[0]), base + int(network[-1])
    return first.to_bytes(16, "big"), last.to_bytes(16, "big")


def _keys(clients: pa.StringArray) -> tuple[NDArray[np.bytes_], Mask]:
    numbers, is_address = parse_ipv4(clients)
    halves = np.zeros((len(clients), 2), ">u8")
    halves[:, 1] = numbers + np.uint64(_MAPPED)
    others = np.flatnonzero(~is_address & as_mask(clients.is_valid()))
    if len(others):
        halves[others], is_address[others] = parse_ipv6(clients.take(others))
    return halves.view("S16").ravel(), is_address
