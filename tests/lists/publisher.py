"""A server on loopback that publishes one list, and notes what it is asked."""

import http.server
import threading

OLD, NEW = "192.0.2.1", "198.51.100.1"


def hundred(prefix):
    return "".join(f"{prefix}.{n}\n" for n in range(1, 101)).encode()


FIRST, SECOND = hundred("192.0.2"), hundred("198.51.100")


class Publisher(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/list.txt"
        self.body, self.status, self.extra_headers = FIRST, 200, {}
        self.requests, self.statuses = [], []
        self.awake = threading.Event()
        self.awake.set()

    def handle_error(self, request, client_address):
        """A client that gives up is part of the tests."""


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append(self.headers)
        server.awake.wait()
        body, tag = server.body, f'"{hash(server.body)}"'
        status = 304 if server.status == 200 and self.headers["If-None-Match"] == tag else server.status  # fmt: skip
        server.statuses.append(status)
        self.send_response_only(status)
        for name, value in {
            "ETag": tag,
            "Content-Length": len(body),
            **server.extra_headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if status != 304 else b"")

    def log_message(self, *_):
        pass
