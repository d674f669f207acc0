"""What every source does, seen through the one loop."""

import contextlib
import threading
import uuid

import pytest

from fraud_ip.infra.runners.threads import ThreadRunner
from fraud_ip.pipeline.intake import Intake
from fraud_ip.pipeline.judging import Judge
from fraud_ip.pipeline.loop import Chores, Loop
from fraud_ip.sources.files.inputs import find_inputs
from fraud_ip.sources.files.local import LocalFiles
from fraud_ip.sources.files.scan import Scan
from fraud_ip.tables.opening import open_writer
from tests.support.pipeline import Pipeline
from tests.support.product import MANY_CORES, QUICK_JVM, rows
from tests.support.scanning import lines


def on_spark(settings, writer):
    from fraud_ip.infra.runners.spark import SparkRunner

    return SparkRunner(settings, writer.storage)


class OnDisk:
    def __init__(self, site, request):
        request.getfixturevalue("small_blocks")
        request.getfixturevalue("monkeypatch").setattr(
            "fraud_ip.sources.files.content.runs.BLOCK_BYTES", 10_000
        )
        self.log, self.settings = site.folder / "access.log", site.loaded()

    def add(self, text):
        with self.log.open("a") as file:
            file.write(text)

    @contextlib.contextmanager
    def opened(self, intake, writer):
        scan = Scan(writer, intake.parser, threading.Event())
        yield LocalFiles(scan, [self.log]), ThreadRunner(writer.storage, 3)


class ThroughHadoop(OnDisk):
    def __init__(self, site, request):
        patch, name = request.getfixturevalue("monkeypatch"), uuid.uuid4().hex
        patch.setattr("fraud_ip.sources.files.remote.reading.PIECE_BYTES", 20_000)
        patch.setattr("fraud_ip.sources.files.remote.reading.MOST_PIECES", 2)
        link = {f"spark.hadoop.fs.viewfs.mounttable.{name}.link./logs": site.folder.as_uri()}
        site.settings |= QUICK_JVM | MANY_CORES | link
        self.log, self.settings = site.folder / "access.log", site.loaded()
        self.url = f"viewfs://{name}/logs/access.log"

    @contextlib.contextmanager
    def opened(self, intake, writer):
        from fraud_ip.sources.files.remote.reading import PieceReader
        from fraud_ip.sources.files.remote.source import RemoteFiles

        scan, runner = (
            Scan(writer, intake.parser, threading.Event()),
            on_spark(self.settings, writer),
        )
        files = find_inputs(self.settings, [self.url])
        yield RemoteFiles(scan, PieceReader(runner), files), runner


class InKafka:
    def __init__(self, site, request):
        self.pipeline = Pipeline(*map(request.getfixturevalue, ("kafka", "topic")), site.folder)
        self.settings = self.pipeline.settings({"batch.max.records": 600})

    def add(self, text):
        self.pipeline.send(text.encode().splitlines())

    @contextlib.contextmanager
    def opened(self, intake, writer):
        from fraud_ip.infra.jvm.session import load_kafka_connectors
        from fraud_ip.infra.kafka.cluster import Cluster
        from fraud_ip.sources.kafka.source import KafkaSource

        load_kafka_connectors((runner := on_spark(self.settings, writer)).spark)
        with Cluster(self.settings) as cluster:
            source = KafkaSource(self.settings, cluster, writer, threading.Event(), is_live=False)
            source.resume()
            yield source, runner


@pytest.fixture(params=[OnDisk, pytest.param(ThroughHadoop, marks=pytest.mark.slow)])
def files(request, site):
    return request.param(site, request)


class CrashError(Exception):
    pass


def run(origin, crash_in=None):
    """The number of records, and for each commit whether more was said to come."""
    told, settings = [], origin.settings

    class Watched(Judge):
        def judge(self, writer, runner, batch, staged, source, behind):
            if len(told) == crash_in:
                raise CrashError
            told.append(bool(behind))
            return super().judge(writer, runner, batch, staged, source, behind)

    with (
        contextlib.closing(Intake(settings)) as intake,
        open_writer(settings, "test", threading.Event()) as writer,
        origin.opened(intake, writer) as (source, runner),
    ):
        (loop := Loop(intake, Watched(settings), writer)).run(source, runner, Chores())
    return loop.counts.records, told


def check(origin):
    origin.add(lines(0, 1000))
    with pytest.raises(CrashError):  # after the second batch is read, and before its commit
        run(origin, crash_in=1)
    first = len(rows(origin.settings.output_path, "iprecords"))
    origin.add(lines(1000, 2000))
    count, told = run(origin)
    assert 0 < first < 1000 and count == 2000 - first
    assert len(told) > 1 and told == [True] * (len(told) - 1) + [False]
    assert run(origin) == (0, [])
    stored = rows(origin.settings.output_path, "iprecords")
    assert sorted(row["record"] for row in stored) == sorted(lines(0, 2000).splitlines())
    places = {(row["source_id"], row["source_partition"], row["source_offset"]) for row in stored}
    assert len(places) == 2000


def test_files_give_what_is_new_once_in_bounded_batches_and_say_if_more_follows(files):
    check(files)


def test_kafka_does_the_same(kafka, site, request):
    check(InKafka(site, request))
