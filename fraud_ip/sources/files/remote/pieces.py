"""Ranges of a stored file, and how a Python worker reads them from the chunks that Spark sends."""

import io
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from fraud_ip.errors import FraudIpError
from fraud_ip.sources.files.content.stream import LogStream


def changed(url: str) -> FraudIpError:
    return FraudIpError(f"{url} was moved or replaced during the scan; scan it again")


class Piece(NamedTuple):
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

    def __init__(self, url: str, chunks: Iterator[pa.Buffer | None]) -> None:
        self._url, self._chunks, self._held = url, chunks, memoryview(b"")

    def read(self, size: int, /) -> bytes:
        if not self._held:
            if (chunk := next(self._chunks, b"")) is None:
                raise changed(self._url)
            self._held = memoryview(chunk)
        data, self._held = self._held[:size], self._held[size:]
        return bytes(data)

    def seekable(self) -> bool:
        return False

    def seek(self, offset: int, whence: int = 0, /) -> int:
        raise io.UnsupportedOperation


def numbered_chunks(
    batches: Iterator[pa.RecordBatch],
) -> Iterator[tuple[int, Iterator[pa.Buffer | None]]]:
    """The chunks of each range. What is left unread is passed over, as the JVM requires."""
    rows = (row for batch in batches for row in zip(batch["number"], batch["data"], strict=True))
    for number, own in itertools.groupby(rows, lambda row: row[0].as_py()):
        yield number, (data.as_buffer() if data.is_valid else None for _, data in own)
