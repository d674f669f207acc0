"""The gate's routes. They know nothing of the console's, and need no token.

The web server says who the visitor is and what it asked for, in headers that it must overwrite. So
only this machine and the trusted proxies are heard.
"""

import functools
from ipaddress import ip_address, ip_network

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from fraud_ip.base.ongoing_warning import OngoingWarning
from fraud_ip.pipeline.detect.blocks import PASS_PATH
from fraud_ip.web.console import Console
from fraud_ip.web.edge.verdicts import Rulings
from fraud_ip.web.gate.page import HEADERS, page
from fraud_ip.web.gate.proofs import Proofs

COOKIE = "fraud_ip_pass"
_LONGEST_SOLUTION = 1000
#: Apache hands on a request that is stopped, as it is.
_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
_NO_STORE = {"Cache-Control": "no-store"}


def create_gate(console: Console, key: str) -> Starlette:
    gate = _Gate(console, key)
    app = Starlette(
        routes=[Route("/auth", gate.auth, methods=_METHODS), Route("/status", gate.status)]
    )
    app.router.redirect_slashes = False
    return app


class _Gate:
    def __init__(self, console: Console, key: str) -> None:
        settings = console.settings
        self._verdicts, self._proofs = Rulings(console), Proofs(key, settings.gate_pass)
        self._proxies = [ip_network(each, strict=False) for each in settings.trusted_proxies]
        self._asked, self._stranger, self._nameless = 0, OngoingWarning(), OngoingWarning()

    async def auth(self, request: Request) -> Response:
        client, header = self._visitor(request), request.headers.get
        self._asked += 1
        method, target = header("x-forwarded-method", "GET"), header("x-forwarded-uri", "")
        if target == PASS_PATH:
            return self._redeem(request, client)
        opens_a_page = method == "GET" and "text/html" in header("accept", "")
        verdict = await self._verdicts.on(client, target, opens_a_page)
        if verdict.action == "block":
            return Response("Forbidden\n", 403, _NO_STORE, "text/plain")
        if verdict.action == "allow" or self._has_pass(request, client):
            return Response(status_code=204)
        return Response(
            page(self._proofs.puzzle(client), method not in ("GET", "HEAD")), 401, HEADERS
        )

    async def status(self, request: Request) -> Response:
        """For `doctor`."""
        self._check_peer(request)
        return JSONResponse({"asked": self._asked})

    def _redeem(self, request: Request, client: str) -> Response:
        """Takes a solution. Without one, says whether the browser has kept its cookie.

        Yes is a redirect, since after a 2xx Caddy would hand the request on to the site.
        """
        yes, no = RedirectResponse("/", 303, _NO_STORE), Response(None, 400, _NO_STORE)
        if not (solution := request.headers.get("x-solution")):
            return yes if self._has_pass(request, client) else no
        puzzle, *numbers = solution[:_LONGEST_SOLUTION].split(" ")
        found = [int(number) for number in numbers if number.isdecimal()]
        if not (earned := self._proofs.redeem(client, puzzle, found)):
            return no
        is_secure = request.headers.get("x-forwarded-proto") == "https"
        yes.set_cookie(COOKIE, earned, round(self._proofs.seconds), secure=is_secure, httponly=True)
        return yes

    def _has_pass(self, request: Request, client: str) -> bool:
        return self._proofs.is_pass(client, request.cookies.get(COOKIE, ""))

    def _visitor(self, request: Request) -> str:
        """Both faults are a 5xx, at which the snippets let visitors pass."""
        self._check_peer(request)
        try:
            (written,) = request.headers.getlist("x-real-ip")
            return _canonical(written)
        except ValueError:
            self._nameless.set("the gate was asked without one address in X-Real-IP")
            raise HTTPException(503, "send the visitor's address as X-Real-IP") from None

    def _check_peer(self, request: Request) -> None:
        peer = ip_address(_canonical(request.client.host if request.client else "0.0.0.0"))
        if not (peer.is_loopback or any(peer in network for network in self._proxies)):
            self._stranger.set("the gate was asked by a machine that is not in trusted.proxies")
            raise HTTPException(503, "add the web server to trusted.proxies")


@functools.lru_cache(2**16)
def _canonical(written: str) -> str:
    address = ip_address(written.strip().partition("%")[0])
    return str(getattr(address, "ipv4_mapped", None) or address)
