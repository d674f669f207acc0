"""`fraud-ip stream` as a child process, watched through its log and the process table."""

import contextlib
import re
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import psutil
from servers.process import Process

from fraud_ip.demo.broker import tail
from fraud_ip.errors import FraudIpError

_PATIENCE = 300


class Job:
    def __init__(self, folder: Path, settings: Mapping[str, str], env: Mapping[str, str]) -> None:
        self._flags = [f"--set={key}={value}" for key, value in settings.items()]
        self._env = env
        self.process = Process("job", folder)

    def command(self, *words: str) -> list[str]:
        """A `fraud-ip` command line with the job's settings."""
        return [sys.executable, "-m", "fraud_ip", *words, *self._flags]

    def start(self) -> None:
        self.process.start(self.command("stream"), self._env)

    def durations(self) -> list[float]:
        """The seconds that each batch of this run took."""
        found = re.findall(r"batch \d+: .* duration=([\d.]+)s", self.process.output())
        return [float(seconds) for seconds in found]

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        """Raises if the job ends first, or takes too long."""
        deadline = time.monotonic() + _PATIENCE
        while not condition():
            if self.process.pid is None or time.monotonic() > deadline:
                how = "ended" if self.process.pid is None else "stalled"
                raise FraudIpError(f"the job {how} before {what}:\n{tail(self.process.output())}")
            time.sleep(0.2)

    def wait_for_batches(self, more: int) -> None:
        wanted = len(self.durations()) + more
        self.wait_until(lambda: len(self.durations()) >= wanted, "its next batch")

    def driver(self) -> list[psutil.Process]:
        pid = self.process.pid
        return [psutil.Process(pid)] if pid else []

    def jvm(self) -> list[psutil.Process]:
        return self._descendants("org.apache.spark.deploy.SparkSubmit")

    def workers(self) -> list[psutil.Process]:
        """The Python workers, and the daemon that forks them."""
        return self._descendants("pyspark.daemon")

    def _descendants(self, argument: str) -> list[psutil.Process]:
        found = []
        for driver in self.driver():
            for process in driver.children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    if argument in process.cmdline():
                        found.append(process)
        return found
