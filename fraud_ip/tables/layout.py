"""What lies under `output.path`.

iprecords/ requests/ events/      dt=2024-03-05/hr=10/<commit>-<tag>-<rows>.parquet
fraudips/ offenders/ overrides/   the same
incidents/ reviews/               the same
erased/ erasures/                 the same
_commits/<n>.json                 the commit log
_commits/<n>-<tag>.checkpoint     what the commits from n on do not repeat
_staging/<n>-<attempt>/           files that commit n may publish
_compacted/<n>-<tag>/             a partition's replacement while it is being compacted
_outbox/<n>-<table>/              committed rows whose alerts are still to be sent
_state/                           the thresholds' windows: an index, and the files of its runs
_figures/                         the sites' usual figures, from which incidents are told
_scan_state/                      the same for scans, up to commit format 4
_inbox/                           changes that other processes ask the writer to commit
_notified/                        whom each endpoint of `alerts.notify` has been told of
_writer/                          the lease of the one writer, with its status, and the reserve
"""

import re
import uuid
from collections.abc import Callable, Collection, Iterable
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

from fraud_ip.infra.storage import Entry, Storage

TABLES: tuple[str, ...] = ("iprecords", "fraudips", "offenders", "requests", "overrides")
TABLES += ("events", "incidents", "reviews", "erased", "erasures")
RAW, FRAUD, OFFENDERS, REQUESTS, OVERRIDES, EVENTS, INCIDENTS, REVIEWS, ERASED, ERASURES = TABLES
COMMITS = "_commits"
STAGING = "_staging"
COMPACTED = "_compacted"
OUTBOX = "_outbox"
STATE = "_state"
SCAN_STATE = "_scan_state"
FIGURES = "_figures"
INBOX = "_inbox"
NOTIFIED = "_notified"
WRITER = "_writer"

#: Whether to list a day's folder, by its `dt`.
DayTest = Callable[[str], bool]


class Partition(NamedTuple):
    """One UTC hour of one table."""

    table: str
    dt: str
    hr: str

    @classmethod
    def at(cls, table: str, seconds: float) -> "Partition":
        """The partition that holds a moment, in seconds since the epoch."""
        moment = datetime.fromtimestamp(seconds, timezone.utc)
        return cls(table, moment.date().isoformat(), f"{moment.hour:02}")

    @classmethod
    def parse(cls, home: str) -> "Partition":
        table, dt, hr = home.split("/")
        return cls(table, dt.removeprefix("dt="), hr.removeprefix("hr="))

    @property
    def home(self) -> str:
        """Its folder inside the table's directory."""
        return f"{self.table}/dt={self.dt}/hr={self.hr}"

    @property
    def end(self) -> float:
        """When its hour ends, in seconds since the epoch."""
        day = datetime.fromisoformat(f"{self.dt}T00:00+00:00")
        return (day + timedelta(hours=int(self.hr) + 1)).timestamp()

    @property
    def hour(self) -> int:
        """Its number, in hours since the epoch."""
        return int(self.end) // 3600 - 1


def _any_day(dt: str) -> bool:
    return True


def partitions(storage: Storage, table: str, has_day: DayTest = _any_day) -> list[Partition]:
    """The partitions in a table's directory, oldest first."""
    return list(changes(storage, table, has_day))


def changes(storage: Storage, table: str, has_day: DayTest = _any_day) -> dict[Partition, float]:
    """The same, with the time at which each one's folder last gained or lost a file."""
    days = [
        f"{table}/{day.name}"
        for day in storage.list(table)
        if re.fullmatch(r"dt=\d{4}-\d\d-\d\d", day.name) and has_day(day.name[3:])
    ]
    return {
        Partition.parse(f"{day}/{hour.name}"): hour.modified
        for day, hours in storage.list_all(days).items()
        for hour in hours
        if re.fullmatch(r"hr=\d\d", hour.name)
    }


def partition_of(path: str) -> Partition | None:
    """The partition of a table's file, in its home or in a replacement."""
    parts = path.split("/")[-4:-1]
    return Partition.parse("/".join(parts)) if parts and parts[0] in TABLES else None


def data_files(storage: Storage, folder: str) -> list[Entry]:
    """The files in a folder that Hive would read."""
    return data_files_in(storage, [folder])[folder]


def data_files_in(storage: Storage, folders: Collection[str]) -> dict[str, list[Entry]]:
    return {
        folder: [entry for entry in entries if not entry.is_dir and entry.name[0] not in "_."]
        for folder, entries in storage.list_all(folders).items()
    }


def tag() -> str:
    """A name part that no other attempt will choose."""
    return uuid.uuid4().hex[:12]


def file_name(origin: int | str, rows: int) -> str:
    """A data file's name. It carries the row count, so counting rows needs only a listing."""
    return f"{origin}-{tag()}-{rows}.parquet"


def rows_in(name: str) -> int | None:
    """The row count in a data file's name; None for a file that is not ours."""
    found = re.fullmatch(r"\w+-[0-9a-f]{12}-(\d+)\.parquet", name)
    return int(found[1]) if found else None


def rows_in_all(paths: Iterable[str]) -> int:
    return sum(rows_in(path.rpartition("/")[2]) or 0 for path in paths)


def commit_of(name: str) -> int | None:
    """The commit number that a file's or folder's name starts with, if any."""
    found = re.match(r"(\d+)[-.]", name)
    return int(found[1]) if found else None
