"""A reader without Spark sees each committed row once, whatever the writer is in the middle of."""

import itertools

import pytest

from fraud_ip.query import on_duckdb
from fraud_ip.query.on_duckdb import DuckDbEngine
from fraud_ip.tables.inbox.changes import Extra, RebuiltHour, RebuiltHours
from fraud_ip.tables.layout import RAW, REQUESTS
from fraud_ip.tables.log.commit import StagedFile
from fraud_ip.tables.snapshot import take_snapshot
from tests.support.faulty_storage import FaultyStorage
from tests.support.warehouse import add_batch, compact, offsets_in, position, recovered


def seen(storage, disk):
    return offsets_in(disk, take_snapshot(storage, [REQUESTS]).paths(REQUESTS), REQUESTS)


def add(writer):
    add_batch(writer, tables=(RAW, REQUESTS))


def rebuild(writer):
    ((hour, paths),) = take_snapshot(writer.storage, [REQUESTS]).files.items()
    folder, files = writer.new_staging(), []
    for number, path in enumerate(paths):
        writer.storage.write(f"{folder}/{number}", writer.storage.read(path))
        files.append(StagedFile(f"{folder}/{number}", hour, 2))
    RebuiltHours([RebuiltHour(hour, paths, position(writer))], files).commit(writer, Extra())


def test_at_every_step_of_a_writer(disk):
    looks = []
    watched = FaultyStorage(disk, hook=lambda *_: looks.append(seen(disk, disk)))
    writer = recovered(watched)
    add(writer), add(writer), rebuild(writer)
    compact(writer, between=lambda step: step in (1, 2) and add(writer))
    assert looks == sorted(looks, key=len)
    assert {tuple(look) for look in looks} == {tuple(range(n)) for n in (0, 2, 4, 6, 8)}


@pytest.mark.parametrize("work", [rebuild, compact])
def test_with_a_writer_at_work_between_any_two_steps_of_the_reader(tmp_path, disk, work):
    for point in itertools.count(1):
        disk = type(disk)(tmp_path / str(point))
        writer = recovered(disk)
        add(writer), add(writer)
        reader = FaultyStorage(disk)
        reader.hook = lambda *_, r=reader, w=writer, p=point: r.points == p and work(w)
        paths = take_snapshot(reader, [REQUESTS]).paths(REQUESTS)
        assert sum(int(path.split("-")[-1][:-8]) for path in paths) == 4
        if reader.points < point:
            break
    assert point > 10


def test_a_query_whose_files_are_compacted_under_it_is_run_again(disk, monkeypatch):
    writer, taken = recovered(disk), []
    add(writer), add(writer)

    def then_compact(*arguments):
        taken.append(take_snapshot(*arguments))
        compact(writer)
        return taken[-1]

    monkeypatch.setattr(on_duckdb, "take_snapshot", then_compact)
    found = DuckDbEngine(on_duckdb.Database(disk, "db")).table(
        "SELECT source_offset FROM requests ORDER BY 1"
    )
    assert (found[0].to_pylist(), len(taken)) == ([0, 1, 2, 3], 2)
