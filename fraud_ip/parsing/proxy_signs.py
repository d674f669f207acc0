"""Signs that the clients of a log are proxies, which hide the visitors behind them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from fraud_ip.addresses.cdn import EDGES
from fraud_ip.parsing.parser import LogParser
from fraud_ip.parsing.proxies import TrustedProxies

PRIVATE = ("10.0.0.0/8", "127.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "::1", "fc00::/7")
#: Lines that are enough to tell, and the fewest that anything is said of.
SAMPLE_LINES, _FEWEST_LINES = 5000, 10
_MOST_PROXIES = 16
_MANY_AGENTS = 10


@dataclass(frozen=True)
class Suspicion:
    #: What to put in `trusted.proxies`, and why.
    networks: Sequence[str]
    evidence: str
    #: Whether their lines name the visitor in a forwarded header.
    has_header: bool
    #: False where a single visitor could have made the same signs.
    is_sure: bool
    cdn: str | None = None

    def __str__(self) -> str:
        names = f"{self.cdn}'s networks" if self.cdn else ",".join(self.networks)
        log = "" if self.has_header else ", and have the server log the visitor's address"
        harm = "Attackers behind a proxy go unseen"
        if not self.cdn and not TrustedProxies(PRIVATE).trusts(pa.array(self.networks)).all():
            harm += ", and blocking it blocks everybody"
        return (
            f"the clients look like proxies: {self.evidence}. {harm}; if so, add {names} to"
            f" trusted.proxies{log}"
        )


def suspicions(
    parser: LogParser, lines: pa.BinaryArray, contexts: pa.DictionaryArray | None = None
) -> list[Suspicion]:
    """What a sample of lines suggests of its untrusted clients."""
    read = parser.read(lines, contexts)
    rows = read.select(["client", "user_agent"])
    rows = rows.append_column("visitor", parser.forwarded_for(lines, contexts))
    rows = rows.filter(rows["client"].is_valid())
    total = len(rows)
    rows = rows.filter(~parser.proxies.trusts(rows["client"]))
    if total < _FEWEST_LINES:
        return []
    found = []
    for name, networks in EDGES.items():
        own = rows.filter(is_own := TrustedProxies(networks).trusts(rows["client"]))
        if 5 * len(own) >= total:
            evidence = f"{len(own) / total:.0%} of the requests come from {name}"
            has_header = 2 * own["visitor"].null_count < len(own)
            found.append(Suspicion(networks, evidence, has_header, True, name))
            rows = rows.filter(~is_own)
    return [*found, *_own_proxies(rows, total)]


def kind_of_proxy(clients: pa.StringArray) -> Iterator[tuple[str, pa.StringArray]]:
    """Those of some clients that may be proxies by their address alone, with whose they are."""
    for name, networks in {**{f"{n}'s": v for n, v in EDGES.items()}, "private": PRIVATE}.items():
        if len(own := clients.filter(TrustedProxies(networks).trusts(clients))):
            yield name, own


def _own_proxies(rows: pa.RecordBatch, total: int) -> Iterator[Suspicion]:
    requests = Counter(rows["client"].to_pylist())
    busiest = pa.array([client for client, _ in requests.most_common(_MOST_PROXIES)], pa.string())
    private = set(busiest.filter(TrustedProxies(PRIVATE).trusts(busiest)).to_pylist())
    addresses = busiest.filter(TrustedProxies(("0.0.0.0/0", "::/0")).trusts(busiest)).to_pylist()
    agents, visitors = defaultdict(set), defaultdict(set)
    for client, agent, visitor in zip(*rows.to_pydict().values(), strict=True):
        agents[client].add(agent)
        visitors[client].update({visitor} - {None, client})
    relays = [c for c in addresses if len(visitors[c]) >= (1 if c in private else 3)]
    shared = [c for c in addresses if len(agents[c]) >= _MANY_AGENTS]
    signs = (
        (relays, 0.2, "with other addresses in a forwarded header"),
        (sorted(private), 0.5, "in a private network"),
        (shared, 0.8, "with many user agents"),
    )
    for clients, least, sign in signs:
        if (share := sum(requests[client] for client in clients) / total) >= least:
            whom = clients[0] if len(clients) == 1 else f"{len(clients)} addresses"
            evidence = f"{share:.0%} of the requests come from {whom}, {sign}"
            is_sure = clients is relays and private.issuperset(clients)
            yield Suspicion(sorted(clients), evidence, clients is relays, is_sure)
            return
