"""The files that a scan's arguments name, on this machine, on HDFS or in a bucket."""

import os
import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, cast

from fraud_ip.errors import UsageError
from fraud_ip.infra.storage import HADOOP_SCHEMES, Entry, Storage, is_s3, local_path, open_storage
from fraud_ip.settings import Settings
from fraud_ip.sources.files.content.last_line import quiet_seconds

if TYPE_CHECKING:
    from fraud_ip.infra.storage.s3 import S3Storage

#: What a load balancer writes to see that it may.
_TEST_FILES = ("ELBAccessLogTestFile", "ELBConnectionLogTestFile")
#: What `hdfs dfs -put` calls a file until it is whole.
_COPYING = "._COPYING_"


@dataclass(frozen=True)
class RemoteFile:
    url: str
    #: All as when it was found. No more of it is read.
    size: int
    modified: float
    quiet: float

    @property
    def name(self) -> str:
        return posixpath.basename(self.url)

    def __str__(self) -> str:
        return self.url


@dataclass(frozen=True)
class BucketObject:
    bucket: "S3Storage"
    key: str
    size: int
    modified: float
    version: str

    @property
    def name(self) -> str:
        return posixpath.basename(self.key)

    def __str__(self) -> str:
        return self.bucket.url(self.key).replace("s3a:", "s3:", 1)


Input = Path | RemoteFile | BucketObject


def find_inputs(settings: Settings, names: Iterable[str | Path]) -> list[Input]:
    """Each file, and those at any depth of each folder, in the order of their names."""
    inputs: list[Input] = []
    for name in names:
        path = local_path(name) if isinstance(name, str) else name
        try:
            elsewhere = _in_bucket if is_s3(str(name)) else _remote
            found = elsewhere(settings, str(name)) if path is None else _local(settings, Path(path))
            if not (own := list(found)):
                raise UsageError(f"{name} has no files, but for any whose names start with . or _")
        except OSError as error:
            raise UsageError(f"cannot read {error.filename or name}: {error.strerror}") from None
        inputs += own
    return inputs


def size_of(file: Input) -> int:
    """Its stored bytes; 0 if it has gone."""
    if not isinstance(file, Path):
        return file.size
    return file.stat().st_size if file.exists() else 0


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_")) or name.endswith(_COPYING)


def _local(settings: Settings, path: Path) -> Iterator[Input]:
    def fail(error: OSError) -> NoReturn:
        raise error

    if not path.is_dir():
        yield path
        return
    output = local_path(settings.output_path)
    tables = Path(output).resolve() if output else None
    found: list[Path] = []
    for folder, inner, names in os.walk(path, onerror=fail):
        is_output = Path(folder).resolve() == tables
        inner[:] = [name for name in inner if not is_output and not _is_hidden(name)]
        found += (Path(folder, name) for name in names if not _is_hidden(name))
    yield from sorted(filter(Path.is_file, found))


def _remote(settings: Settings, url: str) -> Iterator[Input]:
    scheme, _, rest = url.partition(":")
    if scheme.lower() not in HADOOP_SCHEMES:
        raise UsageError(f"cannot scan {url}; name a path on this machine, on hdfs:// or on s3://")
    authority, _, path = rest[2:].partition("/") if rest.startswith("//") else ("", "", rest)
    storage = open_storage(f"{scheme}://{authority}/", settings.spark)
    if not (named := _matching(storage, path.strip("/"))):
        raise UsageError(f"cannot read {url}: No such file or directory")
    tables = open_storage(settings.output_path, settings.spark).url()
    for path, entry in named:
        yield from _below(storage, path, entry, tables)


def _in_bucket(settings: Settings, url: str) -> Iterator[Input]:
    """An object, a folder or a pattern; or else the start of some names, as S3 takes a prefix."""
    name, _, key = url.partition("://")[2].partition("/")
    bucket = cast("S3Storage", open_storage(f"s3://{name}", settings.spark))
    if not (named := _matching(bucket, key.strip("/")) or _matching(bucket, f"{key}*")):
        raise UsageError(f"cannot read {url}: no object's name starts so")
    is_beside = is_s3(settings.output_path)
    tables = open_storage(settings.output_path, settings.spark).url() if is_beside else None
    for top, found in named:
        for path, entry in bucket.walk(top) if found.is_dir else [(top, found)]:
            is_hidden = any(map(_is_hidden, path[len(top) :].split("/")))
            is_stored = tables and bucket.url(path).startswith(f"{tables}/")
            if not (entry.is_dir or is_hidden or is_stored or entry.name in _TEST_FILES):
                yield BucketObject(bucket, path, entry.size, entry.modified, entry.version)


def _matching(storage: Storage, pattern: str) -> list[tuple[str, Entry]]:
    """What has this very path, or else what it matches as a shell's pattern."""
    if entry := storage.stat(pattern):
        return [(pattern, entry)]
    above, last = posixpath.split(pattern)
    return [
        (posixpath.join(folder, each.name), each)
        for folder, parent in (_matching(storage, above) if pattern else ())
        for each in (storage.list(folder) if parent.is_dir else ())
        if each.name == last or (fnmatchcase(each.name, last) and not _is_hidden(each.name))
    ]


def _below(storage: Storage, path: str, entry: Entry, tables: str) -> Iterator[RemoteFile]:
    if not entry.is_dir:
        yield RemoteFile(
            storage.url(path), entry.size, entry.modified, quiet_seconds(path, entry.modified)
        )
    elif storage.url(path) != tables:
        for each in storage.list(path):
            if not _is_hidden(each.name):
                yield from _below(storage, posixpath.join(path, each.name), each, tables)
