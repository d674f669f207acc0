"""How long the commands take to answer, on each engine and on many requests."""

import json
import shutil
import statistics
from collections.abc import Sequence
from ipaddress import IPv4Address
from typing import Any

from bench import runs, workload
from bench.rig import Rig
from fraud_ip.errors import FraudIpError

_FEW_LINES = 100_000
#: With the default --lines, that is 50 million requests.
_MANY_TIMES_THE_LINES, _PARTS = 12.5, 10
#: One client that comes all the time, and so is in every file, and one that came once.
_STEADY, _BRIEF = 0xCB007107, 0xCB007108


def answers(rig: Rig) -> dict[str, Any]:
    listed = workload.write_list(rig.folder / "few.txt", rig.listed.networks[:1000])
    options = [f"--list={listed.path}", f"--set=output.path={rig.output}"]

    def scan(name: str, count: int, has_brief: bool) -> dict[int, int]:
        clients = workload.random_clients(random := rig.random(name), count, listed.networks)
        clients[::10_000] = _STEADY
        clients[1 : 1 + 500 * has_brief] = _BRIEF
        log = workload.write_log(rig.folder / "answers.log", random, clients)
        runs.timed([*runs.FRAUD_IP, "scan", str(log.path), *options])
        return {client: int((clients == client).sum()) for client in (_STEADY, _BRIEF)}

    def timed(arguments: Sequence[str], times: int) -> tuple[float, list[str]]:
        done = [runs.timed([*runs.FRAUD_IP, *arguments, *options]) for _ in range(times)]
        shown = [line for line in done[0].output if "INFO" not in line and "WARN" not in line]
        return round(statistics.median(run.seconds for run in done), 2), shown

    shutil.rmtree(rig.output, ignore_errors=True)
    scan("few", _FEW_LINES, True)
    figures: dict[str, Any] = {}
    for command in (["query", "top-offenders"], ["hunt"], ["export"], ["report", "--out"]):
        command += [str(rig.folder / "report.html")] * (command[-1] == "--out")
        (quick, shown), (slow, expected) = (
            timed([*command, f"--set=query.engine={engine}"], times)
            for engine, times in (("auto", 5), ("spark", 3))
        )
        if shown != expected:
            raise FraudIpError(f"the engines disagree on {command[0]}")
        figures[command[0]] = {"seconds": quick, "spark": slow, "ratio": round(slow / quick, 1)}

    shutil.rmtree(rig.output)
    part = int(rig.lines * _MANY_TIMES_THE_LINES) // _PARTS
    counts = [scan(f"part-{n}", part, n == _PARTS // 2) for n in range(_PARTS)]
    figures["explain"] = {"requests": part * _PARTS}
    for name, client in (("brief_seconds", _BRIEF), ("steady_seconds", _STEADY)):
        address = str(IPv4Address(client))
        figures["explain"][name], shown = timed(["explain", address, "--format=json"], 5)
        if json.loads(shown[0])["requests"] != sum(each[client] for each in counts):
            raise FraudIpError("explain has missed requests")
    return {"answers": figures}
