"""What every runner does. On HDFS, a worker's files pass through Spark's text writer."""

import errno
import uuid

import pyarrow as pa
import pytest

from fraud_ip.errors import FraudIpError, UnavailableError, UsageError
from fraud_ip.infra.runners import Given
from fraud_ip.infra.runners.threads import ThreadRunner
from fraud_ip.infra.storage import LocalStorage, open_storage
from fraud_ip.settings import load_settings
from tests.support.product import MANY_CORES, QUICK_JVM

ON_SPARK = [
    pytest.param("spark", marks=pytest.mark.slow),
    pytest.param("spark on hdfs", marks=[pytest.mark.slow, pytest.mark.cluster]),
]


@pytest.fixture
def storage(kind, request, tmp_path):
    if kind == "spark on hdfs":
        (hdfs := request.getfixturevalue("hdfs")).start()
        return open_storage(f"{hdfs.url}/{uuid.uuid4().hex}", QUICK_JVM)
    return LocalStorage(tmp_path / "it's [100%] here")


@pytest.fixture
def runner(kind, storage):
    if kind.endswith("threads"):
        return ThreadRunner(storage, int(kind.split()[0]))
    from fraud_ip.infra.runners.spark import SparkRunner

    return SparkRunner(load_settings(None, QUICK_JVM | MANY_CORES), storage)


every_runner = pytest.mark.parametrize("kind", ["1 threads", "4 threads", *ON_SPARK])


@every_runner
def test_values_come_in_the_order_of_the_splits(runner):
    shared = runner.share("factor", 10)
    found = runner.collect(lambda n: [n * shared.value] * (n % 3), Given(range(7)).map(abs))
    assert found == [10, 20, 20, 40, 50, 50]
    assert runner.collect(lambda n: [n], Given([])) == []


@every_runner
def test_a_shared_value_is_replaced_when_its_version_changes(runner):
    value, found = [], []
    for version in "ab":
        value.append(version)
        shared = runner.share("lookup", value, version)
        found += runner.collect(lambda _, own=shared: [list(own.value)], Given([0]))
    assert found == [["a"], ["a", "b"]]


@every_runner
def test_kept_rows_serve_several_tasks(runner):
    def rows(n):
        return [pa.record_batch({"n": pa.array([n, n + 10], pa.int64())})]

    def numbers(batches):
        return [n for batch in batches for n in batch["n"].to_pylist()]

    with runner.keep(rows, Given([1, 2]), "n bigint") as kept:
        assert runner.collect(numbers, kept) == runner.collect(numbers, kept) == [1, 11, 2, 12]


@every_runner
def test_each_file_is_stored_byte_for_byte_with_its_label(runner, storage):
    def content(split, number):
        return b"PAR1\r\n\xff\0" + bytes([split]) * number + b"1PAR1"

    def files(split):
        return (((split, n), pa.py_buffer(content(split, n))) for n in range(split * 6))

    staged = runner.stage(files, Given([2, 0, 1]), "folder")
    assert sorted(staged.values()) == [(s, n) for s in (1, 2) for n in range(s * 6)]
    for path, label in staged.items():
        assert path.startswith("folder/") and storage.read(path) == content(*label)


@every_runner
def test_one_large_file_is_stored_whole(runner, storage):
    def content():
        return bytes(range(256)) * 20_000 + b"11PAR1"

    staged = runner.stage(
        lambda _: [("a", pa.py_buffer(content()))], Given([0]), "f", is_one_file=True
    )
    assert [storage.read(path) == content() for path in staged] == [True]


@every_runner
@pytest.mark.parametrize(
    "error",
    [UnavailableError("away"), UsageError("wrong"), OSError(errno.ENOSPC, "full")],
    ids=repr,
)
def test_a_tasks_error_keeps_its_class(runner, error):
    def fail(split):
        yield "first", pa.py_buffer(b"PAR1")
        if split:
            raise error

    for run in (runner.collect, lambda *given: runner.stage(*given, "folder")):
        with pytest.raises(type(error)) as raised:
            run(fail, Given([0, 1]))
        assert repr(raised.value) == repr(error)


@pytest.mark.parametrize("kind", ON_SPARK)
def test_a_bug_is_not_transient_whatever_its_text_says(runner):
    def fail(_):
        raise KeyError("UnavailableError: away")

    with pytest.raises(FraudIpError, match="KeyError") as raised:
        runner.stage(fail, Given([0]), "folder")
    assert not isinstance(raised.value, UnavailableError)


@pytest.mark.parametrize("kind", ON_SPARK)
def test_spark_runs_a_task_again_after_a_transient_error_and_keeps_one_attempt(runner, storage):
    def once(_):
        from pyspark import TaskContext

        attempt = TaskContext.get().attemptNumber()
        yield attempt, pa.py_buffer(b"PAR1")
        if not attempt:
            raise UnavailableError("away")

    assert list(runner.stage(once, Given([0]), "folder").values()) == [1]


@pytest.mark.parametrize("kind", ON_SPARK)
def test_the_java_that_spark_compiles_reads_any_range(runner, storage, monkeypatch):
    from fraud_ip.infra.runners import byte_ranges

    def joined(numbered):
        return [[chunk and chunk.to_pybytes() for chunk in chunks] for _, chunks in numbered]

    monkeypatch.setattr(byte_ranges, "CHUNK_BYTES", 4)
    storage.write("a.gz", b"\xef\xbb\xbf345678")
    url, gone = storage.url("a.gz"), storage.url("gone")
    ranges = byte_ranges.ByteRanges([[(url, 0, 6), (gone, 0, 1)], [(url, 7, 11)]])
    assert runner.collect(joined, ranges) == [[b"\xef\xbb\xbf3", b"45"], [None], [b"78"]]


@pytest.mark.parametrize("kind", ["1 threads", "4 threads"])
def test_threads_take_few_splits_beyond_the_most_files(runner):
    splits = Given(numbers := iter(range(100)))
    splits.most_files = 10
    staged = runner.stage(lambda n: [(n, pa.py_buffer(b"PAR1"))], splits, "folder")
    assert 10 <= len(staged) <= 10 + runner.cores
    assert [*staged.values(), *numbers] == list(range(100))
