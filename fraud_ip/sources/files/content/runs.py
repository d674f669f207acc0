"""One log file, read as runs of whole lines."""

import math
import mmap
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import find
from fraud_ip.errors import FraudIpError
from fraud_ip.sources.files.content import holes
from fraud_ip.sources.files.content.last_line import CONTEXT_BYTES, Ending, ending_of, quiet_seconds
from fraud_ip.sources.files.content.stream import DamagedLogError, LogStream
from fraud_ip.sources.files.identity import Extent, LogFile

BLOCK_BYTES = 16 * 2**20  # malloc gives larger ones back, and new memory is slow
_LONGEST_LINE = 256 * 2**20
_LONGEST_COMPLETED = 2**20


class LineRun(NamedTuple):
    """Whole lines, the extent up to their end, and the bytes taken from the stored file so far."""

    data: bytes
    extent: Extent
    progress: int
    #: It is the last line of a finished file, and may have been cut short.
    is_cut: bool = False


class Completed(NamedTuple):
    """A line that was stored without its end, as it is now."""

    data: bytes
    #: False if rules have counted its start, or if it may still be cut short.
    is_evidence: bool


class Content(LogFile):
    #: For a follower, which knows better than a file's name and age whether it has ended.
    has_ended: bool | None = None

    @property
    def modified(self) -> float:
        return self._view.modified

    @property
    def stored_size(self) -> int:
        return self._view.size

    def runs(
        self,
        start: Extent = Extent(),
        share: float = 1,
        leave: Callable[[Ending], None] = lambda ending: None,
    ) -> Iterator[LineRun]:
        return read_runs(self.from_start(), self.name, self._quiet, start, share, leave)

    def completed(self, size: int) -> Completed | None:
        if (mark := self.bookmark) and mark.extent.size == size and mark.tail.endswith(b"\n"):
            return None
        return completed_line(self.from_start(), self.name, self._quiet, size)

    @property
    def _quiet(self) -> float:
        if self.has_ended is None:
            return quiet_seconds(self.name, self.modified)
        return math.inf if self.has_ended else 0


def read_runs(
    file: LogStream,
    name: str,
    quiet: float,
    start: Extent = Extent(),
    share: float = 1,
    leave: Callable[[Ending], None] = lambda ending: None,
) -> Iterator[LineRun]:
    """The lines after `start`, without holes. A run has about that `share` of a block.

    A last line without a newline is read if the file has been `quiet` for long enough. If not,
    `leave` hears of it. One that may be cut short is a run of its own.
    """
    above, extent = file.bytes_before(start.size, CONTEXT_BYTES), start
    if above and not above.endswith(b"\n"):  # see `completed_line`
        rest, extent = _finish_line(file, name, b"", extent)
        above += rest
    buffer = mmap.mmap(-1, int(share * BLOCK_BYTES))  # a small file touches little of it
    view = memoryview(buffer)
    while size := file.fill(view):
        whole = view[: buffer.rfind(b"\n", 0, size) + 1]
        line, extent, last = bytes(view[len(whole) : size]), extent.after(whole), b""
        if line:
            try:
                line, end = _finish_line(file, name, line, extent.after(line))
            except DamagedLogError:  # the next read raises it again; a cut line is not stored
                line = b""
            if line.endswith(b"\n"):
                extent = end
            else:
                line, last = b"", line
        data = b"".join((whole, line))
        above = (above + data[-CONTEXT_BYTES:])[-CONTEXT_BYTES:]
        if last and not _is_due(ending := ending_of(last, above), file, quiet):
            leave(ending)
            last = b""
        elif last and ending.is_evidence:
            data, extent, last = data + last, end, b""
        if data:
            yield LineRun(holes.removed(data), extent, file.raw_bytes_read)
        if last:
            yield LineRun(last, end, file.raw_bytes_read, is_cut=True)


def completed_line(file: LogStream, name: str, quiet: float, size: int) -> Completed | None:
    """The line in which the first `size` bytes end, if it has grown and is due to be read."""
    above, _, start = file.bytes_before(size, _LONGEST_COMPLETED).rpartition(b"\n")
    if not (start := holes.removed(start)):
        return None
    line, above = _finish_line(file, name, start, Extent())[0], above[-CONTEXT_BYTES:]
    ending = Ending.WHOLE if line.endswith(b"\n") else ending_of(line, above)
    text = line.rstrip(b"\r\n")
    if text == start.rstrip(b"\r") or not _is_due(ending, file, quiet):
        return None
    return Completed(text, ending.is_evidence and not ending_of(start, above).is_evidence)


def _is_due(ending: Ending, file: LogStream, quiet: float) -> bool:
    return file.is_packed or quiet >= ending.patience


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
