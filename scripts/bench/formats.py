"""What each way of writing the same requests costs, in CPU time: to read, and to `scan`."""

import os
import resource
import shutil
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from bench import runs
from bench.rig import Rig
from bench.shapes import PROXY, SHAPES, reshaped
from fraud_ip.tables.layout import FRAUD, RAW, REQUESTS

_LEAST_ROUNDS = 5
# Runs in this checkout and in the baseline, which may read a line's request in a second call.
_READ = """
import itertools, sys, time, pyarrow as pa
from fraud_ip.parsing.parser import LogParser
parser = LogParser("auto", sys.argv[2:])
lines = pa.array([line[:-1] for line in itertools.islice(open(sys.argv[1], "rb"), 25_000)])
def once():
    began = time.process_time()
    read = parser.read(lines)
    assert (read if "path" in read.schema.names else parser.requests(read["record"]))["path"][0]
    return (time.process_time() - began) / len(lines)
print(min(once() for _ in range(15)))
"""


@dataclass(frozen=True)
class _Job:
    log: Path
    checkout: Path | None = None
    proxies: str = ""
    has_requests: bool = True


def formats(rig: Rig) -> dict[str, object]:
    """Microseconds a line: the least of the rounds, less that of a scan with nothing to read."""
    log = rig.repeat_log("formats", min(rig.lines // 4, 1_000_000))
    (empty := rig.folder / "empty.log").touch()
    jobs = {
        name: _Job(reshaped(log, name).path, proxies=PROXY * (name == "proxy")) for name in SHAPES
    }
    jobs["combined_without_requests"] = _Job(log.path, has_requests=False)
    if rig.baseline:
        jobs["baseline"] = _Job(log.path, rig.baseline)

    def scan(job: _Job, file: Path) -> float:
        shutil.rmtree(rig.output, ignore_errors=True)
        settings = {"output.path": str(rig.output), "trusted.proxies": job.proxies}
        settings |= {} if job.has_requests else {"requests.enabled": "false"}
        arguments = ("scan", str(file), f"--list={rig.listed.path}", *runs.flags(settings))
        return _run(job.checkout, "-m", "fraud_ip", *arguments)[1]

    rows = {RAW: len(log), FRAUD: rig.listed.hits(log)}
    seconds: dict[tuple[str, object], list[float]] = defaultdict(list)
    for _ in range(max(rig.rounds, _LEAST_ROUNDS)):  # in turns: a slow spell is not one job's alone
        for name, job in jobs.items():
            read = _run(job.checkout, "-c", _READ, str(job.log), *job.proxies.split())[0]
            seconds["read", name].append(float(read))
            seconds["idle", job.checkout].append(scan(job, empty))
            seconds["scan", name].append(scan(job, job.log))
            requests = {} if job.checkout else {REQUESTS: len(log) * job.has_requests}
            runs.check_rows(name, rig.output, rows | requests)

    least = {key: min(each) for key, each in seconds.items()}
    costs = {
        "read": {name: least["read", name] for name, job in jobs.items() if job.has_requests},
        "scan": {
            n: (least["scan", n] - least["idle", j.checkout]) / len(log) for n, j in jobs.items()
        },
    }
    figures = {}
    for kind, cost in costs.items():
        figures[f"{kind}_microseconds"] = {n: round(t * 1e6, 2) for n, t in cost.items()}
        figures[f"{kind}_ratio"] = {n: round(t / cost["combined"], 2) for n, t in cost.items()}
    return {"formats": figures}


def _run(checkout: Path | None, *arguments: str) -> tuple[str, float]:
    """What Python prints, and the CPU seconds that it takes, in this or another checkout."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    environment = os.environ | ({"PYTHONPATH": str(checkout)} if checkout else {})
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=checkout, env=environment, capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return done.stdout.decode(), after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
