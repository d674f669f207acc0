"""Stands in front of a real S3 server, to count its requests and to let some go wrong."""

import contextlib
import enum
import http.client
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import unquote

from fraud_ip.demo.broker import HOST

#: As S3 prices them. Deleting is free.
DEAR, CHEAP = ("PUT", "COPY", "LIST"), ("GET", "HEAD")


class Request(NamedTuple):
    method: str
    target: str
    headers: dict[str, str]
    body: bytes

    @property
    def kind(self) -> str:
        if "x-amz-copy-source" in self.headers:
            return "COPY"
        if self.target.endswith("?delete"):
            return "DELETE"
        return "LIST" if "list-type=2" in self.target else self.method

    def __str__(self) -> str:
        return f"{self.kind} {unquote(self.target)}"


class Fault(enum.Enum):
    LOST_REPLY = enum.auto()
    #: The connection breaks at once, and the request arrives only with `release`.
    LATE = enum.auto()
    IGNORED_CONDITION = enum.auto()
    CONFLICT = 409, "ConditionalRequestConflict"
    THROTTLED = 503, "SlowDown"


class Relay(ThreadingHTTPServer):
    def __init__(self, upstream: str) -> None:
        super().__init__((HOST, 0), _Handler)
        self.upstream, self.endpoint = upstream, f"http://{HOST}:{self.server_port}"
        self.fault: Callable[[Request], Fault | None] = lambda request: None
        self.seen: list[str] = []
        self.held: list[Request] = []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def release(self) -> list[int]:
        """Let the late requests arrive, and give their statuses."""
        held, self.held = self.held, []
        return [self.forward(request)[0].status for request in held]

    def forward(self, request: Request) -> tuple[http.client.HTTPResponse, bytes]:
        with contextlib.closing(http.client.HTTPConnection(self.upstream, timeout=120)) as server:
            server.request(request.method, request.target, request.body, request.headers)
            return (answer := server.getresponse()), answer.read()

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()

    def handle_error(self, *_: Any) -> None:
        """A client or the server was killed, and the other sees its connection break."""


class _Handler(BaseHTTPRequestHandler):
    server: Relay
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def _relay(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        self.server.seen.append(str(request := Request(self.command, self.path, headers, body)))
        fault = self.server.fault(request)
        if fault is Fault.LATE:
            self.server.held.append(request)
            self.close_connection = True
        elif fault is Fault.CONFLICT or fault is Fault.THROTTLED:
            error = f"<Error><Code>{fault.value[1]}</Code></Error>".encode()
            self._answer(fault.value[0], {"Content-Length": str(len(error))}, error)
        else:
            answer, data = self.server.forward(request)
            if fault is Fault.LOST_REPLY:
                self.close_connection = True
            elif fault is Fault.IGNORED_CONDITION and answer.status == 412:
                self._answer(200, {"Content-Length": "0"}, b"")
            else:
                self._answer(
                    answer.status, {"Content-Length": str(len(data)), **answer.headers}, data
                )

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _relay

    def _answer(self, status: int, headers: dict[str, str], data: bytes) -> None:
        self.send_response_only(status)
        for name in headers.keys() - {"Transfer-Encoding"}:
            self.send_header(name, headers[name])
        self.end_headers()
        self.wfile.write(data)
