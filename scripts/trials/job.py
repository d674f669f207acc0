"""`fraud-ip stream` as a child process, watched through its log and the process table."""

import contextlib
import re
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import psutil
from servers.process import Process

from fraud_ip.demo.broker import LIGHT_JVM, tail
from fraud_ip.errors import FraudIpError

_PATIENCE = 300
#: A scan that begins just as the job is killed becomes the writer, for as long as it takes.
_TURNED_AWAY = "another writer, fraud-ip scan"


class Job:
    """Its runs advance the thresholds on the executors and on the driver by turns."""

    def __init__(
        self, folder: Path, settings: Mapping[str, str], env: Mapping[str, str], java: Sequence[str]
    ) -> None:
        """`java` has options for the job's JVM, which other commands must not share."""
        self._folder, self._env, self._java = folder, env, (*LIGHT_JVM, *java)
        self.flags = [f"--set={key}={value}" for key, value in settings.items()]
        #: Oldest first, each with a log of its own.
        self.runs: list[Process] = []

    @property
    def process(self) -> Process:
        return self.runs[-1]

    def start(self, *java: str) -> None:
        """Start a new run, whatever has become of the last."""
        options = " ".join((*self._java, *java))
        flags = [*self.flags, f"--set=spark.driver.extraJavaOptions={options}"]
        if len(self.runs) % 2 == 0:
            flags.append("--set=thresholds.driver.rows=1")
        self.runs.append(Process(f"job-{len(self.runs) + 1}", self._folder))
        self.process.start([sys.executable, "-m", "fraud_ip", "stream", *flags], self._env)

    def durations(self) -> list[float]:
        """The seconds that each batch of this run took."""
        found = re.findall(r"batch \d+: .* duration=([\d.]+)s", self.process.output())
        return [float(seconds) for seconds in found]

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        """Raises if the job ends first, or takes too long."""
        deadline = time.monotonic() + _PATIENCE
        while True:
            has_ended = self.process.pid is None
            if condition():
                return
            if has_ended and _TURNED_AWAY in self.process.output():
                self.start()
            elif has_ended or time.monotonic() > deadline:
                how = "ended" if has_ended else "stalled"
                raise FraudIpError(f"the job {how} before {what}:\n{tail(self.process.output())}")
            time.sleep(0.2)

    def wait_for_reading(self) -> None:
        self.wait_until(lambda: "INFO reading" in self.process.output(), "reading")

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
