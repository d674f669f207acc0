"""Runs the command that tells a server of a new file. The file never waits for it."""

import contextlib
import math
import os
import signal
import subprocess
import time

from fraud_ip.base.ongoing_warning import OngoingWarning
from fraud_ip.enforce.export.live import RETRY_SECONDS

_COMMAND_SECONDS, _POLL_SECONDS, _PARTING_SECONDS = 60, 0.05, 3


class Reloader:
    """`interval` is the least time from one run's start to the next one's."""

    def __init__(self, command: str | None, interval: float) -> None:
        self._command, self._interval = command, interval
        self._running: subprocess.Popen[bytes] | None = None
        self._started = self._earliest = -math.inf
        self.is_due, self.failure = False, OngoingWarning()

    def step(self) -> float | None:
        """The seconds until it has more to do, if it has."""
        now = time.monotonic()
        if self._running:
            self._reap(self._running, now - self._started > _COMMAND_SECONDS)
        if self._command and self.is_due and not self._running and now >= self._earliest:
            self.is_due, self._started, self._earliest = False, now, now + self._interval
            self._running = subprocess.Popen(
                self._command, shell=True, stdin=subprocess.DEVNULL, start_new_session=True
            )
        if self._running:
            return max(_POLL_SECONDS, min((now - self._started) / 4, 1))
        return max(self._earliest - now, _POLL_SECONDS) if self._command and self.is_due else None

    def finish(self) -> None:
        """Give the run in hand a moment to end."""
        if self._running:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._running.wait(_PARTING_SECONDS)
            self._reap(self._running, is_late=True)

    def _reap(self, process: "subprocess.Popen[bytes]", is_late: bool) -> None:
        if (code := process.poll()) is None and not is_late:
            return
        if code is None:
            with contextlib.suppress(OSError):  # it has just ended, or is root's
                os.killpg(process.pid, signal.SIGKILL)
        self._running = None
        if code == 0:
            self.failure.set(None)
        else:
            how = "did not end in time" if code is None else f"ended with exit code {code}"
            self.failure.set(f"the reload command {how}; it is tried again")
            self.is_due = True
            self._earliest = max(self._earliest, time.monotonic() + RETRY_SECONDS)
