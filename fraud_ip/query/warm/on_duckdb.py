"""One DuckDB that stays, with a compressed copy of the smallest files in memory.

Opening a file costs as much as reading some thousand rows, and a year has 8,760 hours. A file never
changes, so its copy is right for as long as the listing names it. A query reads the copies that
there are and the other files themselves, so it gives the same rows however warm the pool is.
"""

import contextlib
import itertools
import logging
import threading
import time
from collections.abc import Iterator, Mapping, Sequence

import duckdb

from fraud_ip.infra.storage import Storage
from fraud_ip.query.engine import Engine
from fraud_ip.query.on_duckdb import Database, DuckDbEngine
from fraud_ip.query.warm.extract import Columns, Extract
from fraud_ip.query.warm.pool import TABLES, Cancel, Pool
from fraud_ip.tables import layout
from fraud_ip.tables.listing import Listing
from fraud_ip.tables.period import Period
from fraud_ip.tables.snapshot import Snapshot

log = logging.getLogger(__name__)

MOST_ROWS, SMALL_FILE_ROWS = 12_000_000, 10_000
_ROWS_A_STEP, _FILES_A_STEP = 150_000, 500
_ROWS_A_CHECKPOINT = 400_000
_PATIENCE_SECONDS = 10

#: Each copied file's path, with the number that its rows carry.
Copies = dict[str, int]


class DuckDbPool(Pool):
    def __init__(self, storage: Storage, schema: str) -> None:
        self._database = Database(storage, schema)
        super().__init__(storage)
        self._db = self._database.connect()
        # A checkpoint compresses. One after every step, as by default, takes thrice as long.
        self._db.execute("ATTACH ':memory:' AS copies (COMPRESS); SET checkpoint_threshold = '8GB'")
        for table in TABLES:
            empty = self._database.rows(table, [])
            self._db.execute(
                f"CREATE TABLE copies.{table} AS SELECT *, 0::BIGINT AS file FROM ({empty})"
            )
        self._copies: dict[str, Copies] = {table: {} for table in TABLES}
        self._numbers, self._uncompressed = itertools.count(), 0
        self._planned: Snapshot | None = None
        self._wanted: dict[str, int] = {}
        self._unreadable: set[str] = set()
        #: Held while copies are dropped, which they are only when nobody reads them.
        self._changing, self._readers = threading.Lock(), 0
        self._stepped = time.monotonic()
        self._extract = Extract(self._database, self._listing)

    @contextlib.contextmanager
    def _connected(self) -> Iterator[tuple[Engine, Cancel]]:
        with self._changing:
            self._readers += 1
        try:
            with contextlib.closing(
                _WarmDuckDb(self._database, self._listing, self._copies)
            ) as engine:
                yield engine, engine.cancel
        finally:
            with self._changing:
                self._readers -= 1

    def is_loading(self, period: Period) -> bool:
        return self._extract.is_loading(period)

    def extract(self, period: Period) -> Columns | None:
        return self._extract.columns(period)

    def warm_up(self) -> bool:
        """It gives way to pages, unless they leave it no turn."""
        if self._readers and time.monotonic() - self._stepped < _PATIENCE_SECONDS:
            return True
        self._plan()
        with self._changing:
            has_dropped = not self._readers and any(map(self._drop, TABLES))
        has_worked = has_dropped or self._extract.warm_up() or any(map(self._copy, TABLES))
        self._stepped = time.monotonic()
        return has_worked

    def _plan(self) -> None:
        if (snapshot := self._listing.whole()) is not self._planned:
            self._planned, self._wanted = snapshot, self._smallest(snapshot)

    def _smallest(self, snapshot: Snapshot) -> dict[str, int]:
        """As many files as there is room for, each with its number of rows."""
        paths = set(itertools.chain.from_iterable(snapshot.files.values())) - self._unreadable
        sized = ((self._wanted.get(path) or layout.rows_in_all([path]), path) for path in paths)
        chosen = sorted(each for each in sized if 0 < each[0] <= SMALL_FILE_ROWS)
        totals = itertools.accumulate(rows for rows, _ in chosen)
        return {
            path: rows for (rows, path), n in zip(chosen, totals, strict=True) if n <= MOST_ROWS
        }

    def _drop(self, table: str) -> bool:
        copies = self._copies[table]
        if gone := copies.keys() - self._wanted.keys():
            numbers = [copies[path] for path in gone]
            deleted = self._db.execute(
                f"DELETE FROM copies.{table} WHERE file IN (SELECT unnest(?))", [numbers]
            )
            self._uncompressed += deleted.fetchall()[0][0]
            for path in gone:
                del copies[path]
        return bool(gone)

    def _copy(self, table: str) -> bool:
        copies, mark = self._copies[table], f"{table}/dt="
        lacking = sorted(path for path in self._wanted.keys() - copies.keys() if mark in path)
        totals = itertools.accumulate(self._wanted[path] for path in lacking[:_FILES_A_STEP])
        if not (paths := lacking[: sum(total <= _ROWS_A_STEP for total in totals)]):
            return False
        numbers = [next(self._numbers) for _ in paths]
        rows = self._database.rows(table, paths, f"{numbers[0]} + file_index::BIGINT")
        try:
            self._db.execute(f"INSERT INTO copies.{table} {rows}")
        except duckdb.Error as error:  # replaced or damaged: queries meet that themselves
            log.debug("could not copy %d files of %s: %s", len(paths), table, error)
            self._unreadable.update(paths)
            self._planned = None
            return True
        self._copies[table] = copies | dict(zip(paths, numbers, strict=True))  # others read the old
        self._uncompressed += sum(self._wanted[path] for path in paths)
        if self._uncompressed >= _ROWS_A_CHECKPOINT:
            self._db.execute("CHECKPOINT copies")
            self._uncompressed = 0
        return True


class _WarmDuckDb(DuckDbEngine):
    def __init__(self, database: Database, listing: Listing, copies: Mapping[str, Copies]) -> None:
        super().__init__(database)
        self._listing, self._copies = listing, copies

    def cancel(self) -> None:
        self._db.interrupt()

    def close(self) -> None:
        self._db.close()

    def _snapshot(self, tables: Sequence[str], period: Period) -> Snapshot:
        return self._listing.snapshot(tables, period)

    def _has_lost_files(self, snapshot: Snapshot) -> bool:
        if is_outdated := super()._has_lost_files(snapshot):
            self._listing.forget()
        return is_outdated

    def _table_view(self, table: str, paths: Sequence[str]) -> str:
        copies = self._copies[table]
        wanted = {copies[path] for path in paths if path in copies}
        first, last = min(wanted, default=0), max(wanted, default=-1)
        others = [n for n in copies.values() if first < n < last and n not in wanted]
        is_wanted = f"file BETWEEN {first} AND {last}"
        if others:
            is_wanted += f" AND file NOT IN (SELECT unnest({others}))"
        files = self._database.rows(table, [path for path in paths if path not in copies])
        return (
            f"CREATE OR REPLACE TEMP VIEW {table} AS"
            f" SELECT * EXCLUDE (file) FROM copies.{table} WHERE {is_wanted} UNION ALL {files}"
        )
