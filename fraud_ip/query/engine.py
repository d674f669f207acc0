"""What both engines do, and which one is asked. tests/query/test_contract.py is the contract."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from fraud_ip.errors import UsageError
from fraud_ip.query.period import ALL_TIME, Period
from fraud_ip.settings import Settings
from fraud_ip.storage import local_path

SIFTED = "sifted"
#: Keeps some of a batch's rows, and may add columns of text. It is pickled for Spark's workers.
Sieve = Callable[[pa.RecordBatch], pa.RecordBatch]


class Result(NamedTuple):
    columns: Sequence[str]
    batches: Iterator[pa.RecordBatch]

    @classmethod
    def of(cls, rows: pa.Table) -> "Result":
        return cls(rows.column_names, iter(rows.to_batches()))


class Engine(ABC):
    """A `period` says that the SQL reads no row outside it, so other hours need not be listed."""

    def source(self, table: str, period: Period = ALL_TIME) -> str:
        """SQL to follow FROM: a table's rows in a period, each with its `time`."""
        return period.rows(table)

    @abstractmethod
    def stream(self, sql: str, period: Period = ALL_TIME) -> Result:
        """The rows in order, in batches of a bounded size. Bad SQL is a UsageError."""

    @abstractmethod
    def table(self, sql: str, period: Period = ALL_TIME) -> pa.Table:
        """All rows of a result that fits in memory."""

    @abstractmethod
    def sift(self, sql: str, period: Period, sieve: Sieve, added: Sequence[str]) -> str:
        """The name of a view of what `sieve` makes of a query's rows, until the next call."""


def open_engine(settings: Settings, *, for_own_sql: bool = False) -> Engine:
    """By `query.engine`. With `auto`, users' own SQL stays on Spark, since dialects differ."""
    choice, folder = settings.query_engine, local_path(settings.output_path)
    if choice == "duckdb" and folder is None:
        raise UsageError(
            f"DuckDB reads local tables only, and not {settings.output_path}; use query.engine=auto"
        )
    if folder is None or choice == "spark" or (choice == "auto" and for_own_sql):
        from fraud_ip.query.on_spark import SparkEngine

        return SparkEngine(settings)
    from fraud_ip.query.on_duckdb import DuckDbEngine

    return DuckDbEngine(folder, settings.hive_database)
