"""Seeded logs and lists, with their right answers worked out apart from the product."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fraud_ip.addresses import format_ipv4
from fraud_ip.base.arrays import Integers

Addresses = NDArray[np.uint32]
FRAUD_SHARE = 0.06
_START = np.datetime64("2024-03-05T09:50:00")
_LINES_A_SECOND = 1000
_CHUNK = 500_000
_SECTIONS = ("products", "search", "cart", "api/v2/orders", "static/img", "blog/2024", "account")
_STATUSES = (*["200"] * 40, *["304"] * 4, "301", "404", "404", "401", "403", "500")
_METHODS = (*["GET"] * 17, "POST", "POST", "HEAD")
_SYSTEMS = (
    "Windows NT 10.0; Win64; x64",
    "Macintosh; Intel Mac OS X 10_15_7",
    "X11; Linux x86_64",
    "Linux; Android 14; K",
)
_AGENTS = (
    *(
        f"Mozilla/5.0 ({system}) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{v}.0.{v * 53}.0"
        for system in _SYSTEMS
        for v in range(100, 125)
    ),
    "curl/8.5.0",
    "python-requests/2.31.0",
)
#: In each ten seconds, each of these comes so many times from an address of its own.
_ATTACKS = {
    f'POST /login HTTP/1.1" 401 512 "https://shop.example/login" "{_AGENTS[0]}"': 40,
    f'POST /checkout/payment HTTP/1.1" 402 96 "https://shop.example/cart" "{_AGENTS[1]}"': 20,
    'GET /.git/config HTTP/1.1" 404 153 "-" "python-requests/2.31.0"': 30,
    'GET /item?id=1%27+UNION+SELECT+1,2-- HTTP/1.1" 500 153 "-" "curl/8.5.0"': 10,
}
_LINES_A_WAVE = 10 * _LINES_A_SECOND


@dataclass(frozen=True)
class Log:
    path: Path
    clients: Addresses
    #: The clients that the web pack should block.
    attackers: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return len(self.clients)


@dataclass(frozen=True)
class BlockList:
    """Networks of one size; with no host bits, single addresses."""

    path: Path
    networks: Addresses
    host_bits: int = 0

    def hits(self, log: Log) -> int:
        return int(np.isin(log.clients >> self.host_bits, self.networks >> self.host_bits).sum())


def random_addresses(random: np.random.Generator, count: int) -> Addresses:
    return random.integers(1 << 24, 224 << 24, count, dtype=np.uint32)


def distinct_addresses(random: np.random.Generator, count: int) -> Addresses:
    drawn = np.unique(random_addresses(random, count + count // 10 + 10))
    return random.permutation(drawn)[:count]


def write_list(path: Path, networks: Addresses, host_bits: int = 0) -> BlockList:
    networks = (networks >> host_bits << host_bits).astype(np.uint32)
    suffix = f"/{32 - host_bits}\n" if host_bits else "\n"
    path.write_bytes(joined(format_ipv4(networks), suffix))
    return BlockList(path, networks, host_bits)


def random_clients(random: np.random.Generator, count: int, listed: Addresses) -> Addresses:
    """Uniformly random clients, of which FRAUD_SHARE are drawn from the list."""
    is_fraud = random.random(count) < FRAUD_SHARE
    return np.where(is_fraud, random.choice(listed, count), random_addresses(random, count))


def repeat_visitors(random: np.random.Generator, count: int, listed: Addresses) -> Addresses:
    """50,000 visitors, of whom the busiest make hundreds of times the requests of the quietest."""
    visitors = random_clients(random, 50_000, listed)
    return visitors[(random.random(count) ** 2 * len(visitors)).astype(int)]


def write_log(
    path: Path,
    random: np.random.Generator,
    clients: Addresses,
    rate: float = _LINES_A_SECOND,
    first: np.datetime64 = _START,
) -> Log:
    """Combined-format lines of about 220 bytes, in time order, at `rate` lines a second."""
    _write(path, random, clients, np.full(len(clients), -1), rate, first)
    return Log(path, clients)


def write_attacked_log(path: Path, random: np.random.Generator, clients: Addresses) -> Log:
    """The same, with one line in a hundred replaced by an attack."""
    clients, attacks = clients.copy(), np.full(len(clients), -1)
    wave = np.repeat(np.arange(len(_ATTACKS)), list(_ATTACKS.values()))
    for start in range(0, len(clients) - _LINES_A_WAVE + 1, _LINES_A_WAVE):
        rows = start + random.choice(_LINES_A_WAVE, len(wave), replace=False)
        clients[rows], attacks[rows] = random_addresses(random, len(_ATTACKS))[wave], wave
    _write(path, random, clients, attacks, _LINES_A_SECOND, _START)
    return Log(path, clients, frozenset(format_ipv4(clients[attacks >= 0]).to_pylist()))


def _write(
    path: Path,
    random: np.random.Generator,
    clients: Addresses,
    attacks: Integers,
    rate: float,
    first: np.datetime64,
) -> None:
    """`attacks` has each line's place in `_ATTACKS`, or -1."""
    with path.open("wb") as file:
        for start in range(0, len(clients), _CHUNK):
            rows = slice(start, start + _CHUNK)
            own = attacks[rows]
            hostile = pa.array(list(_ATTACKS)).take(pa.array(own, mask=own < 0))
            requests = pc.coalesce(hostile, _requests(random, len(own)))
            times = _times(first, (np.arange(len(own)) + start) // rate)
            file.write(
                joined(format_ipv4(clients[rows]), " - - [", times, ' +0000] "', requests, "\n")
            )


def _times(first: np.datetime64, seconds: NDArray[Any]) -> pa.Array:
    distinct, which = np.unique(seconds, return_inverse=True)
    stamps = pa.array(first + distinct.astype(np.int64))
    return pc.strftime(stamps, "%d/%b/%Y:%H:%M:%S").take(which)


def _requests(random: np.random.Generator, count: int) -> pa.Array:
    """What follows a line's first quote."""

    def pick(choices: tuple[str, ...]) -> pa.Array:
        return pa.array(choices).take(random.integers(0, len(choices), count))

    def number(limit: int) -> pa.Array:
        return pa.array(random.integers(1, limit, count)).cast(pa.string())

    page = pc.binary_join_element_wise("", pick(_SECTIONS), number(100_000), "/")
    path = pc.if_else(random.random(count) < 0.02, "/login", page)
    query = pc.if_else(random.random(count) < 0.3, _text("?ref=", number(10**9)), "")
    referrer = _text("https://shop.example/", pick(_SECTIONS), "/", number(100_000))
    return _text(
        *(pick(_METHODS), " ", path, query),
        *(' HTTP/1.1" ', pick(_STATUSES), " ", number(200_000), ' "'),
        *(pc.if_else(random.random(count) < 0.25, "-", referrer), '" "', pick(_AGENTS), '"'),
    )


def _text(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def joined(*parts: pa.Array | str) -> pa.Buffer:
    """The bytes of all rows, each of which is these parts in a row."""
    lines = _text(*parts)
    return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]
