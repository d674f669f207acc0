"""Derives `requests` again from the lines in `iprecords`.

An hour's new files and the deletion of its old ones are one commit, so a crash leaves each hour
either as it was or rebuilt. A row keeps its hour, its origin and the lists' verdict of its day.
Beside the job, an hour that it compacts meanwhile is derived once more.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import columns_of
from fraud_ip.base.ongoing_warning import OngoingWarning
from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.geo.index import Geo
from fraud_ip.geo.watch import GeoWatch
from fraud_ip.infra.runners.threads import THREADS
from fraud_ip.infra.storage import Storage
from fraud_ip.parsing.parser import LogParser
from fraud_ip.pipeline.detect.detector import request_rows
from fraud_ip.pipeline.rebuild.stored_contexts import StoredContexts
from fraud_ip.pipeline.staging import stage_file
from fraud_ip.settings import Settings
from fraud_ip.tables import coverage, layout, parquet
from fraud_ip.tables.inbox.changes import ConflictError, RebuiltHour, RebuiltHours
from fraud_ip.tables.inbox.sender import commit_change, open_committer
from fraud_ip.tables.layout import EVENTS, FRAUD, RAW, REQUESTS, Partition
from fraud_ip.tables.log.commit import StagedFile
from fraud_ip.tables.log.writer import Committer, Writer
from fraud_ip.tables.period import Period
from fraud_ip.tables.reader import TableRows, exact_lines, files_of, without_events
from fraud_ip.tables.snapshot import Snapshot, snapshot_of

_READ = (RAW, FRAUD, REQUESTS, EVENTS)
_PAUSE_SECONDS = 2
_FILES_A_COMMIT = 200  # unless one hour has more
_ROWS_A_COMMIT = 5_000_000
_ROWS_A_FILE = 1_000_000


@dataclass(frozen=True)
class Rebuilt:
    hours: int = 0
    requests: int = 0
    #: Lines in which no client could be read.
    rejected: int = 0

    def after(self, change: RebuiltHours, events: int) -> "Rebuilt":
        requests = sum(file.rows for file in change.files)
        rejected = sum(hour.lines for hour in change.hours) - requests - events
        return Rebuilt(
            self.hours + len(change.hours), self.requests + requests, self.rejected + rejected
        )


def rebuild(
    settings: Settings,
    since: datetime | None,
    until: datetime | None,
    stop: threading.Event,
    progress: Callable[[Partition], None] = lambda last: None,
) -> Rebuilt:
    """Rebuild every hour that overlaps the period. `progress` hears of each commit's last hour."""
    period = Period(since, until)
    if not settings.requests_enabled:
        raise UsageError("requests.enabled is false, so there is no table to rebuild")
    parser, geo = LogParser.of(settings), GeoWatch(settings).geo
    done, waiting = Rebuilt(), OngoingWarning()
    left: set[Partition] | None = None
    while left is None or left:
        if left:  # the job is compacting them, which ends after compaction.grace
            waiting.set(f"waiting for the job to finish compacting {min(left).home} and the like")
            stop.wait(_PAUSE_SECONDS)
        with (
            open_committer(settings, "tables rebuild", stop) as writer,
            ThreadPoolExecutor(THREADS, "rebuild") as threads,
        ):
            hours = [
                hour
                for hour in coverage.rebuildable(settings, writer.storage, writer.state)
                if period.overlaps(hour) and (left is None or hour in left)
            ]
            left = set(hours)
            contexts = StoredContexts(writer.storage, writer.state)
            deriver = _Deriver(writer.storage, parser, geo, contexts, threads, stop)
            for group in _groups(writer, hours):
                try:
                    change = deriver.derive(group, writer.new_staging())
                    if stop.is_set():
                        break
                    commit_change(writer, change)
                except (ConflictError, FileNotFoundError):
                    if isinstance(writer, Writer):
                        raise
                    continue
                left -= {hour.partition._replace(table=RAW) for hour in change.hours}
                done = done.after(change, layout.rows_in_all(group.paths(EVENTS)))
                progress(change.hours[-1].partition)
        if left and stop.is_set():
            raise FraudIpError(f"stopped; go on with --since {min(left).dt}T{min(left).hr}:00Z")
    return done


def _groups(writer: Committer, hours: Sequence[Partition]) -> Iterator[Snapshot]:
    """For each commit, the files of its hours in the tables that it reads."""
    group, files, rows = set(), 0, 0
    for hour in hours:
        if writer.state.folder(derived := hour._replace(table=REQUESTS)) == derived.home:
            paths = files_of(writer.storage, writer.state, hour)
            group |= {hour._replace(table=table) for table in _READ}
            files, rows = files + len(paths), rows + layout.rows_in_all(paths)
        if group and (files >= _FILES_A_COMMIT or rows >= _ROWS_A_COMMIT or hour == hours[-1]):
            yield snapshot_of(writer.storage, group.copy, whole=True)
            group, files, rows = set(), 0, 0


def _shares(paths: Sequence[str]) -> Iterator[list[str]]:
    """The raw files that make one new file."""
    share, rows = [], 0
    for path in paths:
        share.append(path)
        rows += layout.rows_in_all([path])
        if rows >= _ROWS_A_FILE or path == paths[-1]:
            yield share
            share, rows = [], 0


@dataclass(frozen=True)
class _Deriver:
    _storage: Storage
    _parser: LogParser
    _geo: Geo
    _contexts: StoredContexts
    _threads: ThreadPoolExecutor
    _stop: threading.Event

    def derive(self, group: Snapshot, folder: str) -> RebuiltHours:
        raw = {hour: paths for hour, paths in sorted(group.files.items()) if hour.table == RAW}
        listed = self._threads.map(partial(self._listed, group), raw)
        shares = [
            (hour, share, names)
            for (hour, paths), names in zip(raw.items(), listed, strict=True)
            for share in _shares(paths)
        ]
        work = [self._threads.submit(self._stage, folder, *share) for share in shares]
        wait(work)  # after a failure too, none may still be writing to the folder
        hours = [
            RebuiltHour(derived, group.files[derived] if paths else (), layout.rows_in_all(paths))
            for hour, paths in raw.items()
            for derived in [hour._replace(table=REQUESTS)]
        ]
        return RebuiltHours(hours, [file for each in work if (file := each.result())])

    def _stage(
        self, folder: str, hour: Partition, paths: Sequence[str], listed: pa.Table
    ) -> StagedFile | None:
        storage, count = self._storage, 0

        def derived() -> Iterator[pa.Table]:
            nonlocal count
            yield parquet.schema(REQUESTS).empty_table()
            for part in TableRows(storage, hour.table, paths):
                if self._stop.is_set():
                    return
                if not len(part := without_events(part)):
                    continue
                rows = self._derived(pa.concat_batches(part.to_batches()), listed)
                count += len(rows)
                yield parquet.rows_of(REQUESTS, columns_of(rows)).cast(parquet.schema(REQUESTS))

        data = parquet.encode(derived())
        if not count:
            return None
        return stage_file(storage, folder, hour._replace(table=REQUESTS), data, count)

    def _listed(self, group: Snapshot, hour: Partition) -> pa.Table:
        """The list of each flagged client in the hour, as far as a table still tells."""
        found = [pa.schema({"key": pa.string(), "list_name": pa.string()}).empty_table()]
        for table in (FRAUD, REQUESTS):
            paths = group.files[hour._replace(table=table)]
            for part in TableRows(self._storage, table, paths, ["client", "batch_id", "list_name"]):
                part = part.drop_null().group_by(part.column_names).aggregate([])
                found.append(pa.table({"key": _key(part), "list_name": part["list_name"]}))
        return pa.concat_tables(found).combine_chunks()

    def _derived(self, raw: pa.RecordBatch, listed: pa.Table) -> pa.RecordBatch:
        read = self._parser.read(exact_lines(raw), self._contexts.of(raw))
        # A line that today's format cannot read keeps what was read when it arrived.
        is_unread = read["client"].is_null()
        columns = columns_of(raw) | columns_of(read)
        for name in ("client", "event_time"):
            columns[name] = pc.if_else(is_unread, raw[name], read[name])
        is_same = pc.equal(columns["client"], raw["client"]).fill_null(False)
        columns["is_fraud"] = pc.and_(raw["is_fraud"], is_same)
        flagged = np.flatnonzero(columns["is_fraud"])
        names = listed["list_name"].take(pc.index_in(_key(raw.take(flagged)), listed["key"]))
        return request_rows(pa.record_batch(columns), flagged, names.combine_chunks(), self._geo)


def _key(rows: pa.Table | pa.RecordBatch) -> pa.Array:
    """One version of the lists judged a batch, so a client has one list in it."""
    return pc.binary_join_element_wise(rows["client"], rows["batch_id"].cast(pa.string()), " ")
