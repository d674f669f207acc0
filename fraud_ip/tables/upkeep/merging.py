"""Makes the files that compaction asks for. The writer only names and renames them.

Each call of the runner is one task with about one merged file's worth of work. Few run at once, and
Spark serves jobs in turn, so a batch finds most cores free and at worst waits for one such task.
"""

import errno
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa

from fraud_ip.errors import FraudIpError
from fraud_ip.infra.runners import Partitions, Runner, Splits
from fraud_ip.infra.storage import Entry, Storage, is_full
from fraud_ip.tables import layout, parquet

if TYPE_CHECKING:
    from fraud_ip.infra.runners.byte_ranges import NumberedChunks
    from fraud_ip.infra.runners.spark import SparkRunner

#: A larger file has a task to itself.
_WHOLE_BYTES = 16 * 2**20
_BYTES_A_TASK = 64 * 2**20
_MOST_TASKS = 32
_POLL_SECONDS = 0.2
_FULL = re.compile("No space left on device|Disk quota exceeded|QuotaExceededException")

#: Gives the bytes at a path.
Read = Callable[[str], bytes]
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

    def content(self, read: Read) -> pa.Buffer:
        if self.is_copy:
            return pa.py_buffer(read(*self.sources))
        return parquet.encode(rows for path in self.sources for rows in self._rows(read, path))

    def _rows(self, read: Read, path: str) -> Iterator[pa.Table]:
        if not (data := read(path)).endswith(b"PAR1"):
            raise parquet.DamagedFileError(f"{path} is damaged, or is not Parquet")
        return parquet.decode_in_parts(data, parquet.schema(self.table))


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


@dataclass(frozen=True)
class Merger:
    """It runs so many tasks at once. Its runner should be its own, since it cancels it."""

    storage: Storage
    runner: Runner
    tasks: int = 1

    def make(self, merges: Sequence[Merge], is_cancelled: Callable[[], bool]) -> Failures:
        """Make each target, whole or not at all. Once cancelled, it may leave out any."""
        tasks = [[merge] for merge in merges if merge.size > _WHOLE_BYTES]
        tasks += groups((merge for merge in merges if merge.size <= _WHOLE_BYTES), _BYTES_A_TASK)
        with ThreadPoolExecutor(min(max(self.tasks, 1), _MOST_TASKS), "merge") as threads:
            work = [threads.submit(self._make, task, is_cancelled) for task in tasks]
            while wait(work, _POLL_SECONDS).not_done:
                if is_cancelled():  # again and again, since a task may be about to start
                    self.runner.cancel()
        return {target: error for each in work for target, error in each.result().items()}

    def _make(self, merges: Sequence[Merge], is_cancelled: Callable[[], bool]) -> Failures:
        """If one file cannot be read, halving finds it, and spares the others."""
        if is_cancelled():
            return {}
        folder = f"{layout.COMPACTED}/{layout.tag()}"
        task, sources = functools.partial(_merged, merges), _Sources(self.storage, merges)
        try:
            made = self.runner.stage(task, sources, folder, is_one_file=len(merges) == 1)
            for path, target in made.items():
                self.storage.move(path, target)
            return {}
        except OSError as error:
            failure = error.with_traceback(None)  # which holds the files
        except FraudIpError as error:
            failure = OSError(errno.ENOSPC if _FULL.search(str(error)) else errno.EIO, str(error))
        finally:
            self.storage.delete(folder)
        left = [merge for merge in merges if not self.storage.stat(merge.target)]
        if len(merges) == 1 or is_full(failure):
            return {merge.target: failure for merge in left}
        halves = filter(None, (left[: len(left) // 2], left[len(left) // 2 :]))
        return {t: e for half in halves for t, e in self._make(half, is_cancelled).items()}


@dataclass
class _Sources(Splits[Read]):
    """One split, from which the merges read their files."""

    storage: Storage
    merges: Sequence[Merge]

    doing = "compacting"

    def read(self) -> Iterable[Read]:
        return [self.storage.read]

    def on_spark(self, runner: "SparkRunner") -> Partitions[Read]:
        from fraud_ip.infra.runners.byte_ranges import ByteRanges  # only now is Spark needed

        if self.storage.is_bucket:  # which a worker reads by itself
            return super().on_spark(runner)
        sizes = {path: size for merge in self.merges for path, size in merge.sources.items()}
        ranges = [(self.storage.url(path), 0, max(size, 1)) for path, size in sizes.items()]
        chunks = ByteRanges([ranges], self.doing)
        return chunks.map(functools.partial(_held, list(sizes))).on_spark(runner)


def _held(paths: Sequence[str], numbered: "NumberedChunks") -> Read:
    files = {paths[number]: list(chunks) for number, chunks in numbered}

    def read(path: str) -> bytes:
        if (chunks := files.pop(path))[0] is None:
            raise FraudIpError(f"{path} does not exist")
        return b"".join(filter(None, chunks))

    return read


def _merged(merges: Sequence[Merge], read: Read) -> Iterator[tuple[str, pa.Buffer]]:
    return ((merge.target, merge.content(read)) for merge in merges)
