"""A commit repeats little of a large state, and every kept commit still opens whole."""

import contextlib
import errno
import itertools
import json
import random
from dataclasses import replace

import pytest

from fraud_ip.errors import FraudIpError
from fraud_ip.infra.storage import LocalStorage
from fraud_ip.tables import coverage
from fraud_ip.tables.layout import RAW
from fraud_ip.tables.log import checkpoints, commit_log, layered
from fraud_ip.tables.log.commit import FilePosition, Gap, Replacement, State
from fraud_ip.tables.log.commit_log import CommitLog, OtherWriterError
from tests.support.faulty_storage import FaultyStorage, InjectedFault
from tests.support.warehouse import add_batch, recovered


class Forgetful(dict):
    def __setitem__(self, key, value):
        pass


@pytest.fixture(autouse=True)
def as_in_separate_processes(monkeypatch):
    monkeypatch.setattr(commit_log, "_loaded", Forgetful())


@pytest.fixture
def tiny(monkeypatch):
    monkeypatch.setattr(commit_log, "KEPT", 3)
    monkeypatch.setattr(checkpoints, "MOST_CHANGES", 0)


def position(n):
    return FilePosition(f"{n}.log", n, n, f"{n:020}", n)


def add_file(writer):
    n = len(writer.state.files)
    files = layered.updated(writer.state.files, {str(n): position(n)})
    writer.commit("scan", replace(writer.state, files=files))


def with_files(storage, count):
    writer = recovered(storage)
    while len(writer.state.files) < count:
        add_file(writer)
    return writer


def aged(count):
    return State(
        files={str(n): position(n) for n in range(count)},
        gaps=tuple(Gap("t", "id", 0, n, n + 1, "expired") for n in range(count)),
        rows={RAW: {f"day {n}": 1 for n in range(count)}},
        replacements={f"home {n}": Replacement(f"folder {n}", ["a"]) for n in range(count)},
        without_requests=tuple((2 * n, 2 * n + 1) for n in range(count)),
    )


def stored_checkpoints(disk):
    return {entry.name for entry in disk.list("_commits") if "checkpoint" in entry.name}


def assert_whole_and_tidy(disk):
    log, named = CommitLog(disk), set()
    for number in log.numbers():
        assert log.read(number).state.files == {str(n): position(n) for n in range(number + 1)}
        named.update(json.loads(disk.read(f"_commits/{number}.json"))["checkpoints"])
    assert stored_checkpoints(disk) == named


def test_a_batch_neither_writes_nor_walks_what_history_left(tmp_path, monkeypatch):
    sizes = []
    for count in (20, 2000):
        writer = recovered(disk := LocalStorage(tmp_path / str(count)))
        writer.commit("start", aged(count))
        before = stored_checkpoints(disk)
        with monkeypatch.context() as patch:
            patch.delattr(layered.LayeredMap, "_whole")
            for _ in range(3):
                add_batch(writer)
                assert coverage.with_coverage(disk, writer.state, [0], [1]) is writer.state
        assert stored_checkpoints(disk) == before
        assert CommitLog(disk).newest() == writer.head
        sizes.append(disk.stat("_commits/3.json").size)
    assert sizes[0] == sizes[1] < 2000


def test_ten_times_the_files_write_about_ten_times_the_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "MOST_CHANGES", 4)
    monkeypatch.setattr(commit_log, "KEPT", 3)
    sizes = []

    def count(point, *args):
        if point in ("after create", "after write"):
            sizes.append(len(args[1]))

    storage = FaultyStorage(LocalStorage(tmp_path), hook=count)
    with_files(storage, 30)
    few = sum(sizes)
    with_files(storage, 300)
    assert sum(sizes) < 14 * few


def test_every_kept_commit_reads_as_it_was_made(disk, monkeypatch):
    monkeypatch.setattr(checkpoints, "MOST_CHANGES", 5)
    monkeypatch.setattr(commit_log, "KEPT", 4)
    chance, writer, made = random.Random(1), recovered(disk), []

    def some(values):
        return {key: value for key, value in values.items() if chance.random() < 0.7}

    for _ in range(80):
        new, state = aged(chance.randrange(25)), writer.state
        changed = {str(chance.randrange(40)): chance.choice([None, position(len(made))])}
        parts = {
            "files": layered.updated(state.files, changed),
            "rows": some({RAW: some(new.rows[RAW]), "other": {}}),
            "replacements": some(new.replacements),
            "gaps": new.gaps[chance.randrange(3) :],
            "without_requests": chance.choice([None, new.without_requests[chance.randrange(3) :]]),
        }
        made.append(replace(state, **dict(chance.sample(sorted(parts.items()), 2))))
        writer.commit("start", made[-1])
        log = CommitLog(disk)
        assert [log.read(number).state for number in log.numbers()] == made[-4:]
        assert dict(writer.state.files) == dict(made[-1].files)
        writer = recovered(disk) if chance.random() < 0.2 else writer


def test_a_crash_at_any_storage_call_loses_nothing_and_leaves_no_checkpoint_behind(tmp_path, tiny):
    for point in itertools.count():
        disk = LocalStorage(tmp_path / str(point))
        with contextlib.suppress(InjectedFault):
            with_files(FaultyStorage(disk, fail_at=point), 5)
            break
        with_files(disk, 6)
        assert_whole_and_tidy(disk)
    assert point > 70


@pytest.mark.parametrize("commits", [1, 5], ids=["briefly", "until old commits are pruned"])
def test_a_writer_paused_at_any_storage_call_deletes_nothing_in_use(tmp_path, tiny, commits):
    for point in itertools.count(1):
        disk, successors = LocalStorage(tmp_path / str(point)), []
        writer = with_files(paused := FaultyStorage(disk), 4)

        def take_over(*_, at=(paused, paused.points + point, disk, successors)):
            paused, point, disk, successors = at
            if paused.points == point:
                successors.append(with_files(disk, CommitLog(disk).newest().number + 1 + commits))

        paused.hook = take_over
        with contextlib.suppress(OtherWriterError):
            add_file(writer)
        if not successors:
            break
        writer.discard_staging()
        add_file(successors[0])
        assert_whole_and_tidy(disk)
    assert point > 10


def test_a_reader_that_the_writer_overtakes_between_two_files_reads_the_newer_commit(disk, tiny):
    writer, overtaken = with_files(disk, 2), []

    def overtake(point, path):
        if point == "before read" and path.endswith("checkpoint") and not overtaken:
            overtaken.extend(add_file(writer) for _ in range(10))

    assert len(CommitLog(FaultyStorage(disk, hook=overtake)).newest_state().files) == 12


@pytest.mark.parametrize("count", range(2, 7))
def test_the_commit_before_the_newest_is_whole_also_after_a_full_disk_cut_the_log(
    disk, tiny, count
):
    with_files(disk, count)
    CommitLog(disk).prune(2)
    assert_whole_and_tidy(disk)
    disk.remove(f"_commits/{count - 1}.json")
    assert len(recovered(disk).state.files) == count - 1
    with_files(disk, count + 2)
    assert_whole_and_tidy(disk)


def test_a_full_disk_gets_a_checkpoints_room_back_and_expiry_asks_for_none(disk, tiny):
    def no_room(point, *_):
        if point == "before create":
            raise OSError(errno.ENOSPC, "full")

    writer = with_files(storage := FaultyStorage(disk), 3)
    before, storage.hook = stored_checkpoints(disk), no_room
    with pytest.raises(OSError, match="full"):
        add_file(writer)
    writer.recover()
    assert stored_checkpoints(disk) == before
    recovered(disk).commit("expiry", replace(writer.state, files={}))
    assert stored_checkpoints(disk) <= before and not CommitLog(disk).newest_state().files


def test_a_lost_or_corrupt_checkpoint_is_named(disk):
    (writer := recovered(disk)).commit("start", aged(20))
    (name,) = stored_checkpoints(disk)
    disk.write(f"_commits/{name}", b"{")
    with pytest.raises(FraudIpError, match=f"{name} is corrupt.*or delete _commits/0.json"):
        recovered(disk)
    add_batch(writer)
    with pytest.raises(FraudIpError, match=f"{name} is corrupt.*restore it from a backup$"):
        recovered(disk)
    disk.remove(f"_commits/{name}")
    with pytest.raises(FraudIpError, match=f"{name}, which commit 1 needs, is missing"):
        recovered(disk)
