"""How long the console's pages take, on many requests and on a year of hours."""

import re
import secrets
import shutil
import statistics
import time
from ipaddress import IPv4Address
from typing import Any

import httpx
import psutil
import yaml

from bench import runs, workload
from bench.rig import Rig
from fraud_ip.errors import FraudIpError

#: With the default --lines, that is 10 million requests in 3 hours, and 2 million in a year.
_CASES = {
    "repeat": (workload.repeat_visitors, 2.5, 3),
    "random": (workload.random_clients, 2.5, 3),
    "year": (workload.repeat_visitors, 0.5, 8760),
}
_DEFAULT_LINES, _ROUNDS = 4_000_000, 5
#: It is in every hour.
_STEADY = IPv4Address("203.0.113.7")
_PAGES = {
    "overview": "/?since=all",
    "overview of everybody": "/?since=all&among=all",
    "client": f"/clients/{_STEADY}",
    "requests": "/requests?since=all",
    "filtered requests": "/requests?since=all&status=4xx&path=/account/*",
    "blocked": "/blocked",
    "rules": "/rules?since=all",
}
_TOKEN = secrets.token_hex(24)
_RULE = {"count": 1, "within": "1m", "status": 500, "path": "/login", "expires": "4h"}


def console(rig: Rig) -> dict[str, Any]:
    listed = workload.write_list(rig.folder / "few.txt", rig.listed.networks[:1000])
    rules = rig.folder / "console.yaml"
    rules.write_text(yaml.safe_dump({"thresholds": {"errors": _RULE}}))
    settings = {"output.path": str(rig.output), "rules.file": str(rules), "serve.port": "0"}
    settings["serve.token"] = _TOKEN
    options, figures = [f"--list={listed.path}", *runs.flags(settings)], {}
    for name, (visitors, share, hours) in _CASES.items():
        count, random = int(rig.lines * share), rig.random(name)
        seconds = 3600 * hours * min(rig.lines / _DEFAULT_LINES, 1)
        clients = visitors(random, count, listed.networks)
        clients[::200] = int(_STEADY)
        log = workload.write_log(rig.folder / "console.log", random, clients, count / seconds)
        shutil.rmtree(rig.output, ignore_errors=True)
        runs.timed([*runs.FRAUD_IP, "scan", str(log.path), *options])
        figures[name] = {"requests": count, **_serve(options, count)}
    return {"console": figures}


def _serve(options: list[str], count: int) -> dict[str, Any]:
    """Pages are asked for from the moment that the server names its address, and again once it
    has gone quiet.
    """
    began = time.monotonic()
    with runs.started([*runs.FRAUD_IP, "serve", *options]) as (server, run):
        while not (url := re.search(r"http://\S+(?=/)", "".join(run.output))):
            if server.poll() is not None:
                raise FraudIpError(f"serve has ended: {''.join(run.output)}")
            time.sleep(0.05)
        start = time.monotonic() - began
        with httpx.Client(base_url=url[0], trust_env=False, timeout=None) as web:
            web.headers["X-Api-Key"] = _TOKEN
            first = {page: round(_seconds_for(web, path), 2) for page, path in _PAGES.items()}
            while psutil.Process(server.pid).cpu_percent(0.5) > 20:
                pass
            warm = time.monotonic() - began
            rounds = [[_seconds_for(web, path) for path in _PAGES.values()] for _ in range(_ROUNDS)]
            counted = web.get("/api/overview?since=all").raise_for_status().json()["requests"]
        memory = psutil.Process(server.pid).memory_info().rss
        server.terminate()
    if counted != count:
        raise FraudIpError(f"the console counts {counted} requests, not {count}")
    by_page = dict(zip(_PAGES, zip(*rounds, strict=True), strict=True))
    return {
        "start_seconds": round(start, 1),
        "memory_gib": round(memory / 2**30, 1),
        "first_seconds": first,
        "warm_after_seconds": round(warm),
        "seconds": {page: round(statistics.median(each), 2) for page, each in by_page.items()},
    }


def _seconds_for(web: httpx.Client, path: str) -> float:
    began = time.monotonic()
    web.get(path).raise_for_status()
    return time.monotonic() - began
