"""A writer is paused at each call of each kind of commit, while a successor commits."""

import contextlib
import itertools
import os
import shutil
from dataclasses import replace

import pytest

from fraud_ip.infra.storage import LocalStorage
from fraud_ip.tables import layout
from fraud_ip.tables.layout import RAW, Partition
from fraud_ip.tables.log import commit_json
from fraud_ip.tables.log.commit import Commit
from fraud_ip.tables.log.commit_log import CommitLog, OtherWriterError
from fraud_ip.tables.log.sweep import sweep
from fraud_ip.tables.upkeep.retention import expire, find_expired
from fraud_ip.tables.upkeep.schedule import winding_up_compaction
from tests.support.faulty_storage import FaultyStorage, InjectedFault
from tests.support.warehouse import (
    GRACE,
    HOUR,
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

PARTITION = Partition.at(RAW, HOUR)
READS = ("before stat", "before list", "before read")


def add(writer):
    add_batch(writer, tables=[RAW])


def expire_all(writer):
    expire(writer, find_expired(writer.storage, writer.state, {RAW: 60}, writer.clock()))


def compact_with_late_rows(writer):
    compact(writer, lambda step: step == 1 and add(writer))


def wind_up(writer):
    with winding_up_compaction(writer, GRACE):
        pass


def leave_replacement(writer):
    begin_compaction(writer)
    add(writer)


def leave_orphans(writer):
    stage(writer, tables=[RAW])
    writer.storage.write(f"_compacted/1-0123456789ab/{PARTITION.home}/merged", b"")


def leave_unfinished(action):
    def crash(point, *_):
        if point == "after create":
            raise InjectedFault

    def leave(writer):
        with pytest.raises(InjectedFault):
            action(recovered(FaultyStorage(writer.storage, hook=crash)))

    return leave


def leave_expiry_of_folders(writer):
    """The newest commit as the first release wrote it, with nothing deleted yet."""
    state = replace(writer.state, rows={}, expired={RAW: PARTITION.end})
    folders = (PARTITION.home, f"{RAW}/dt={PARTITION.dt}")
    CommitLog(writer.storage).append(Commit(writer.next_number, "expiry", 0, state, (), folders))


def nothing(writer):
    pass


#: What lies there at the start, and what the paused writer does after recovering.
WORK = {
    "batch": (nothing, add),
    "expiry": (nothing, expire_all),
    "expiry with a replacement": (leave_replacement, expire_all),
    "compaction": (nothing, compact_with_late_rows),
    "winding up": (leave_replacement, wind_up),
    "sweep": (leave_orphans, sweep),
    "recovery of a batch": (leave_unfinished(add), nothing),
    "recovery of an expiry": (leave_unfinished(expire_all), nothing),
    "recovery of an expiry that names folders": (leave_expiry_of_folders, nothing),
}
SUCCESSORS = {
    "adds rows": [add],
    "expires": [expire_all],
    "compacts": [add, compact, add, leave_replacement],
}
CASES = [
    *((work, "adds rows") for work in WORK),
    *((work, "expires") for work in ("batch", "compaction", "recovery of a batch")),
    *((work, "compacts") for work in ("batch", "compaction", "sweep")),
]


def seen(disk, folders):
    """What queries get through the metastore, and from the table's own directory."""
    return dict(folders), offsets_in(disk, files_in(disk, folders.values())), stored(disk)


def assert_as_committed(disk, folders):
    state = CommitLog(disk).newest_state()
    found = [p for p in layout.partitions(disk, RAW) if disk.list(p.home)]
    assert folders == {partition: state.folder(partition) for partition in found}
    end, count = state.topics["id"].next[0], sum(state.rows.get(RAW, {}).values())
    assert seen(disk, folders)[1] == list(range(end - count, end))


def pauses(tmp_path, work, meanwhile, skipped=()):
    """Do the work once for each of its calls, with `meanwhile` run just before that call."""
    prepare, act = WORK[work]
    start = recovered(LocalStorage(tmp_path / "start"))
    for step in (add, add, prepare):
        step(start)
    first_number = CommitLog(start.storage).newest().number + 1
    for number in itertools.count():
        copy = shutil.copytree(tmp_path / "start", tmp_path / str(number), copy_function=os.link)
        disk, folders, calls, results = LocalStorage(copy), {}, itertools.count(), []
        Metastore(disk, folders).reconcile(start.state)

        def pause(point, *_, at=(number, calls, disk, folders, results)):
            number, calls, disk, folders, results = at
            if point.startswith("before") and point not in skipped and next(calls) == number:
                results.append(meanwhile(disk, folders))

        paused = FaultyStorage(disk, hook=pause)
        with contextlib.suppress(OtherWriterError):
            writer = recovered(paused, Metastore(paused, folders, pause))
            try:
                if writer.next_number == first_number:  # else it has itself become the successor
                    act(writer)
            except FileNotFoundError:  # the stream takes that for a transient error
                writer.recover()
        if not results:
            assert number > 5
            return
        yield disk, folders, results[0]


@pytest.mark.parametrize(("work", "successor"), CASES)
def test_waking_changes_nothing_that_a_query_sees(tmp_path, work, successor):
    def take_over(disk, folders):
        writer = recovered(disk, Metastore(disk, folders))
        sweep(writer)
        for step in SUCCESSORS[successor]:
            step(writer)
        return writer, seen(disk, folders)

    skipped = () if successor == "adds rows" else READS  # the others take longer
    for disk, folders, (writer, before) in pauses(tmp_path, work, take_over, skipped):
        assert seen(disk, folders) == before
        add(writer)
        assert_as_committed(disk, folders)


@pytest.mark.parametrize("work", ["batch", "expiry", "sweep", "recovery of a batch"])
def test_what_the_successor_has_only_staged_is_committed_whole_or_refused(tmp_path, work):
    def begin(disk, folders):
        return stage(recovered(disk, Metastore(disk, folders)), tables=[RAW])

    for disk, folders, commit in pauses(tmp_path, work, begin):
        with contextlib.suppress(OtherWriterError):
            commit()
        assert_as_committed(disk, folders)


def test_every_commit_names_only_files(disk):
    writer, kinds = recovered(FaultyStorage(disk)), set()

    def check(point, path, *data):
        if point == "before create":
            commit = commit_json.decode(data[0], load=None)[0]
            assert not any(disk.stat(named).is_dir for named in commit.deletes)
            kinds.update([commit.kind] if commit.deletes else [])

    writer.storage.hook = check
    for step in (add, add, compact, leave_orphans, sweep, add, leave_replacement, expire_all):
        step(writer)
    assert kinds == {"compaction", "sweep", "expiry"}
    assert disk.list(RAW) == disk.list("_compacted") == disk.list("_staging") == []


def test_an_unfinished_commit_that_names_folders_is_finished(disk):
    add(writer := recovered(disk))
    leave_expiry_of_folders(writer)
    recovered(disk)
    assert disk.list(RAW) == []


def test_a_late_call_to_the_metastore_is_undone_at_the_retry_if_its_answer_was_lost(disk):
    class Late(Metastore):
        def drop(self, partitions):
            if partitions:
                add(recovered(disk, Metastore(disk, self.folders)))
                super().drop(partitions)
                raise InjectedFault

    metastore = Late(disk)
    add(writer := recovered(disk, metastore))
    with pytest.raises(InjectedFault):
        expire_all(writer)
    assert metastore.folders == {}
    with pytest.raises(OtherWriterError):
        writer.recover()
    assert metastore.folders == {PARTITION: PARTITION.home}


def test_a_retry_does_not_take_the_tables_back_from_a_successor(disk):
    add(old := recovered(disk))
    add(recovered(disk))
    with pytest.raises(OtherWriterError, match="another writer"):
        old.recover()
