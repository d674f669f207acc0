"""How the cost of `tables compact` and `audit` grows with the hours that the tables hold."""

import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from bench import runs, workload
from bench.rig import Rig
from fraud_ip.errors import FraudIpError
from fraud_ip.infra.storage import LocalStorage
from fraud_ip.tables import layout
from fraud_ip.tables.layout import FRAUD, RAW, REQUESTS

#: With the default --lines: a tenth of a year, and a year.
_HOURS, _GRACE_SECONDS, _DEFAULT_LINES = 876, 20, 4_000_000
_LINES_AN_HOUR, _RECENT_HOURS = 24, 24

Figures = dict[str, float]


def compact(rig: Rig) -> dict[str, Any]:
    """Each hour has two files in each of three tables."""
    grace = round(max(_GRACE_SECONDS * _scale(rig), 0.1), 1)

    def measure(hours: int) -> Figures:
        rows = _fill(rig, hours, scans=2)
        run, cpu = _run(rig, "tables", "compact", f"--set=compaction.grace={grace}s")
        runs.check_rows("tables compact", rig.output, rows)
        homes = [home for table in rows for home in (rig.output / table).glob("*/*")]
        if any(len(list(home.iterdir())) != 1 for home in homes) or _left_over(rig.output):
            raise FraudIpError("tables compact has left more than one file for an hour")
        return {"cpu_seconds": cpu, "seconds_beyond_two_graces": run.seconds - 2 * grace}

    return {"compact": {"grace_seconds": grace, **_at_both_sizes(rig, measure)}}


def audit(rig: Rig) -> dict[str, Any]:
    """Of everything, and of the last day. Then a file is damaged, and both must find that."""

    def measure(hours: int) -> Figures:
        _fill(rig, hours, scans=1)
        recent = layout.partitions(LocalStorage(rig.output), RAW)[-_RECENT_HOURS:]
        since = f"--since={recent[0].dt}T{recent[0].hr}:00"
        figures = {"cpu_seconds": _run(rig, "audit")[1]}
        figures["last_day_cpu_seconds"] = _run(rig, "audit", since)[1]
        next((rig.output / recent[-1].home).iterdir()).write_bytes(b"lost")
        for options in ([], [since]):
            _expect_damage(rig, options)
        return figures

    return {"audit": _at_both_sizes(rig, measure)}


def _scale(rig: Rig) -> float:
    return min(rig.lines / _DEFAULT_LINES, 1)


def _at_both_sizes(rig: Rig, measure: Callable[[int], Figures]) -> dict[str, Any]:
    hours = max(round(_HOURS * _scale(rig)), 2)
    usual, tenfold = measure(hours), measure(10 * hours)
    sizes = {"usual": {"hours": hours} | usual, "tenfold": {"hours": 10 * hours} | tenfold}
    sizes["ratio"] = {name: tenfold[name] / usual[name] for name in usual}
    return {size: {name: round(n, 1) for name, n in each.items()} for size, each in sizes.items()}


def _fill(rig: Rig, hours: int, scans: int) -> dict[str, int]:
    """Fresh tables, and the rows that they should have."""
    listed = workload.write_list(rig.folder / "few.txt", rig.listed.networks[:1000])
    shutil.rmtree(rig.output, ignore_errors=True)
    count, fraud = hours * _LINES_AN_HOUR, 0
    for number in range(scans):
        random = rig.random(f"ageing {number}")
        clients = workload.random_addresses(random, count)
        clients[::8] = listed.networks[0]
        path = rig.folder / f"ageing-{number}.log"
        fraud += listed.hits(workload.write_log(path, random, clients, _LINES_AN_HOUR / 3600))
        _run(rig, "scan", str(path), f"--list={listed.path}")
    return {RAW: count * scans, REQUESTS: count * scans, FRAUD: fraud}


def _run(rig: Rig, *arguments: str) -> tuple[runs.Run, float]:
    """A command that must succeed, and its CPU seconds."""
    before = sum(os.times()[2:4])
    run = runs.timed([*runs.FRAUD_IP, *arguments, *runs.flags({"output.path": str(rig.output)})])
    return run, sum(os.times()[2:4]) - before


def _left_over(output: Path) -> bool:
    return any((output / layout.COMPACTED).glob("*"))


def _expect_damage(rig: Rig, options: Sequence[str]) -> None:
    try:
        _run(rig, "audit", *options)
    except FraudIpError as error:
        if "the audit found damage: damaged file" in str(error):
            return
        raise
    raise FraudIpError("the audit has missed a damaged file")
