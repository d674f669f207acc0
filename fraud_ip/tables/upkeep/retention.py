"""Deletes the hours that are older than their table's retention. An offence in force stays."""

import functools
import logging
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fraud_ip.infra.storage import Entry, Storage
from fraud_ip.tables import layout, parquet
from fraud_ip.tables.layout import Partition
from fraud_ip.tables.log import removal
from fraud_ip.tables.log.commit import Move, State
from fraud_ip.tables.log.writer import Writer, with_rows
from fraud_ip.tables.reader import TableRows

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Expired:
    """What goes of a partition. `size` is that of the files, of which some rows may stay."""

    partition: Partition
    files: int
    rows: int
    size: int
    #: If offences in force keep the partition: the files to write again without the others.
    thinned: Sequence[str] = ()
    as_of: float = 0


def find_expired(
    storage: Storage, state: State, retention: Mapping[str, float], now: float
) -> list[Expired]:
    """The partitions whose hour ended longer ago than their table keeps rows."""
    found: list[Expired | None] = []
    for table, seconds in retention.items():
        last_day = Partition.at(table, max(now - seconds, 0)).dt
        for partition in layout.partitions(storage, table, last_day.__ge__):
            if partition.end <= now - seconds:
                files = layout.data_files(storage, state.folder(partition))
                rows = sum(layout.rows_in(file.name) or 0 for file in files)
                whole = Expired(partition, len(files), rows, sum(f.size for f in files))
                is_offences = table == layout.OFFENDERS
                found.append(_over(storage, state, whole, files, now) if is_offences else whole)
    return [each for each in found if each]


def enforce(writer: Writer, retention: Mapping[str, float], now: float) -> None:
    _drop_alerts(writer.storage, retention, now)
    expire(writer, find_expired(writer.storage, writer.state, retention, now))


def expire(writer: Writer, expired: Sequence[Expired]) -> None:
    """Delete partitions, with their replacements, each in one commit. Then thin out the others,
    which needs room."""
    group: list[Expired] = []
    files: list[str] = []
    for each in (each for each in expired if not each.thinned):
        own = removal.files_below(writer.storage, _folders(writer.state, each.partition))
        if group and len(files) + len(own) > removal.FILES_A_COMMIT:
            _commit(writer, group, files)
            group, files = [], []
        group.append(each)
        files += own
    if group:
        _commit(writer, group, files)
    if thinned := [each for each in expired if each.thinned]:
        _thin_out(writer, thinned)
    if expired:
        rows = sum(each.rows for each in expired)
        log.info("expired %s rows in %d partitions", f"{rows:,}", len(expired))


def _over(
    storage: Storage, state: State, whole: Expired, files: Sequence[Entry], now: float
) -> Expired | None:
    """The offences of an hour that are no longer in force."""
    partition, folder = whole.partition, state.folder(whole.partition)
    own = {f"{folder}/{file.name}": file for file in files if layout.rows_in(file.name)}
    try:
        ends = {path: _ends(storage, path) for path in own}
    except (parquet.DamagedFileError, FileNotFoundError) as error:
        log.warning("cannot expire %s: %s; run `fraud-ip audit`", partition.home, error)
        return None
    over = {path: count for path in own if (count := int((ends[path] <= now).sum()))}
    if sum(over.values()) == sum(map(len, ends.values())):
        return whole
    if not over or folder != partition.home:  # compaction ends first
        return None
    size = sum(own[path].size for path in over)
    return Expired(partition, len(over), sum(over.values()), size, list(over), now)


@functools.lru_cache(4096)
def _ends(storage: Storage, path: str) -> NDArray[np.float64]:
    """A file never changes, and may be kept for days."""
    return _seconds(TableRows(storage, layout.OFFENDERS, [path], ["expires_at"]).whole())


def _seconds(offences: pa.Table) -> NDArray[np.float64]:
    return np.asarray(offences["expires_at"].cast(pa.int64()).fill_null(0)) / 1e6


def _thin_out(writer: Writer, expired: Sequence[Expired]) -> None:
    storage, folder, moves, done = writer.storage, writer.new_staging(), [], []
    for number, each in enumerate(expired):
        try:
            rows = TableRows(storage, layout.OFFENDERS, each.thinned).whole()
        except parquet.DamagedFileError as error:
            log.warning("cannot expire %s: %s", each.partition.home, error)
            continue
        if kept := rows.filter(_seconds(rows) > each.as_of):
            storage.write(draft := f"{folder}/{number}", parquet.encode([kept]).to_pybytes())
            name = layout.file_name(writer.next_number, len(kept))
            moves.append(Move(draft, f"{each.partition.home}/{name}"))
        done.append(each)
    if done:
        deletes = [path for each in done for path in each.thinned]
        writer.commit("expiry", _without(writer.state, done), moves=moves, deletes=deletes)


def _drop_alerts(storage: Storage, retention: Mapping[str, float], now: float) -> None:
    """Copies of rows wait in the outbox, and do so for ever once `output.topic` is unset."""
    for entry in storage.list(layout.OUTBOX):
        number, _, table = entry.name.partition("-")
        if entry.is_dir and table in retention:
            for path in removal.files_below(storage, [f"{layout.OUTBOX}/{entry.name}"]):
                hour = layout.partition_of(path.removeprefix(f"{layout.OUTBOX}/{number}-"))
                if hour and hour.end <= now - retention[table]:
                    storage.remove(path)
                    removal.remove_empty(storage, [posixpath.dirname(path)])


def _without(state: State, expired: Sequence[Expired]) -> State:
    horizons = dict(state.expired)
    for partition in (each.partition for each in expired):
        horizons[partition.table] = max(horizons.get(partition.table, 0), partition.end)
    rows = with_rows(state.rows, ((each.partition, -each.rows) for each in expired))
    return replace(state, rows=rows, expired=horizons)


def _folders(state: State, partition: Partition) -> list[str]:
    replacement = state.replacements.get(partition.home)
    return [partition.home, replacement.folder] if replacement else [partition.home]


def _commit(writer: Writer, expired: Sequence[Expired], files: Sequence[str]) -> None:
    state, partitions = writer.state, [each.partition for each in expired]
    homes = {partition.home for partition in partitions}
    for partition in partitions:
        writer.touched.pop(partition, None)
    after = replace(
        _without(state, expired),
        replacements={home: copy for home, copy in state.replacements.items() if home not in homes},
    )
    writer.commit("expiry", after, deletes=files, dropped=partitions)
    # Those that had no file for the commit to name.
    removal.remove_empty_trees(writer.storage, [f for p in partitions for f in _folders(state, p)])
