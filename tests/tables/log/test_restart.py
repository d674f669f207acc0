"""What compaction makes of the time before its writer started."""

import os
import threading
import time

import pytest

from fraud_ip.infra.storage import LocalStorage
from fraud_ip.jobs.scan import scan
from fraud_ip.settings import load_settings
from fraud_ip.tables.layout import RAW, Partition
from fraud_ip.tables.log.commit_log import CommitLog
from fraud_ip.tables.log.sweep import sweep
from fraud_ip.tables.upkeep.compaction import Compactor
from fraud_ip.tables.upkeep.schedule import winding_up_compaction
from tests.support.faulty_storage import FaultyStorage, InjectedFault
from tests.support.product import log_line, rows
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
    recovered,
    stage,
    stored,
)

DELAY = 600
OLD, RECENT = (Partition.at(RAW, HOUR + 3600 * hour).home for hour in (0, 1))


def at(seconds):
    clock = Clock()
    clock.now = seconds
    return clock


def steps(compactor):
    compactor.step()
    compactor.step()


@pytest.mark.parametrize("downtime", [5, 86400], ids=["at once", "with a day's backlog"])
def test_an_hour_that_was_getting_rows_stays_open_for_the_delay_after_a_restart(disk, downtime):
    stopped = time.time()
    writer = recovered(disk, clock=at(stopped))
    for _ in range(2):
        add_batch(writer, hours=(0, 1), tables=[RAW])
    stage(writer)
    os.utime(disk.root / OLD, (0, stopped - DELAY - 1))

    writer = recovered(disk, clock=at(stopped + downtime))
    sweep(writer)
    compactor = Compactor(writer, Inline(), 10 * DELAY, DELAY)
    steps(compactor)
    writer.clock.now += DELAY - 10
    steps(compactor)
    assert list(writer.state.replacements) == [OLD]
    writer.clock.now += 10
    steps(compactor)
    assert list(writer.state.replacements) == [OLD, RECENT]


def interrupted(disk, registry=None):
    """A compaction that was left in its first grace, with two late rows."""
    writer = recovered(disk, registry)
    for _ in range(3):
        add_batch(writer, tables=[RAW])
    begin_compaction(writer)
    add_batch(writer, tables=[RAW])
    assert stored(disk) == list(range(6))
    return writer.clock()


@pytest.mark.parametrize("has_metastore", [False, True])
def test_a_grace_goes_on_across_restarts(disk, has_metastore):
    metastore = Metastore(disk) if has_metastore else None
    writer = recovered(disk, metastore)
    for _ in range(3):
        add_batch(writer, tables=[RAW])
    begin_compaction(writer)
    for passed, files, replacements in ((0.99, 3, 1), (1, 1, 1), (1.99, 1, 1), (2, 1, 0)):
        later = recovered(disk, metastore, at(writer.clock() + passed * GRACE))
        steps(Compactor(later, Inline(), GRACE, delay=1e9))
        assert (len(disk.list(OLD)), len(later.state.replacements)) == (files, replacements)


def test_a_grace_begins_anew_if_the_metastore_had_not_been_told(disk):
    def fail(point):
        if writer.state.replacements:
            raise InjectedFault

    metastore, writer = Metastore(disk), recovered(disk)
    for _ in range(3):
        add_batch(writer, tables=[RAW])
    writer = recovered(disk, Metastore(disk, metastore.folders, fail))
    with pytest.raises(InjectedFault):
        begin_compaction(writer)
    later = recovered(disk, metastore, at(writer.clock() + 10 * GRACE))
    steps(Compactor(later, Inline(), GRACE, delay=1e9))
    assert len(disk.list(OLD)) == 3


@pytest.mark.parametrize(("passed", "files"), [(0.5, 5), (1, 3)], ids=["within", "after"])
def test_winding_up_brings_all_rows_home_and_spares_queries_within_the_grace(disk, passed, files):
    metastore = Metastore(disk)
    began = interrupted(disk, metastore)
    writer = recovered(disk, metastore, at(began + passed * GRACE))
    being_read = files_in(disk, [*metastore.folders.values(), *[OLD] * (passed < 1)])
    with winding_up_compaction(writer, GRACE):
        add_batch(writer, tables=[RAW])
        assert stored(disk) == list(range(10)) and len(disk.list(OLD)) == files
        assert list(metastore.folders.values()) == [OLD] and all(map(disk.stat, being_read))
        writer.clock.now += GRACE
    assert not writer.state.replacements and disk.list("_compacted") == []


def test_a_crash_at_any_storage_call_of_giving_up_a_merge_is_safe(tmp_path):
    for point in range(1000):
        disk = LocalStorage(tmp_path / str(point))
        interrupted(disk)
        writer = recovered(faulty := FaultyStorage(disk))
        faulty.fail_at = faulty.points + 2 * point
        try:
            with winding_up_compaction(writer, GRACE):
                break
        except InjectedFault:
            writer = recovered(disk, metastore := Metastore(disk))
        assert offsets_in(disk, files_in(disk, metastore.folders.values())) == list(range(8))
        compact(writer)
        assert stored(disk) == list(range(8)) and disk.list("_compacted") == []
    assert 20 < point < 999


def test_scan_finishes_an_interrupted_compaction(tmp_path):
    disk = LocalStorage(tmp_path / "out")
    interrupted(disk)
    (log := tmp_path / "access.log").write_text(log_line("192.0.2.1") + "\n")
    (listed := tmp_path / "rules.yaml").write_text("block: {ours: {entries: [203.0.113.7]}}")
    given = {"output.path": str(disk.root), "rules.file": str(listed)}
    scan(load_settings(None, given), [log], threading.Event())
    assert len(rows(disk.root, RAW)) == 9 and len(disk.list(OLD)) == 3
    scan(load_settings(None, given | {"compaction.grace": "1ms"}), [log], threading.Event())
    scan(load_settings(None, given | {"compaction.grace": "1ms"}), [log], threading.Event())
    assert not CommitLog(disk).newest_state().replacements and disk.list("_compacted") == []
