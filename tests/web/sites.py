"""A site behind real nginx or Caddy, with the snippets in conf/, and an application that counts."""

import contextlib
import getpass
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from servers.server import free_port

from tests.support.pipeline import Spawned
from tests.support.product import ROOT
from tests.support.scans import tool

HOME = b"""<!doctype html><link rel=icon href=data:,><h1>A shop</h1>
<form method=post action=/order><input name=item value=tea><button>Order</button></form>"""


class _Application(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(*((401, b"the site's own") if self.path == "/private" else (200, HOME)))

    def do_POST(self):
        self.server.orders.append(self.rfile.read(int(self.headers["Content-Length"])))
        self._answer(200, b"<h1>Thank you</h1>")

    def _answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Site:
    """`shop` has the tables. The export is written once, at the start."""

    def __init__(self, shop, server):
        self.shop, self.server, self.folder = shop, server, shop.folder / "site"
        self.port, self.gate = free_port(), free_port()
        self.url, self.log = f"http://127.0.0.1:{self.port}", self.folder / "access.log"
        self.folder.mkdir()
        self._application = ThreadingHTTPServer(("127.0.0.1", 0), _Application)
        self.orders = self._application.orders = []

    def ask(self, client, path="/", method="GET", **options):
        transport = httpx.HTTPTransport(local_address=client)
        with httpx.Client(transport=transport, trust_env=False, timeout=30) as visitor:
            return visitor.request(method, self.url + path, **options)

    def status(self, client, path="/", method="GET", **options):
        return self.ask(client, path, method, **options).status_code

    @contextlib.contextmanager
    def running(self):
        threading.Thread(target=self._application.serve_forever, daemon=True).start()
        command = self._nginx() if self.server == "nginx" else self._caddy()
        homes = dict.fromkeys(("XDG_CONFIG_HOME", "XDG_DATA_HOME"), str(self.folder))
        process = Spawned(command, self.folder / "server.out", homes)
        try:
            process.wait(self._listens)
            yield self
        finally:
            process.kill()
            self._application.shutdown()
            self._application.server_close()

    def _listens(self):
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", self.port))

    def _snippet(self, name):
        text = (ROOT / "conf" / name).read_text().replace("8081", str(self.gate))
        text = text.replace("8082", str(free_port()))
        return text.replace("/var/lib/fraud-ip-export", str(self.folder))

    def _nginx(self):
        self.shop.run("export", "--format", "nginx-geo", "--out", self.folder / "geo")
        (self.folder / "users").write_text("ann:{PLAIN}secret\n")
        temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        behind = f"proxy_pass http://127.0.0.1:{self._application.server_port};"
        (self.folder / "nginx.conf").write_text(
            f"""user {getpass.getuser()}; daemon off; pid nginx.pid; events {{}}
            http {{
              {" ".join(f"{name}_temp_path {name};" for name in temporary)}
              include geo; access_log access.log; gzip on;
              server {{
                listen 127.0.0.1:{self.port};
                add_header Content-Security-Policy "script-src 'self'" always;
                {self._snippet("nginx-gate.conf")}
                location / {{ {behind} }}
                location /staff {{ auth_basic staff; auth_basic_user_file users; {behind} }}
              }}
            }}"""
        )
        return [tool("nginx"), "-e", "stderr", "-p", str(self.folder), "-c", "nginx.conf"]

    def _caddy(self):
        self.shop.run("export", "--format", "caddy", "--out", self.folder / "blocked.caddy")
        (self.folder / "Caddyfile").write_text(
            f"""{{
              admin off
            }}
            {self._snippet("Caddyfile")}
            http://:{self.port} {{
              bind 127.0.0.1
              import fraud_ip
              encode gzip
              rewrite /.fraud-ip/* /index.html
              log {{
                output file {self.log}
              }}
              handle {{
                reverse_proxy 127.0.0.1:{self._application.server_port}
              }}
            }}"""
        )
        return [tool("caddy"), "run", "--config", self.folder / "Caddyfile"]
