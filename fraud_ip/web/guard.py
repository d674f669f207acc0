"""Who may ask what. Every request passes here before any route sees it."""

import hmac
import secrets
import socket
from ipaddress import ip_address
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Form, HTTPException, Request, Response
from itsdangerous import TimestampSigner

from fraud_ip.settings import Settings

SIGN_IN = "/sign-in"
_COOKIE, _SESSION_SECONDS = "fraud_ip_session", 12 * 3600
_LARGEST_BODY = 128 * 2**10


class Guard:
    def __init__(self, settings: Settings) -> None:
        self.token, self._bouncer_token = settings.serve_token, settings.serve_bouncer_token
        self._names = {"localhost", settings.serve_host, *settings.serve_names}
        if self.token:
            self._names.add(socket.gethostname().lower())
        self._sessions = TimestampSigner(
            self.token or "", "fraud-ip session", key_derivation="hmac", digest_method="sha256"
        )
        #: Every form carries it. No other site can read it, so none can fill in a form.
        self.form_key = secrets.token_urlsafe(24)

    def check(self, request: Request) -> None:
        self._check_host(request.headers.get("host", ""))
        self._check_token(request)
        if request.method not in ("GET", "HEAD"):
            _check_origin(request)
            _check_body(request)

    def sign_in(self, request: Request, response: Response) -> None:
        response.set_cookie(
            _COOKIE,
            self._sessions.sign(secrets.token_hex(8)).decode(),
            _SESSION_SECONDS,
            secure=request.url.scheme == "https",
            httponly=True,
            samesite="lax",
        )

    def sign_out(self, response: Response) -> None:
        response.delete_cookie(_COOKIE)

    def _check_host(self, header: str) -> None:
        """A site can point a name of its own at this machine, and then read what it serves."""
        name = ""
        try:
            name = (urlsplit(f"//{header}").hostname or "").removesuffix(".")
            if name in self._names or ip_address(name).is_loopback or self.token:
                return
        except ValueError:
            pass
        raise HTTPException(400, f"unknown host {name[:80]!r}; add it to serve.names")

    def _check_token(self, request: Request) -> None:
        path, headers = request.scope["path"], request.headers
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        given = [headers.get("x-api-key", ""), bearer.strip() * (scheme.lower() == "bearer")]
        wanted = [self.token, self._bouncer_token if is_for_edge(path) else None]
        if not any(wanted) or any(is_same(one, other) for one in given for other in wanted):
            return
        cookie = request.cookies.get(_COOKIE, "")
        if self.token and (path == SIGN_IN or self._sessions.validate(cookie, _SESSION_SECONDS)):
            return
        if path.startswith("/v1/"):  # CrowdSec's status for a bad key
            raise HTTPException(403, "access forbidden; send serve.bouncer.token as X-Api-Key")
        raise HTTPException(
            401, "send the token as `Authorization: Bearer ...`", {"WWW-Authenticate": "Bearer"}
        )


def is_for_edge(path: str) -> bool:
    return path == "/blocklist" or path.startswith("/v1/")


def is_same(given: str, secret: str | None) -> bool:
    return bool(secret) and hmac.compare_digest(given.encode(), str(secret).encode())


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
