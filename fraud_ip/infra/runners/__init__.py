"""A runner maps a function over splits: on threads, or on Spark.

tests/infra/runners/test_contract.py is the contract. Nothing here loads Spark or Arrow.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark.sql import DataFrame

    from fraud_ip.infra.runners.spark import SparkRunner

S = TypeVar("S")
T = TypeVar("T")
V_co = TypeVar("V_co", covariant=True)

Batches = Iterable["pa.RecordBatch"]
#: Gives Parquet files, each with a label of its own choice.
FileTask = Callable[[S], Iterable[tuple[T, "pa.Buffer"]]]


@dataclass(frozen=True)
class Partitions(Generic[S]):
    """Splits as Spark reads them. In a worker, `decode` makes splits of a partition's rows."""

    rows: "DataFrame"
    decode: Callable[[Iterator["pa.RecordBatch"]], Iterable[S]]
    #: Spark takes long to work it out.
    count: int | None = None


class Splits(Generic[S]):
    """Input in parts, each of which is read by one call of a task."""

    #: It starts the message of an error in Spark.
    doing = "running a task"
    #: Threads take no further split once so many files are staged.
    most_files = math.inf

    def read(self) -> Iterable[S]:
        """In this process. Each is asked for only when a thread is about to be free."""
        raise TypeError("only Spark can read these splits")

    def on_spark(self, runner: "SparkRunner") -> Partitions[S]:
        """Unless Spark has a way to read them, they are read here and sent with the task."""
        splits = list(self.read())
        numbers = runner.spark.range(len(splits), numPartitions=max(len(splits), 1))
        return Partitions(numbers, lambda rows: (splits[n.as_py()] for b in rows for n in b["id"]))

    def map(self, function: Callable[[S], T]) -> "Splits[T]":
        """Each as a picklable function makes it, just before its task."""
        return _Mapped(self, function)


class _Mapped(Splits[T]):
    def __init__(self, splits: Splits[S], function: Callable[[S], T]) -> None:
        self._splits: Splits[Any] = splits
        self._function, self.doing = function, splits.doing

    def read(self) -> Iterable[T]:
        return map(self._function, self._splits.read())

    def on_spark(self, runner: "SparkRunner") -> Partitions[T]:
        inner, function = self._splits.on_spark(runner), self._function
        decode = inner.decode  # a worker cannot be sent the rows
        return Partitions(inner.rows, lambda rows: map(function, decode(rows)), inner.count)


@dataclass
class Given(Splits[S]):
    splits: Iterable[S]

    def read(self) -> Iterable[S]:
        return self.splits


class Shared(Protocol[V_co]):
    @property
    def value(self) -> V_co: ...


class Runner(ABC):
    """A task must be picklable. Its FraudIpError or OSError is raised as it is."""

    #: Whether all its cores are this machine's.
    is_local = True

    @property
    @abstractmethod
    def cores(self) -> float:
        """How many tasks could run at once."""

    @property
    @abstractmethod
    def threads(self) -> "Runner":
        """For work that is too small to send anywhere."""

    @abstractmethod
    def share(self, name: str, value: T, version: str = "") -> Shared[T]:
        """A large value for tasks. It is sent again only when that name has another."""

    @abstractmethod
    def collect(self, task: Callable[[S], Iterable[T]], splits: Splits[S]) -> list[T]:
        """What the task gives, in the order of the splits."""

    @abstractmethod
    def keep(
        self, task: Callable[[S], Batches], splits: Splits[S], schema: str
    ) -> AbstractContextManager[Splits[Batches]]:
        """The rows that the task gives, for further tasks within the block. The schema is SQL.

        On Spark, an error of this task becomes a plain FraudIpError.
        """

    @abstractmethod
    def stage(
        self, task: FileTask[S, T], splits: Splits[S], folder: str, *, is_one_file: bool = False
    ) -> dict[str, T]:
        """Store the task's files below a folder, and give each one's path and label.

        After a failure the folder may hold anything. `is_one_file` says that there is one split,
        which gives one file. That file may be of any size.
        """

    def cancel(self) -> None:  # noqa: B027
        """From another thread: make the calls that are under way fail, if that can be done."""
