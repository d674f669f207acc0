"""One entry of the commit log.

A commit says what changes (`moves`, `deletes`, `counts`) and has the whole `state` after it, so the
newest commit is all that a start needs. `commit_json.py` has its stored form.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from fraud_ip.tables.layout import INCIDENTS, Partition

#: The kinds of commit that add rows, and those that take files out of the tables.
ADDING = ("batch", "scan", "override")
_REMOVING = ("compaction", "merge", "expiry", "rebuild", "erasure")


@dataclass(frozen=True)
class Counts:
    records: int = 0
    fraud: int = 0
    rejected: int = 0
    offenders: int = 0
    #: Records that have a client, but whose path or status, or whose time, could not be read.
    unreadable_requests: int = 0
    unreadable_times: int = 0
    #: Kafka records that were dropped, since the same line of the same file was stored already.
    repeats: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(**{name: n + getattr(other, name) for name, n in asdict(self).items()})

    def __sub__(self, other: "Counts") -> "Counts":
        return Counts(**{name: n - getattr(other, name) for name, n in asdict(self).items()})

    @staticmethod
    def called(name: str) -> str:
        """A count's name for people. Each row of `offenders` is an offence."""
        return "offences" if name == "offenders" else name

    def __str__(self) -> str:
        percent = 100 * self.fraud / max(self.records, 1)
        return f"{self.records} records, {self.fraud} fraud ({percent:.1f}%)"


@dataclass(frozen=True)
class TopicPosition:
    """How far a topic was read: for each partition, its first offset and the next one to read."""

    name: str
    cluster: str
    first: Mapping[int, int]
    next: Mapping[int, int]


@dataclass(frozen=True)
class FilePosition:
    """How far a file was read. `head` is a digest of its first bytes, `crc` of all `size` bytes."""

    name: str
    lines: int
    size: int
    head: str
    crc: int
    #: False if those bytes are known to hold no W3C `#Fields` line.
    may_have_header: bool = True
    #: As `Fingerprint.key`, and `trimming.signature`. Format 4 had neither.
    key: str = ""
    last_lines: str = ""
    #: The first and last numbers of runs of lines whose rows are another source's.
    borrowed: Sequence[tuple[int, int]] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "borrowed", tuple(map(tuple, self.borrowed)))


class LineRange(NamedTuple):
    """Lines of one file that came through Kafka, and have rows."""

    first: int
    last: int
    #: The size and the CRC of the file up to the first line's start, and up to the last one's end.
    start: int
    start_crc: int
    end: int
    end_crc: int
    #: As in `fraud_ip.sources.files.origins`.
    head: int
    witness: int


@dataclass(frozen=True)
class Shipped:
    """What is stored of the files that have one key, and when that last grew."""

    ranges: Sequence[LineRange]
    heard: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "ranges", tuple(map(LineRange._make, self.ranges)))


@dataclass(frozen=True)
class Gap:
    """Offsets that Kafka lost before they were read. `end` is None where nobody knows it."""

    topic: str
    source_id: str
    partition: int
    start: int
    end: int | None
    reason: str

    def __str__(self) -> str:
        span = f"from {self.start} on" if self.end is None else f"{self.start} to {self.end - 1}"
        return f"{self.topic} partition {self.partition}, offsets {span} ({self.reason})"


@dataclass(frozen=True)
class Replacement:
    """A compacted copy of a partition. It is the partition's location until it is `retired`."""

    folder: str
    merged: Sequence[str]
    retired: bool = False


@dataclass(frozen=True)
class State:
    """Everything that must survive a crash.

    Change the mappings that grow with age with `layered.updated`. Any other mapping does too, but
    its commit then has to compare all of it.
    """

    #: By source id.
    topics: Mapping[str, TopicPosition] = field(default_factory=dict)
    files: Mapping[str, FilePosition] = field(default_factory=dict)
    gaps: Sequence[Gap] = ()
    #: All that was ever committed, and the rows that each table should hold now, by day.
    totals: Counts = Counts()
    rows: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    #: By table: hours that ended at or before this time may have been deleted by retention.
    expired: Mapping[str, float] = field(default_factory=dict)
    #: By the partition's home folder.
    replacements: Mapping[str, Replacement] = field(default_factory=dict)
    #: The file that holds the thresholds' windows.
    windows: str | None = None
    #: Runs of hours, each from its first to past its last, whose raw rows are not all in
    #: `requests`. None stands for every stored hour.
    without_requests: Sequence[tuple[int, int]] | None = ()
    #: How many commits have dropped partitions.
    drops: int = 0
    #: Windows that scans kept apart up to format 4. The next batch joins them to the others.
    scan_windows: str | None = None
    #: When `stream` or `run` last committed records.
    last_intake: float | None = None
    #: How many commits scans have made. Formats 1 to 3 did not count them.
    scans: int = 0
    #: By file key.
    shipped: Mapping[str, Shipped] = field(default_factory=dict)
    #: By the path or glob that `run` follows: the nanosecond before which rotated files are done.
    followed: Mapping[str, int] = field(default_factory=dict)
    #: By a digest of its URL, the ETag of each object that a scan has read to its end.
    objects: Mapping[str, str] = field(default_factory=dict)
    #: The index of the sites' figures. By kind: the incidents so far, and those that go on.
    figures: str | None = None
    incidents: Mapping[str, int] = field(default_factory=dict)
    open_incidents: Mapping[str, int] = field(default_factory=dict)

    def folder(self, partition: Partition) -> str:
        """Where a partition's rows are read and written now."""
        replacement = self.replacements.get(partition.home)
        return replacement.folder if replacement and not replacement.retired else partition.home


@dataclass(frozen=True)
class Move:
    source: str
    target: str


@dataclass(frozen=True)
class StagedFile:
    """A Parquet file in a staging folder, bound for a partition."""

    path: str
    partition: Partition
    rows: int


@dataclass(frozen=True)
class Commit:
    number: int
    #: start, batch, scan, override, refusal, compaction, merge, expiry, rebuild, erasure or sweep.
    kind: str
    time: float
    state: State
    moves: Sequence[Move] = ()
    deletes: Sequence[str] = ()
    counts: Counts = Counts()
    #: The versions of the lookup and its lists that judged the rows.
    versions: Mapping[str, str] = field(default_factory=dict)

    @property
    def removes(self) -> bool:
        """Whether it takes files out of the tables. A batch does when it changes an incident."""
        return self.kind in _REMOVING or any(p.startswith(f"{INCIDENTS}/") for p in self.deletes)
