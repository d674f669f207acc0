"""A rules file or list on local disk or HDFS, and a cheap way to tell that it has changed."""

import stat
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from fraud_ip.base.ongoing_warning import OngoingWarning
from fraud_ip.errors import FraudIpError, UnavailableError, UsageError
from fraud_ip.infra.storage import local_path, open_storage
from fraud_ip.lists import limits

T = TypeVar("T")


@dataclass(frozen=True)
class Stamp:
    """Changes whenever a file's content does. `modified` is in seconds since the epoch."""

    modified: float
    identity: tuple[int, ...]


class LocalFile:
    default_refresh = 0.0

    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self._opened = Stamp(time.time(), ())

    def stamp(self) -> Stamp:
        try:
            found = self._path.stat()
        except OSError as error:
            raise self._unreadable(error) from None
        if not stat.S_ISREG(found.st_mode):
            return self._opened  # a pipe can be read only once
        limits.check_size(found.st_size, str(self._path))
        return Stamp(found.st_mtime, (found.st_ino, found.st_size, found.st_ctime_ns))

    def read(self) -> bytes:
        try:
            with self._path.open("rb") as stream:
                data = stream.read(limits.MAX_BYTES + 1)
        except OSError as error:
            raise self._unreadable(error) from None
        limits.check_size(len(data), str(self._path))
        return data

    def _unreadable(self, error: OSError) -> UsageError:
        return UsageError(f"cannot read {self._path}: {error.strerror}")


class HadoopFile:
    default_refresh = 5.0

    def __init__(self, location: str, spark_options: Mapping[str, str]) -> None:
        self._location = location
        folder, _, self._name = location.rpartition("/")
        self._storage = open_storage(f"{folder}/", spark_options)

    def stamp(self) -> Stamp:
        try:
            found = self._storage.stat(self._name)
        except OSError as error:
            raise UnavailableError(f"cannot read {self._location}: {error}") from None
        if found is None or found.is_dir:
            raise UsageError(f"cannot read {self._location}: there is no such file")
        limits.check_size(found.size, self._location)
        return Stamp(found.modified, (found.size,))

    def read(self) -> bytes:
        try:
            return self._storage.read(self._name)
        except OSError as error:
            raise UnavailableError(f"cannot read {self._location}: {error}") from None


def open_file(location: str, spark_options: Mapping[str, str]) -> LocalFile | HadoopFile:
    """The file at a path or an hdfs:// URL. The second kind starts a JVM."""
    if (path := local_path(location)) is not None:
        return LocalFile(path)
    if not location.lower().startswith(("hdfs:", "viewfs:")):
        raise UsageError(f"cannot read {location}: use a local path or hdfs://")
    return HadoopFile(location, spark_options)


class Reloaded(Generic[T]):
    """What the newest good version of a file gives. A bad first version raises."""

    def __init__(
        self, file: LocalFile | HadoopFile, parse: Callable[[bytes, Stamp], T], keeping: str
    ) -> None:
        self.file, self._parse, self._keeping = file, parse, keeping
        self.warning = OngoingWarning()
        self._stamp: Stamp | None = (stamp := file.stamp())
        self.value = parse(file.read(), stamp)

    def refresh(self) -> bool:
        """Whether there is a new value. While the file is unchanged this costs one `stat`."""
        known, self._stamp = self._stamp, None  # a failed read is tried again, but no bad version
        try:
            if (stamp := self.file.stamp()) == known:
                self._stamp = known
                return False
            data, self._stamp = self.file.read(), stamp
            self.value = self._parse(data, stamp)
        except FraudIpError as error:
            self.warning.set(f"{error}; {self._keeping}")
            return False
        self.warning.set(None)
        return True
