import errno
import itertools
import logging
import math
import shutil
import threading

import pytest

from fraud_ip.errors import FraudIpError
from fraud_ip.infra.storage import LocalStorage
from fraud_ip.tables import layout
from fraud_ip.tables.layout import FRAUD, RAW, Partition
from fraud_ip.tables.upkeep import compaction
from fraud_ip.tables.upkeep.compaction import Compactor
from fraud_ip.tables.upkeep.retention import expire, find_expired
from fraud_ip.tables.upkeep.schedule import compact_all
from tests.support.faulty_storage import FaultyStorage, InjectedFault
from tests.support.warehouse import (
    GRACE,
    HOUR,
    Clock,
    Inline,
    Metastore,
    add_batch,
    begin_compaction,
    compact,
    files_in,
    offsets_in,
    position,
    recovered,
    stored,
)

HOME = Partition.at(RAW, HOUR).home


def small_files(storage, batches=3, **options):
    writer = recovered(storage)
    for _ in range(batches):
        add_batch(writer, **options)
    return writer


def assert_compacted(disk, rows):
    assert stored(disk, RAW) == stored(disk, FRAUD) == list(range(rows))
    assert [layout.rows_in(entry.name) for entry in disk.list(HOME)] == [rows]
    assert disk.list("_compacted") == []


def test_a_closed_hour_becomes_one_file_in_the_tables_own_directory(disk):
    assert compact(small_files(disk)).compacted == 2
    assert_compacted(disk, 6)


def test_an_open_or_recently_written_hour_is_left_alone(disk):
    writer = small_files(disk)
    for now, touched in ((HOUR + 3600 + 599, HOUR), (HOUR + 86400, HOUR + 86400 - 599)):
        writer.clock.now, writer.touched = now, dict.fromkeys(writer.touched, touched)
        compactor = Compactor(writer, Inline(), GRACE, delay=600)
        compactor.step()
        compactor.step()
        assert compactor.is_done and len(disk.list(HOME)) == 3


def test_a_query_shorter_than_the_grace_sees_each_row_once_while_late_rows_arrive(disk):
    small_files(disk)
    metastore, clock, queries = Metastore(disk), Clock(), []

    def query(*_):
        """At each storage call, a new query starts and all that are running read again."""
        folder = metastore.folders.get(Partition.at(RAW, HOUR))
        if folder and not any(q[:2] == (clock.now, folder) and q[3] == done[0] for q in queries):
            queries.append((clock.now, folder, files_in(disk, [folder]), done[0]))
        for started, folder, listed, rows in queries:
            if clock.now - started < GRACE:
                for files in (listed, files_in(disk, [folder])):
                    key = frozenset(files)
                    assert all(map(disk.stat, files))
                    seen[key] = found = seen.get(key) or offsets_in(disk, files)
                    assert found[:rows] == list(range(rows)) and len(set(found)) == len(found)

    def late_rows(step):
        if step < 7:
            add_batch(writer)
            done[0] = position(writer)

    done, seen = [6], {}
    writer = recovered(FaultyStorage(disk, hook=query), metastore, clock)
    compact(writer, late_rows)
    assert_compacted(disk, 20)
    assert {query[1].partition("/")[0] for query in queries} == {RAW, "_compacted"}
    assert metastore.folders[Partition.at(RAW, HOUR)] == HOME


def test_a_crash_at_any_storage_call_of_a_compaction_is_safe(tmp_path):
    small_files(LocalStorage(tmp_path / "start"), batches=2)
    for point in itertools.count():
        disk = LocalStorage(shutil.copytree(tmp_path / "start", tmp_path / str(point)))
        try:
            writer = recovered(FaultyStorage(disk, fail_at=point))
            compact(writer)
            break
        except InjectedFault:
            metastore = Metastore(disk)
            writer = recovered(disk, metastore)
        add_batch(writer)
        location = metastore.folders[Partition.at(RAW, HOUR)]
        assert offsets_in(disk, files_in(disk, [location])) == list(range(6))
        compact(writer)
        assert_compacted(disk, 6)
    assert point > 150


def test_with_compaction_turned_off_what_was_begun_is_still_finished(disk):
    begin_compaction(small_files(disk))
    compact(recovered(disk), delay=math.inf)
    assert_compacted(disk, 6)


def test_a_large_hour_gets_several_files_and_large_files_stay(disk, monkeypatch):
    writer = small_files(disk, batches=4)
    size = disk.list(HOME)[0].size
    large = add_batch(writer, count=5000).moves[0].target
    monkeypatch.setattr(compaction, "SMALL_FILE_BYTES", size * 1.5)
    monkeypatch.setattr(compaction, "MERGED_FILE_BYTES", size * 1.5)
    compact(writer)
    assert sorted(layout.rows_in(entry.name) for entry in disk.list(HOME)) == [4, 4, 5000]
    assert disk.stat(large) and stored(disk) == list(range(5008))


def test_a_damaged_file_keeps_its_hour_as_it_is(disk, caplog):
    writer = small_files(disk)
    disk.write(f"{HOME}/{disk.list(HOME)[0].name}", b"garbage")
    assert compact(writer).compacted == 1
    assert len(disk.list(HOME)) == 3 and f"cannot compact {HOME}" in caplog.text


def test_an_unreadable_file_costs_only_its_own_hour_and_fails_the_command(disk):
    def lose_a_block(point, path, *_):
        if point == "before read" and path.startswith(HOME):
            raise InjectedFault

    small_files(disk)
    writer = recovered(FaultyStorage(disk, hook=lose_a_block))
    with pytest.raises(FraudIpError, match=f"could not compact 1 partitions, such as {HOME}"):
        compact_all(writer, 0, threading.Event())
    assert [len(disk.list(Partition.at(table, HOUR).home)) for table in (RAW, FRAUD)] == [3, 1]


def test_an_hour_that_cannot_be_copied_home_waits_for_another_grace(disk, caplog):
    def fill_up_once(point, path, *_):
        is_return = point == "before write" and HOME in writer.state.replacements
        if is_return and path.startswith("_compacted") and not caplog.records:
            raise OSError(errno.ENOSPC, "No space left on device")

    writer = small_files(disk)
    writer = recovered(FaultyStorage(disk, hook=fill_up_once))
    caplog.set_level(logging.WARNING)
    assert compact(writer).compacted == 2
    assert f"cannot compact {HOME}" in caplog.text and "make room" in caplog.text
    assert_compacted(disk, 6)


@pytest.mark.parametrize(("is_alone", "most"), [(True, 24), (False, 4)])
def test_all_hours_share_a_grace_unless_batches_must_stay_quick(disk, monkeypatch, is_alone, most):
    monkeypatch.setattr(compaction, "_PARTITIONS_A_ROUND", 2)
    monkeypatch.setattr(compaction, "_MOST_REPLACEMENTS", 4)
    writer = small_files(disk, batches=2, count=12, hours=range(12))
    compactor = Compactor(writer, Inline(), GRACE, 0, is_alone=is_alone)
    for retired in (False, True):
        for _ in range(13):
            compactor.step()
        assert sum(each.retired == retired for each in writer.state.replacements.values()) == most
        writer.clock.now += GRACE
    for _ in range(13):
        compactor.step()
    assert compactor.is_done == is_alone and stored(disk) == list(range(24))


def test_the_originals_outlive_a_replacement_that_has_lost_its_file(disk):
    writer = small_files(disk)
    with pytest.raises(FraudIpError, match="has lost files"):
        compact(writer, lambda step: writer.state.replacements and disk.delete("_compacted"))
    assert stored(disk) == list(range(6))


def test_expiry_deletes_only_whole_hours_past_each_tables_own_retention(disk):
    metastore = Metastore(disk)
    writer = recovered(disk, metastore)
    add_batch(writer, count=6, hours=(0, 1, 24))
    now = HOUR + 25 * 3600
    expire(writer, find_expired(disk, writer.state, {RAW: 23.5 * 3600}, now))
    assert (stored(disk, RAW), stored(disk, FRAUD)) == ([1, 2, 4, 5], list(range(6)))
    assert writer.state.rows[RAW] == {"2024-03-05": 2, "2024-03-06": 2}
    assert Partition.at(RAW, HOUR) not in metastore.folders and len(metastore.folders) == 5

    expire(writer, find_expired(disk, writer.state, {RAW: 3600}, now))
    assert [entry.name for entry in disk.list(RAW)] == ["dt=2024-03-06"]
    assert writer.state.totals.records == 6


def test_expiry_takes_an_hours_replacement_with_it(disk):
    writer = small_files(disk)

    def expire_midway(step):
        if step == 2:
            assert HOME in writer.state.replacements
            expire(writer, find_expired(disk, writer.state, {RAW: 60}, writer.clock()))

    compact(writer, expire_midway)
    assert [file.parts[-4] for file in disk.root.rglob("*.parquet")] == [FRAUD]
    assert writer.state.rows[RAW] == {}
