"""What both engines do, and which one is asked. tests/query/test_contract.py is the contract."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from fraud_ip.errors import UsageError
from fraud_ip.infra.storage import Storage, needs_jvm, open_storage
from fraud_ip.settings import Settings
from fraud_ip.tables import layout
from fraud_ip.tables.period import ALL_TIME, Period

log = logging.getLogger(__name__)

FILTERED = "filtered"
#: Keeps some of a batch's rows, and may add columns of text. It is pickled for Spark's workers.
BatchFilter = Callable[[pa.RecordBatch], pa.RecordBatch]
#: The values of a query's markers, such as `:client`. It need not use them all.
Values = Mapping[str, str | int | bool] | None


class Result(NamedTuple):
    columns: Sequence[str]
    batches: Iterator[pa.RecordBatch]

    @classmethod
    def of(cls, rows: pa.Table) -> "Result":
        return cls(rows.column_names, iter(rows.to_batches()))


class Engine(ABC):
    """A `period` says that the SQL reads no row outside it, so other hours need not be listed."""

    #: A partition is registered after its files are published, so a catalog can be a commit behind.
    has_catalog = False

    def source(self, table: str, period: Period = ALL_TIME) -> str:
        """SQL to follow FROM: a table's rows in a period, each with its `time`."""
        return period.rows(table)

    @abstractmethod
    def stream(self, sql: str, period: Period = ALL_TIME, values: Values = None) -> Result:
        """The rows in order, in batches of a bounded size. Bad SQL is a UsageError."""

    @abstractmethod
    def table(self, sql: str, period: Period = ALL_TIME, values: Values = None) -> pa.Table:
        """All rows of a result that fits in memory."""

    @abstractmethod
    def filtered(self, sql: str, period: Period, keep: BatchFilter, added: Sequence[str]) -> str:
        """The name of a view of what `keep` makes of a query's rows, until the next call."""


def open_engine(settings: Settings, *, for_own_sql: bool = False) -> Engine:
    """By `query.engine`. With `auto`, users' own SQL stays on Spark, which takes all of it."""
    storage = duckdb_storage(settings)
    if storage is None or (settings.query_engine == "auto" and for_own_sql):
        from fraud_ip.query.on_spark import SparkEngine
        from fraud_ip.tables.catalog import open_tables

        return SparkEngine(open_tables(settings))
    from fraud_ip.query.on_duckdb import Database, DuckDbEngine

    database = Database(storage, settings.hive_database)
    if not database.storage.stat(layout.RAW):
        log.warning("%s has no tables yet; is output.path right?", database.storage.url())
    if for_own_sql:
        from fraud_ip.query.exact.engine import ExactEngine

        return ExactEngine(database, settings.spark)
    return DuckDbEngine(database)


def duckdb_storage(settings: Settings) -> Storage | None:
    """The tables' storage if DuckDB may read them, and None if Spark must."""
    location = settings.output_path
    if needs_jvm(location):
        if settings.query_engine == "duckdb":
            raise UsageError(
                f"DuckDB reads tables on a local disk or in S3, and not {location}; use"
                " query.engine=auto"
            )
        return None
    return None if settings.query_engine == "spark" else open_storage(location, settings.spark)
