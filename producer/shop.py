"""Made-up visits to a shop. Some customers mistype a password, or have a card declined."""

import ipaddress
import random
from collections.abc import Iterator
from typing import NamedTuple

SITE, OUTLET = "https://shop.example", "https://outlet.example"
ATTACKERS = (ipaddress.ip_network("203.0.113.0/24"), ipaddress.ip_network("100.64.0.0/10"))
BROWSERS = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko)"
    " Chrome/140.0.0.0 Safari/537.36",
    "Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko)"
    " Chrome/139.0.0.0 Mobile Safari/537.36",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_6 like Mac OS X) AppleWebKit/605.1.15"
    " (KHTML, like Gecko) Version/18.6 Mobile/15E148 Safari/604.1",
    "Mozilla/5.0 (X11; Linux x86_64; rv:142.0) Gecko/20100101 Firefox/142.0",
)
_GOODS = ("boots", "lamp", "kettle", "rucksack", "tent", "notebook", "headphones", "teapot")
_ARRIVALS = ("-", "-", "https://search.example/", "https://social.example/")


class Request(NamedTuple):
    client: str
    line: str
    status: int
    referrer: str
    user_agent: str


def visit(draw: random.Random) -> Iterator[Request]:
    """One customer's requests, in order. A customer has any IPv4 address but an attacker's."""
    client, browser = ipaddress.IPv4Address(draw.getrandbits(32)), draw.choice(BROWSERS)
    if any(client in network for network in ATTACKERS):
        return
    referrer = draw.choice(_ARRIVALS)
    for line, status in _steps(draw):
        yield Request(str(client), line, status, referrer, browser)
        if line.startswith("GET") and "." not in line:
            referrer = SITE + line.split()[1]


def _steps(draw: random.Random) -> Iterator[tuple[str, int]]:
    yield from (("GET /", 200), ("GET /static/shop.css", 200), ("GET /static/shop.js", 200))
    if draw.random() < 0.2:
        yield "GET /apple-touch-icon.png", 404
    if draw.random() < 0.4:
        yield f"GET /search?q={draw.choice(_GOODS)}", 200
    for _ in range(draw.randint(0, 3)):
        name = f"{draw.choice(_GOODS)}-{draw.randrange(1, 60)}"
        yield from ((f"GET /products/{name}", 200), (f"GET /images/{name}.webp", 200))
    if draw.random() < 0.3:
        yield from (("POST /cart", 303), ("GET /login", 200))
        yield from [("POST /login", 401)] * draw.choice((0, 0, 0, 0, 1, 2))
        yield from (("POST /login", 303), ("GET /checkout", 200))
        yield from [("POST /checkout/payment", 402)] * draw.choice((0, 0, 0, 0, 0, 1))
        yield from (("POST /checkout/payment", 303), ("GET /thanks", 200))
