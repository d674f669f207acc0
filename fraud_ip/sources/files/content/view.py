"""The stored bytes of a log that may be truncated under its reader."""

import io
import os
import sys

from fraud_ip.sources.files.content import holes

_SAMPLE = 4096


class RewrittenError(Exception):
    """The file was truncated while it was being read."""


class FileView:
    """Reads an open file from its start, as it was: never past its size, never newer content.

    After a copy-truncate, the same offset holds other lines or a hole. So each read is followed by
    a check that the file still starts as it did, and still has the first text that was read.
    """

    def __init__(self, file: io.FileIO, most_bytes: int = sys.maxsize) -> None:
        self._descriptor = file.fileno()
        found = os.fstat(self._descriptor)
        self.size, self.modified = min(found.st_size, most_bytes), found.st_mtime
        head = os.pread(self._descriptor, _SAMPLE, 0)
        self._samples = [(0, head)]
        self._has_text = not head.startswith(b"\0")
        self._offset = 0

    def read(self, size: int, /) -> bytes:
        wanted = max(min(size, self.size - self._offset), 0)
        data = os.pread(self._descriptor, wanted, self._offset)
        if not self._has_text and (start := holes.leading(data)) < len(data):
            self._samples.append((self._offset + start, data[start : start + _SAMPLE]))
            self._has_text = True
        if (wanted and not data) or not self._is_unchanged():
            raise RewrittenError
        self._offset += len(data)
        return data

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        if whence == os.SEEK_DATA:
            self._offset = os.lseek(self._descriptor, offset, whence)
        else:
            self._offset = offset + (0, self._offset, self.size)[whence]
        return self._offset

    def _is_unchanged(self) -> bool:
        return all(os.pread(self._descriptor, len(was), at) == was for at, was in self._samples)
