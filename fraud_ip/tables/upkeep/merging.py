"""The files that compaction asks for, and making them in this process."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import pyarrow as pa

from fraud_ip.infra.storage import Entry, Storage
from fraud_ip.tables import parquet

#: Why each target that is missing could not be made.
Failures = dict[str, OSError]


@dataclass(frozen=True)
class Merge:
    """A new file with the rows of some others, in their order. Of one file it is a copy."""

    table: str
    #: Each one's path and size.
    sources: Mapping[str, int]
    target: str

    @property
    def size(self) -> int:
        return sum(self.sources.values())

    @property
    def is_copy(self) -> bool:
        return len(self.sources) == 1

    def content(self, read: Callable[[str], bytes]) -> pa.Buffer:
        if self.is_copy:
            return pa.py_buffer(read(*self.sources))
        schema = parquet.schema(self.table)
        parts = (
            rows for path in self.sources for rows in parquet.decode_in_parts(read(path), schema)
        )
        return parquet.encode(parts)


Sized = TypeVar("Sized", Entry, Merge)


def groups(items: Iterable[Sized], least: int) -> Iterator[list[Sized]]:
    """In order, each of at least this many bytes, but for the last."""
    group, size = [], 0
    for item in items:
        group.append(item)
        size += item.size
        if size >= least:
            yield group
            group, size = [], 0
    if group:
        yield group


class Merger(Protocol):
    def make(self, merges: Sequence[Merge], is_cancelled: Callable[[], bool]) -> Failures:
        """Make each target, whole or not at all. Once cancelled, it may leave out any."""


@dataclass(frozen=True)
class LocalMerger:
    """For a writer that has no Spark."""

    storage: Storage

    def make(self, merges: Sequence[Merge], is_cancelled: Callable[[], bool]) -> Failures:
        failures: Failures = {}
        for merge in merges:
            if is_cancelled():
                break
            try:
                self.storage.write(merge.target, merge.content(self.storage.read).to_pybytes())
            except parquet.DamagedFileError as error:
                failures[merge.target] = OSError(str(error))
            except OSError as error:
                failures[merge.target] = error.with_traceback(None)  # which holds the files
        return failures
