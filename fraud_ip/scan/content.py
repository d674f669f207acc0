"""One log file, read as runs of whole lines."""

import mmap
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import find
from fraud_ip.errors import FraudIpError
from fraud_ip.logs.files import holes
from fraud_ip.logs.files.log_file import Fingerprint, LogFile
from fraud_ip.logs.files.stream import DamagedLogError, LogStream

DIGEST_LENGTH = 20
BLOCK_BYTES = 16 * 2**20  # malloc gives larger ones back, and new memory is dear
_LONGEST_LINE = 256 * 2**20


@dataclass(frozen=True)
class Extent:
    """The size and the CRC of a log's first bytes."""

    size: int = 0
    crc: int = 0

    def after(self, data: bytes | memoryview) -> "Extent":
        return Extent(self.size + len(data), zlib.crc32(data, self.crc))


class Run(NamedTuple):
    """Whole lines, the extent up to their end, and the bytes taken from the stored file so far."""

    data: bytes
    extent: Extent
    progress: int


class Content(LogFile):
    def runs(self, start: Extent = Extent(), share: float = 1) -> Iterator[Run]:
        return read_runs(self.from_start(), self.name, start, share)

    def measure(self, sizes: Collection[int]) -> tuple[list[Extent], int]:
        file = self.from_start()
        reached = extents(file, sizes)
        return reached, reached[-1].size + len(file.read(1))


def head_digest(start: Fingerprint, size: int) -> str:
    return start.up_to(size)[:DIGEST_LENGTH]


def extents(file: LogStream, sizes: Collection[int], extent: Extent = Extent()) -> list[Extent]:
    """The extent at each size, as far as the content goes. The stream is at `extent`."""
    reached = []
    for end in sorted(sizes):
        while data := file.read(min(end - extent.size, 2**20)):
            extent = extent.after(data)
        reached.append(extent)
    return reached


def read_runs(
    file: LogStream, name: str, start: Extent = Extent(), share: float = 1
) -> Iterator[Run]:
    """The lines after `start`, without holes. A last line without a newline counts.

    A run has about that `share` of a block.
    """
    extent = start
    file.skip(max(start.size - 1, 0))
    if start.size and file.read(1) != b"\n":  # the rest of a line that was already counted
        _, extent = _finish_line(file, name, b"", extent)
    buffer = mmap.mmap(-1, int(share * BLOCK_BYTES))  # a small file touches little of it
    view = memoryview(buffer)
    while size := file.fill(view):
        whole = view[: buffer.rfind(b"\n", 0, size) + 1]
        line, extent = bytes(view[len(whole) : size]), extent.after(whole)
        if line:
            try:
                line, end = _finish_line(file, name, line, extent.after(line))
            except DamagedLogError:  # the next read raises it again; a cut line is not stored
                line = b""
            extent = end if line else extent
        if data := b"".join((whole, line)):
            yield Run(holes.removed(data), extent, file.raw_bytes_read)


def _finish_line(file: LogStream, name: str, line: bytes, extent: Extent) -> tuple[bytes, Extent]:
    while not line.endswith(b"\n") and (more := file.readline(_LONGEST_LINE // 16)):
        line, extent = holes.shrunk(line + more), extent.after(more)
        if len(line) > _LONGEST_LINE:
            raise FraudIpError(f"{name} has a line of over {_LONGEST_LINE >> 20} MiB; is it a log?")
    return holes.removed(line), extent


def count_lines(data: bytes) -> int:
    newlines = np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    return int(newlines) + (not data.endswith(b"\n"))


def split_lines(data: bytes) -> pa.BinaryArray:
    """The lines without their endings."""
    data = data.replace(b"\r\n", b"\n") if b"\r" in data else data
    if not data.endswith(b"\n"):
        data = data.removesuffix(b"\r") + b"\n"
    ends = find(np.frombuffer(data, np.uint8), ord("\n")) + 1
    offsets = np.concatenate([[0], ends]).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pc.binary_slice(pa.Array.from_buffers(pa.binary(), len(ends), buffers), 0, -1)
