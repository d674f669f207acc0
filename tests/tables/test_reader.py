"""Every way to read a table gives the committed rows of a period, each once."""

from datetime import datetime, timezone

import pytest

from fraud_ip.infra.runners.threads import ThreadRunner
from fraud_ip.query.on_duckdb import Database, DuckDbEngine
from fraud_ip.settings import load_settings
from fraud_ip.tables import reader
from fraud_ip.tables.layout import RAW
from fraud_ip.tables.listing import Listing
from fraud_ip.tables.period import ALL_TIME, Period
from fraud_ip.tables.reader import TableRows, committed, read_whole
from tests.support.product import MANY_CORES, QUICK_JVM
from tests.support.warehouse import HOUR, add_batch, begin_compaction, compact, recovered, stage

COLUMNS = ["source_offset"]


def offsets(batches):
    return [n for batch in batches for n in batch["source_offset"].to_pylist()]


def whole(disk):
    return lambda period: offsets([read_whole(disk, RAW, period, COLUMNS)])


def on_threads(disk):
    return lambda period: ThreadRunner(disk).collect(offsets, committed(disk, RAW, period, COLUMNS))


def on_spark(disk):
    from fraud_ip.infra.runners.spark import SparkRunner

    runner = SparkRunner(load_settings(None, QUICK_JVM | MANY_CORES), disk)
    return lambda period: runner.collect(
        lambda batches: [n for b in batches for n in b["source_offset"].to_pylist()],
        committed(disk, RAW, period, COLUMNS),
    )


def on_duckdb(disk):
    engine = DuckDbEngine(Database(disk, "db"))
    return lambda period: offsets([engine.table("SELECT source_offset FROM iprecords", period)])


def following(disk):
    listing = Listing(disk, [RAW])
    return lambda period: offsets(TableRows(disk, RAW, listing.snapshot([RAW], period).paths(RAW)))


def hours(first, end):
    return Period(*(datetime.fromtimestamp(HOUR + n * 3600, timezone.utc) for n in (first, end)))


@pytest.mark.parametrize(
    "kind",
    [whole, on_threads, on_duckdb, following, pytest.param(on_spark, marks=pytest.mark.slow)],
)
def test_through_batches_a_staged_batch_and_compaction(disk, kind):
    def seen():
        return [sorted(read(period)) for period in (ALL_TIME, hours(0, 1), hours(1, 30))]

    writer, read = recovered(disk), kind(disk)
    assert seen() == [[], [], []]
    add_batch(writer, hours=(0, 20)), add_batch(writer, hours=(0, 20))
    commit = stage(writer, hours=(0, 20))
    assert seen() == [[0, 1, 2, 3], [0, 2], [1, 3]]
    commit(), begin_compaction(writer), add_batch(writer, hours=(0, 20))
    assert seen() == (expected := [list(range(8)), [0, 2, 4, 6], [1, 3, 5, 7]])
    compact(writer)
    assert seen() == expected


def test_only_the_named_columns_of_our_own_files_are_read_and_in_either_order(disk):
    add_batch(recovered(disk), hours=(0, 20))
    disk.write("iprecords/dt=2024-03-05/hr=10/stray", b"no Parquet")
    rows = committed(disk, RAW, columns=COLUMNS)
    assert rows.whole().to_pydict() == {"source_offset": [0, 1]}
    assert offsets(rows.newest_first()) == [1, 0]


def test_a_whole_table_is_read_again_if_it_is_compacted_meanwhile(disk, monkeypatch):
    def then_compact(*arguments):
        found = committed(*arguments)
        compact(writer)
        return found

    add_batch(writer := recovered(disk)), add_batch(writer)
    monkeypatch.setattr(reader, "committed", then_compact)
    assert offsets([read_whole(disk, RAW)]) == [0, 1, 2, 3]
