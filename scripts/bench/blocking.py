"""From an attack to nginx's 403, and from a pardon to its 200."""

import contextlib
import getpass
import logging
import shlex
import statistics
import sys
import time
from typing import Any

import httpx
from servers.server import free_port

from bench import runs
from bench.one_server import find_nginx
from bench.rig import Rig
from fraud_ip.errors import FraudIpError

log = logging.getLogger(__name__)
logging.getLogger("httpx").setLevel(logging.WARNING)
_PRODUCER = (sys.executable, "-c", "from fraud_ip_producer.cli import main; main()")
_WARM_UP, _ATTACKERS = 2, 15
_TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


def blocking(rig: Rig) -> dict[str, Any]:
    """This process plays the proxy. A pardon is timed from the start of its command."""
    if not (program := find_nginx()):
        log.warning("nginx is not installed, so blocking is not measured")
        return {}
    (folder := rig.folder / "blocking").mkdir()
    port, nginx = free_port(), [program, "-e", "stderr", "-p", str(folder), "-c", "nginx.conf"]
    for name, text in {
        "index.html": "a shop",
        "access.log": "",
        "deny.conf": "",
        "rules.yaml": "packs: [web]",
        "nginx.conf": f"""user {getpass.getuser()}; daemon off; pid pid; events {{}} http {{
            {" ".join(f"{name}_temp_path {name};" for name in _TEMPORARY)}
            set_real_ip_from 127.0.0.1; real_ip_header X-Forwarded-For; include deny.conf;
            access_log access.log; server {{ listen 127.0.0.1:{port}; root {folder}; }} }}""",
    }.items():
        (folder / name).write_text(text)
    rig.empty_topic("blocking")
    own = {"rules.file": str(folder / "rules.yaml"), "batch.interval": "1s"}
    keys = runs.flags(rig.settings("blocking") | own | {"trusted.proxies": "127.0.0.1"})
    watch = ["--watch", "--format=nginx", f"--out={folder / 'deny.conf'}"]
    commands = (
        nginx,
        [*_PRODUCER, "--follow", f"--state-dir={folder}", "--ship", f"{folder}/access.log", *keys],
        [*runs.FRAUD_IP, "stream", *keys],
        [*runs.FRAUD_IP, "export", *watch, "--run", shlex.join([*nginx, "-s", "reload"]), *keys],
    )

    def get(client: str, path: str) -> int:
        headers = {"X-Forwarded-For": client, "User-Agent": "curl/8", "Connection": "close"}
        return web.get(path, headers=headers).status_code

    def seconds_until(status: int, client: str, began: float) -> float:
        while get(client, "/") != status:
            if get("198.51.100.1", "/") != 200 or time.monotonic() - began > 180:
                raise FraudIpError(f"the shopper was blocked, or {client} never got {status}")
            time.sleep(0.05)
        return time.monotonic() - began

    waits: dict[str, list[float]] = {"block": [], "pardon": []}
    with contextlib.ExitStack() as stack:
        for command in commands:
            stack.callback(stack.enter_context(runs.started(command))[0].terminate)
        web = stack.enter_context(
            httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False)
        )
        time.sleep(2)
        for client in (f"203.0.113.{n}" for n in range(_WARM_UP + _ATTACKERS)):
            get(client, "/.env")
            waits["block"].append(seconds_until(403, client, time.monotonic()))
            began = time.monotonic()
            with runs.started([*runs.FRAUD_IP, "pardon", client, "--reason=benchmark", *keys]):
                waits["pardon"].append(seconds_until(200, client, began))
    return {
        "blocking": {
            f"{name}_{figure.__name__}_seconds": round(figure(seconds[_WARM_UP:]), 2)
            for name, seconds in waits.items()
            for figure in (statistics.median, max)
        }
    }
