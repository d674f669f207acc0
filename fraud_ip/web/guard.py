"""Who may ask what. Every request passes here before any route sees it."""

import hmac
import logging
import secrets
import socket
from ipaddress import ip_address
from typing import Annotated, NoReturn
from urllib.parse import urlsplit

from fastapi import Form, HTTPException, Request, Response

from fraud_ip.settings import Settings
from fraud_ip.web import sessions
from fraud_ip.web.tokens import Tokens

log = logging.getLogger(__name__)

SIGN_IN = "/sign-in"
_COOKIE = "fraud_ip_session"
_LARGEST_BODY = 128 * 2**10
_MOST_WARNINGS = 100


class Guard:
    def __init__(self, settings: Settings, tokens: Tokens) -> None:
        self.tokens, self._sessions = tokens, sessions.Sessions(tokens.console)
        own = ("localhost", socket.gethostname().lower(), settings.serve_host)
        self._names, self._refused = {*own, *settings.serve_names}, set[str]()
        #: Every form carries it. No other site can read it, so none can fill in a form.
        self.form_key = secrets.token_urlsafe(24)

    def check(self, request: Request) -> None:
        path, tokens = request.scope["path"], self.tokens
        if is_for_edge(path) and _has_token(request, tokens.bouncer, tokens.console):
            return  # it is no browser, and on any error some bouncers refuse every visitor
        if not (
            path == SIGN_IN
            or _has_token(request, tokens.console)
            or self._sessions.is_open(request.cookies.get(_COOKIE, ""))
        ):
            self._refuse(request)
        self.check_host(request)
        if request.method not in ("GET", "HEAD"):
            _check_origin(request)
            _check_body(request)

    def sign_in(self, request: Request, response: Response) -> None:
        self._sessions.end(request.cookies.get(_COOKIE, ""))  # no sign-out could end it later
        response.set_cookie(
            _COOKIE,
            self._sessions.begin(),
            sessions.SECONDS,
            secure=request.url.scheme == "https",
            httponly=True,
            samesite="lax",
        )

    def sign_out(self, request: Request, response: Response) -> None:
        self._sessions.end(request.cookies.get(_COOKIE, ""))
        response.delete_cookie(_COOKIE)

    def check_host(self, request: Request) -> None:
        """A site can point a name of its own at this machine, and then read what it serves."""
        name = ""
        try:
            name = urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
            if name.removesuffix(".") not in self._names:
                ip_address(name)
        except ValueError:
            raise HTTPException(400, f"unknown host {name[:80]!r}; add it to serve.names") from None

    def _refuse(self, request: Request) -> NoReturn:
        path, wanted = request.scope["path"], "serve.token, or else the file `token`"
        if is_for_edge(path):
            wanted = "serve.bouncer.token, or else the file `bouncer-token`"
            caller = request.client.host if request.client else ""
            if caller not in self._refused and len(self._refused) < _MOST_WARNINGS:
                self._refused.add(caller)
                log.warning("%r asked for the block list without the bouncers' token", caller[:80])
        else:
            self.check_host(request)
        wanted += " in the server's ~/.local/state/fraud-ip"
        if path.startswith("/v1/"):  # CrowdSec's status for a bad key
            raise HTTPException(403, f"access forbidden; as X-Api-Key, send {wanted}")
        raise HTTPException(
            401, f"as `Authorization: Bearer ...`, send {wanted}", {"WWW-Authenticate": "Bearer"}
        )


def _has_token(request: Request, *wanted: str) -> bool:
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    given = [request.headers.get("x-api-key", ""), bearer.strip() * (scheme.lower() == "bearer")]
    return any(is_same(one, other) for one in given for other in wanted)


def is_for_edge(path: str) -> bool:
    return path == "/blocklist" or path.startswith("/v1/")


def is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())


def check_form(request: Request, key: Annotated[str, Form()] = "") -> None:
    if not is_same(key, request.app.state.guard.form_key):
        raise HTTPException(403, "this form has expired; go back, load the page again and retry")


def _check_origin(request: Request) -> None:
    """Browsers say where a request comes from. Other programs have no cookie to misuse."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    is_own = origin is None or origin.partition("://")[2] == request.headers["host"]
    if site != "same-origin" if site else not is_own:
        raise HTTPException(403, "a page of another site may change nothing here")


def _check_body(request: Request) -> None:
    if "transfer-encoding" in request.headers:
        raise HTTPException(411, "send the body with a Content-Length")
    if int(request.headers.get("content-length", 0)) > _LARGEST_BODY:
        raise HTTPException(413, f"the limit for a request is {_LARGEST_BODY >> 10} KiB")
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if request.scope["path"].startswith("/api/") and kind != "application/json":
        raise HTTPException(415, "send application/json, which no other site's form can")
