"""Queries on DuckDB, with no JVM. Each reads a snapshot of the tables that it names."""

import contextlib
import functools
import glob
import itertools
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

import duckdb
import pyarrow as pa

from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.infra.storage import LocalStorage, Storage
from fraud_ip.query import dialect
from fraud_ip.query.engine import FILTERED, BatchFilter, Engine, Result, Values
from fraud_ip.tables import layout
from fraud_ip.tables.definitions import DEFINITIONS
from fraud_ip.tables.period import ALL_TIME, Period
from fraud_ip.tables.snapshot import Snapshot, take_snapshot

if TYPE_CHECKING:
    from fraud_ip.infra.storage.s3 import S3Storage

T = TypeVar("T")

_ROWS_A_BATCH = 8192
_TRIES = 5
_BUCKET_THREADS = 8  # they mostly wait
_TYPES = {"STRING": "VARCHAR", "BINARY": "BLOB"}
_BAD_SQL = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException)


class Database:
    """A DuckDB in memory, for the tables on a local disk or in a bucket."""

    def __init__(self, storage: Storage, schema: str) -> None:
        self.storage, self.schema = storage, schema
        spills = ""
        with contextlib.suppress(OSError):  # on a full disk, queries make do with memory
            spills = self.scratch.name
        self._db = duckdb.connect(
            config={"temp_directory": spills, "autoinstall_known_extensions": False}
        )
        self._db.execute(
            "SET enable_external_file_cache = false;"  # the system has these files cached already
            f' CREATE SCHEMA IF NOT EXISTS "{schema}"; USE memory."{schema}"; {dialect.MACROS}'
        )
        if isinstance(storage, LocalStorage):
            self._root = f"{storage.root}/"
        else:
            from fraud_ip.query.bucket_files import BucketFiles

            self._db.register_filesystem(BucketFiles(cast("S3Storage", storage)))
            self._db.execute(f"SET threads = {max(os.cpu_count() or 1, _BUCKET_THREADS)}")
            self._root = f"{BucketFiles.protocol}://"

    @functools.cached_property
    def scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="fraud-ip-")

    def connect(self) -> duckdb.DuckDBPyConnection:
        """For one thread at a time."""
        return self._db.cursor().execute(
            f"SET TimeZone = 'UTC'; SET enable_progress_bar = false; USE memory.\"{self.schema}\""
        )

    def rows(self, table: str, paths: Sequence[str], *more: str) -> str:
        """A query of some files, with `more` columns. A column that a file lacks is null."""
        types = {name: _TYPES.get(kind, kind) for name, kind, _ in DEFINITIONS[table].columns}
        if not paths:
            types |= {"dt": "VARCHAR", "hr": "VARCHAR"}
            nulls = ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in types.items())
            return f"SELECT {nulls} WHERE false"
        schema = ", ".join(
            f"'{name}': {{name: '{name}', type: '{kind}', default_value: NULL}}"
            for name, kind in types.items()
        )
        files = _files([self._root + path for path in paths], f"schema=MAP {{{schema}}}")
        folders = [
            f"split_part(filename, '/', {n})[4:] AS {c}" for c, n in (("dt", -3), ("hr", -2))
        ]
        return f"SELECT {', '.join(['*', *folders, *more])} FROM {files}"


class DuckDbEngine(Engine):
    def __init__(self, database: Database) -> None:
        self._database, self._db = database, database.connect()

    def stream(self, sql: str, period: Period = ALL_TIME, values: Values = None) -> Result:
        def start(reader: pa.RecordBatchReader) -> Result:
            first = list(itertools.islice(reader, 1))  # for most queries, that reads every file
            return Result(reader.schema.names, _failing_clearly(itertools.chain(first, reader)))

        return self._run(sql, period, start, values)

    def table(self, sql: str, period: Period = ALL_TIME, values: Values = None) -> pa.Table:
        return self._run(sql, period, pa.RecordBatchReader.read_all, values)

    def filtered(self, sql: str, period: Period, keep: BatchFilter, added: Sequence[str]) -> str:
        import pyarrow.parquet as pq

        def store(reader: pa.RecordBatchReader) -> None:
            schema = pa.schema([*reader.schema, *(pa.field(name, pa.string()) for name in added)])
            with pq.ParquetWriter(path, schema) as file:
                for batch in filter(len, map(keep, reader)):
                    file.write_batch(batch)

        path = Path(self._database.scratch.name, f"{layout.tag()}.parquet")
        self._run(sql, period, store)
        self._db.execute(f"CREATE OR REPLACE TEMP VIEW {FILTERED} AS FROM {_files([str(path)])}")
        return FILTERED

    def _run(
        self,
        sql: str,
        period: Period,
        read: Callable[[pa.RecordBatchReader], T],
        values: Values = None,
    ) -> T:
        """Upkeep may replace a file between the snapshot and the reading, so both may repeat."""
        query = self._translate(sql)
        used = {name: value for name, value in (values or {}).items() if name in query.markers}
        for tries_left in reversed(range(_TRIES)):
            snapshot = self._snapshot(query.tables, period)
            try:
                for table in query.tables:
                    self._db.execute(self._table_view(table, snapshot.paths(table)))
                for name, definition in query.views.items():
                    self._db.execute(f"CREATE OR REPLACE VIEW {name} AS {definition}")
                rows = reader_of(self._db.sql(query.sql, params=used or None))
                return read(_renamed(rows, query.columns) if query.columns else rows)
            except _BAD_SQL as error:
                raise UsageError(_cause(error)) from error
            except (duckdb.Error, pa.ArrowException, OSError) as error:
                if not tries_left or not self._has_lost_files(snapshot):
                    raise FraudIpError(f"the query failed: {_cause(error)}") from error
        raise AssertionError("the last try raises")

    def _translate(self, sql: str) -> dialect.Translated:
        return dialect.translate(sql)

    def _snapshot(self, tables: Sequence[str], period: Period) -> Snapshot:
        return take_snapshot(self._database.storage, tables, period)

    def _has_lost_files(self, snapshot: Snapshot) -> bool:
        return snapshot.has_lost_files(self._database.storage)

    def _table_view(self, table: str, paths: Sequence[str]) -> str:
        return f"CREATE OR REPLACE VIEW {table} AS {self._database.rows(table, paths)}"


def _files(paths: Sequence[str], *options: str) -> str:
    quoted = ", ".join("'" + glob.escape(path).replace("'", "''") + "'" for path in paths)
    return f"read_parquet({', '.join([f'[{quoted}]', 'hive_partitioning=false', *options])})"


def reader_of(relation: duckdb.DuckDBPyRelation | None) -> pa.RecordBatchReader:
    """With 64-bit integers for DuckDB's sums of 128 bits, which Arrow would give as decimals."""
    if relation is None:
        return pa.table({}).to_reader()
    is_huge = [str(kind) == "HUGEINT" for kind in relation.types]
    reader = relation.to_arrow_reader(_ROWS_A_BATCH)
    if not any(is_huge):
        return reader
    fields = zip(reader.schema, is_huge, strict=True)
    return reader.cast(pa.schema(f.with_type(pa.int64()) if huge else f for f, huge in fields))


def _renamed(reader: pa.RecordBatchReader, names: list[str]) -> pa.RecordBatchReader:
    schema = pa.schema(f.with_name(name) for f, name in zip(reader.schema, names, strict=True))
    return pa.RecordBatchReader.from_batches(schema, (b.rename_columns(names) for b in reader))


def _failing_clearly(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    try:
        yield from batches
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        raise FraudIpError(f"the query failed: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    return " ".join(str(error).partition("\nLINE ")[0].split())[:400]
