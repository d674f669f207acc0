"""Opens a user's log as a stream of bytes, however it was saved.

It is unpacked, UTF-16 and UTF-32 become UTF-8, and a byte order mark or a leading hole is dropped.
All are recognised by content, never by name. Other bytes pass unchanged, valid UTF-8 or not.

For everything that reads the stream, a line ends at LF, a CR before it is part of the ending, and
a blank line is a record.
"""

import codecs
import contextlib
import functools
import io
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol

from fraud_ip.base import compression, text
from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.sources.files.content import holes

_CHUNK = 256 * 1024
_SIGNATURE = 16  # bytes that tell the formats apart
# Only the start of the first line shows the encoding, since a visitor writes what follows.
_FIRST_LINE = re.compile(rb".{0,4}[^\n]{0,12}", re.DOTALL)
_encoding_of = functools.lru_cache(1024)(text.encoding_of)  # a follower asks at every look
_JSON_ARRAY = re.compile(rb'\s*\[(\s*\{\r?\n|\{"[^\n]*\}, ?\{")')
_REFUSED = {
    "a zip archive": re.compile(rb"PK(\x03\x04|\x05\x06)"),
    "compressed with lz4": re.compile(rb"\x04\x22\x4d\x18"),
    "compressed with compress (.Z)": re.compile(rb"\x1f\x9d"),
    "a 7z archive": re.compile(rb"7z\xbc\xaf\x27\x1c"),
    "a tar archive": re.compile(rb"[^\n]{99}\x00.{157}ustar(\x0000|  \x00)", re.DOTALL),
}


class DamagedLogError(FraudIpError):
    """A log is cut short or corrupt. All that came before the damage was delivered."""


class RawBytes(Protocol):
    """Unbuffered bytes: `read` returns what is at hand, and nothing only at the end."""

    def read(self, size: int, /) -> bytes: ...
    def seekable(self) -> bool: ...
    def seek(self, offset: int, whence: int = 0, /) -> int: ...


class _Chunks(io.RawIOBase):
    """A raw stream over a function that gives the next chunk. Its error is raised each time."""

    def __init__(self, fetch: Callable[[], bytes]) -> None:
        self._fetch = fetch
        self._error: FraudIpError | None = None
        self.held = memoryview(b"")
        self.delivered = 0

    def readable(self) -> bool:
        return True

    def head(self) -> bytes:
        """The first bytes, left unread. It does not wait for more than a short first line."""
        head = bytes(self.held)
        while len(head) < _SIGNATURE and b"\n" not in head and (more := self._next()):
            head += more
        self.held = memoryview(head)
        return head

    def first_bytes(self, size: int) -> bytes:
        """So many bytes, or all before the end or any damage, left unread."""
        head = bytes(self.held)
        with contextlib.suppress(DamagedLogError):  # the read that gets there raises it again
            while len(head) < size and (more := self._next()):
                head += more
        self.held = memoryview(head)
        return head[:size]

    def drop_nuls(self, leap: Callable[[], int]) -> int:
        """Drop leading NULs, and count them. `leap` passes over some without reading them."""
        count, chunk = 0, bytes(self.held)
        while chunk and (nuls := holes.leading(chunk)) == len(chunk):
            count += nuls + leap()
            chunk = self._next()
        rest = chunk.lstrip(b"\0")
        self.held = memoryview(rest)
        return count + len(chunk) - len(rest)

    def readinto(self, buffer: Any) -> int:
        self.held = self.held or memoryview(self._next())
        size = min(len(buffer), len(self.held))
        buffer[:size], self.held = self.held[:size], self.held[size:]
        self.delivered += size
        return size

    def _next(self) -> bytes:
        if self._error:
            raise self._error
        try:
            return self._fetch()
        except FraudIpError as error:
            self._error = error
            raise


class LogStream(io.BufferedReader):
    """A log's content. Read until b"": a short `read` may be followed by DamagedLogError.

    A source that `is_middle` starts within a plain log, so its first bytes say nothing of its form.
    """

    def __init__(
        self, source: RawBytes, name: str, *, keep_hole: bool = False, is_middle: bool = False
    ) -> None:
        #: The NULs that were dropped before the content.
        self.hole = 0
        #: Bytes taken from the file itself so far, to compare with its size.
        self.raw_bytes_read = 0
        self.is_packed = False
        self._source, self._name = source, name
        self._stored = self._content = _Chunks(self._fetch)
        if not is_middle:
            unpacked = _without_packing(self._stored, name)
            self.is_packed = unpacked is not self._stored
            if not keep_hole:
                self._drop_hole(unpacked)
            self._content = _decoded(unpacked, name)
        super().__init__(self._content)

    @property
    def is_plain(self) -> bool:
        """Whether the content is stored as it is, but for a leading hole or mark."""
        return self._content is self._stored

    @property
    def content_bytes_read(self) -> int:
        """Once it has been read to its end without skipping, that is the content's size."""
        return self._content.delivered

    def first_bytes(self, size: int) -> bytes:
        """Call it before any read, which will then start with them."""
        return self._content.first_bytes(size)

    def read(self, size: int | None = -1, /) -> bytes:
        if size is None or size < 0:
            return super().read()
        parts: list[bytes] = []
        try:
            while size and (part := self.read1(min(size, _CHUNK))):
                parts.append(part)
                size -= len(part)
        except DamagedLogError:
            if not parts:
                raise
        return b"".join(parts)

    def fill(self, buffer: memoryview) -> int:
        """`read`, into memory that is used again: new memory costs more than the copying."""
        size = 0
        try:
            while size < len(buffer) and (more := self.readinto1(buffer[size:])):
                size += more
        except DamagedLogError:
            if not size:
                raise
        return size

    def skip(self, size: int) -> None:
        """Pass over bytes of content, or all that is left. A plain file does it by seeking."""
        can_seek = self.is_plain and self._source.seekable()
        while size and (part := self.read1(min(size, _CHUNK))):
            size -= len(part)
            if size and can_seek and not self._stored.held:
                self._source.seek(size, io.SEEK_CUR)
                self.raw_bytes_read += size
                return

    def bytes_before(self, end: int, most: int) -> bytes:
        """The last ones up to an offset, fewer if the log ends sooner. The stream must be new."""
        self.skip(max(end - most, 0))
        return self.read(min(end, most))

    def _drop_hole(self, stream: _Chunks) -> None:
        if _encoding(stream) == "utf-32":  # its mark may start with NULs
            return
        can_leap = stream is self._stored and self._source.seekable()
        self.hole = stream.drop_nuls(self._leap if can_leap else lambda: 0)
        if self.hole % 2 and _encoding(stream) == "utf-16-le":
            self.hole -= 1  # the last NUL is half of a big-endian character
            stream.held = memoryview(b"\0" + stream.head())

    def _leap(self) -> int:
        """Pass over the unallocated blocks of a sparse file, and tell their size."""
        here = self._source.seek(0, io.SEEK_CUR)
        try:
            size = self._source.seek(here, os.SEEK_DATA) - here
        except OSError:  # no data follows, or the file system cannot tell
            return 0
        self.raw_bytes_read += size
        return size

    def _fetch(self) -> bytes:
        try:
            chunk = self._source.read(_CHUNK)
        except OSError as error:
            raise FraudIpError(f"cannot read {self._name}: {error.strerror}") from None
        self.raw_bytes_read += len(chunk)
        return chunk


def open_file(path: str | Path) -> io.FileIO:
    """A log's stored bytes, or UsageError if it is missing, a folder or not ours to read."""
    try:
        return io.FileIO(path)
    except IsADirectoryError:
        raise UsageError(f"{path} is a folder; name the log files in it") from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


@contextlib.contextmanager
def open_log(path: str | Path, *, keep_hole: bool = False) -> Iterator[LogStream]:
    """A log's content. A format that cannot be read is a UsageError that names it."""
    with open_file(path) as file, LogStream(file, str(path), keep_hole=keep_hole) as reader:
        yield reader


def _without_packing(stream: _Chunks, name: str) -> _Chunks:
    for _ in range(compression.MOST_LAYERS):
        if packing := compression.format_of(stream.head()):
            stream = _unpacked(stream, packing, name)
    head = stream.head()
    kind = next((kind for kind, signature in _REFUSED.items() if signature.match(head)), None)
    if kind or compression.format_of(head):
        raise UsageError(
            f"{name} is {kind or 'packed many times'}; unpack it first (gzip, bzip2, xz and zstd"
            " are read as is)"
        )
    return stream


def _encoding(stream: _Chunks) -> str:
    return str(_encoding_of(_FIRST_LINE.findall(stream.head()[:_SIGNATURE])[0]))


def _decoded(stream: _Chunks, name: str) -> _Chunks:
    head = stream.head()
    if head.startswith(codecs.BOM_UTF8):
        stream.held = stream.held[len(codecs.BOM_UTF8) :]
    elif (encoding := _encoding(stream)).startswith(("utf-16", "utf-32")):
        stream = _transcoded(stream, encoding)
        head = stream.head()
    if _JSON_ARRAY.match(head):
        raise UsageError(f"{name} is a JSON array; give each object a line, with jq -c '.[]'")
    if b"\n" not in head and sum(b" " in line for line in head.split(b"\r")) > 2:
        raise UsageError(f"{name} ends its lines with CR alone; convert it with tr '\\r' '\\n'")
    return stream


def _unpacked(stream: _Chunks, packing: str, name: str) -> _Chunks:
    pieces = compression.unpack(io.BufferedReader(stream, _CHUNK), packing, _CHUNK)

    def fetch() -> bytes:
        try:
            return next(pieces, b"")
        except EOFError:
            raise DamagedLogError(
                f"{name} is truncated: its compressed data ends early; copy it again, or wait"
                " until it is written"
            ) from None
        except OSError as error:
            raise DamagedLogError(f"{name} is corrupt ({error}); copy it again") from None

    return _Chunks(fetch)


def _transcoded(stream: _Chunks, encoding: str) -> _Chunks:
    chunks = iter(lambda: stream.read(_CHUNK), b"")
    decoded = codecs.iterdecode(chunks, encoding, "replace")
    return _Chunks(lambda: next(decoded, "").encode())
