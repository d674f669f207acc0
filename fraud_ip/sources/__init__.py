"""A source says what is new after the committed positions, as splits that a task can read.

`kafka` is the job's direct DStream, and `files` are logs on a disk, on HDFS or in a bucket, read
once or followed. tests/sources/test_contract.py is the contract.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from fraud_ip.infra.runners import Batches, Runner, Splits
from fraud_ip.tables.log.commit import State


class End(NamedTuple):
    #: With the positions after a batch.
    state: State
    #: The source ids and partitions that have more to come.
    behind: Collection[tuple[str, int]]
    #: The records that were dropped, since they are stored already.
    repeats: int = 0


@dataclass(frozen=True)
class Batch:
    """Its rows have a `value`, its parser's `context`, `received_at` and the origin columns."""

    #: None if nothing is new.
    splits: Splits[Batches] | None
    #: Gets the committed state, once the splits have been read.
    end: Callable[[State], End]
    #: Called once they have been read. True if they had repeats, and are to be read again without.
    sift: Callable[[Runner], bool] = lambda runner: False


class Source(ABC):
    #: The kind of its commits.
    kind: Literal["batch", "scan"]
    #: Whether the logs are being followed, so that the next seconds will be read too.
    is_live = False

    @abstractmethod
    def batches(self) -> Generator[Batch | None, None, None]:
        """Commit each before asking for the next. None comes now and then while it waits."""


class SourceChangedError(Exception):
    """No fault, but the source must resume, as when a topic has gained partitions."""


class JobSource(Source):
    """That of `stream` or `run`."""

    kind = "batch"
    #: The records that were left to read at the end of the last batch.
    last_lag = 0

    @abstractmethod
    def resume(self) -> None:
        """Go on from the newest commit. Call it first, and again after any failure."""

    def lag(self) -> int:
        return self.last_lag
