"""Erases a client or an account, alone or beside the job.

1. The writer clears its own memories, so that no waiting request becomes a new offence.
2. Each hour's files that hold the subject are replaced in one commit, for all tables together. An
   hour that is being compacted waits until it is home again.
3. Compaction's replaced copies go when their grace is over.
4. The writer clears its memories again, in the commit that adds a row to `erasures`.

No step remembers anything, so an erasure that was killed goes on when it is run again.
"""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field

import pyarrow as pa

from fraud_ip.base.ongoing_warning import OngoingWarning
from fraud_ip.base.values import brief_duration
from fraud_ip.errors import FraudIpError
from fraud_ip.infra.runners.threads import THREADS
from fraud_ip.pipeline.erasing.search import SEARCHED, Found, Search
from fraud_ip.pipeline.staging import stage_file
from fraud_ip.settings import Settings
from fraud_ip.tables import layout, parquet
from fraud_ip.tables.erasure import rows
from fraud_ip.tables.inbox.changes import ConflictError, Erasure
from fraud_ip.tables.inbox.sender import InboxWriter, commit_change, open_committer
from fraud_ip.tables.layout import ERASED, ERASURES, RAW, Partition
from fraud_ip.tables.log.commit import StagedFile
from fraud_ip.tables.log.commit_log import CommitLog
from fraud_ip.tables.log.lease import EXPIRY_SECONDS, current_holder
from fraud_ip.tables.log.writer import Writer

_LEAST_PAUSE, _LONGEST_PAUSE = 0.5, 30


@dataclass
class Tally:
    """By table."""

    removed: Counter[str] = field(default_factory=Counter)
    masked: Counter[str] = field(default_factory=Counter)
    doubtful: int = 0

    def add(self, hours: Sequence[Found]) -> None:
        for found in hours:
            self.removed, self.masked = self.removed + found.removed, self.masked + found.masked
            self.doubtful += found.doubtful


def preview(search: Search) -> Tally:
    tally = Tally()
    for some in search.in_hours(search.hours()):
        tally.add(some)
    return tally


def erase(settings: Settings, search: Search, author: str, stop: threading.Event) -> Tally:
    tally, waiting, subject = Tally(), OngoingWarning(), search.subject
    left: list[int] | None = None
    while not stop.is_set():
        with open_committer(settings, "erase", stop) as writer:
            if left is None:
                writer.new_staging()
                commit_change(writer, Erasure(subject=subject))
                left = search.hours()
            hours, left = left, []
            for some in search.in_hours(hours):
                left += _erase(writer, search, some, tally, stop)
            if not (left or _has_replaced_copies(search)):
                record = _record(writer, search, author, tally)
                commit_change(writer, Erasure(files=[record], subject=subject))
                _await_status(search, stop)
                return tally
        grace = settings.compaction_grace
        waiting.set(
            "waiting for compaction to give up files that hold it, which takes compaction.grace"
            f" ({brief_duration(grace)}) once or twice"
        )
        stop.wait(min(max(grace / 10, _LEAST_PAUSE), _LONGEST_PAUSE))
    raise _stopped()


def _stopped() -> FraudIpError:
    return FraudIpError("stopped before all was erased; run it again to go on")


def _erase(
    writer: Writer | InboxWriter,
    search: Search,
    hours: Sequence[Found],
    tally: Tally,
    stop: threading.Event,
) -> list[int]:
    """It gives the hours that have to wait."""
    if stop.is_set():
        raise _stopped()
    tally.add([each for each in hours if not each.files])
    holding = [each for each in hours if each.files]
    ready = [e for e in holding if all(path.startswith(at.home) for path, at in e.files.items())]
    if ready:
        files = [(each, path) for each in ready for path in each.files]
        folder = writer.new_staging()
        try:
            with ThreadPoolExecutor(THREADS, "erase") as threads:
                wait(work := [threads.submit(_stage, search, folder, *file) for file in files])
            staged = [file for each in work for file in each.result()]
            commit_change(writer, Erasure([path for _, path in files], staged))
        except (ConflictError, FileNotFoundError):
            if isinstance(writer, Writer):
                raise
            ready = []
    tally.add(ready)
    return sorted({each.hour for each in holding} - {each.hour for each in ready})


def _stage(search: Search, folder: str, found: Found, path: str) -> list[StagedFile]:
    """What stays of a file, and the places of the lines that go."""
    partition, places, count = found.files[path], [], 0

    def kept() -> Iterator[pa.Table]:
        nonlocal count
        for staying, gone, _ in search.sifted(found, path):
            places.extend([rows.places_of(gone)] if partition.table == RAW and len(gone) else [])
            count += len(staying)
            yield staying

    data = parquet.encode(kept())
    files = [stage_file(search.storage, folder, partition, data, count)] if count else []
    if places:
        erased, data = partition._replace(table=ERASED), parquet.encode(places)
        files.append(stage_file(search.storage, folder, erased, data, sum(map(len, places))))
    return files


def _has_replaced_copies(search: Search) -> bool:
    """Whether the subject is in a folder that compaction keeps for running queries."""
    state, folders = CommitLog(search.storage).newest_state(), {}
    for home, replacement in state.replacements.items():
        if (partition := Partition.parse(home)).table in SEARCHED:
            folders[replacement.folder if replacement.retired else home] = partition
    listed = layout.data_files_in(search.storage, folders).items()
    files = {folders[folder]: [f"{folder}/{e.name}" for e in own] for folder, own in listed}
    try:
        return any(each.files for each in search.in_files(files))
    except FileNotFoundError:
        return True


def _record(writer: Writer | InboxWriter, search: Search, author: str, tally: Tally) -> StagedFile:
    subject, now = search.subject, time.time()
    row = {
        "event_time": round(now * 1e6),
        "author": "" if subject.named_in([author]) else author,
        "clients": len(subject.clients),
        "accounts": len(subject.accounts),
        "removed": tally.removed.total(),
    }
    data = parquet.encode([pa.Table.from_pylist([row], parquet.schema(ERASURES))])
    return stage_file(writer.storage, writer.new_staging(), Partition.at(ERASURES, now), data, 1)


def _await_status(search: Search, stop: threading.Event) -> None:
    """A warning in the job's status may name a client, until its next heartbeat."""
    deadline = time.monotonic() + EXPIRY_SECONDS
    while (holder := current_holder(search.storage)) and time.monotonic() < deadline:
        warning = holder.status.get("proxy_warning") or ""
        if not search.subject.named_in([warning]) or stop.wait(_LEAST_PAUSE):
            return
