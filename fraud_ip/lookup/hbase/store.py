"""Loads and edits the lists in HBase. `layout` describes what is written."""

import itertools
import json
import logging
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.lists.entries import Entries
from fraud_ip.lists.feeds.loading import LoadedList
from fraud_ip.lists.spec import Action, Section
from fraud_ip.lookup.hbase import layout
from fraud_ip.lookup.hbase.gateway import Address, Gateway
from fraud_ip.lookup.hbase.layout import (
    CATALOG_ROW,
    EXPIRED,
    Cell,
    ListCatalog,
    StoredList,
    entry_column,
    generation_column,
    list_column,
)
from fraud_ip.settings import Settings

log = logging.getLogger(__name__)

_ROWS_AT_ONCE = 5000
#: Seconds after which a load that never finished counts as abandoned.
_LONGEST_LOAD = 86400.0
_NO_ENTRIES = Entries.union([])

_Columns = dict[bytes, bytes]


class ListStore:
    def __init__(self, settings: Settings) -> None:
        self._gateway = Gateway(Address.of(settings))
        # A batch that has pinned a generation is over, one way or the other, after this long.
        self._grace = settings.batch_timeout + settings.retry_timeout

    def close(self) -> None:
        self._gateway.close()

    def catalog(self) -> ListCatalog:
        if not layout.table_exists(self._gateway):
            return ListCatalog((), {})
        return layout.read_catalog(self._gateway)

    def load(self, lists: Sequence[LoadedList]) -> None:
        """Replace these lists, all at one moment. A failure leaves the former ones in force."""
        self._prepare()
        before = self.catalog()
        heads: _Columns = {}
        written = {}
        for loaded in lists:
            spec, entries = loaded.spec, loaded.entries
            old = before.find(spec.name)
            known = old and (old.info.action, old.info.version, old.info.skipped)
            if known == (spec.action, entries.version, loaded.skipped):
                log.info("list %s is unchanged", spec.name)
                continue
            log.info("loading list %s: %s entries", spec.name, f"{len(entries):,}")
            generation = written[spec.name] = self._begin(len(entries))
            self._write(generation, layout.cells(entries))
            heads[list_column(spec.name)] = _head(
                spec.action, generation, spec.source, entries, loaded.skipped
            )

        now = self.catalog()
        if any(now.generations.get(new, EXPIRED) == EXPIRED for new in written.values()):
            raise FraudIpError("the load took more than a day and was cleared away; run it again")
        replaced = (stored for stored in now.lists if stored.info.name in written)
        self._mark({**heads, **self._retirements(replaced)})
        self._sweep()

    def add(self, name: str, entries: Entries, action: Action | None = None) -> int:
        """Add to a list, which is made if need be. Returns how many entries were new."""
        self._prepare()
        stored = self.catalog().find(name) or self._create(name, action or "block")
        if action and action != stored.info.action:
            raise UsageError(f"list {name} is there already, and its action is not {action}")
        cells = list(layout.cells(entries))
        new = len(entries) - len(self._present(stored, cells))
        self._write(stored.generation, cells)
        self._note_edit(stored, new)
        return new

    def remove(self, name: str, entries: Entries) -> None:
        """Remove entries from a list. If it lacks one of them, nothing changes."""
        stored = self._existing(name)
        cells = list(layout.cells(entries))
        if missing := sorted({cell.entry for cell in cells} - self._present(stored, cells)):
            raise UsageError(
                f"list {name} has no entry {missing[0]}; `fraud-ip check` shows the entry that"
                " covers a client, and an allow list exempts part of one"
            )
        self._delete((c.row.encode(), [entry_column(stored.generation, c.entry)]) for c in cells)
        self._note_edit(stored, -len(entries))

    def drop(self, name: str) -> None:
        """Take a whole list out of force."""
        self._mark(self._retirements([self._existing(name)]))
        self._delete([(CATALOG_ROW, [list_column(name)])])
        self._sweep()

    def entries(self, name: str) -> Iterator[str]:
        """A list's entries, in the order of their rows."""
        ranges_seen = set()
        for _, columns in self._scan([self._existing(name).generation]):
            for column in columns:
                _, entry = layout.split_entry_column(column)
                if entry not in ranges_seen:
                    yield entry
                if "-" in entry:
                    ranges_seen.add(entry)

    def _existing(self, name: str) -> StoredList:
        catalog = self.catalog()
        if stored := catalog.find(name):
            return stored
        names = ", ".join(stored.info.name for stored in catalog.lists) or "none"
        raise UsageError(f"{self._gateway.address} has no list {name!r}; it has: {names}")

    def _prepare(self) -> None:
        def create(table: Any) -> None:
            if not layout.table_exists(self._gateway):
                table.connection.create_table(table.name, layout.FAMILIES)

        self._gateway.call(create)

    def _begin(self, size: int) -> str:
        """A new generation, announced first so that its cells are swept if the load dies."""
        generation = uuid.uuid4().hex[:12]
        fields = {
            "keep": _time(_LONGEST_LOAD),
            "updated": _time(),
            "entries": size.to_bytes(8, "big"),
        }
        columns = {generation_column(generation, name): value for name, value in fields.items()}
        self._mark({b"c:format": str(layout.FORMAT).encode(), **columns})
        return generation

    def _create(self, name: str, action: Action) -> StoredList:
        from Hbase_thrift import Mutation  # type: ignore[import-not-found]

        column = list_column(name)
        put = Mutation(column=column, value=_head(action, self._begin(0), "lists add", _NO_ENTRIES))
        # Only if the list is still missing: of two who make it at once, both use the winner's.
        self._gateway.call(
            lambda t: t.connection.client.checkAndPut(t.name, CATALOG_ROW, column, b"", put, {})
        )
        return self._existing(name)

    def _write(self, generation: str, cells: Iterable[Cell]) -> None:
        lengths: set[str] = set()
        for chunk in _chunks(cells):

            def put(table: Any, chunk: list[Cell] = chunk) -> None:
                with table.batch(transaction=True) as batch:
                    for cell in chunk:
                        batch.put(cell.row.encode(), {entry_column(generation, cell.entry): b""})

            self._gateway.call(put)
            lengths.update(cell.length for cell in chunk if cell.length)
        self._mark({generation_column(generation, length): b"" for length in lengths})

    def _present(self, stored: StoredList, cells: list[Cell]) -> set[str]:
        """Which of the cells' entries a list has."""
        rows = _chunks(dict.fromkeys(cell.row.encode() for cell in cells))
        found = (row for chunk in rows for row in layout.read_rows(self._gateway, chunk))
        pairs = {layout.split_entry_column(column) for _, columns in found for column in columns}
        return {cell.entry for cell in cells if (stored.generation, cell.entry) in pairs}

    def _note_edit(self, stored: StoredList, change: int) -> None:
        if change:
            counter = generation_column(stored.generation, "entries")
            self._gateway.call(lambda table: table.counter_inc(CATALOG_ROW, counter, change))
        fields = {"updated": _time(), "edited": uuid.uuid4().hex[:6].encode()}
        self._mark({generation_column(stored.generation, k): v for k, v in fields.items()})

    def _retirements(self, lists: Iterable[StoredList]) -> _Columns:
        return {generation_column(old.generation, "keep"): _time(self._grace) for old in lists}

    def _sweep(self) -> None:
        """Delete the generations that no list names and no batch can still be reading."""
        catalog = self.catalog()
        in_force = {stored.generation for stored in catalog.lists}
        spent = [
            generation
            for generation, keep in catalog.generations.items()
            if generation not in in_force and (keep == EXPIRED or float(keep) < time.time())
        ]
        if not spent:
            return
        self._mark({generation_column(generation, "keep"): EXPIRED for generation in spent})
        self._delete(self._scan(spent))
        prefixes = tuple(generation_column(generation, "") for generation in spent)
        columns = self._gateway.call(lambda table: table.row(CATALOG_ROW, [b"c"]))
        self._delete([(CATALOG_ROW, [name for name in columns if name.startswith(prefixes)])])

    def _scan(self, generations: list[str]) -> Iterator[tuple[bytes, list[bytes]]]:
        """The columns of some generations, row by row. Each page is a scan of its own.

        The gateway does not filter, as a long stretch with no match would outlast the timeout.
        """
        prefixes = tuple(entry_column(generation, "") for generation in generations)
        start = b""

        def page(table: Any) -> list[tuple[bytes, _Columns]]:
            return list(table.scan(start, columns=[b"e"], limit=_ROWS_AT_ONCE))

        while rows := self._gateway.call(page):
            for row, columns in rows:
                if own := [column for column in columns if column.startswith(prefixes)]:
                    yield row, own
            start = rows[-1][0] + b"\0"

    def _delete(self, rows: Iterable[tuple[bytes, list[bytes]]]) -> None:
        for chunk in _chunks(rows):

            def delete(table: Any, chunk: list[tuple[bytes, list[bytes]]] = chunk) -> None:
                with table.batch(transaction=True) as batch:
                    for row, columns in chunk:
                        batch.delete(row, columns)

            self._gateway.call(delete)

    def _mark(self, columns: _Columns) -> None:
        if columns:
            self._gateway.call(lambda table: table.put(CATALOG_ROW, columns))


def _head(
    action: Section, generation: str, source: str, entries: Entries, skipped: str | None = None
) -> bytes:
    head = {
        "action": action,
        "generation": generation,
        "source": source,
        "version": entries.version,
        "coverage": entries.ipv4_coverage,
        "skipped": skipped,
    }
    return json.dumps(head).encode()


def _time(from_now: float = 0) -> bytes:
    return f"{time.time() + from_now:.3f}".encode()


def _chunks(items: Iterable[Any]) -> Iterator[list[Any]]:
    remaining = iter(items)
    while chunk := list(itertools.islice(remaining, _ROWS_AT_ONCE)):
        yield chunk
