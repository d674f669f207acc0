"""A source says what is new after the committed positions, as splits that a task can read.

`kafka` is the job's direct DStream, and `files` are logs on a disk or on HDFS.
tests/sources/test_contract.py is the contract.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from fraud_ip.infra.runners import Batches, Splits
from fraud_ip.tables.log.commit import State


class End(NamedTuple):
    #: With the positions after a batch.
    state: State
    #: The source ids and partitions that have more to come.
    behind: Collection[tuple[str, int]]


@dataclass(frozen=True)
class Batch:
    """Its rows have a `value`, its parser's `context`, `received_at` and the origin columns."""

    #: None if nothing is new.
    splits: Splits[Batches] | None
    #: Gets the committed state, once the splits have been read.
    end: Callable[[State], End]


class Source(ABC):
    #: The kind of its commits.
    kind: Literal["batch", "scan"]
    #: Whether the logs are being followed, so that the next seconds will be read too.
    is_live = False

    @abstractmethod
    def batches(self) -> Generator[Batch | None, None, None]:
        """Commit each before asking for the next. None comes now and then while it waits."""
