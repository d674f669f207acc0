"""Listens, and runs the console and the gate with the threads that keep them current."""

import asyncio
import contextlib
import functools
import logging
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from ipaddress import ip_address

import uvicorn
from starlette.types import ASGIApp

from fraud_ip.base.pacer import Pacer
from fraud_ip.enforce.export.selection import Criteria
from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.settings import Settings
from fraud_ip.web.app import create_app
from fraud_ip.web.console import Console
from fraud_ip.web.gate.app import create_gate
from fraud_ip.web.tokens import Tokens, gate_key, printable

log = logging.getLogger(__name__)

_SHORTEST_GOOD_TOKEN = 16
#: Longer than any bouncer's pause, since a new connection may be any bouncer and is told more.
_KEEP_ALIVE_SECONDS = 125
#: How long a start waits to know which accounts are at risk.
_ACCOUNTS_SECONDS = 5


def listen(settings: Settings) -> socket.socket:
    """The bound socket. This comes first, so that bad settings fail before anything starts."""
    host, port = settings.serve_host, settings.serve_port
    tokens = {
        "serve.token": settings.serve_token,
        "serve.bouncer.token": settings.serve_bouncer_token,
    }
    if settings.serve_token and settings.serve_token == settings.serve_bouncer_token:
        raise UsageError("serve.bouncer.token equals serve.token, so a bouncer could pardon")
    for key, token in tokens.items():
        if token and len(token) < _SHORTEST_GOOD_TOKEN:
            log.warning("%s is short enough to guess; make one with `openssl rand -hex 24`", key)
    if settings.serve_names and not settings.serve_token:
        raise UsageError("serve.names is for visitors from other machines, so set serve.token too")
    return _bound("serve", host, port, is_open=bool(settings.serve_token))


def _bound(name: str, host: str, port: int, is_open: bool) -> socket.socket:
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        if not (is_open or ip_address(address[0]).is_loopback):
            key = "serve.token" if name == "serve" else "trusted.proxies"
            raise UsageError(f"{name}.host={host} lets other machines in, so set {key} too")
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise FraudIpError(
            f"cannot listen on {host}:{port}: {error}; check {name}.host and {name}.port"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextlib.contextmanager
def serving(
    settings: Settings,
    criteria: Criteria,
    listener: socket.socket,
    stop: threading.Event,
    pacer: Pacer | None = None,
) -> Iterator[str]:
    """Serve for the length of the block, which gets the address. A failure sets `stop`.

    With no serve.token, the address signs in. Pass it through `printable` to show it.
    """
    tokens = Tokens.of(settings)
    logging.getLogger("uvicorn").setLevel(logging.WARNING)
    with contextlib.ExitStack() as stack:
        gate = None
        if (port := settings.gate_port) is not None:
            is_open = bool(settings.trusted_proxies)
            gate = stack.enter_context(_bound("gate", settings.gate_host, port, is_open))
        console = stack.enter_context(contextlib.closing(Console(settings, criteria, pacer)))
        servers = {_server(create_app(console, tokens), proxy_headers=True): listener}
        if gate:
            servers[_server(create_gate(console, gate_key()), proxy_headers=False)] = gate
        failures: list[BaseException] = []

        def guarded(work: Callable[[], None]) -> None:
            try:
                work()
            except BaseException as error:
                failures.append(error)
                stop.set()

        runs = (functools.partial(server.run, [own]) for server, own in servers.items())
        works = (
            *runs,
            console.follow,
            console.warm_up,
            lambda: console.accounts.follow(console.stop),
        )
        threads = [threading.Thread(target=guarded, args=[work], daemon=True) for work in works]
        url = _url(listener) + ("" if settings.serve_token else f"?token={tokens.console}")
        for thread in threads:
            thread.start()
        try:
            while not (all(server.started for server in servers) or failures):
                time.sleep(0.01)
            console.accounts.has_read.wait(_ACCOUNTS_SECONDS)
            if gate:
                log.info("the gate is at %sauth", _url(gate))
            log.info("the console is at %s", printable(url, sys.stderr))
            yield url
        finally:
            for server in servers:
                server.end()
            console.stop.set()
            console.pacer.wake()
            for thread in threads:
                thread.join()
        if failures:
            raise failures[0]


class _Server(uvicorn.Server):
    """uvicorn's own wakes ten times a second to see if it should end. That costs a quiet site."""

    _ending: "asyncio.Future[None] | None" = None

    async def main_loop(self) -> None:
        self._ending = asyncio.get_running_loop().create_future()
        while not await self.on_tick(0):  # which renews the Date header
            await asyncio.wait([self._ending], timeout=1)

    def end(self) -> None:
        self.should_exit = True
        if self._ending:
            with contextlib.suppress(RuntimeError):  # its loop has ended
                self._ending.get_loop().call_soon_threadsafe(self._ending.cancel)


def _server(app: ASGIApp, proxy_headers: bool) -> _Server:
    return _Server(
        uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=proxy_headers,
            ws="none",
            lifespan="off",
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=3,
        )
    )


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = socket.gethostname() if ip_address(host).is_unspecified else host
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
