"""Ranges of a stored file, and how a Python worker reads them from the chunks that Spark sends."""

import io
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fraud_ip.errors import FraudIpError
from fraud_ip.infra.runners.byte_ranges import Chunks, NumberedChunks
from fraud_ip.sources.files.content.stream import LogStream


def changed(url: str) -> FraudIpError:
    return FraudIpError(f"{url} was moved or replaced during the scan; scan it again")


class FilePiece(NamedTuple):
    """One that starts after 0 is plain text, from the start of a line."""

    url: str
    start: int
    stop: int
    #: For how many seconds the file had not changed.
    quiet: float = 0
    keeps_hole: bool = False

    def open(self, stored: "StoredBytes") -> LogStream:
        return LogStream(stored, self.url, keep_hole=self.keeps_hole, is_middle=self.start > 0)


class StoredBytes:
    """A piece's bytes, which can be read once."""

    def __init__(self, piece: FilePiece, chunks: Chunks) -> None:
        self._url, self._left = piece.url, piece.stop - piece.start
        self._chunks, self._held = chunks, memoryview(b"")

    def read(self, size: int, /) -> bytes:
        if self._left and not self._held:
            if not (chunk := next(self._chunks, None)):
                raise changed(self._url)
            self._held, self._left = memoryview(chunk), self._left - len(chunk)
        data, self._held = self._held[:size], self._held[size:]
        return bytes(data)

    def seekable(self) -> bool:
        return False

    def seek(self, offset: int, whence: int = 0, /) -> int:
        raise io.UnsupportedOperation


#: The pieces of one task, each with its number among those of all tasks.
Opened = Iterator[tuple[int, StoredBytes]]


def opened(pieces: Sequence[FilePiece], numbered: NumberedChunks) -> Opened:
    return ((number, StoredBytes(pieces[number], chunks)) for number, chunks in numbered)
