"""The pause of a thread that polls, which news can cut short."""

import threading


class Pacer:
    """`seconds` is the usual pause, and the longest for which a stop goes unnoticed."""

    def __init__(self, stop: threading.Event, seconds: float) -> None:
        self.stop, self._seconds, self._news = stop, seconds, threading.Event()

    def wake(self) -> None:
        self._news.set()

    def wait(self, seconds: float | None = None) -> bool:
        """Whether it is time to stop."""
        left = seconds or self._seconds
        while left > 0 and not self.stop.is_set() and not self._news.wait(min(left, self._seconds)):
            left -= self._seconds
        self._news.clear()
        return self.stop.is_set()
