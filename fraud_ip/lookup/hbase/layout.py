"""What is stored in HBase, format 1.

Each load of a list is a *generation*, with a random id. Its entries are cells in family `e`:

    row         an address, a network or a domain in canonical form; a range has a row for each
                of the networks that make it up
    column      e:<generation>:<entry>

All lists share the rows, so a client costs one get for each prefix length in use, however many
lists there are. The row `#catalog` says which generations count. It is one row, so that it is
read and changed atomically:

    c:format                        1
    c:list:<name>                   JSON: action, generation, source, version, coverage
    c:<generation>:keep             until when it stays if no list names it, or `expired`
    c:<generation>:entries          a counter
    c:<generation>:updated          when it was loaded or last edited
    c:<generation>:edited           a random mark of the last edit, if there was one
    c:<generation>:IPV4/<length>    a prefix length in use; likewise IPV6

A replaced generation stays readable for `batch.timeout` plus `retry.timeout`, and one whose load
died for a day. The next load or drop after that deletes it.

A generation is marked `expired` before any of its cells is deleted, and readers look at the mark
after they have read cells. So a reader sees a whole list, or fails.
"""

import hashlib
import ipaddress
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

from fraud_ip.errors import UsageError
from fraud_ip.lists.entries import Entries
from fraud_ip.lists.ranges import Family
from fraud_ip.lookup.hbase.gateway import Address, Gateway
from fraud_ip.lookup.interface import ListInfo

FORMAT = 1
CATALOG_ROW = b"#catalog"
EXPIRED = b"expired"
FAMILIES = {
    name: {"max_versions": 1, "block_cache_enabled": True, "bloom_filter_type": "ROW"}
    for name in ("c", "e")
}
_CELLS_AT_ONCE = 2**16


@dataclass(frozen=True)
class Cell:
    """One row of one entry, and the name of the prefix length that finds it, if it has one."""

    row: str
    entry: str
    length: str | None


@dataclass(frozen=True)
class StoredList:
    info: ListInfo
    generation: str
    lengths: frozenset[str]


@dataclass(frozen=True)
class ListCatalog:
    """The catalog row at one moment."""

    lists: tuple[StoredList, ...]
    #: Every generation that may have cells, and its `keep` mark.
    generations: Mapping[str, bytes]

    def find(self, name: str) -> StoredList | None:
        return next((stored for stored in self.lists if stored.info.name == name), None)

    def lengths(self, family: Family) -> list[int]:
        """The prefix lengths that any list has."""
        names = {name for stored in self.lists for name in stored.lengths}
        return [n for n in range(family.bits + 1) if f"{family.name}/{n}" in names]

    def version(self) -> str:
        parts = [(s.generation, s.info.version, sorted(s.lengths)) for s in self.lists]
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def list_column(name: str) -> bytes:
    return f"c:list:{name}".encode()


def generation_column(generation: str, field: str) -> bytes:
    return f"c:{generation}:{field}".encode()


def entry_column(generation: str, entry: str) -> bytes:
    return f"e:{generation}:{entry}".encode()


def split_entry_column(column: bytes) -> tuple[str, str]:
    """The generation and the entry."""
    _, generation, entry = column.decode().split(":", 2)
    return generation, entry


def table_exists(gateway: Gateway) -> bool:
    name = gateway.address.table.removeprefix("default:").encode()
    return gateway.call(lambda table: name in table.connection.tables())


def read_rows(gateway: Gateway, rows: list[bytes]) -> list[tuple[bytes, dict[bytes, bytes]]]:
    """One multi-get of entry cells. Rows that have none are left out."""
    return gateway.call(lambda table: list(table.rows(rows, [b"e"])))


def read_catalog(gateway: Gateway) -> ListCatalog:
    """The catalog of a table that exists."""
    row: dict[bytes, bytes] = gateway.call(lambda table: table.row(CATALOG_ROW, [b"c"]))
    try:
        return _parse_catalog(row, gateway.address)
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(
            f"{gateway.address} has a damaged catalog ({error!r}); load the lists into a new table"
        ) from None


def _parse_catalog(row: dict[bytes, bytes], address: Address) -> ListCatalog:
    if int(row.get(b"c:format", FORMAT)) > FORMAT:
        raise UsageError(f"{address} was written by a newer fraud-ip; upgrade this one")
    groups: dict[str, dict[str, bytes]] = {}
    for column, value in row.items():
        group, _, field = column.decode().removeprefix("c:").partition(":")
        groups.setdefault(group, {})[field] = value
    heads = groups.pop("list", {})
    return ListCatalog(
        tuple(_stored(name, json.loads(heads[name]), groups) for name in sorted(heads)),
        {generation: fields["keep"] for generation, fields in groups.items() if "keep" in fields},
    )


def _stored(name: str, head: dict[str, Any], groups: dict[str, dict[str, bytes]]) -> StoredList:
    fields = groups[head["generation"]]
    edit = fields.get("edited")
    info = ListInfo(
        name,
        head["action"],
        int.from_bytes(fields["entries"], "big", signed=True),
        datetime.fromtimestamp(float(fields["updated"]), timezone.utc),
        f"{head['version']}+{edit.decode()}" if edit else head["version"],
        source=head["source"],
        coverage=None if edit else head["coverage"],
        skipped=head.get("skipped"),
    )
    return StoredList(info, head["generation"], frozenset(f for f in fields if "/" in f))


def cells(entries: Entries) -> Iterator[Cell]:
    """Where each entry is stored."""
    for ranges in (entries.ipv4, entries.ipv6):
        family = ranges.family.name
        for start in range(0, len(ranges), _CELLS_AT_ONCE):
            part = ranges[start : start + _CELLS_AT_ONCE]
            lengths = part.prefix_lengths().tolist()
            for entry, length in zip(part.text().to_pylist(), lengths, strict=True):
                if length >= 0:
                    yield Cell(entry, entry, f"{family}/{length}")
                else:
                    yield from _range_cells(entry, family)
    for domain in entries.domains.to_pylist():
        yield Cell(domain, domain, None)


def _range_cells(entry: str, family: str) -> Iterator[Cell]:
    first, last = map(ipaddress.ip_address, entry.split("-"))
    for network in ipaddress.summarize_address_range(first, last):
        row = str(network.network_address if network.num_addresses == 1 else network)
        yield Cell(row, entry, f"{family}/{network.prefixlen}")
