"""The console on a free port of this process, and a visitor who asks it over HTTP."""

import contextlib
import itertools
import re
import threading

import httpx

from fraud_ip.enforce.export.selection import Criteria
from fraud_ip.web.gate import proofs
from fraud_ip.web.server import listen, serving
from tests.support.product import wait_until

TOKEN, BOUNCER_TOKEN = "a-long-token-for-people", "a-long-token-for-bouncers"
TOKENS = {"serve.token": TOKEN, "serve.bouncer.token": BOUNCER_TOKEN}


class Visitor(httpx.Client):
    """Given a link that signs in, it sends that token with every request."""

    def __init__(self, link, **options):
        url, _, token = link.partition("?token=")
        super().__init__(base_url=url, trust_env=False, timeout=120, **options)
        self.url, self.link = url.rstrip("/"), link
        if token:
            self.headers["Authorization"] = f"Bearer {token}"

    def json(self, path, /, **params):
        response = self.get(path, params=params)
        assert response.status_code == 200, response.text
        return response.json()

    def text(self, path, /, **params):
        response = self.get(path, params=params or None)
        assert response.status_code == 200, response.text
        return response.text

    def form_key(self):
        return re.search(r'name="key" value="(.+?)"', self.text("/rules"))[1]

    def blocked(self):
        return self.text("/blocklist").split()

    def wait_for_blocked(self, *clients):
        wait_until(lambda: self.blocked() == list(clients), 60, self.blocked)


@contextlib.contextmanager
def served(site, options=None, **visiting):
    settings = site.settings({"serve.port": "0", **(options or {})})
    with (
        listen(settings) as listener,
        serving(settings, Criteria(), listener, threading.Event()) as url,
        Visitor(url, **visiting) as visitor,
    ):
        yield visitor


def address_in(process):
    """Of a spawned `serve` or `demo --serve`."""
    return process.wait(lambda: re.search(r"console(?: is at|:) (http\S+)", process.output))[1]


def solved(page):
    """What a browser sends back for the gate's page."""
    puzzle = re.search('data-puzzle="(.+?)"', page)[1]
    numbers = (
        next(n for n in itertools.count() if proofs.solves(puzzle, part, n))
        for part in range(proofs.PARTS)
    )
    return " ".join([puzzle, *map(str, numbers)])
