"""When to try again after a transient error, and when it has become a lasting one."""

import time
from collections.abc import Callable

_LONGEST_PAUSE = 15.0


class Backoff:
    def __init__(self, patience: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._patience = patience
        self._clock = clock
        self.reset()

    def reset(self) -> None:
        """Work has succeeded, so the next fault is a new one."""
        self._since: float | None = None
        self._pause = 0.5

    def pause(self) -> float | None:
        """Seconds to wait after a failure, or None once failures have gone on for too long."""
        now = self._clock()
        self._since = now if self._since is None else self._since
        left = self._since + self._patience - now
        self._pause = min(self._pause * 2, _LONGEST_PAUSE)
        return min(self._pause, left) if left > 0 else None
