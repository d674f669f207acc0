"""The application: its routes, the guard before them, and errors in words."""

import logging
import re
from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from fraud_ip.errors import FraudIpError, TooSlowError, UsageError
from fraud_ip.settings import redact
from fraud_ip.web import rendering
from fraud_ip.web.console import Console
from fraud_ip.web.edge import blocklist, check, crowdsec
from fraud_ip.web.edge.verdicts import Rulings
from fraud_ip.web.guard import Guard, is_for_edge
from fraud_ip.web.models import Problem
from fraud_ip.web.pages import (
    accounts,
    backtest,
    blocked,
    client,
    health,
    incidents,
    offences,
    overrides,
    overview,
    requests,
    rules,
    sign_in,
)
from fraud_ip.web.tokens import Tokens

log = logging.getLogger(__name__)

_ROUTES = (
    *(overview, health, client, overrides, requests, blocked, offences, rules, backtest),
    *(incidents, accounts, blocklist, check, crowdsec, sign_in, rendering),
)
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; style-src 'self' {rendering.STYLE_HASH}; script-src 'self';"
        " img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none';"
        " frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_SCHEMES = {
    "token": {"type": "http", "scheme": "bearer"},
    "key": {"type": "apiKey", "in": "header", "name": "X-Api-Key"},
}


def create_app(console: Console, tokens: Tokens) -> FastAPI:
    app = FastAPI(
        title="fraud-ip",
        version="1",
        description="What the console shows and does, the block list, and CrowdSec's bouncer API.",
        openapi_url="/api/openapi.json",
        docs_url=None,  # those pages load their scripts from elsewhere
        redoc_url=None,
        responses={"default": {"model": Problem, "description": "An error"}},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.console, app.state.guard = console, Guard(console.settings, tokens)
    app.state.verdicts = Rulings(console)
    for module in _ROUTES:
        app.include_router(module.router)
    for kind in (HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _answer_to)
    app.middleware("http")(_guarded)
    description: dict[str, Any] = app.openapi()  # which keeps this very object
    description["components"]["securitySchemes"] = _SCHEMES
    description["security"] = [{name: []} for name in _SCHEMES]
    return app


async def _guarded(request: Request, route: Callable[[Request], Awaitable[Response]]) -> Response:
    # Some bouncers add /v1/ to an address that ends in a slash.
    path = request.scope["path"] = re.sub("^/+", "/", request.scope["path"])
    try:
        if request.method == "GET" and _is_for_people(path) and "token" in request.query_params:
            response = await run_in_threadpool(sign_in.by_link, request)
        else:
            request.app.state.guard.check(request)
            request.state.is_admitted = True
            response = await route(request)
    except Exception as error:
        response = await _answer_to(request, error)
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response


async def _answer_to(request: Request, error: Exception) -> Response:
    status, message = _cause(error)
    message, path = _in_words(message), request.scope["path"]
    headers = error.headers if isinstance(error, HTTPException) else None
    is_for_people = _is_for_people(path)
    if is_for_people and status == 401:
        response = sign_in.form(request)
    elif is_for_people and hasattr(request.state, "is_admitted"):
        response = rendering.render(request, "error.html", status, code=status, message=message)
    else:
        response = JSONResponse({"message": message}, status)
    response.headers.update(headers or {})
    return response


def _is_for_people(path: str) -> bool:
    return not (path.startswith("/api") or is_for_edge(path))


def _cause(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError):
        return 400, "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors()[:5])
    if isinstance(error, UsageError):
        return 400, str(error)
    if isinstance(error, FraudIpError | OSError):
        return 504 if isinstance(error, TooSlowError) else 503, str(error)
    log.error("unexpected error", exc_info=error)
    return 500, "an unexpected error; the server's log has the details"


def _in_words(message: str) -> str:
    """Without secrets, and with a command's options as the fields that they are here."""
    return re.sub(r"--(?=(since|until|reason|author|path|note) )", "", redact(message))
