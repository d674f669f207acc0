"""`init` and `run` behind a real nginx: how soon they block, and what a quiet site costs."""

import contextlib
import getpass
import itertools
import logging
import shlex
import shutil
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import httpx
import psutil
from servers.process import Process
from servers.server import free_port

from bench import runs
from bench.rig import Rig
from fraud_ip.errors import FraudIpError

log = logging.getLogger(__name__)
logging.getLogger("httpx").setLevel(logging.WARNING)

BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"
_TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
_PROBERS, _GUESSERS, _TRIES_A_SECOND, _LOGIN_LIMIT = 15, 5, 10, 20
_QUIET_SECONDS = 120


class _Shop(BaseHTTPRequestHandler):
    """A wrong password gets 401 at /login, and the form again at /signin."""

    def do_GET(self) -> None:
        self._answer(404 if "." in self.path else 200)

    def do_POST(self) -> None:
        self._answer(401 if self.path == "/login" else 200)

    def _answer(self, status: int) -> None:
        self.send_response(status)
        self.send_header("Content-Length", "6")
        self.end_headers()
        self.wfile.write(b"a shop")

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Site:
    """This process plays a proxy in front of it, so that it can be any client."""

    def __init__(self, folder: Path, web: httpx.Client, run: psutil.Process) -> None:
        self.folder, self._web, self.run = folder, web, run

    def ask(self, client: str, path: str = "/", method: str = "GET", agent: str = BROWSER) -> int:
        headers = {"X-Forwarded-For": client, "User-Agent": agent, "Connection": "close"}
        return self._web.request(method, path, headers=headers).status_code

    def seconds_to_refuse(self, client: str) -> float:
        began = time.monotonic()
        self.ask(client, "/.env", agent="curl/8")
        while self.ask(client, "/robots.txt", agent="curl/8") != 403:
            if time.monotonic() - began > 60:
                raise FraudIpError(f"{client} was never refused")
            time.sleep(0.02)
        return time.monotonic() - began

    def tries_beyond_the_limit(self, client: str, path: str) -> int:
        self.ask(client, path)
        began = time.monotonic()
        for tries in range(600):
            time.sleep(max(began + tries / _TRIES_A_SECOND - time.monotonic(), 0))
            if self.ask(client, path, "POST") == 403:
                return tries - _LOGIN_LIMIT
        raise FraudIpError(f"{client} was never refused")

    def visit_each_second(self, seconds: int, pages: Iterator[int]) -> None:
        for number in itertools.islice(pages, seconds):
            if self.ask(f"198.51.100.{number % 250}", f"/products/{number % 97}") != 200:
                raise FraudIpError("a shopper was refused")
            time.sleep(1)


@contextlib.contextmanager
def guarded_site(folder: Path, nginx: str) -> Iterator[Site]:
    folder.mkdir()
    shop, port = ThreadingHTTPServer(("127.0.0.1", 0), _Shop), free_port()
    threading.Thread(target=shop.serve_forever, daemon=True).start()
    (folder / "access.log").touch()
    (folder / "nginx.conf").write_text(
        f"""user {getpass.getuser()}; daemon off; pid pid; events {{}} http {{
        {" ".join(f"{name}_temp_path {name};" for name in _TEMPORARY)}
        include nginx-http.conf; access_log access.log;
        server {{ listen 127.0.0.1:{port}; include nginx-server.conf;
          location / {{ proxy_pass http://127.0.0.1:{shop.server_port}; }} }} }}"""
    )
    command = [nginx, "-e", "stderr", "-p", str(folder), "-c", "nginx.conf"]
    keys = {"trusted.proxies": "127.0.0.1", "export.run": shlex.join([*command, "-s", "reload"])}
    keys |= {"serve.port": "0", "gate.port": str(free_port())}
    subprocess.run(
        [*runs.FRAUD_IP, "init", "access.log", *runs.flags(keys)],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    server, run = Process("nginx", folder), Process("run", folder)
    with contextlib.ExitStack() as stack:
        stack.callback(shop.shutdown)
        for process, words in ((server, command), (run, [*runs.FRAUD_IP, "run"])):
            process.start(words, {"XDG_STATE_HOME": str(folder)})
            stack.callback(process.stop, 30)
        while run.pid and "0 entries" not in run.output():
            time.sleep(0.1)
        if not (run.pid and server.pid):
            raise FraudIpError(f"the site did not start:\n{run.output()}{server.output()}")
        web = stack.enter_context(
            httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False)
        )
        yield Site(folder, web, psutil.Process(run.pid))


def find_nginx() -> str | None:
    return shutil.which("nginx") or shutil.which("/usr/sbin/nginx")


def one_server(rig: Rig) -> dict[str, Any]:
    if not (nginx := find_nginx()):
        log.warning("nginx is not installed, so `run` is not measured")
        return {}
    figures: dict[str, float] = {}
    with guarded_site(rig.folder / "one-server", nginx) as site:
        pages = itertools.count()
        for name, visits in (("idle", False), ("quiet", True)):
            site.visit_each_second(20, pages)
            began, used = time.monotonic(), sum(site.run.cpu_times()[:4])
            site.visit_each_second(_QUIET_SECONDS, pages) if visits else time.sleep(_QUIET_SECONDS)
            share = (sum(site.run.cpu_times()[:4]) - used) / (time.monotonic() - began)
            figures[f"{name}_percent_of_a_core"] = round(100 * share, 2)
            figures[f"{name}_megabytes"] = round(site.run.memory_info().rss / 1e6)
        waits = []
        for number in range(_PROBERS):
            site.visit_each_second(1, pages)
            waits.append(site.seconds_to_refuse(f"203.0.113.{number}"))
        figures["probe_median_seconds"] = round(statistics.median(waits), 2)
        figures["probe_max_seconds"] = round(max(waits), 2)
        for place, (name, path) in enumerate((("401", "/login"), ("form", "/signin"))):
            tries = [
                site.tries_beyond_the_limit(f"192.0.2.{10 * place + n}", path)
                for n in range(_GUESSERS)
            ]
            figures[f"guesser_{name}_median_extra_tries"] = statistics.median(tries)
            figures[f"guesser_{name}_max_extra_tries"] = max(tries)
    return {"one_server": figures}
