"""One pass over each table, which sums up what each file holds of each source.

That is enough to tell that the tables are sound. Only where it is not are rows compared one by one.
"""

import functools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fraud_ip.query.audit.engine import AuditEngine
from fraud_ip.query.audit.files import Inventory, TableFile
from fraud_ip.tables.layout import EVENTS, FRAUD, RAW, REQUESTS, TABLES

SOURCE = "source_id, source_partition"


class Origin(NamedTuple):
    id: str
    partition: int


@dataclass(frozen=True)
class Derivation:
    """A table that has a row for each row of iprecords that meets a condition."""

    table: str
    condition: str
    #: With the source, the columns in which the two rows agree.
    columns: str

    @property
    def digest(self) -> str:
        return f"xxhash64({self.columns})"


FLAGGED = Derivation(FRAUD, "is_fraud", "source_offset, batch_id, record, client, event_time")
READABLE = Derivation(
    REQUESTS, "client IS NOT NULL AND NOT coalesce(is_event, false)", "source_offset, batch_id"
)
LOGGED = Derivation(EVENTS, "client IS NOT NULL AND is_event", "source_offset, batch_id")


class Tally(NamedTuple):
    file: TableFile
    source: Origin
    rows: int
    #: The least and the greatest offset. A null counts as -1.
    first: int
    last: int
    #: By derived table: the XOR of the digests of the rows that belong in it.
    checksums: Mapping[str, int]


@dataclass(frozen=True)
class Tallies:
    of_files: Sequence[Tally]
    #: The sources that have an offset more than once.
    repeating: Collection[Origin]

    @functools.cached_property
    def by_source(self) -> Mapping[Origin, Sequence[Tally]]:
        found = defaultdict(list)
        for tally in self.of_files:
            found[tally.source].append(tally)
        return dict(found)


def take_tallies(engine: AuditEngine, inventory: Inventory) -> dict[str, Tallies]:
    return {table: _tallies(engine, table, inventory.files_to_read(table)) for table in TABLES}


def _tallies(engine: AuditEngine, table: str, files: Sequence[TableFile]) -> Tallies:
    if not files:
        return Tallies([], [])
    digests = {
        each.table: f"if({each.condition}, {each.digest}, 0)" if table == RAW else each.digest
        for each in (FLAGGED, READABLE, LOGGED)
        if table in (RAW, each.table)
    }
    by_key, tallies, repeating = {_key(file.path): file for file in files}, [], set()
    for row in engine.query(_sql(digests), {"files": (table, files)}):
        file, source_id, partition, count, distinct, first, last, *checksums = row
        source = Origin(source_id, partition)
        if file is not None:
            found = by_key[_key(engine.path(file))]
            sums = dict(zip(digests, checksums, strict=True))
            tallies.append(Tally(found, source, count, first, last, sums))
        elif distinct != count:
            repeating.add(source)
    return Tallies(tallies, repeating)


def _key(path: str) -> tuple[str, ...]:
    return tuple(path.split("/")[-3:])


def _sql(digests: Mapping[str, str]) -> str:
    """A row for each file and source, and with a null `file` one for each source.

    Distinct offsets are counted as the bits of blocks of 32, which makes that many fewer groups.
    """
    if not digests:  # its rows have no source
        return "SELECT file, '', 0, count(*), 0, 0, 0 FROM files GROUP BY file"
    first = ", ".join(f"bit_xor({digest}) AS {name}" for name, digest in digests.items())
    again = ", ".join(f"bit_xor({name}) AS {name}" for name in digests)
    blocks = f"""
        SELECT file, {SOURCE}, shiftright(pos, 5) AS block, count(*) AS n,
          bit_or(shiftleft(bigint(1), int(pos & 31))) AS bits, min(pos) AS lo, max(pos) AS hi,
          {first}
        FROM (SELECT *, coalesce(source_offset, -1) AS pos FROM files)
        GROUP BY file, {SOURCE}, shiftright(pos, 5)"""
    sets = f"""
        SELECT file, {SOURCE}, sum(n) AS n, bit_or(bits) AS bits, min(lo) AS lo, max(hi) AS hi,
          {again}
        FROM ({blocks}) GROUP BY GROUPING SETS ((file, {SOURCE}), (block, {SOURCE}))"""
    return f"""
        SELECT file, {SOURCE}, sum(n), sum(bit_count(bits)), min(lo), max(hi), {again}
        FROM ({sets}) GROUP BY file, {SOURCE}"""
