"""Made-up attacks on the shop. They come from `shop.ATTACKERS`, which are not on the internet."""

import itertools
import random
import zlib
from collections.abc import Iterator
from datetime import datetime

from . import accounts, shop
from .shop import Request
from .traffic import common_form, stamp

ATTACK_SHARE = 0.1
_VISITS_AT_ONCE = 30
_OLD_BROWSER = "Mozilla/5.0 (Windows NT 6.1; WOW64; rv:43.0) Gecko/20100101 Firefox/43.0"
_CRAWLER = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
_PROBES = ("/.env", "/.git/config", "/backup.zip", "/phpmyadmin/", "/wp-login.php", "/dump.sql")
_EXPLOITS = ("/download?file=../../../etc/passwd", "/products?id=1%27+UNION+SELECT+1,2--")


class AttackedShop:
    """An endless run of combined-format lines. One seed always gives the same requests."""

    sample_size = 200

    def __init__(self, seed: int | None, has_hosts: bool = False) -> None:
        """`has_hosts` starts each line with its host. One client in four is the outlet's."""
        self._has_hosts = has_hosts
        self._random = draw = random.Random(seed)
        self._visits = [shop.visit(draw) for _ in range(_VISITS_AT_ONCE)]
        self._attacks = itertools.chain.from_iterable(_wave(draw) for _ in itertools.count())

    def line(self, now: datetime) -> bytes:
        is_attack = self._random.random() < ATTACK_SHARE
        return self._written(next(self._attacks) if is_attack else self._next(), now)

    def past(self, now: datetime) -> Iterator[bytes]:
        """The application's events up to now, and the log's lines for its wave of stuffing."""
        for login in accounts.logins(self._random, now):
            if login.is_attack:
                status, form = 303 if login.has_worked else 401, f"{shop.SITE}/login"
                request = Request(login.client, "POST /login", status, form, login.user_agent)
                yield self._written(request, login.time)
            yield from login.events()

    def _written(self, request: Request, now: datetime) -> bytes:
        client, line, status, referrer, agent = request
        size = self._random.randint(2000, 40_000) if status == 200 else self._random.randint(0, 600)
        rest = f'"{line} HTTP/1.1" {status} {size} "{referrer}" "{agent}"'
        if self._has_hosts:
            site = shop.SITE if zlib.crc32(client.encode()) % 4 else shop.OUTLET
            client, rest = f"{site.partition('//')[2]}:443 {client}", rest.replace(shop.SITE, site)
        return common_form(client, stamp(now), rest).encode()

    def _next(self) -> Request:
        number = self._random.randrange(_VISITS_AT_ONCE)
        while (request := next(self._visits[number], None)) is None:
            self._visits[number] = shop.visit(self._random)
        return request


def _wave(draw: random.Random) -> Iterator[Request]:
    """One attack of each kind, all under way at once."""
    hosts = (f"203.0.113.{number}" for number in draw.sample(range(1, 255), 10))
    browser, network = draw.choice(shop.BROWSERS), f"100.{draw.randint(64, 127)}"

    def alone(agent: str, status: int, lines: list[str], page: str | None = None) -> list[Request]:
        client, referrer = next(hosts), shop.SITE + page if page else "-"
        return [Request(client, line, status, referrer, agent) for line in lines]

    attacks = [
        alone("python-requests/2.32.3", 404, [f"GET {path}" for path in _PROBES]),
        alone(_OLD_BROWSER, 400, [f"GET {target}" for target in _EXPLOITS]),
        alone("-", 405, ["CONNECT mail.example:25"]),
        alone(browser, 401, ["POST /login"] * 30, "/login"),
        alone(browser, 402, ["POST /checkout/payment"] * 16, "/checkout"),
        alone(browser, 303, ["POST /register"] * 24),
        alone(_CRAWLER, 401, ["POST /login"] * 2),
        alone("Go-http-client/1.1", 200, [f"GET /products?page={n}" for n in range(1, 170)]),
        [Request(f"{network}.9.{n}", "POST /login", 401, "-", browser) for n in range(1, 25)],
        [Request(f"{network}.{n}.7", "GET /up.php", 404, "-", _OLD_BROWSER) for n in range(20, 32)],
    ]
    return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*attacks)))
