"""The rows of events and of the state, and how they are stored and sent.

A row is a request, an offence, or a fact or question of `evidence`. Its `hash` is of its rule's
name and its group, and the top bits are its slot. A piece has the rows of some slots, by hash:

    run        the name of the run that it is part of; empty for events, `answers` for those
    first      its first slot
    end        the slot after its last
    hashes     little-endian and not compressed, so that a group is found without unpacking rows
    rows       the other columns, as a compressed Arrow IPC stream; one that is missing is blank
    checksum   CRC-32 of the two

Rows leave out their blank columns in memory too. Each `Kind` has pieces of its own, which keeps
the many rows that need few columns cheap.

A file is Parquet with a row for each piece, so Spark can route pieces without looking inside.
"""

import enum
import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from fraud_ip.base.arrays import Integers, columns_of
from fraud_ip.base.hashing import Hashes
from fraud_ip.errors import FraudIpError

SLOTS = 4096
ROWS = pa.schema(
    {
        "hash": pa.uint64(),
        #: Whose row it is (see `state.RuleState`). In events, its rule's place among the rules.
        "owner": pa.int32(),
        #: A request's event time, or an offence's expiry. Times are microseconds since 1970.
        "time": pa.int64(),
        #: The `now` of the batch that brought it.
        "arrived": pa.int64(),
        "client": pa.string(),
        #: The start of the group's text; empty if the group is the client.
        "key": pa.string(),
        #: Of a request: the hash of its `distinct` field, whether it passes the share's filter, and
        #: its method, target and status if it is an offence all by itself.
        "value": pa.uint64(),
        "passes": pa.bool_(),
        "sample": pa.string(),
        #: Of an offence: its event time, and how many led up to it.
        "began": pa.int64(),
        "repeats": pa.int32(),
        #: How far its times are ahead of its arrival, and the latest that a request can have been
        #: written (see `arrivals`). Version 3 had neither, and reads as 0.
        "ahead": pa.int64(),
        "written": pa.int64(),
        #: Lines that a visitor could have forged make groups of their own, which are only watched.
        "is_forgeable": pa.bool_(),
        #: Of a request with open questions (see `evidence`): its name, and the truth tables of when
        #: it does not count and of when `passes` is the opposite. Version 4 had none of these.
        "ticket": pa.uint64(),
        "unless": pa.uint64(),
        "flips": pa.uint64(),
    }
)
PIECES = pa.schema(
    {
        "run": pa.string(),
        "first": pa.int32(),
        "end": pa.int32(),
        "hashes": pa.binary(),
        "rows": pa.binary(),
        "checksum": pa.int64(),
    }
)
SQL_SCHEMA = "run STRING, first INT, `end` INT, hashes BINARY, rows BINARY, checksum BIGINT"
EVENTS, ANSWERS = "", "answers"
_SLOT_SHIFT = 52
_ROWS_A_PIECE = 16_384
_ALWAYS = ("hash", "owner", "time", "arrived")
_BLANKS = {f.name: pa.scalar("" if f.type == pa.string() else 0).cast(f.type) for f in ROWS}
_NO_ROWS = pa.RecordBatch.from_pylist([], pa.schema([ROWS.field(name) for name in _ALWAYS]))
_READ_OPTIONS = pa.ipc.IpcReadOptions(use_threads=False)


class Kind(enum.Enum):
    """Told by whether the rows have a `client` and a `ticket`."""

    FACTS = False, False
    QUESTIONS = False, True
    #: And offences.
    REQUESTS = True, False
    OPEN_REQUESTS = True, True

    @classmethod
    def of(cls, schema: pa.Schema) -> "Kind":
        return cls(("client" in schema.names, "ticket" in schema.names))


class Piece(NamedTuple):
    run: str
    slots: range
    hashes: Hashes
    packed: pa.Buffer

    @property
    def kind(self) -> Kind:
        return Kind.of(pa.ipc.open_stream(self.packed).schema)

    def unpack(self) -> pa.RecordBatch:
        (rows,) = pa.ipc.open_stream(self.packed, options=_READ_OPTIONS)
        return rows_of(len(rows), hash=self.hashes, **columns_of(rows))


def rows_of(count: int, **columns: Any) -> pa.RecordBatch:
    """Rows from some columns, each an array or one value."""
    fields, arrays = [], []
    for field in ROWS:
        given = columns.get(field.name, 0)
        if field.name in _ALWAYS or not isinstance(given, int | np.ndarray) or np.any(given):
            is_one = isinstance(given, int)
            arrays.append(pa.repeat(pa.scalar(given, field.type), count) if is_one else given)
            fields.append(field)
    return pa.record_batch(arrays, schema=pa.schema(fields))


def numbers(rows: pa.RecordBatch, name: str) -> NDArray[Any]:
    """A column that is no text, be it left out or not."""
    if name not in rows.schema.names:
        return np.zeros(len(rows), ROWS.field(name).type.to_pandas_dtype())
    return np.asarray(rows[name])


def whole(rows: pa.RecordBatch, schema: pa.Schema = ROWS) -> pa.RecordBatch:
    """With the blank columns too."""
    own = columns_of(rows)
    arrays = [
        own[f.name] if f.name in own else pa.repeat(_BLANKS[f.name], len(rows)) for f in schema
    ]
    return pa.record_batch(arrays, schema=schema)


def true_times(rows: pa.RecordBatch) -> Integers:
    """Their times, less what their clocks are known to be ahead."""
    times: Integers = rows["time"].to_numpy()
    return times - rows["ahead"].to_numpy() if "ahead" in rows.schema.names else times


def joined(batches: Iterable[pa.RecordBatch]) -> pa.RecordBatch:
    if len(batches := [rows for rows in batches if len(rows)]) < 2:
        return batches[0] if batches else _NO_ROWS
    names = {name for rows in batches for name in rows.schema.names}
    schema = pa.schema([field for field in ROWS if field.name in names])
    return pa.concat_batches([whole(rows, schema) for rows in batches])


def by_kind(batches: Iterable[pa.RecordBatch]) -> dict[Kind, pa.RecordBatch]:
    kinds = [(Kind.of(rows.schema), rows) for rows in batches]
    return {kind: joined(rows for own, rows in kinds if own is kind) for kind in Kind}


def by_hash(rows: pa.RecordBatch) -> pa.RecordBatch:
    hashes = rows["hash"].to_numpy()
    return rows.take(np.argsort(hashes)) if (hashes[1:] < hashes[:-1]).any() else rows


def slots_of(shard: int, shards: int) -> range:
    """A slot belongs to shard `slot * shards // SLOTS`."""
    return range(-(-shard * SLOTS // shards), -(-(shard + 1) * SLOTS // shards))


def within(hashes: Hashes, slots: range) -> slice:
    """Those of some ascending hashes that are in these slots."""
    return slice(*_places(hashes, [slots.start, slots.stop]))


def in_slots_of(hashes: Hashes, others: Hashes) -> Hashes:
    """The `others`, each moved to the slot of a hash."""
    rest = np.uint64(2**_SLOT_SHIFT - 1)
    return hashes & ~rest | others & rest


def overlap(one: range, other: range) -> bool:
    return one.start < other.stop and other.start < one.stop


def pack(run: str, rows: Iterable[pa.RecordBatch], slots: range = range(SLOTS)) -> pa.RecordBatch:
    """Rows as pieces, which together cover the slots."""
    kinds = [own for own in by_kind(rows).values() if len(own)] or [_NO_ROWS]
    return pa.concat_batches([_pack(run, by_hash(own), slots) for own in kinds])


def _pack(run: str, rows: pa.RecordBatch, slots: range) -> pa.RecordBatch:
    hashes = rows["hash"].to_numpy()
    count = min(len(rows) // _ROWS_A_PIECE + 1, len(slots))
    edges = [slots.start + len(slots) * number // count for number in range(count + 1)]
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    packed = []
    bounds = zip(edges, _places(hashes, edges), strict=True)
    for (first, start), (end, stop) in itertools.pairwise(bounds):
        sink, others = pa.BufferOutputStream(), rows.drop_columns("hash")[start:stop]
        with pa.ipc.new_stream(sink, others.schema, options=options) as writer:
            writer.write_batch(others)
        data = hashes[start:stop].astype("<u8").tobytes(), sink.getvalue().to_pybytes()
        packed.append((run, first, end, *data, _checksum(*data)))
    return pa.record_batch(list(map(list, zip(*packed, strict=True))), schema=PIECES)


def pieces_in(packed: pa.RecordBatch | pa.Table) -> Iterator[Piece]:
    names = (packed[name].to_pylist() for name in PIECES.names)
    for run, first, end, hashes, rows, checksum in zip(*names, strict=True):
        if _checksum(hashes, rows) != checksum:
            raise damaged()
        yield Piece(run, range(first, end), np.frombuffer(hashes, "<u8"), pa.py_buffer(rows))


def by_shard(routed: Iterable[pa.RecordBatch]) -> dict[int, list[Piece]]:
    """The pieces in rows that also name a `shard`."""
    found: dict[int, list[Piece]] = {}
    for batch in routed:
        for shard, piece in zip(batch["shard"].to_pylist(), pieces_in(batch), strict=True):
            found.setdefault(shard, []).append(piece)
    return found


def encode(packed: pa.RecordBatch) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    options = {"use_dictionary": False, "write_statistics": False, "write_batch_size": 1}
    pq.write_table(pa.table(packed), sink, compression="none", store_schema=False, **options)
    return sink.getvalue()


def decode(data: bytes | pa.Buffer) -> list[Piece]:
    try:
        with pq.ParquetFile(pa.BufferReader(data)) as file:
            return list(pieces_in(file.read(use_threads=False)))
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError):
        raise damaged() from None


def damaged() -> FraudIpError:
    return FraudIpError("the thresholds' state is damaged. Restore _state from a copy.")


def _places(hashes: Hashes, slots: Sequence[int]) -> list[int]:
    """Where each slot starts."""
    return [
        int(hashes.searchsorted(np.uint64(slot << _SLOT_SHIFT))) if slot < SLOTS else len(hashes)
        for slot in slots
    ]


def _checksum(hashes: bytes, rows: bytes) -> int:
    return zlib.crc32(rows, zlib.crc32(hashes))
