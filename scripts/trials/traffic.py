"""The trials' rules, and log lines that meet them.

Offences depend on batch boundaries only where counted requests come out of order. So no two of
those have the same time, those of a network share a Kafka key, and a late line is never counted.
"""

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

_TIMES = {"within": 1800, "expires": 3600}
#: A count, distinct values, a group of clients and a share. Each window spans several batches.
THRESHOLDS: dict[str, dict[str, Any]] = {
    "login": {**_TIMES, "status": 401, "count": 4},
    "probing": {**_TIMES, "status": 404, "distinct": "path", "count": 4},
    "stuffing": {**_TIMES, "status": 401, "per": ["network"], "distinct": "client", "count": 11},
    "cards": {**_TIMES, "path": "/pay", "count": 4, "share": {"status": 402, "at_least": "75%"}},
}
#: How every blocked client starts, and the name of their list.
BLOCKED, LIST = "203.0.113.", "trial"
RULES = {"block": {LIST: {"entries": [f"{BLOCKED}0/24"]}}, "thresholds": THRESHOLDS}
TIME_FORMAT = "%d/%b/%Y:%H:%M:%S +0000"

_FIRST_HOUR = 1_709_632_800  # 2024-03-05T10:00Z
_SECONDS_AN_HOUR = 30


@dataclass(frozen=True)
class Clock:
    """The log's time, which runs fast so that hours close and are compacted within a trial."""

    started: float

    def now(self) -> float:
        return _FIRST_HOUR + (time.time() - self.started) * 3600 / _SECONDS_AN_HOUR


class Traffic:
    """Attackers come from `networks`, each the first three numbers of a /24."""

    def __init__(self, chance: random.Random, networks: Sequence[str]) -> None:
        self._chance, self._networks = chance, networks
        self._last_attack = 0

    def line(self, now: float, share: float) -> tuple[bytes, bytes]:
        """A Kafka key and a line. About `share` of them are attacks, and as many are blocked."""
        chance = self._chance
        if chance.random() < share:
            return self._attack(now)
        if chance.random() < share / 100:  # late enough to meet its hour at any step of compaction
            now -= chance.uniform(0, 3 * 3600)
        network = BLOCKED if chance.random() < share else "198.51.100."
        client = f"{network}{chance.randrange(256)}"
        return client.encode(), self._format(client, now, "GET /", 200)

    def _attack(self, now: float) -> tuple[bytes, bytes]:
        chance = self._chance
        self._last_attack = max(self._last_attack + 1, int(now))
        network = chance.choice(self._networks)
        client = f"{network}.{int(chance.random() ** 2 * 16)}"
        request, status = chance.choice(
            (
                ("POST /login", 401),
                (f"GET /backup{chance.randrange(6)}.zip", 404),
                ("POST /pay", chance.choice((402, 402, 200))),
            )
        )
        return network.encode(), self._format(client, self._last_attack, request, status)

    def _format(self, client: str, now: float, request: str, status: int) -> bytes:
        when, size = time.strftime(TIME_FORMAT, time.gmtime(now)), self._chance.randrange(10**6)
        return f'{client} - - [{when}] "{request} HTTP/1.1" {status} {size} "-" "trial"'.encode()
