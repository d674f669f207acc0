"""A log that arrives through a pipe."""

import io
import os
import select

from .stopping import Stop


class StoppedError(Exception):
    """The producer was told to stop while it waited for input."""


class Pipe:
    """Reads what has arrived, and gives up waiting when the producer is told to stop."""

    def __init__(self, file: io.FileIO, stop: Stop) -> None:
        self._descriptor = file.fileno()
        self._stop = stop

    def read(self, size: int, /) -> bytes:
        while not self._stop.requested:
            if select.select([self._descriptor], [], [], 0.1)[0]:
                return os.read(self._descriptor, size)
        raise StoppedError

    def seekable(self) -> bool:
        return False

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        raise io.UnsupportedOperation("seek")
