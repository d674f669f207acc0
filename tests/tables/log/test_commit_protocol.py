import itertools
import json

import pytest

from fraud_ip.errors import FraudIpError
from fraud_ip.infra.storage import LocalStorage
from fraud_ip.tables.layout import FRAUD, RAW
from fraud_ip.tables.log import commit_log
from fraud_ip.tables.log.commit_log import CommitLog, OtherWriterError
from tests.support.faulty_storage import FaultyStorage, InjectedFault
from tests.support.warehouse import Metastore, add_batch, position, recovered, stage, stored


def write_up_to(storage, end, registry=None):
    writer = recovered(storage, registry)
    while position(writer) < end:
        add_batch(writer, hours=(0, 1))
    return writer


def assert_each_once(storage, end):
    assert stored(storage, RAW) == stored(storage, FRAUD) == list(range(end))
    state = CommitLog(storage).newest_state()
    assert state.totals.records == state.rows[RAW]["2024-03-05"] == end


def test_a_crash_before_or_after_any_storage_call_loses_and_repeats_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(commit_log, "KEPT", 2)
    for point in itertools.count():
        disk = LocalStorage(tmp_path / str(point))
        try:
            write_up_to(FaultyStorage(disk, fail_at=point), 6)
            break
        except InjectedFault:
            pass
        committed = CommitLog(disk).newest_state().totals.records
        assert set(stored(disk)) <= set(range(committed)), "uncommitted rows are visible"
        metastore = Metastore(disk)
        write_up_to(disk, 8, metastore)
        assert_each_once(disk, 8)
        assert disk.list("_staging") == []
        assert len(metastore.folders) == 4
    assert point > 80


def test_a_second_crash_anywhere_in_recovery_is_safe_too(tmp_path):
    def crash_after_committing(point, *args):
        if point == "after create":
            raise InjectedFault

    for point in itertools.count():
        disk = LocalStorage(tmp_path / str(point))
        with pytest.raises(InjectedFault):
            write_up_to(FaultyStorage(disk, hook=crash_after_committing), 2)
        try:
            recovered(FaultyStorage(disk, fail_at=point))
            break
        except InjectedFault:
            recovered(disk)
            assert_each_once(disk, 2)
    assert point > 10


@pytest.mark.parametrize("batches", [1, 6], ids=["briefly", "until old commits are pruned"])
def test_a_writer_paused_at_any_storage_call_cannot_harm_its_successor(
    tmp_path, monkeypatch, batches
):
    monkeypatch.setattr(commit_log, "KEPT", 2)
    for point in itertools.count(1):
        disk = LocalStorage(tmp_path / str(point))
        write_up_to(disk, 2)
        successors = []

        paused = FaultyStorage(disk)

        def take_over(*_, point=point, disk=disk, successors=successors, paused=paused):
            if paused.points == point:
                successors.append(recovered(disk))
                for _ in range(batches):
                    add_batch(successors[0], count=3)

        paused.hook = take_over
        try:
            add_batch(recovered(paused))
        except OtherWriterError:
            assert successors
        if not successors:
            break
        assert_each_once(disk, position(recovered(disk)))
        assert position(recovered(disk)) >= 2 + 3 * batches
    assert point > 30


def test_of_two_writers_with_the_same_batch_the_second_is_stopped(disk):
    first, second = stage(recovered(disk)), stage(recovered(disk))
    first()
    with pytest.raises(OtherWriterError, match="another writer"):
        second()
    assert_each_once(disk, 2)


def test_an_old_writer_leaves_its_successors_staged_files_alone(disk):
    add_batch(recovered(disk))
    commit = stage(recovered(disk))
    recovered(disk)
    commit()
    assert_each_once(disk, 4)


def test_the_log_stays_bounded(disk):
    write_up_to(disk, 2 * (commit_log.KEPT + 10))
    assert CommitLog(disk).numbers() == list(range(10, commit_log.KEPT + 10))


@pytest.mark.parametrize(
    "content", [b"", b'{"format":1', b"[]", b'{"format":1,"number":1}', b"\xff"]
)
def test_a_corrupt_newest_commit_stops_the_start_and_its_remedy_works(disk, content):
    write_up_to(disk, 4)
    disk.write("_commits/1.json", content)
    with pytest.raises(FraudIpError, match=r"1\.json is corrupt.*1-\*\.parquet"):
        recovered(disk)
    for file in [*disk.root.rglob("1-*.parquet"), disk.root / "_commits/1.json"]:
        file.unlink()
    write_up_to(disk, 4)
    assert_each_once(disk, 4)


def test_a_newer_format_is_refused(disk):
    write_up_to(disk, 2)
    disk.write("_commits/1.json", json.dumps({"format": 6}).encode())
    with pytest.raises(FraudIpError, match="format 6, from a later release"):
        recovered(disk)


def test_rows_without_a_log_are_refused(disk):
    write_up_to(disk, 2)
    disk.delete("_commits")
    with pytest.raises(FraudIpError, match="has rows but no commit log"):
        recovered(disk)


def test_a_lost_file_of_the_newest_commit_is_named(disk):
    target = add_batch(recovered(disk)).moves[0].target
    disk.delete(target)
    with pytest.raises(FraudIpError, match=f"{target} of commit 0 is missing"):
        recovered(disk)
