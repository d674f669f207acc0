"""Lets DuckDB read ranges of a bucket's files. Its own extension for S3 is not in its wheel."""

import functools
import io
from datetime import datetime, timezone
from typing import Any

from fsspec import AbstractFileSystem

from fraud_ip.infra.storage.s3 import S3Storage

#: One request has a small file whole, and a larger one's footer.
_END_BYTES, _ENDS_KEPT = 256 * 2**10, 256


class BucketFiles(AbstractFileSystem):
    """For a table's files, which never change, as `bucket://` and their paths in the storage."""

    protocol, cachable = "bucket", False

    def __init__(self, storage: S3Storage) -> None:
        super().__init__()
        self._storage = storage
        self._end = functools.lru_cache(_ENDS_KEPT)(lambda p: storage.read_end(p, _END_BYTES))

    def glob(self, path: str, **_: Any) -> list[str]:
        return [self._strip_protocol(path)]

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return {"name": path, "type": "file", "size": self._end(self._strip_protocol(path))[1]}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, timezone.utc)

    def _open(self, path: str, *_: Any, **__: Any) -> "_File":
        return _File(self._storage, path, *self._end(path))


class _File(io.RawIOBase):
    def __init__(self, storage: S3Storage, path: str, end: bytes, size: int) -> None:
        self._storage, self._path, self._end, self.size, self._at = storage, path, end, size, 0

    def tell(self) -> int:
        return self._at

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._at = offset + (0, self._at, self.size)[whence]
        return self._at

    def read(self, size: int = -1, /) -> bytes:
        start, held = self._at, self.size - len(self._end)
        self._at = self.size if size < 0 else min(start + size, self.size)
        if start >= held or self._at <= start:
            return self._end[start - held : self._at - held]
        return self._storage.read_range(self._path, start, self._at)
