"""A child process that can be found again, and that never outlives its parent by accident.

`<name>.log` takes its output. `<name>.pid` holds its pid and start time: a pid alone may by now
belong to a stranger.
"""

import json
import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from fraud_ip.demo.broker import TETHER


class Process:
    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.log = folder / f"{name}.log"
        self._record = folder / f"{name}.pid"
        self._child: subprocess.Popen[bytes] | None = None
        self._log_start = 0

    def start(self, command: Sequence[str], env: Mapping[str, str]) -> None:
        self._release()
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self._child = subprocess.Popen(
                ["/bin/sh", "-c", TETHER, self.name, *command],
                cwd=self.log.parent,
                env={**os.environ, **env},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C is for the parent, which stops things in order.
            )
        started = _start_time(psutil.Process(self._child.pid))
        self._record.write_text(json.dumps({"pid": self._child.pid, "started": started}))

    def detach(self) -> None:
        """Let the process outlive this one."""
        if self._child and self._child.stdin and not self._child.stdin.closed:
            with suppress(BrokenPipeError), self._child.stdin as tether:
                tether.write(b"\n")

    @property
    def pid(self) -> int | None:
        """None unless it is running."""
        process = self._find()
        return process.pid if process else None

    def stop(self, grace: float) -> None:
        """SIGTERM, then after `grace` seconds SIGKILL."""
        self._end(grace)

    def kill(self) -> None:
        self._end(0)

    def output(self) -> str:
        """What it has printed since its last start."""
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def _end(self, grace: float) -> None:
        if process := self._find():
            family = [process]
            with suppress(psutil.NoSuchProcess):
                family += process.children(recursive=True)
                if grace:
                    process.terminate()
                    _wait(process, grace)
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            for member in family:
                _wait(member, 10)
        self._release()
        self._record.unlink(missing_ok=True)

    def _release(self) -> None:
        if self._child and self._child.stdin:
            self._child.stdin.close()
            self._child.wait()
        self._child = None

    def _find(self) -> psutil.Process | None:
        try:
            record = json.loads(self._record.read_text())
            process = psutil.Process(record["pid"])
            same = abs(_start_time(process) - record["started"]) < 0.005
        except (FileNotFoundError, ValueError, psutil.Error):
            return None
        return process if same and _alive(process) else None


def _start_time(process: psutil.Process) -> float:
    # Linux counts from the boot, whose date moves whenever the clock is set.
    return process.create_time() - (psutil.boot_time() if psutil.LINUX else 0)


def _alive(process: psutil.Process) -> bool:
    """A killed JVM shows as a zombie while its other threads still hold its ports and locks."""
    try:
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.NoSuchProcess:
        return False


def _wait(process: psutil.Process, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while _alive(process) and time.monotonic() < deadline:
        time.sleep(0.02)
