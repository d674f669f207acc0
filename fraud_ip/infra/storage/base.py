"""The few file operations that the product needs, with the same meaning on every file system."""

import errno
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from fraud_ip.base.retry import retrying

#: Makes a folder and puts a file there, again if it was removed in between for being empty.
despite_removal = retrying(FileNotFoundError, tries=8)
#: A bucket charges for each listing and put, so what is done all day is done only so often there.
BUCKET_PAUSE_SECONDS = 5


@dataclass(frozen=True)
class Entry:
    """A file or folder. `modified` is in seconds since the epoch."""

    name: str
    is_dir: bool
    size: int
    modified: float
    #: In a bucket, a file's ETag.
    version: str = ""


Entries = list[Entry]


class Storage(ABC):
    """A folder and all below it. Paths are relative to it, and parents are made as needed.

    Every failure is an OSError. tests/infra/storage/test_contract.py is the contract.
    """

    #: Whether each call is a request that costs money and can take effect after it has failed.
    is_bucket = False

    @abstractmethod
    def url(self, path: str = "") -> str:
        """The full URL, as Spark and Hive take it."""

    @abstractmethod
    def stat(self, path: str) -> Entry | None:
        """The entry at a path, if there is one."""

    @abstractmethod
    def list(self, folder: str) -> Entries:
        """A folder's entries by name; none if it does not exist."""

    @abstractmethod
    def read(self, path: str) -> bytes:
        """A whole file, or FileNotFoundError."""

    @abstractmethod
    def write(self, path: str, data: bytes) -> None:
        """Make or replace a file, durably. A reader sees the old content or the new, never half."""

    @abstractmethod
    def create(self, path: str, data: bytes) -> None:
        """Like `write`, but FileExistsError if the file is there. Of racing callers, one wins."""

    @abstractmethod
    def move(self, source: str, target: str) -> None:
        """The target appears whole, and no later than the source goes. FileNotFoundError without
        a source, else FileExistsError if the target is there."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Remove a file or a whole folder, if it is there."""

    @abstractmethod
    def remove(self, path: str) -> None:
        """Remove a file or an empty folder, if it is there. A folder that holds anything stays,
        and a racing `write`, `create` or `move` into the folder succeeds."""

    @abstractmethod
    def make_folder(self, path: str) -> None:
        """Make a folder, if it is not there."""

    # A bucket does these with fewer requests.

    def is_file(self, path: str) -> bool:
        return bool((found := self.stat(path)) and not found.is_dir)

    def list_all(self, folders: Collection[str]) -> dict[str, Entries]:
        """For folders none of which lies in another. An inner folder's time is that of its last
        new file, or later."""
        return {folder: self.list(folder) for folder in folders}

    def walk(self, folder: str) -> Iterator[tuple[str, Entry]]:
        """Each file at any depth with its path, and at least the folders that are empty."""
        for entry in self.list(folder):
            yield (path := f"{folder}/{entry.name}"), entry
            if entry.is_dir:
                yield from self.walk(path)

    def move_all(self, moves: Sequence[tuple[str, str]]) -> Iterator[str]:
        """For targets that no other file can have. It gives each whose source had gone.

        The last source stays until every target is there.
        """
        for source, target in moves:
            try:
                self.move(source, target)
            except FileExistsError:
                pass
            except FileNotFoundError:
                yield target

    def remove_all(self, files: Iterable[str]) -> None:
        for path in files:
            self.remove(path)


def is_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)
