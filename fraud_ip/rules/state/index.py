"""What thresholds remember between batches, and the stored form of its index.

The rows lie in runs. A run is what one step wrote, as a file of `pieces` for each shard, and never
changes. The index names the runs, and says which of their rows still count:

    "FIPW"         4 bytes
    version        uint32, little-endian like the next two
    checksum       CRC-32 of all that follows the header's length
    header length  uint32
    header         JSON that mirrors `WindowState`

Versions 1 and 2 had their rows after the header; `upgrade` reads them. Those of versions 3 and 4
have fewer columns. Times are microseconds since 1970.
"""

import json
import struct
import zlib
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field
from typing import Any, NamedTuple

from fraud_ip.errors import FraudIpError
from fraud_ip.rules.engine.clocks import Clock, Clocks
from fraud_ip.rules.engine.windows import Window
from fraud_ip.rules.state.pieces import damaged

VERSION, FIRST_WITH_RUNS = 5, 3
_MAGIC = b"FIPW"
_PREFIX = struct.Struct("<4sIII")


@dataclass(frozen=True)
class RuleState:
    """A rule's view of the rows. Each row has an owner, which is a number.

    It reads the `requests` and `offences` of several owners if it has taken over from other rules,
    and writes as the last of each. `forgotten` is the newest event time among the requests that
    were last dropped for their age. `idle_since` is the `now` of the first scan to pass it over.
    """

    name: str
    fingerprint: str
    window: Window | None
    requests: tuple[int, ...]
    offences: tuple[int, ...]
    forgotten: int | None = None
    idle_since: int | None = None

    @property
    def owner(self) -> int:
        """The owner of the requests that it writes."""
        return self.requests[-1]


class Span(NamedTuple):
    """An owner's rows in a run: at most how many, their times, and the newest arrival.

    In a waiting run these are `true_times`.
    """

    rows: int
    first: int
    last: int
    arrived: int


class RunFile(NamedTuple):
    name: str
    first_slot: int
    end_slot: int
    size: int


@dataclass(frozen=True)
class Run:
    """A row counts only if its owner has a span, and it is not before the span's first time."""

    name: str
    #: Whether its rows are requests that have not been judged, as their windows are incomplete.
    is_waiting: bool
    stored_rows: int
    spans: Mapping[int, Span]
    files: tuple[RunFile, ...]

    def __len__(self) -> int:
        return sum(span.rows for span in self.spans.values())


@dataclass(frozen=True)
class WindowState:
    """Immutable, and empty by default. Rules of one name, and runs, are in order of age."""

    clocks: Clocks = field(default_factory=Clocks)
    rules: tuple[RuleState, ...] = ()
    runs: tuple[Run, ...] = ()
    #: How many owners there have been.
    owners: int = 0

    def __len__(self) -> int:
        """At most how many requests and offences are held."""
        return sum(map(len, self.runs))

    @property
    def files(self) -> list[RunFile]:
        return [file for run in self.runs for file in run.files]

    def to_bytes(self) -> bytes:
        header = {
            "now": self.clocks.now,
            "partitions": sorted([*key, *clock] for key, clock in self.clocks.partitions.items()),
            "rules": list(map(astuple, self.rules)),
            "runs": [
                [run.name, run.is_waiting, run.stored_rows, list(run.spans.items()), run.files]
                for run in self.runs
            ],
            "owners": self.owners,
        }
        body = json.dumps(header, separators=(",", ":")).encode()
        return _PREFIX.pack(_MAGIC, VERSION, zlib.crc32(body), len(body)) + body

    @classmethod
    def from_header(cls, header: Mapping[str, Any]) -> "WindowState":
        rules = tuple(
            RuleState(name, fingerprint, window and Window(*window), (*own,), (*offences,), *times)
            for name, fingerprint, window, own, offences, *times in header["rules"]
        )
        runs = tuple(
            Run(
                name, waits, rows, {o: Span(*s) for o, s in spans}, tuple(map(RunFile._make, files))
            )
            for name, waits, rows, spans, files in header["runs"]
        )
        return cls(clocks_of(header), rules, runs, header["owners"])


def clocks_of(header: Mapping[str, Any]) -> Clocks:
    clocks = {(source, number): Clock(*clock) for source, number, *clock in header["partitions"]}
    return Clocks(header["now"], clocks)


def unwrap(data: bytes) -> tuple[int, dict[str, Any], bytes]:
    """The version, the header and what follows. Damage or a newer version is a FraudIpError."""
    if len(data) < _PREFIX.size or not data.startswith(_MAGIC):
        raise damaged()
    _, version, checksum, length = _PREFIX.unpack_from(data)
    if version > VERSION:
        raise FraudIpError(
            f"the thresholds' state has format version {version}, and this fraud-ip reads "
            f"up to {VERSION}. Upgrade fraud-ip."
        )
    body = data[_PREFIX.size :]
    if version < 1 or zlib.crc32(body) != checksum or length > len(body):
        raise damaged()
    try:
        header = json.loads(body[:length])
    except ValueError:
        raise damaged() from None
    if ("runs" in header) != (version >= FIRST_WITH_RUNS):
        raise damaged()
    return version, header, body[length:]
