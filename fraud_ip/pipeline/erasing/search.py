"""Finds the rows of a client or an account in every table, an hour at a time."""

import itertools
import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from fraud_ip.base.arrays import Mask
from fraud_ip.base.retry import retrying
from fraud_ip.errors import UsageError
from fraud_ip.infra.runners.threads import THREADS
from fraud_ip.infra.storage import Storage
from fraud_ip.lookup.interface import canonical_clients
from fraud_ip.parsing.parser import LogParser
from fraud_ip.pipeline.rebuild.stored_contexts import StoredContexts
from fraud_ip.settings import Settings
from fraud_ip.tables import layout
from fraud_ip.tables.erasure import rows
from fraud_ip.tables.erasure.rows import OF_LINES
from fraud_ip.tables.erasure.subject import LONGEST_ACCOUNT, MOST_NAMES, Subject, mentioning
from fraud_ip.tables.layout import ERASED, ERASURES, RAW, Partition
from fraud_ip.tables.log.commit_log import CommitLog
from fraud_ip.tables.reader import TableRows
from fraud_ip.tables.snapshot import snapshot_of

log = logging.getLogger(__name__)

SEARCHED = [table for table in layout.TABLES if table not in (ERASED, ERASURES)]
_HOURS_AT_A_TIME = 24

#: The files of some partitions.
Files = Mapping[Partition, Sequence[str]]


def subject_of(clients: Sequence[str], accounts: Sequence[str]) -> Subject:
    """From what a person typed."""
    if not 0 < len(clients) + len(accounts) <= MOST_NAMES:
        raise UsageError(f"name a CLIENT or an --account, and {MOST_NAMES} at most")
    for client in clients:
        if "/" in client or "@" in client or not ("." in client or ":" in client):
            raise UsageError(
                f"{client[:80]!r} is not one address; give an account with --account, and find a"
                " network's addresses with `fraud-ip hunt`"
            )
    names = [account.encode(errors="replace").decode().strip().lower() for account in accounts]
    if not all(0 < len(name) <= LONGEST_ACCOUNT for name in names):
        raise UsageError(f"--account takes from 1 to {LONGEST_ACCOUNT:,} characters")
    return Subject(canonical_clients(clients).to_pylist() if clients else [], names)


@dataclass
class Found:
    """In one hour of all tables."""

    hour: int
    #: Those of the subject's lines.
    positions: pa.StringArray
    #: The files that hold the subject; and by table, the rows that go and those that are masked.
    files: dict[str, Partition] = field(default_factory=dict)
    removed: Counter[str] = field(default_factory=Counter)
    masked: Counter[str] = field(default_factory=Counter)
    #: Lines that stay, although they have a plain account's name as a word.
    doubtful: int = 0


class Search:
    def __init__(self, settings: Settings, storage: Storage, subject: Subject) -> None:
        self.storage, self.subject, self._parser = storage, subject, LogParser.of(settings)
        self._contexts = StoredContexts(storage, CommitLog(storage).newest_state())
        #: By path, since a file never changes: its lines of the subject, and the doubtful ones.
        self._lines: dict[str, tuple[pa.StringArray, int]] = {}

    def hours(self) -> list[int]:
        found = (layout.partitions(self.storage, table) for table in SEARCHED)
        return sorted({partition.hour for own in found for partition in own})

    def in_hours(self, hours: Sequence[int]) -> Iterator[list[Found]]:
        """Some hours at a time, which are listed again if upkeep replaces a file meanwhile."""
        for start in range(0, len(hours), _HOURS_AT_A_TIME):
            again = retrying(FileNotFoundError, tries=5)
            yield again(self._in_some, hours[start : start + _HOURS_AT_A_TIME])

    def in_files(self, files: Files) -> list[Found]:
        by_hour: dict[int, dict[str, Partition]] = defaultdict(dict)
        for partition, paths in files.items():
            for path in paths:
                if layout.rows_in_all([path]):
                    by_hour[partition.hour][path] = partition
                else:
                    log.warning("no commit wrote %s, so it is not searched", self.storage.url(path))
        of_lines = ((p, h.table) for own in by_hour.values() for p, h in own.items())
        new = {p: table for p, table in of_lines if table in OF_LINES and p not in self._lines}
        with ThreadPoolExecutor(THREADS, "search") as threads:
            self._lines.update(
                zip(new, threads.map(self._lines_in, new, new.values()), strict=True)
            )
            return list(threads.map(self._in_hour, *zip(*sorted(by_hour.items()), strict=True)))

    def everything(self) -> Iterator[tuple[str, pa.Table]]:
        """The rows that would go or be masked, each part with its table's name."""

        def read(hours: Iterable[Found]) -> list[tuple[str, pa.Table]]:
            return [
                (partition.table, pa.concat_tables(own))
                for found in hours
                for path, partition in found.files.items()
                for _, *own in self.sifted(found, path)
            ]

        def read_anew(hour: int) -> list[tuple[str, pa.Table]]:
            return read(self._in_some([hour]))

        for found in itertools.chain.from_iterable(self.in_hours(self.hours())):
            try:
                parts = read([found])
            except FileNotFoundError:  # upkeep has replaced one since
                parts = retrying(FileNotFoundError, tries=5)(read_anew, found.hour)
            yield from parts

    def sifted(self, found: Found, path: str) -> Iterator[tuple[pa.Table, pa.Table, pa.Table]]:
        """For each part of a file: what stays, what goes, and the masked rows as they were."""
        table = found.files[path].table
        for part in TableRows(self.storage, table, [path]):
            if table in OF_LINES:
                goes = rows.are_at(part, found.positions)
                yield part.filter(~goes), part.filter(goes), part[:0]
            else:
                others = part.filter(~(goes := rows.are_theirs(self.subject, table, part)))
                kept, has_changed = rows.with_masks(self.subject, table, others)
                yield kept, part.filter(goes), others.filter(has_changed)

    def _in_some(self, hours: Collection[int]) -> list[Found]:
        partitions = [Partition.at(table, hour * 3600) for table in SEARCHED for hour in hours]
        return self.in_files(snapshot_of(self.storage, partitions.copy, whole=True).files)

    def _in_hour(self, hour: int, files: Mapping[str, Partition]) -> Found:
        lines = [self._lines[path] for path in files if path in self._lines]
        found = Found(hour, _joined(own for own, _ in lines).unique(), dict(files))
        found.doubtful = sum(count for _, count in lines)
        for path, (table, *_) in files.items():
            removed = masked = 0
            if table not in OF_LINES:
                for _, gone, changed in self.sifted(found, path):
                    removed, masked = removed + len(gone), masked + len(changed)
            elif len(found.positions):
                parts = TableRows(self.storage, table, [path], rows.POSITION)
                removed = sum(int(rows.are_at(part, found.positions).sum()) for part in parts)
            found.removed[table] += removed
            found.masked[table] += masked
            if not (removed or masked):
                del found.files[path]
        return found

    def _lines_in(self, path: str, table: str) -> tuple[pa.StringArray, int]:
        positions, doubtful = [], 0
        for part in TableRows(self.storage, table, [path]):
            are_theirs = rows.are_theirs(self.subject, table, part)
            if self.subject.plain_accounts and "record" in part.column_names:
                maybe = np.flatnonzero(mentioning(part["record"], self.subject.as_words))
                if len(maybe := maybe[~are_theirs[maybe]]):
                    are_theirs[maybe] = are_users = self._are_users(part.take(maybe))
                    doubtful += int((~are_users).sum()) * (table == RAW)
            positions.append(rows.positions_of(part.filter(are_theirs)))
        return _joined(positions), doubtful

    def _are_users(self, lines: pa.Table) -> Mask:
        """Whose `user_name` is the account, also where `requests` has no row."""
        contexts = self._contexts.of(pa.concat_batches(lines.to_batches()))
        return self.subject.has_account(self._parser.read(lines["record"], contexts)["user_name"])


def _joined(texts: Iterable[pa.StringArray]) -> pa.StringArray:
    return pa.chunked_array(list(texts), pa.string()).combine_chunks()
