"""The same live log through `run`, Debian's CrowdSec and Debian's fail2ban, one after another.

The packages are only unpacked, so no service starts and no firewall changes. CrowdSec gets no
central API. A ban counts once the program says so: none of the three has a web server here.
"""

import json
import logging
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
import yaml
from servers.process import Process
from servers.server import free_port

from bench import runs, workload
from bench.rig import Rig
from fraud_ip.demo.broker import tail
from fraud_ip.errors import FraudIpError

log = logging.getLogger(__name__)

_PACKAGES = ("crowdsec", "fail2ban", "python3-pyinotify")
_MOST_LINES, _PROBERS, _PATIENCE = 500_000, 9, 900
#: Each of the three bans whoever asks for these.
_PROBES = ("/.env", *(f"/{name}/{n}.php" for name in ("phpmyadmin", "pma") for n in range(7)))


class Peer(NamedTuple):
    command: Sequence[str]
    #: What it prints once it follows the log, and with the address when it bans one.
    ready: str
    banned: str
    #: It gets only so many of the log's first lines.
    most_lines: int = _MOST_LINES


def _fraud_ip(folder: Path, root: Path) -> Peer:
    (folder / "rules.yaml").write_text("packs: [web]\n")
    keys = {"rules.file": "rules.yaml", "export.file": "blocked.conf", "serve.port": "0"}
    return Peer([*runs.FRAUD_IP, "run", "access.log", *runs.flags(keys)], "0 entries", "deny {};")


def _crowdsec(folder: Path, root: Path) -> Peer:
    """Its nginx collection, with the HTTP scenarios that Debian turns on."""
    hub, port = root / "usr/share/crowdsec/hub", free_port()
    shutil.copytree(root / "etc/crowdsec/patterns", folder / "patterns")
    shutil.copytree(root / "usr/share/crowdsec/data", folder / "data")
    # Its scenario looks for that file under another name than Debian's.
    shutil.copy(folder / "data/path_traversal.txt", folder / "data/http_path_traversal.txt")
    for name in ("profiles.yaml", "simulation.yaml"):
        shutil.copy(root / "etc/crowdsec" / name, folder)
    (folder / "acquis.yaml").write_text(f"filename: {folder}/access.log\nlabels: {{type: nginx}}\n")
    config = {
        "common": {"log_media": "stdout", "log_level": "info"},
        "config_paths": {
            **{"config_dir": str(folder), "data_dir": f"{folder}/data", "hub_dir": str(hub)},
            **{"index_path": f"{hub}/.index.json", "simulation_path": f"{folder}/simulation.yaml"},
        },
        "crowdsec_service": {"acquisition_path": f"{folder}/acquis.yaml", "parser_routines": 1},
        "cscli": {"output": "raw"},
        "db_config": {"type": "sqlite", "db_path": f"{folder}/crowdsec.db"},
        "api": {
            "client": {"credentials_path": f"{folder}/credentials.yaml"},
            "server": {
                "listen_uri": f"127.0.0.1:{port}",
                "profiles_path": f"{folder}/profiles.yaml",
            },
        },
    }
    (file := folder / "config.yaml").write_text(yaml.safe_dump(config))
    (folder / "credentials.yaml").touch()
    index = json.loads((hub / ".index.json").read_text())
    wanted = [("collections", "crowdsecurity/nginx"), ("collections", "crowdsecurity/http-cve")]
    wanted += [("parsers", f"crowdsecurity/{name}") for name in ("syslog-logs", "dateparse-enrich")]
    for kind, name in wanted:  # which grows
        item = index[kind][name]
        wanted += [(of, each) for of in index for each in item.get(of) or ()]
        link = folder / kind / item.get("stage", "") / Path(item["path"]).name
        link.parent.mkdir(parents=True, exist_ok=True)
        if not link.exists():
            link.symlink_to(hub / item["path"])
    register = [f"{root}/usr/bin/cscli", "-c", str(file), "machines", "add", "bench", "--auto"]
    subprocess.run(register, check=True, capture_output=True)
    return Peer(
        [str(root / "usr/bin/crowdsec"), "-c", str(file)],
        "Starting processing",
        "ban on Ip {}",
        30_000,
    )


def _fail2ban(folder: Path, root: Path) -> Peer:
    """Of its nginx jails, the two that read the access log."""
    shutil.copytree(root / "etc/fail2ban", own := folder / "etc")
    shutil.rmtree(own / "jail.d")
    (own / "fail2ban.local").write_text(
        f"[Definition]\nlogtarget = STDOUT\nsocket = {folder}/socket\npidfile = {folder}/pid\n"
        f"dbfile = {folder}/bans.db\n"
    )
    jail = f"enabled = true\nlogpath = {folder}/access.log\n"
    jail += "backend = pyinotify\nusedns = no\naction =\n"
    (own / "jail.local").write_text(f"[nginx-botsearch]\n{jail}[nginx-bad-request]\n{jail}")
    python = ["env", f"PYTHONPATH={root}/usr/lib/python3/dist-packages", sys.executable, "-u"]
    server = [str(root / "usr/bin/fail2ban-server"), "-c", str(own), "-f", "start"]
    return Peer([*python, *server], "Server ready", "Ban {}")


_PEERS: dict[str, Callable[[Path, Path], Peer]] = {
    "fraud-ip": _fraud_ip,
    "crowdsec": _crowdsec,
    "fail2ban": _fail2ban,
}


def peers(rig: Rig) -> dict[str, Any]:
    if not shutil.which("apt-get"):
        log.warning("this is not Debian, so CrowdSec and fail2ban are not measured")
        return {}
    (root := rig.folder / "peers").mkdir()
    download = ["apt-get", "download", "-qq", *_PACKAGES]
    if subprocess.run(download, cwd=root, capture_output=True).returncode:
        log.warning("`%s` failed, so no peer is measured; try apt-get update", " ".join(download))
        return {}
    for package in root.glob("*.deb"):
        subprocess.run(["dpkg", "-x", package, root], check=True)
    figures = {name: _measure(rig, root / name, make, root) for name, make in _PEERS.items()}
    rates = [own["lines_a_second"] for own in figures.values()]
    return {"peers": figures | {"against_the_faster": round(rates[0] / max(rates[1:]), 1)}}


def _measure(
    rig: Rig, folder: Path, make: Callable[[Path, Path], Peer], root: Path
) -> dict[str, float]:
    folder.mkdir()
    (live := folder / "access.log").touch()
    peer, process, lines = make(folder, root), Process("peer", folder), min(rig.lines, _MOST_LINES)
    process.start(peer.command, {"XDG_STATE_HOME": str(folder)})
    peak = 0

    def wait_for(words: str, or_in: Path = folder / "blocked.conf") -> None:
        nonlocal peak
        deadline = time.monotonic() + _PATIENCE
        while words not in process.output() + (or_in.read_text() if or_in.exists() else ""):
            if not (pid := process.pid) or time.monotonic() > deadline:
                raise FraudIpError(f"{folder.name} never said {words!r}:\n{tail(process.output())}")
            peak = max(peak, psutil.Process(pid).memory_info().rss)
            time.sleep(0.02 if time.monotonic() < deadline - _PATIENCE + 10 else 0.2)

    def seconds_to_ban(client: str, before: bytes = b"") -> float:
        now = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime())
        probes = (
            f'{client} - - [{now}] "GET {p} HTTP/1.1" 404 153 "-" "curl/8.5.0"\n' for p in _PROBES
        )
        began = time.monotonic()
        with live.open("ab") as file:
            file.write(before + "".join(probes).encode())
        wait_for(peer.banned.format(client))
        return time.monotonic() - began

    try:
        wait_for(peer.ready)
        own, waits = psutil.Process(process.pid), []
        for number in range(_PROBERS):
            time.sleep(2.3)
            waits.append(seconds_to_ban(f"203.0.113.{100 + number}"))
        quiet = own.memory_info().rss
        clients = workload.repeat_visitors(rig.random("peers"), lines, np.ones(1, np.uint32))
        first = np.datetime64(int(time.time()) - 30, "s")
        traffic = workload.write_log(
            folder / "traffic", rig.random("peers"), clients, lines / 30, first
        )
        given = traffic.path.read_bytes().splitlines(keepends=True)[: peer.most_lines]
        used, lines = sum(own.cpu_times()[:2]), len(given)
        seconds = seconds_to_ban("203.0.113.200", b"".join(given))
        used = sum(own.cpu_times()[:2]) - used
    finally:
        process.stop(20)
    return {
        "lines_a_second": round(lines / seconds),
        "cpu_microseconds_a_line": round(1e6 * used / lines, 1),
        "quiet_megabytes": round(quiet / 1e6),
        "peak_megabytes": round(peak / 1e6),
        "ban_median_seconds": round(statistics.median(waits), 2),
    }
