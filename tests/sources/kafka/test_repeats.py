"""Lines that come more than once, or both through Kafka and from a scan.

Most tests put the real shipper's records straight into the job's decoder, in batches of any shape.
The last has the real broker and Spark between them.
"""

import contextlib
import gzip
import itertools
import random
import subprocess
import threading
import time
import uuid
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pyarrow as pa
import pytest

from fraud_ip.infra.runners import Splits
from fraud_ip.infra.runners.threads import ThreadRunner
from fraud_ip.pipeline.intake import Intake
from fraud_ip.pipeline.judging import Judge
from fraud_ip.pipeline.loop import Loop
from fraud_ip.sources import Batch, End
from fraud_ip.sources.kafka.repeats import ranges
from fraud_ip.sources.kafka.repeats.sifting import Sieve
from fraud_ip.sources.kafka.worker import Decoder
from fraud_ip.tables.log.commit import LineRange
from fraud_ip.tables.opening import open_writer
from producer.follower import LiveLog
from producer.positions import Positions
from producer.shipper import Shipper
from producer.stopping import Stop
from tests.support.erasing import erase
from tests.support.product import PRODUCER, flags, log_line
from tests.support.scanning import LISTED, lines

CHECKS = "".join(f"{log_line('10.0.0.1', path='/health')}\n" for _ in range(80))


class Records(Splits):
    def __init__(self, records):
        self.records, self.dropped, self.sent = records, {}, {}

    def read(self):
        decoder = Decoder(
            {"t": "id"},
            SimpleNamespace(add=id),
            SimpleNamespace(add=self.sent.update),
            self.dropped,
        )
        kinds = {"value": pa.binary(), "origin": pa.binary(), "offset": pa.int64()}
        kinds |= {"topic": pa.int32(), "partition": pa.int32(), "has_more": pa.bool_()}
        schema = pa.schema(kinds | {"timestamp": pa.timestamp("us", "UTC")})
        for own in (
            (self.records[::2], self.records[1::2])
            if len(self.records) % 3 == 0
            else [self.records]
        ):
            yield from decoder(iter([pa.RecordBatch.from_pylist(own, schema)]))


class Road:
    """It is the shipper's publisher too."""

    largest_record, delivered = 2**20, 0

    def __init__(self, site):
        self.site, self.unread, self.offsets, self.sieves = site, [], itertools.count(), 0

    def send(self, topic, value, headers):
        record = {"value": value, "origin": headers[0][1], "offset": next(self.offsets)}
        self.unread.append(
            record
            | {"topic": 0, "partition": 0, "has_more": False, "timestamp": time.time_ns() // 1000}
        )

    def flush(self):
        pass

    def producer(self, state=None):
        positions = Positions(self.site.folder / (state or uuid.uuid4().hex), "d")
        return Shipper(self, lambda head: "t", positions, Stop()), positions

    def ship(self, content, state=None):
        """Unless it is given a state, it starts from the top."""
        (path := self.site.folder / "shipped.log.1").write_text(content)
        self.producer(state)[0].ship(str(path), 0)

    def consume(self, size=10**6, batches=None):
        settings = self.site.loaded()
        with open_writer(settings, "test", threading.Event()) as writer:
            loop = Loop(intake := Intake(settings), Judge(settings), writer)
            sieve = Sieve(writer, intake.parser)
            for _ in range(batches or -(-len(self.unread) // size)):
                own, self.unread = self.unread[:size], self.unread[size:]
                if own:
                    source = SimpleNamespace(kind="batch", is_live=False)
                    loop.take(
                        source, self._batch(Records(own), sieve), ThreadRunner(writer.storage, 3)
                    )
            self.state = writer.state

    def _batch(self, records, sieve):
        def sift(runner):
            records.sifted = sieve.sift(list(records.sent.values()), records, runner)
            records.dropped = records.sifted.dropped
            return bool(records.dropped)

        def end(state):
            shipped = ranges.with_ranges(state.shipped, records.sifted.kept, 0)
            return End(replace(state, shipped=shipped), (), records.sifted.repeats)

        return Batch(records, end, sift)

    def stored(self):
        return Counter(row["record"] for row in self.site.rows())


def counted(*contents):
    return Counter("".join(contents).splitlines())


@pytest.fixture
def road(site, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    return Road(site)


@pytest.mark.parametrize("is_scanned", [False, True])
def test_erased_lines_do_not_come_back_when_a_part_of_their_log_is_sent_again(road, is_scanned):
    road.site.scan(lines(0, 300)) if is_scanned else (road.ship(lines(0, 300)), road.consume())
    assert erase(road.site.loaded(), LISTED).removed["iprecords"] == 30
    before = road.stored()
    road.ship(lines(0, 200)), road.consume(70)
    assert road.site.scan(lines(0, 150), "copy.log") == 0
    assert road.stored() == before


@pytest.mark.parametrize("seed", range(12))
def test_a_growing_log_is_stored_once_whichever_way_and_order_it_comes_in(road, seed):
    chance, content = random.Random(seed), lines(0, 1)
    road.site.rules({"thresholds": {"all": {"count": 1000, "within": "1h"}}})
    for _ in range(7):
        count = content.count("\n")
        content += chance.choice(
            [lines(count, count + chance.choice([1, 5, 70])), CHECKS, "\nprose\r\n"]
        )
        seen = "".join(content.splitlines(keepends=True)[: chance.choice([None, None, count + 1])])
        if (way := chance.choice(["scan", "on", "on", "again"])) == "scan":
            road.site.scan(seen, "access.log.1")
        else:
            road.ship(seen, "state" if way == "on" else None)
        cut = chance.randrange(len(road.unread) + 1)
        road.unread = road.unread[cut:] + road.unread[:cut]
        road.consume(chance.choice([25, 60, 1000]), chance.randrange(1, 3))
    road.ship(content)
    road.consume(90)
    assert road.stored() == counted(content)
    assert road.site.scan(gzip.compress(content.encode()), "access.log.2.gz") == 0


@pytest.mark.parametrize(
    "start", [CHECKS[: len(CHECKS) // 20], CHECKS, "#Software: IIS\n"], ids=len
)
@pytest.mark.parametrize("way", ["one batch", "two batches", "scan first", "scan last"])
def test_two_servers_files_that_start_alike_stay_apart(road, start, way):
    one, other = (start + lines(n, n + 10) + CHECKS for n in (100, 200))
    for _ in range(2):
        road.site.scan(one) if way == "scan first" else road.ship(one)
        if way != "one batch":
            road.consume()
        road.site.scan(other) if way == "scan last" else road.ship(other)
        road.consume()
        assert road.stored() == counted(one, other)


def test_a_file_that_is_alike_loses_none_of_its_own_lines_in_small_batches(road):
    one, other = (CHECKS + lines(n, n + 10) + CHECKS for n in (100, 200))
    road.ship(one), road.ship(other), road.consume(10)
    assert counted(one, other) - counted(CHECKS) <= road.stored() <= counted(one, other)


def test_equal_lines_of_two_live_servers_stay_apart_and_a_restart_repeats_none(road):
    paths = [road.site.folder / name for name in ("a.log", "b.log")]
    logs = [path.touch() or LiveLog(path, *road.producer()) for path in paths]
    for content in ("", CHECKS[: len(CHECKS) // 20], CHECKS):
        for path, log in zip(paths, logs, strict=True):
            path.write_text(content), log.look()
        road.consume()
    road.ship(CHECKS), road.consume()
    assert road.stored() == counted(CHECKS, CHECKS) and road.state.totals.repeats == 80
    for log in logs:
        log.close()


def test_the_producer_does_not_send_a_trimmed_log_again(road):
    (path := road.site.folder / "access.log").touch()
    for first, end in ((0, 50), (20, 60), (45, 60), (50, 70)):
        path.write_text(lines(first, end))
        with contextlib.closing(LiveLog(path, *road.producer("state"))) as log:
            log.look()
    assert [record["value"].decode() for record in road.unread] == lines(0, 70).splitlines()


def test_the_producer_adds_nothing_to_a_trimmed_log_that_was_scanned(road):
    road.site.scan(lines(0, 100)), road.site.scan(lines(40, 110))
    road.ship(lines(40, 120)), road.consume(25)
    assert road.stored() == counted(lines(0, 120))


def test_a_scan_fills_what_kafka_lost(road):
    road.ship(lines(0, 100))
    del road.unread[40:60]
    road.consume()
    assert road.site.scan(lines(0, 105)) == 25
    assert road.stored() == counted(lines(0, 105))


def test_a_header_of_another_version_or_size_is_ignored(road):
    for change in (lambda data: b"\2" + data[1:], lambda data: data[:-1], lambda data: None, bytes):
        road.ship(lines(0, 1))
        road.unread[-1]["origin"] = change(road.unread[-1]["origin"])
    road.consume()
    assert road.stored().total() == 4


def test_the_state_is_one_range_for_a_file_and_is_bounded(road, monkeypatch):
    road.ship(lines(0, 100))
    road.unread.reverse(), road.consume(30)
    assert [each[:2] for own in road.state.shipped.values() for each in own.ranges] == [(1, 100)]
    monkeypatch.setattr(ranges, "MOST_FILES", 5), monkeypatch.setattr(ranges, "MOST_RANGES", 2)
    shipped, scattered = {}, [LineRange(n * 10, n * 11, *[0] * 6) for n in (1, 2, 3)]
    for now in range(9):
        shipped = ranges.with_ranges(shipped, {str(now): scattered}, now)
    assert sorted(shipped) == list("45678") and list(shipped["8"].ranges) == scattered[1:]


def test_through_a_real_broker_and_spark_with_a_clean_audit(pipeline, kafka, topic):
    def ship(*options):
        keys = flags(kafka.properties | {"topic": pipeline.keys["topic"]})
        subprocess.run([*PRODUCER, *keys, "--ship", log, *options], check=True)

    (log := pipeline.folder / "access.log").write_text(lines(0, 300))
    pipeline.cli("scan", log)
    log.write_text(lines(0, 990))
    ship(), ship("--from-start"), pipeline.send(10)
    pipeline.catch_up({"batch.max.records": 700})
    audited = pipeline.cli("audit").stdout
    assert "dropped 1290 Kafka records" in audited and "compared with 1990 offsets" in audited
    pipeline.keys["topic"] = f"{topic}-new"
    log.write_text(lines(0, 1000))
    ship(), pipeline.catch_up()
    assert pipeline.cli("scan", log).stdout.startswith("0 records")
    assert Counter(
        row["record"]
        for row in pipeline.rows("iprecords")
        if row["file_line"] or row["source"] == log.name
    ) == counted(lines(0, 1000))
    assert pipeline.state().totals.records == 1010
    pipeline.keys["topic"] = topic
    next(pipeline.output.glob("iprecords/*/*/0-*")).unlink()
    assert "Kafka records missing or altered in iprecords" in pipeline.cli("audit", expect=1).stdout
