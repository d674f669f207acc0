"""The executors make the very files that a writer without Spark does."""

import pytest

from fraud_ip.infra.runners.threads import ThreadRunner
from fraud_ip.infra.storage import LocalStorage
from fraud_ip.settings import load_settings
from fraud_ip.tables import layout
from fraud_ip.tables.layout import REQUESTS
from fraud_ip.tables.upkeep import merging
from fraud_ip.tables.upkeep.merging import Merge, Merger
from tests.support.faulty_storage import FaultyStorage
from tests.support.product import QUICK_JVM
from tests.support.warehouse import add_batch, recovered

pytestmark = pytest.mark.slow


@pytest.fixture
def disk(tmp_path):
    return LocalStorage(tmp_path / "it's [100%] here")


@pytest.fixture
def merger(disk, monkeypatch):
    from fraud_ip.infra.runners.spark import SparkRunner

    def refuse_data(point, *_):
        assert not point.endswith(("read", "write", "create"))

    monkeypatch.setattr(merging, "_WHOLE_BYTES", 2**20)
    settings = load_settings(None, QUICK_JVM | {"output.path": str(disk.root)})
    storage = FaultyStorage(disk, hook=refuse_data)
    return Merger(storage, SparkRunner(settings, storage), 2)


def merges(disk, *groups):
    """Of new files with these numbers of rows."""
    writer, wanted = recovered(disk), []
    for number, counts in enumerate(groups):
        paths = [add_batch(writer, count=n, tables=[REQUESTS]).moves[0].target for n in counts]
        sources = {path: disk.stat(path).size for path in paths}
        wanted.append(Merge(REQUESTS, sources, f"made/{number}"))
    return wanted


def test_small_and_large_merges_and_copies_are_the_same_byte_for_byte(disk, merger):
    wanted = merges(disk, [1, 2000, 3], [5], [7, 2], [2, 300_000], [300_000])
    assert [merge.size > 2**20 for merge in wanted] == [False, False, False, True, True]
    assert merger.make(wanted, lambda: False) == {}
    made = [disk.read(merge.target) for merge in wanted]
    disk.delete("made")
    assert Merger(disk, ThreadRunner(disk)).make(wanted, lambda: False) == {}
    assert made == [disk.read(merge.target) for merge in wanted]
    assert disk.list(layout.COMPACTED) == []


def test_a_damaged_empty_or_missing_file_costs_only_its_own_merge(disk, merger):
    wanted = merges(disk, [1, 2], [1, 2], [1, 2], [1, 2])
    damaged, empty, _, missing = (min(merge.sources) for merge in wanted)
    disk.write(damaged, b"PAR1 garbage PAR1"), disk.write(empty, b""), disk.delete(missing)
    failures = merger.make(wanted, lambda: False)
    causes = {"made/0": "file is damaged", "made/1": "is not Parquet", "made/3": "does not exist"}
    assert failures.keys() == causes.keys()
    assert all(causes[target] in str(error) for target, error in failures.items())
    assert [entry.name for entry in disk.list("made")] == ["2"]


def test_a_cancelled_merge_does_not_wait_for_a_free_core(disk, merger):
    context = merger.runner.spark.sparkContext
    context.setJobGroup("busy", "", interruptOnCancel=True)
    sleep = "java_method('java.lang.Thread', 'sleep', 600000L + id)"
    cores = merger.runner.spark.range(context.defaultParallelism).selectExpr(sleep)
    cores._jdf.queryExecution().toRdd().toJavaRDD().countAsync()
    try:
        tracker = context.statusTracker()
        merger.make(merges(disk, [1, 2]), lambda: len(tracker.getActiveJobsIds()) > 1)
    finally:
        context.setJobGroup("", "")
        context.cancelJobGroup("busy")
    assert disk.list("made") == disk.list(layout.COMPACTED) == []
