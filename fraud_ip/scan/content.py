"""One log file, read as runs of whole lines."""

import mmap
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import find
from fraud_ip.errors import FraudIpError
from fraud_ip.logs.files import holes
from fraud_ip.logs.files.log_file import LogFile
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


class Content(LogFile):
    def head_digest(self, size: int) -> str:
        return self.start.up_to(size)[:DIGEST_LENGTH]

    def runs(
        self, start: Extent = Extent(), share: float = 1
    ) -> Iterator[tuple[bytes, Extent, int]]:
        """The lines after `start`, without holes. A last line without a newline counts.

        With each run come the extent up to its end, and the bytes taken from the stored file. A run
        has about that `share` of a block.
        """
        file, extent = self.from_start(), start
        file.skip(max(start.size - 1, 0))
        if start.size and file.read(1) != b"\n":  # the rest of a line that was already counted
            _, extent = self._finish_line(file, b"", extent)
        buffer = mmap.mmap(-1, int(share * BLOCK_BYTES))  # a small file touches little of it
        view = memoryview(buffer)
        while size := file.fill(view):
            whole = view[: buffer.rfind(b"\n", 0, size) + 1]
            line, extent = bytes(view[len(whole) : size]), extent.after(whole)
            if line:
                try:
                    line, end = self._finish_line(file, line, extent.after(line))
                except DamagedLogError:  # the next read raises it again; a cut line is not stored
                    line = b""
                extent = end if line else extent
            if data := b"".join((whole, line)):
                yield holes.removed(data), extent, file.raw_bytes_read

    def _finish_line(self, file: LogStream, line: bytes, extent: Extent) -> tuple[bytes, Extent]:
        while not line.endswith(b"\n") and (more := file.readline(_LONGEST_LINE // 16)):
            line, extent = holes.shrunk(line + more), extent.after(more)
            if len(line) > _LONGEST_LINE:
                raise FraudIpError(
                    f"{self.name} has a line of over {_LONGEST_LINE >> 20} MiB; is it a log?"
                )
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
