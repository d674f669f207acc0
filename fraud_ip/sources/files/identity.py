"""A log is known by its content, and not by its name or inode.

So it is still known after a rename, a copy or compression, and a new file under an old name is not
mistaken for it. `scan` and the producer both store the digests made here, cut to their own lengths.
"""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from fraud_ip.sources.files.content import holes
from fraud_ip.sources.files.content.stream import LogStream
from fraud_ip.sources.files.content.view import FileView

HEAD_BYTES = 4096
_File = TypeVar("_File", bound="LogFile")


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@dataclass(frozen=True)
class Fingerprint:
    """The size of a log's leading hole, which is no part of its content, and its first bytes."""

    hole: int
    head: bytes

    def up_to(self, size: int) -> str:
        """The digest of the log as it was when it had so many bytes."""
        return digest(holes.label(self.hole) + self.head[:size])

    def up_to_each(self, sizes: Iterable[int]) -> Iterator[str]:
        """The same for many sizes, in one pass."""
        hashed, start = hashlib.sha256(holes.label(self.hole)), 0
        for end in sorted(sizes):
            hashed.update(self.head[start:end])
            yield hashed.hexdigest()
            start = end

    def first_line(self) -> str:
        return self.up_to(len(self.head.partition(b"\n")[0].removesuffix(b"\r")))


class LogFile:
    """A file's content, which can be read many times, but by one stream at a time."""

    def __init__(self, view: FileView, name: str, *, keep_hole: bool = False) -> None:
        self.name, self._view, self._keep_hole = name, view, keep_hole
        stream = self.from_start()
        self.start = Fingerprint(stream.hole, stream.read(HEAD_BYTES))

    def from_start(self) -> LogStream:
        self._view.seek(0)
        return LogStream(self._view, self.name, keep_hole=self._keep_hole)

    def with_hole(self: _File) -> _File:
        """The same file as release 0.1.0 saw it, with its leading hole counted as content."""
        return type(self)(self._view, self.name, keep_hole=True)
