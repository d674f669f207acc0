"""The few file operations that the product needs, with the same meaning on every file system."""

import errno
from abc import ABC, abstractmethod
from dataclasses import dataclass

from fraud_ip.base.retry import retrying

#: Makes a folder and puts a file there, again if it was removed in between for being empty.
despite_removal = retrying(FileNotFoundError, tries=8)


@dataclass(frozen=True)
class Entry:
    """A file or folder. `modified` is in seconds since the epoch."""

    name: str
    is_dir: bool
    size: int
    modified: float


class Storage(ABC):
    """A folder and all below it. Paths are relative to it, and parents are made as needed.

    Every failure is an OSError. tests/infra/storage/test_contract.py is the contract.
    """

    @abstractmethod
    def url(self, path: str = "") -> str:
        """The full URL, as Spark and Hive take it."""

    @abstractmethod
    def stat(self, path: str) -> Entry | None:
        """The entry at a path, if there is one."""

    @abstractmethod
    def list(self, folder: str) -> list[Entry]:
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
        """Rename a file atomically. FileNotFoundError without a source, else FileExistsError
        if the target is there."""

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


def is_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)
