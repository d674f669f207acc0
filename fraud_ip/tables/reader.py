"""The committed rows of a table, for a period and some columns, in this process or on Spark.

tests/tables/test_reader.py is the contract, which the query engines pass too.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.retry import retrying
from fraud_ip.infra.runners import Batches, Given, Partitions, Splits
from fraud_ip.infra.storage import Storage
from fraud_ip.tables import layout, parquet
from fraud_ip.tables.definitions import DEFINITIONS
from fraud_ip.tables.layout import Partition
from fraud_ip.tables.log.commit import ADDING, Commit, State
from fraud_ip.tables.period import ALL_TIME, Period
from fraud_ip.tables.snapshot import take_snapshot

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

    from fraud_ip.infra.runners.spark import SparkRunner

_MOST_TASKS = 1000


@dataclass
class TableRows(Splits[Batches]):
    """The rows of some files of a table. A file that upkeep has replaced is FileNotFoundError."""

    storage: Storage
    table: str
    paths: Sequence[str]
    #: None is all of them.
    columns: Sequence[str] | None = None

    doing = "reading the tables"

    def __iter__(self) -> Iterator[pa.Table]:
        """In parts of a bounded size."""
        schema = parquet.schema(self.table)
        for path in self.paths:
            try:
                yield from parquet.decode_in_parts(self.storage.read(path), schema, self.columns)
            except parquet.DamagedFileError as error:
                raise parquet.DamagedFileError(f"{self.storage.url(path)}: {error}") from error

    def whole(self) -> pa.Table:
        """For few rows or few columns."""
        none = parquet.schema(self.table).empty_table()
        return pa.concat_tables([none.select(self.columns or none.column_names), *self])

    def newest_first(self) -> "TableRows":
        return replace(self, paths=self.paths[::-1])

    def frame(self, spark: "SparkSession", **options: str) -> "DataFrame":
        from fraud_ip.infra.jvm.file_session import read_parquet  # only now is Spark needed

        schema, urls = DEFINITIONS[self.table].sql_schema(), map(self.storage.url, self.paths)
        rows = read_parquet(spark, schema, urls, **options)
        return rows.select(*self.columns) if self.columns else rows

    def read(self) -> Iterable[Batches]:
        return [self._batches()]

    def _batches(self) -> Batches:
        return (batch for part in self for batch in part.to_batches())

    def on_spark(self, runner: "SparkRunner") -> Partitions[Batches]:
        if self.storage.is_bucket:  # which a worker reads by itself
            count = max(int(min(4 * runner.cores, len(self.paths), _MOST_TASKS)), 1)
            shares = Given([replace(self, paths=self.paths[n::count]) for n in range(count)])
            return shares.map(TableRows._batches).on_spark(runner)
        return Partitions(self.frame(runner.session({})), lambda batches: [batches])


def committed(
    storage: Storage, table: str, period: Period = ALL_TIME, columns: Sequence[str] | None = None
) -> TableRows:
    """In the hours that overlap the period, the oldest hour first. A writer may go on meanwhile."""
    paths = take_snapshot(storage, [table], period).paths(table)
    return TableRows(storage, table, [p for p in paths if layout.rows_in_all([p])], columns)


def read_whole(
    storage: Storage, table: str, period: Period = ALL_TIME, columns: Sequence[str] | None = None
) -> pa.Table:
    """The same at once, and again if upkeep replaces a file under it."""
    again = retrying(FileNotFoundError, tries=3)
    return again(lambda: committed(storage, table, period, columns).whole())


def added_by(
    storage: Storage, commit: Commit, table: str, columns: Sequence[str] | None = None
) -> pa.Table:
    """The rows that a commit of the feed added to a table, published or not."""
    parts = [TableRows(storage, table, (), columns).whole()]
    for move in commit.moves if commit.kind in ADDING else ():
        if (partition := layout.partition_of(move.target)) and partition.table == table:
            try:
                parts += TableRows(storage, table, [move.source], columns)
            except FileNotFoundError:
                parts += TableRows(storage, table, [move.target], columns)
    return pa.concat_tables(parts)


def files_of(storage: Storage, state: State, partition: Partition) -> list[str]:
    """For a writer, which knows the newest state: the files that commits have put in an hour."""
    folder = state.folder(partition)
    files = layout.data_files(storage, folder)
    return [f"{folder}/{file.name}" for file in files if layout.rows_in(file.name)]


def exact_lines(raw: pa.Table | pa.RecordBatch) -> pa.Array:
    """The bytes of some rows of `iprecords`."""
    return pc.coalesce(raw["record_bytes"], raw["record"].cast(pa.binary()))


def without_events(raw: pa.Table) -> pa.Table:
    """Of some rows of `iprecords`, those of access logs."""
    return raw.filter(pc.invert(raw["is_event"].fill_null(False)))
