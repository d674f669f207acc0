"""A few columns of `requests` in memory, with a number in place of each text.

Counting numbers is ten times as quick as grouping texts, and the overview does little else. A file
never changes, so its rows here are right for as long as the listing names it.
"""

import itertools
import logging
import threading
from dataclasses import dataclass
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fraud_ip.base.arrays import Mask
from fraud_ip.query import dialect
from fraud_ip.query.conditions import HOST, NETWORK, PAGE, Where, client_in, host_is, prefix_of
from fraud_ip.query.engine import Values
from fraud_ip.query.on_duckdb import Database, reader_of
from fraud_ip.tables import layout
from fraud_ip.tables.listing import Listing
from fraud_ip.tables.period import Period
from fraud_ip.tables.snapshot import Snapshot

log = logging.getLogger(__name__)

MOST_ROWS, MOST_TEXT_BYTES = 20_000_000, 512 * 2**20
_ROWS_A_STEP, _FILES_A_STEP = 1_000_000, 1000
#: A page loads so many rows itself, and more for each file, which its queries would each open.
_ROWS_A_PAGE, _ROWS_A_FILE = 500_000, 1000
_TEXTS = {
    "client": "client",
    "path": PAGE,
    "host": HOST,
    "country": "country",
}
_TYPES = {"time": np.int64, "is_fraud": np.bool_} | dict.fromkeys(_TEXTS, np.int32)


class Coded(NamedTuple):
    """Each code is a place in `names`, whose first is null."""

    codes: NDArray[np.int32]
    names: pa.ChunkedArray

    def mask(self, codes: NDArray[np.integer[Any]]) -> Mask:
        """For each name, whether its code is among these."""
        is_among = np.zeros(len(self.names), np.bool_)
        is_among[codes] = True
        return is_among

    def named(self, codes: NDArray[np.integer[Any]]) -> pa.ChunkedArray:
        """Of some ascending codes. `take` would first copy all chunks into one."""
        return self.names.filter(self.mask(codes))


@dataclass(frozen=True)
class Columns:
    """`time` is in epoch microseconds. `network` has a code for each client, not for each row."""

    time: NDArray[np.int64]
    is_fraud: NDArray[np.bool_]
    client: Coded
    path: Coded
    host: Coded
    country: Coded
    network: Coded
    database: Database

    def clients_in(self, target: str) -> NDArray[np.intp]:
        """The codes of a canonical client, or of those in a network."""
        names = self.client.names
        if "/" not in target:
            return np.flatnonzero(pc.equal(names, target).fill_null(False))
        near = np.flatnonzero(pc.starts_with(names, prefix_of(target)).fill_null(False))
        return near.compress(self._passing("client", self.client.named(near), client_in(target)))

    def hosts_like(self, typed: str) -> Mask:
        """For each host's code, whether it passes a filter."""
        return self._passing("host", self.host.names, host_is(typed))

    def _passing(self, column: str, names: pa.ChunkedArray, where: Where) -> Mask:
        test = f"coalesce({where.sql}, false)"
        passes: Mask = _of_each(self.database, column, names, test, where.values).to_numpy()
        return passes


class Extract:
    """Of the newest hours that there is room for. Any thread may call it."""

    def __init__(self, database: Database, listing: Listing) -> None:
        self._database, self._listing = database, listing
        self._db, self._lock = database.connect(), threading.Lock()
        self._room, self._planned = MOST_ROWS, Snapshot({})
        self._hours: set[layout.Partition] = set()
        self._is_readable = True
        self._clear()

    def is_loading(self, period: Period) -> bool:
        """Whether the period fits, but lacks so many rows that a query is quicker than waiting."""
        paths = self._listing.snapshot([layout.REQUESTS], period).paths(layout.REQUESTS)
        lacking = [path for path in paths if path not in self._files]
        if layout.rows_in_all(lacking) <= _ROWS_A_PAGE + _ROWS_A_FILE * len(lacking):
            return False
        newest = self._listing.snapshot([layout.REQUESTS], Period(period.since))
        return self._is_readable and layout.rows_in_all(newest.paths(layout.REQUESTS)) < self._room

    def columns(self, period: Period) -> Columns | None:
        """All rows of the period, and maybe others. None if they do not fit, or cannot be read."""
        with self._lock:
            self._plan(whole := self._listing.whole())
            hours = [h for h in whole.files if h.table == layout.REQUESTS and period.overlaps(h)]
            while self._hours.issuperset(hours):
                wanted = (path for hour in hours for path in whole.files[hour])
                if not (lacking := [path for path in wanted if path not in self._files]):
                    return self._view()
                self._load(lacking)
        return None

    def warm_up(self) -> bool:
        with self._lock:
            self._plan(self._listing.whole())
            if lacking := [path for path in self._wanted if path not in self._files]:
                self._load(lacking)
            return bool(lacking)

    def _clear(self) -> None:
        #: Each file's number of rows, in the order of the columns.
        self._files: dict[str, int] = {}
        self._wanted: list[str] = []
        self._columns = {name: _Growing(np.empty(0, kind)) for name, kind in _TYPES.items()}
        self._networks = _Growing(np.zeros(1, np.int32))
        self._names = {name: _Dictionary() for name in (*_TEXTS, "network")}
        self._has_unused_names = False

    def _view(self) -> Columns:
        columns = {name: each.values for name, each in self._columns.items()}
        codes = columns | {"network": self._networks.values}
        coded = {name: Coded(codes[name], each.names) for name, each in self._names.items()}
        return Columns(columns["time"], columns["is_fraud"], **coded, database=self._database)

    def _plan(self, whole: Snapshot) -> None:
        if whole is self._planned:
            return
        hours = sorted((h for h in whole.files if h.table == layout.REQUESTS), reverse=True)
        totals = itertools.accumulate(layout.rows_in_all(whole.files[hour]) for hour in hours)
        hours = hours[: sum(total < self._room for total in totals)]
        self._planned, self._hours, self._is_readable = whole, set(hours), True
        self._wanted = [path for hour in hours for path in whole.files[hour]]
        if gone := self._files.keys() - self._wanted:
            is_kept = np.repeat([path not in gone for path in self._files], [*self._files.values()])
            self._columns = {n: _Growing(c.values[is_kept]) for n, c in self._columns.items()}
            self._files = {path: rows for path, rows in self._files.items() if path not in gone}
            self._has_unused_names = True

    def _load(self, lacking: list[str]) -> None:
        totals = itertools.accumulate(layout.rows_in_all([p]) for p in lacking[:_FILES_A_STEP])
        paths = lacking[: max(sum(total <= _ROWS_A_STEP for total in totals), 1)]
        try:
            rows = self._read(paths)
        except duckdb.Error as error:  # replaced or damaged: queries meet that themselves
            log.debug("could not read %d files of requests: %s", len(paths), error)
            self._hours, self._wanted = set(), []  # until the next listing
            self._is_readable = False
            return
        known = len(self._names["client"].names)
        for name, column in self._columns.items():
            column.add(self._names[name].codes(rows[name]) if name in _TEXTS else rows[name])
        new = self._names["client"].names[known:]
        networks = _of_each(self._database, "client", new, NETWORK)
        self._networks.add(self._names["network"].codes(networks))
        counts = np.bincount(rows["file"].to_numpy(), minlength=len(paths))
        self._files.update(zip(paths, counts.tolist(), strict=True))
        if sum(each.names.nbytes for each in self._names.values()) > MOST_TEXT_BYTES:
            if not self._has_unused_names:
                self._room = min(self._room, sum(self._files.values())) // 2
            whole, self._planned = self._planned, Snapshot({})
            self._clear()
            self._plan(whole)

    def _read(self, paths: list[str]) -> pa.Table:
        files = self._database.rows(layout.REQUESTS, paths, "file_index::INT AS file")
        self._db.execute(f"CREATE OR REPLACE TEMP VIEW {layout.REQUESTS} AS {files}")
        return reader_of(self._db.sql(_ROWS)).read_all()  # in the order of the files


_ROWS = dialect.translate(
    "SELECT file, unix_micros(`time`) AS `time`, coalesce(is_fraud, false) AS is_fraud,"
    f" {', '.join(f'{sql} AS {name}' for name, sql in _TEXTS.items())}"
    f" FROM {Period().rows(layout.REQUESTS)}"
).sql


def _of_each(
    database: Database, column: str, names: pa.ChunkedArray, expression: str, values: Values = None
) -> pa.ChunkedArray:
    sql = dialect.translate(f"SELECT {expression} FROM names").sql
    with database.connect() as db:
        db.register("names", pa.table({column: names}))
        return reader_of(db.sql(sql, params=values or None)).read_all()[0]


class _Growing:
    """An array that gains values at its end. Earlier views of it stay as they are."""

    def __init__(self, values: NDArray[Any]) -> None:
        self.values = self._buffer = values

    def add(self, more: NDArray[Any] | pa.ChunkedArray) -> None:
        start, end = len(self.values), len(self.values) + len(more)
        if end > len(self._buffer):
            self._buffer = np.empty(2 * end, self.values.dtype)  # untouched pages cost nothing
            self._buffer[:start] = self.values
        self._buffer[start:end] = more
        self.values = self._buffer[:end]


class _Dictionary:
    def __init__(self) -> None:
        self.names = pa.chunked_array([[None]], pa.large_string())

    def codes(self, texts: pa.ChunkedArray) -> NDArray[np.int32]:
        """Only the new texts are hashed into a table, as there are mostly far fewer of them."""
        coded = pc.dictionary_encode(texts.cast(pa.large_string()).combine_chunks(), "encode")
        places = pc.index_in(self.names, coded.dictionary).fill_null(-1).to_numpy()
        codes, known = np.full(len(coded.dictionary), -1, np.int32), np.flatnonzero(places >= 0)
        codes[places[known]] = known
        is_new = codes < 0
        codes[is_new] = len(self.names) + np.arange(is_new.sum())
        chunks = [*self.names.chunks, coded.dictionary.filter(is_new)]
        while len(chunks) > 1 and len(chunks[-2]) <= 2 * len(chunks[-1]):
            chunks[-2:] = [pa.concat_arrays(chunks[-2:])]
        self.names = pa.chunked_array(filter(len, chunks))
        return codes[coded.indices.to_numpy()]
