"""Made-up customers who have logged in for three days, and then a wave of credential stuffing."""

import json
import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from .shop import BROWSERS

_NAMES = ("ada", "ben", "chloe", "dev", "emil", "fay", "gus", "hana", "ivan", "june", "kai", "lena")
TAKEN = tuple(f"{name}@example.com" for name in _NAMES[1::3])
_WAVE, _WAVE_MINUTES = 240, 6


class Login(NamedTuple):
    time: datetime
    client: str
    user_agent: str
    account: str
    has_worked: bool
    is_attack: bool = False
    card: str | None = None

    def events(self) -> Iterator[bytes]:
        event = {
            "time": self.time.isoformat(timespec="seconds"),
            "client": self.client,
            "event": "login",
            "outcome": "success" if self.has_worked else "failure",
            "account": self.account,
            "user_agent": self.user_agent,
        }
        yield json.dumps(event).encode()
        if self.card:
            yield json.dumps(event | {"event": "payment", "card": self.card}).encode()


def logins(draw: random.Random, now: datetime) -> Iterator[Login]:
    """Oldest first. The wave ends a minute before `now`, and each of its addresses tries once."""
    for hours in range(72, 0, -4):
        for number in sorted(draw.sample(range(len(_NAMES)), 6)):
            time, name = now - timedelta(hours=hours, seconds=-number), _NAMES[number]
            browser, card = BROWSERS[number % len(BROWSERS)], f"card-of-{name}"
            own = Login(time, f"198.51.100.{number + 10}", browser, f"{name}@example.com", True)
            yield own._replace(card=card if draw.random() < 0.3 else None)
    taken = dict(zip(range(30, _WAVE, 50), TAKEN, strict=False))
    for number in range(_WAVE):
        time = now - timedelta(minutes=1 + _WAVE_MINUTES * (1 - number / _WAVE))
        client = f"100.{draw.randint(64, 127)}.{number}.{draw.randint(1, 254)}"
        account = taken.get(number, f"leaked{draw.randrange(10**6)}@example.org")
        yield Login(time, client, draw.choice(BROWSERS), account, number in taken, is_attack=True)
