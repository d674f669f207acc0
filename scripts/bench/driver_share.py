"""The driver's share of the job's CPU on YARN and HDFS, with two executors, as the rate grows."""

import contextlib
import itertools
import logging
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import psutil
from trials.count import download

from bench import runs, workload
from bench.rig import Rig
from fraud_ip.errors import FraudIpError
from fraud_ip.tables.layout import FRAUD, RAW, REQUESTS

log = logging.getLogger(__name__)

_TOPIC = "driver-share"
#: Each stage's rate as a share of --lines, and the seconds before and of its measurement. With the
#: default --lines, that is 20,000 records a second to warm up, then 12,000, 36,000 and 108,000.
_STAGES = ((0.005, 120, 0), (0.003, 10, 45), (0.009, 10, 45), (0.027, 10, 45))
_TICKS_A_SECOND = 10
_PATIENCE = 600
_KEYS = {"spark.executor.instances": "2"}


@dataclass(frozen=True)
class _Reading:
    """The totals at the end of a batch."""

    time: float
    batches: int
    records: int
    cpu: dict[str, float]


class _Meter:
    """The CPU seconds of the job's processes by their part, those that have ended included."""

    def __init__(self, roots: Sequence[int | None], run: runs.Run) -> None:
        self._roots, self._run = [psutil.Process(pid) for pid in roots], run
        self._seen: dict[psutil.Process, tuple[str, float]] = {}
        self.readings: list[_Reading] = []

    def poll(self) -> None:
        """Take a reading if a batch has just ended."""
        batches = list(self._run.batches)
        if len(batches) == (self.readings[-1].batches if self.readings else 0):
            return
        for process in (each for root in self._roots for each in root.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                if part := _part(process):
                    self._seen[process] = part, sum(process.cpu_times()[:2])
        cpu: dict[str, float] = defaultdict(float)
        for part, seconds in self._seen.values():
            cpu[part] += seconds
        records = sum(batch.records for batch in batches)
        self.readings.append(_Reading(time.monotonic(), len(batches), records, cpu))


def _part(process: psutil.Process) -> str | None:
    """YARN's application master counts as the driver's, as in cluster mode they are one JVM."""
    name, words = process.name(), " ".join(process.cmdline())
    if name == "java":
        return "executor_jvms" if "ExecutorBackend" in words else "driver_jvm"
    if name.startswith("python"):
        return "executor_python" if "pyspark.daemon" in words else "driver_python"
    return None


def driver_share(rig: Rig) -> dict[str, Any]:
    """In client mode, with a metastore and default settings. No hour is compacted meanwhile."""
    stages = [_Stage.prepare(rig, n, *stage) for n, stage in enumerate(_STAGES)]
    totals = list(itertools.accumulate(len(stage.lines) for stage in stages))
    rates: dict[str, Any] = {}
    rig.empty_topic(_TOPIC)
    with rig.servers.hdfs as hdfs, rig.servers.yarn as yarn:
        with runs.started(_submit_command(rig)) as (job, run), _ending(job):
            meter = _Meter([job.pid, yarn.processes["nodemanager"].pid], run)
            _await(job, run, lambda: any(f"reading {_TOPIC}" in line for line in run.output))
            with _producer(rig) as pipe:
                for stage, total in zip(stages, totals, strict=True):
                    rates |= stage.measure(pipe, meter)
                    _await(job, run, partial(_has_stored, run, total))  # none inherits a backlog
        for table in (RAW, FRAUD, REQUESTS):
            download(hdfs.web_url, f"/{_TOPIC}/{table}", rig.output / table)
    fraud = sum(rig.listed.hits(stage.lines) for stage in stages)
    runs.check_rows("fraud-ip", rig.output, {RAW: totals[-1], REQUESTS: totals[-1], FRAUD: fraud})
    return {"driver_share": rates}


@dataclass(frozen=True)
class _Stage:
    """A steady rate, whose lines are written beforehand."""

    lines: workload.Log
    rate: int
    settling: int

    @classmethod
    def prepare(cls, rig: Rig, n: int, share: float, settling: int, measured: int) -> "_Stage":
        rate, name = round(rig.lines * share), f"{_TOPIC}-{n}"
        random, path = rig.random(name), rig.folder / f"{name}.log"
        clients = workload.random_clients(random, rate * (settling + measured), rig.listed.networks)
        lines = workload.write_log(path, random, clients, rate)
        return cls(lines, rate, settling)

    def measure(self, pipe: IO[bytes], meter: _Meter) -> dict[str, Any]:
        log.info("sending %s records/s", f"{self.rate:,}")
        began, path = time.monotonic(), self.lines.path
        size = round(path.stat().st_size / len(self.lines) * self.rate / _TICKS_A_SECOND)
        with path.open("rb") as file:
            for tick, lines in enumerate(iter(lambda: file.read(size) + file.readline(), b"")):
                time.sleep(max(began + tick / _TICKS_A_SECOND - time.monotonic(), 0))
                pipe.write(lines)
                meter.poll()
        pipe.flush()
        path.unlink()
        if len(self.lines) == self.rate * self.settling:
            return {}
        steady = [each for each in meter.readings if each.time >= began + self.settling]
        if len(steady) < 2:
            raise FraudIpError(f"too few batches at {self.rate:,} records/s; lower --lines")
        return {str(self.rate): _figures(steady[0], steady[-1])}


def _figures(first: _Reading, last: _Reading) -> dict[str, Any]:
    cpu = {part: total - first.cpu[part] for part, total in sorted(last.cpu.items())}
    if len(cpu) < 4:
        raise FraudIpError(f"of the job's processes, only these were found: {', '.join(cpu)}")
    driver, total = cpu["driver_python"] + cpu["driver_jvm"], sum(cpu.values())
    batches, records = last.batches - first.batches, last.records - first.records
    return {
        "records_per_second": round(records / (last.time - first.time)),
        "batches": batches,
        "cpu_seconds": {part: round(seconds, 1) for part, seconds in cpu.items()},
        "driver_share": round(driver / total, 3),
        "driver_seconds_a_batch": round(driver / batches, 3),
        "driver_seconds_a_million": round(driver / records * 1e6, 1),
        "executor_seconds_a_million": round((total - driver) / records * 1e6, 1),
    }


def _submit_command(rig: Rig) -> list[str]:
    hdfs, yarn, metastore = rig.servers.hdfs, rig.servers.yarn, rig.servers.metastore2
    metastore.start()
    settings = rig.settings(_TOPIC) | metastore.properties | yarn.properties | _KEYS
    settings |= {"output.path": f"{hdfs.url}/{_TOPIC}", "hive.database": "driver_share"}
    for key in ("batch.max.records", "spark.driver.memory", "spark.executor.memory"):
        del settings[key]
    return [
        *("env", *(f"{name}={value}" for name, value in yarn.env.items())),
        *(sys.executable, "-m", "fraud_ip.submit", "--deploy-mode=client"),
        *(f"--list={rig.listed.path}", *runs.flags(settings)),
    ]


@contextlib.contextmanager
def _ending(job: "subprocess.Popen[str]") -> Iterator[None]:
    """Cleanly also after an error, since killing the submitter would leave its driver running."""
    try:
        yield
    finally:
        job.terminate()
        job.wait(_PATIENCE)


@contextlib.contextmanager
def _producer(rig: Rig) -> Iterator[IO[bytes]]:
    command = rig.servers.kafka.console_producer(_TOPIC)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as producer:
        assert producer.stdin
        yield producer.stdin


def _has_stored(run: runs.Run, records: int) -> bool:
    return sum(batch.records for batch in run.batches) >= records


def _await(job: "subprocess.Popen[str]", run: runs.Run, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        if job.poll() is not None or time.monotonic() > deadline:
            raise FraudIpError(f"the job ended, or did not keep up:\n{''.join(run.output[-30:])}")
        time.sleep(0.1)
