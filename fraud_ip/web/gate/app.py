"""The gate's routes. They know nothing of the console's, and need no token.

The web server says who the visitor is and what it asked for, in headers that it must overwrite. So
only this machine and the trusted proxies are heard.
"""

import functools
from ipaddress import ip_address, ip_network

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from fraud_ip.base.standing_warning import StandingWarning
from fraud_ip.detect.blocks import PASS_PATH
from fraud_ip.web.console import Console
from fraud_ip.web.edge.verdicts import Verdicts
from fraud_ip.web.gate.page import HEADERS, page
from fraud_ip.web.gate.proofs import Proofs

COOKIE = "fraud_ip_pass"
_LONGEST_SOLUTION = 1000
_NO_STORE = {"Cache-Control": "no-store"}


def create_gate(console: Console, key: str) -> Starlette:
    gate = _Gate(console, key)
    routes = [
        Route("/auth", gate.auth),
        Route(PASS_PATH, gate.passes, methods=["GET", "POST"]),
        Route("/status", gate.status),
    ]
    app = Starlette(routes=routes)
    app.router.redirect_slashes = False
    return app


class _Gate:
    def __init__(self, console: Console, key: str) -> None:
        settings = console.settings
        self._verdicts, self._proofs = Verdicts(console), Proofs(key, settings.gate_pass)
        self._proxies = [ip_network(each, strict=False) for each in settings.trusted_proxies]
        self._asked, self._stranger, self._nameless = 0, StandingWarning(), StandingWarning()

    async def auth(self, request: Request) -> Response:
        client, header = self._visitor(request), request.headers.get
        self._asked += 1
        method = header("x-forwarded-method", "GET")
        opens_a_page = method == "GET" and "text/html" in header("accept", "")
        verdict = await self._verdicts.on(client, header("x-forwarded-uri", ""), opens_a_page)
        if verdict.action == "block":
            return Response("Forbidden\n", 403, _NO_STORE, "text/plain")
        if verdict.action == "allow" or self._has_pass(request, client):
            return Response(status_code=204)
        return Response(
            page(self._proofs.puzzle(client), method not in ("GET", "HEAD")), 401, HEADERS
        )

    async def passes(self, request: Request) -> Response:
        """Takes a solution. Without one, says whether the browser has kept its cookie."""
        client, response = self._visitor(request), Response(status_code=204, headers=_NO_STORE)
        if request.method != "POST":
            return response if self._has_pass(request, client) else Response(None, 400, _NO_STORE)
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > _LONGEST_SOLUTION:
                raise HTTPException(413)
        puzzle, *numbers = body.decode(errors="replace").split(" ")
        found = [int(number) for number in numbers if number.isdecimal()]
        if not (earned := self._proofs.redeem(client, puzzle, found)):
            raise HTTPException(400, "wrong, used or expired; load the page again")
        is_secure = request.headers.get("x-forwarded-proto") == "https"
        response.set_cookie(
            COOKIE, earned, round(self._proofs.seconds), secure=is_secure, httponly=True
        )
        return response

    async def status(self, request: Request) -> Response:
        """For `doctor`."""
        self._check_peer(request)
        return JSONResponse({"asked": self._asked})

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
