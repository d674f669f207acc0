"""What thresholds remember between batches, and its stored form.

    "FIPW"         4 bytes
    version        uint32, little-endian like the next two
    checksum       CRC-32 of all that follows the header's length
    header length  uint32
    header         JSON: the clocks, and each rule's name, filters, `forgotten`, window and
                   `idle_since`; version 1 lacks the last two, and never repeats a name
    rows           for each rule, two compressed Arrow IPC streams: requests, then offences

Times are microseconds since 1970. Rows are in the order of the batches that brought them, and
`arrived` is the `now` of that batch.
"""

import json
import struct
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, field

import pyarrow as pa

from fraud_ip.errors import FraudIpError
from fraud_ip.thresholds.clocks import Clock, Clocks
from fraud_ip.thresholds.offences import Window

VERSION = 2
REQUESTS = pa.schema({"client": pa.string(), "time": pa.int64(), "arrived": pa.int64()})
OFFENCES = REQUESTS.append(pa.field("expires_at", pa.int64()))
_MAGIC = b"FIPW"
_PREFIX = struct.Struct("<4sIII")
_WRITE_OPTIONS = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)


@dataclass(frozen=True)
class RuleState:
    """The requests that may yet be part of an offence, and the offences that bar another.

    `forgotten` is the newest event time among the requests that were last dropped for their age.
    `window` has the rule's numbers, if they are known. `idle_since` is the `now` of the first scan
    that passed this state over.
    """

    filters: list[list[str]]
    requests: pa.RecordBatch = field(default_factory=lambda: _no_rows(REQUESTS))
    offences: pa.RecordBatch = field(default_factory=lambda: _no_rows(OFFENCES))
    forgotten: int | None = None
    window: Window | None = None
    idle_since: int | None = None


Named = tuple[str, RuleState]


@dataclass(frozen=True)
class WindowState:
    """Immutable, and empty by default. Its length is the number of requests and offences held."""

    clocks: Clocks = field(default_factory=Clocks)
    rules: Mapping[str, RuleState] = field(default_factory=dict)
    #: The states of rules that scans had under a name in `rules`, with other filters or numbers.
    variants: tuple[Named, ...] = ()

    @classmethod
    def of(cls, clocks: Clocks, named: Iterable[Named]) -> "WindowState":
        rules: dict[str, RuleState] = {}
        variants = []
        for name, held in named:
            if name in rules:
                variants.append((name, held))
            else:
                rules[name] = held
        return cls(clocks, rules, tuple(variants))

    def named(self) -> list[Named]:
        """Every state with its rule's name. Those of one name are in order of age."""
        return [*self.rules.items(), *self.variants]

    def __len__(self) -> int:
        return sum(len(held.requests) + len(held.offences) for _, held in self.named())

    def to_bytes(self) -> bytes:
        header = {
            "now": self.clocks.now,
            "partitions": sorted([*key, *clock] for key, clock in self.clocks.partitions.items()),
            "rules": [
                [
                    name,
                    held.filters,
                    held.forgotten,
                    held.window and astuple(held.window),
                    held.idle_since,
                ]
                for name, held in self.named()
            ],
        }
        sink = pa.BufferOutputStream()
        header_length = sink.write(json.dumps(header, separators=(",", ":")).encode())
        for _, held in self.named():
            for rows in (held.requests, held.offences):
                with pa.ipc.new_stream(sink, rows.schema, options=_WRITE_OPTIONS) as writer:
                    writer.write_batch(rows)
        body = sink.getvalue()
        return b"".join([_PREFIX.pack(_MAGIC, VERSION, zlib.crc32(body), header_length), body])

    @classmethod
    def from_bytes(cls, data: bytes) -> "WindowState":
        """Read what `to_bytes` wrote. Damage or a newer version is a FraudIpError."""
        if len(data) < _PREFIX.size or not data.startswith(_MAGIC):
            raise _damaged()
        _, version, checksum, header_length = _PREFIX.unpack_from(data)
        if version > VERSION:
            raise FraudIpError(
                f"the thresholds' state has format version {version}, and this fraud-ip reads "
                f"up to {VERSION}. Upgrade fraud-ip."
            )
        body = memoryview(data)[_PREFIX.size :]
        if version < 1 or zlib.crc32(body) != checksum:
            raise _damaged()
        source = pa.BufferReader(body)
        try:
            header = json.loads(source.read(min(header_length, len(body))))
        except ValueError:
            raise _damaged() from None
        partitions = {
            (source_id, number): Clock(*clock) for source_id, number, *clock in header["partitions"]
        }
        named = []
        for name, filters, forgotten, *later in header["rules"]:
            numbers, idle_since = later if version > 1 else (None, None)
            rows = _read_rows(source), _read_rows(source)
            window = Window(*numbers) if numbers else None
            named.append((name, RuleState(filters, *rows, forgotten, window, idle_since)))
        return cls.of(Clocks(header["now"], partitions), named)


def _no_rows(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_pylist([], schema)


def _read_rows(source: pa.BufferReader) -> pa.RecordBatch:
    (rows,) = pa.ipc.open_stream(source)
    return rows


def _damaged() -> FraudIpError:
    return FraudIpError("the thresholds' state is damaged. Restore it from a copy.")
