"""A block list as each tool reads it.

Loading a file replaces what an earlier one loaded, in one step. No file holds a time, so the same
clients give the same bytes.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Network

log = logging.getLogger(__name__)

_HEADER = "# Written by `fraud-ip export`. The next export replaces it."
_ELEMENTS_A_STATEMENT = 1000
# Fixed, since ipset refuses to `create -exist` a set whose limit differs from the one that it has.
_IPSET_LIMIT = 2**26


@dataclass(frozen=True)
class BlockList:
    """Canonical addresses and networks, in order and with no overlap.

    `others` are host names, and addresses such as 0.0.0.0 that stand for no host.
    `challenged` are of either family, and a blocked address may lie in one of their networks.
    """

    ipv4: Sequence[str] = ()
    ipv6: Sequence[str] = ()
    others: Sequence[str] = ()
    challenged: Sequence[str] = field(default_factory=list)

    def entries(self) -> set[str]:
        return {*self.ipv4, *self.ipv6, *self.others, *self.challenged}

    def without(self, entries: set[str]) -> "BlockList":
        return BlockList(*([e for e in each if e not in entries] for each in vars(self).values()))


def render(blocked: BlockList, file_format: str) -> str:
    """The text of the file. What the format cannot hold is left out, with a warning."""
    if blocked.others and file_format != "plain":
        log.warning(
            "left out %d that %s cannot block, being no host's address (%s);"
            " --format plain lists them",
            len(blocked.others),
            file_format,
            ", ".join([*blocked.others[:5], *["..."] * (len(blocked.others) > 5)]),
        )
    return "".join(f"{line}\n" for line in FORMATS[file_format](blocked))


def _plain(blocked: BlockList) -> Iterator[str]:
    yield from (*blocked.ipv4, *blocked.ipv6, *blocked.others)


def _nginx(blocked: BlockList) -> Iterator[str]:
    yield _HEADER
    yield from (f"deny {entry};" for entry in (*blocked.ipv4, *blocked.ipv6))


def _nginx_geo(blocked: BlockList) -> Iterator[str]:
    yield _HEADER
    yield "geo $fraud_ip_action {"
    yield "    default allow;"
    yield from (f"    {entry} block;" for entry in (*blocked.ipv4, *blocked.ipv6))
    yield from (f"    {entry} challenge;" for entry in blocked.challenged)
    yield "}"


def _apache(blocked: BlockList) -> Iterator[str]:
    yield _HEADER
    for entry in (*blocked.ipv4, *blocked.ipv6):
        yield f"RewriteCond expr \"-R '{entry}'\" [OR]"
    yield "RewriteCond expr false"
    yield "RewriteRule ^ - [forbidden]"


def _caddy(blocked: BlockList) -> Iterator[str]:
    yield _HEADER
    yield "@fraud_ip_blocked {"
    yield from (f"\tremote_ip {entry}" for entry in ("0.0.0.0", *blocked.ipv4, *blocked.ipv6))
    yield "}"


def _nftables(blocked: BlockList) -> Iterator[str]:
    yield _HEADER
    yield "table inet fraud_ip {"
    yield "    set blocked4 { type ipv4_addr; }"
    yield "    set blocked6 { type ipv6_addr; flags interval; }"
    yield "}"
    # A loaded set cannot gain the flag for networks, so blocked4 gets their addresses.
    ipv4 = [
        str(a) for entry in blocked.ipv4 for a in (IPv4Network(entry) if "/" in entry else [entry])
    ]
    for name, entries in (("blocked4", ipv4), ("blocked6", blocked.ipv6)):
        yield f"flush set inet fraud_ip {name}"
        for start in range(0, len(entries), _ELEMENTS_A_STATEMENT):
            yield f"add element inet fraud_ip {name} {{"
            yield from (f"    {entry}," for entry in entries[start : start + _ELEMENTS_A_STATEMENT])
            yield "}"


def _ipset(blocked: BlockList) -> Iterator[str]:
    yield _HEADER
    for name, family, entries in (
        ("fraud_ip4", "inet", blocked.ipv4),
        ("fraud_ip6", "inet6", blocked.ipv6),
    ):
        draft = f"{name}_new"
        for each in (name, draft):
            yield f"create {each} hash:net family {family} maxelem {_IPSET_LIMIT} -exist"
        yield f"flush {draft}"
        yield from (f"add {draft} {entry}" for entry in entries)
        yield f"swap {draft} {name}"
        yield f"destroy {draft}"


FORMATS: dict[str, Callable[[BlockList], Iterator[str]]] = {
    "plain": _plain,
    "nginx": _nginx,
    "nginx-geo": _nginx_geo,
    "apache": _apache,
    "caddy": _caddy,
    "nftables": _nftables,
    "ipset": _ipset,
}
#: The others hold only blocks.
WITH_CHALLENGES = ("nginx-geo",)
