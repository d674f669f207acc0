"""What the job reads and writes when nothing fails."""

import json
import logging
import re
import threading
import time
from datetime import datetime, timedelta, timezone
from pathlib import Path
from unittest.mock import Mock

from kafka import KafkaProducer
from trials.count import messages

from fraud_ip.jobs.scan import scan
from fraud_ip.pipeline.loop import Loop
from fraud_ip.pipeline.rebuild import rebuild
from fraud_ip.sources.kafka import splits
from fraud_ip.sources.kafka.fragments import FRAGMENT_BYTES, FRAGMENTS_AT_A_TIME
from tests.support import product
from tests.support.mmdb import write_mmdb
from tests.support.pipeline import BAD, GOOD, Pipeline
from tests.support.product import json_lines, log_line, wait_until


def test_a_backlog_is_read_in_bounded_batches_with_a_log_line_each(pipeline, caplog):
    pipeline.send(250)
    with caplog.at_level(logging.INFO, "fraud_ip"):
        pipeline.catch_up({"batch.max.records": 100})
    pipeline.assert_exactly_once()
    line = r"batch \d+: records=(\d+) fraud=(\d+) rejected=0 lag=(\d+) duration=[\d.]+s"
    records, fraud, lag = zip(*(map(int, f) for f in re.findall(line, caplog.text)), strict=True)
    assert max(records) <= 100 and (sum(records), sum(fraud)) == (250, 84)
    assert (lag[0], lag[-1]) == (250 - records[0], 0)
    assert pipeline.group_offsets() == {(pipeline.topic, 0): 125, (pipeline.topic, 1): 125}


def test_each_topic_resumes_where_it_stopped_when_the_topic_list_changes(pipeline):
    one, two = pipeline.topic, f"{pipeline.topic}-2"
    pipeline.kafka.create_topic(two, 3)
    for topics in (one, two, f"{one},{two}"):
        pipeline.send(6, one)
        pipeline.send(6, two)
        pipeline.catch_up({"topic": topics})
    pipeline.assert_exactly_once()
    assert [c.counts.records for c in pipeline.commits() if c.kind == "batch"] == [6, 12, 18]


def test_latest_skips_the_backlog_at_the_first_start_only(pipeline):
    pipeline.send(6)
    pipeline.sent.clear()
    assert pipeline.catch_up({"starting.offsets": "latest"}).this_run.records == 0
    pipeline.send(6)
    pipeline.catch_up({"starting.offsets": "latest"})
    pipeline.assert_exactly_once()


def test_a_starting_time_skips_what_came_before_it(pipeline):
    pipeline.send(6, timestamp_ms=1_709_632_799_000)
    pipeline.sent.clear()
    pipeline.send(6, timestamp_ms=1_709_632_800_000)
    pipeline.catch_up({"starting.offsets": "2024-03-05T10:00Z"})
    pipeline.assert_exactly_once()


def test_long_messages_are_stored_whole_and_their_batch_is_read_once(pipeline, monkeypatch):
    reads = Mock(wraps=splits.read_ranges)
    monkeypatch.setattr(splits, "read_ranges", reads)
    line = log_line(f"{BAD}1", path="/" + "é" * 9000).encode()
    edges = [line[: n * FRAGMENT_BYTES + off] for n in (1, 2) for off in (-1, 0, 1)]
    # The first long one lies across the end of what Spark sends at a time.
    pipeline.send([*pipeline.lines(FRAGMENTS_AT_A_TIME - 3), line, None, *edges], partition=0)
    assert pipeline.catch_up().faults == 0
    pipeline.assert_exactly_once()
    assert reads.call_count == sum(commit.kind == "batch" for commit in pipeline.commits())


def test_an_idle_start_warms_a_worker_up_and_leaves_nothing_behind(pipeline, monkeypatch):
    def spy(*arguments):
        found = stage(*arguments)
        staged.extend(output.glob("_staging/*/*/*"))
        return found

    staged, stage, output = [], Loop.stage, Path(pipeline.settings().output_path)
    monkeypatch.setattr(Loop, "stage", spy)
    with pipeline.running() as job:
        job.wait(lambda: job.progress.lag == 0)
        assert staged and not any(output.glob("_staging/*"))
        pipeline.send(10)
        job.catch_up()
    pipeline.assert_exactly_once()


def test_bad_messages_are_stored_with_their_error(pipeline):
    unreadable = [None, b"", b"\xff\xfe\x00", b"- - -", b"\x00" * 900_000]
    readable = [
        log_line(f"{BAD}1", path="/caf\xe9").encode("latin-1"),
        log_line(f"{BAD}2", path="/" + "a" * 900_000).encode(),
        f"{BAD}3 - - [no time] PAR1\nPAR1".encode(),
    ]
    pipeline.send([*unreadable, *readable], partition=0)
    assert pipeline.catch_up().this_run.rejected == len(unreadable)
    pipeline.assert_exactly_once()
    rows = sorted(pipeline.rows("iprecords"), key=lambda row: row["source_offset"])
    assert [bool(row["error"]) for row in rows] == [True] * 5 + [False] * 3
    assert [row["is_fraud"] for row in rows] == [False] * 5 + [True] * 3


def test_a_running_job_idles_without_writing_and_takes_up_lists_topics_and_partitions(pipeline):
    def files():
        return {path for path in pipeline.output.rglob("*") if "_writer" not in path.parts}

    missing = f"{pipeline.topic}-new"
    pipeline.send(9)
    with pipeline.running({"topic": f"{pipeline.topic},{missing}"}) as job:
        job.catch_up()
        before, since = files(), time.time()
        job.wait(lambda: job.progress.last_success > since + 1)
        assert files() == before

        (old,) = job.progress.lists
        pipeline.block(f"{GOOD}0/24")
        job.wait(lambda: job.progress.lists[0].version != old.version)
        with pipeline.admin() as admin:
            admin.create_partitions({pipeline.topic: 3})
            wait_until(lambda: len(admin.describe_topics([pipeline.topic])[0]["partitions"]) == 3)
        pipeline.send(9)
        pipeline.send(3, missing)
        job.catch_up()
        sql = "SELECT count(*) AS n, count_if(is_fraud) AS fraud FROM iprecords"
        assert json_lines(pipeline.cli("query", sql, "--format", "json")) == [
            {"n": 21, "fraud": 11}
        ]
    assert (pipeline.topic, 2) in pipeline.group_offsets()
    pipeline.assert_exactly_once(
        lambda r: r["client"].startswith(GOOD if r["batch_id"] > 1 else BAD)
    )


def test_aborted_transactions_are_left_out_and_an_open_one_is_waited_for(pipeline):
    def send(producer, lines):
        producer.begin_transaction()
        answers = [producer.send(pipeline.topic, line, partition=0) for line in lines]
        return [
            (pipeline.topic, 0, a.get(30).offset, line)
            for a, line in zip(answers, lines, strict=True)
        ]

    options = {"bootstrap_servers": pipeline.kafka.bootstrap, "transactional_id": pipeline.topic}
    with KafkaProducer(**options) as producer:
        producer.init_transactions()
        send(producer, pipeline.lines(6))
        producer.abort_transaction()
        kept = send(producer, pipeline.lines(6))
        assert pipeline.catch_up().this_run.records == 0
        producer.commit_transaction()
        send(producer, pipeline.lines(6))
        producer.abort_transaction()
    pipeline.sent += kept
    with pipeline.running({"batch.max.records": 8}) as job:
        job.wait(lambda: pipeline.group_offsets()[pipeline.topic, 0] == 21)
    pipeline.assert_exactly_once()
    assert job.progress.faults == 0


def test_a_compacted_topic_is_read_across_its_gaps(kafka, topic, tmp_path):
    config = {"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0}
    pipeline = Pipeline(kafka, topic, tmp_path, 1, config)
    for second, (count, key) in enumerate([(1, b"a"), (20, b"b"), (1, b"c")]):
        pipeline.send(count, key=key, timestamp_ms=1_709_632_800_000 + 1000 * second)
    wait_until(lambda: len(messages(kafka.bootstrap, topic)) == 3)
    del pipeline.sent[1:20]
    assert pipeline.catch_up({"batch.max.records": 8}).faults == 0
    pipeline.assert_exactly_once()


def test_thresholds_over_partitions_and_a_restart_find_what_a_scan_finds(pipeline, tmp_path):
    start = datetime(2024, 3, 5, 10, 55, tzinfo=timezone.utc)

    def line(second, client):
        when = f"{start + timedelta(seconds=second):%d/%b/%Y:%H:%M:%S} +0000"
        return log_line(client, when, "/login", 401).encode()

    # Client n comes every n seconds, so five in a minute takes n <= 14.
    lines = [line(s, f"{BAD}{n}") for s in range(1, 90) for n in range(10, 20) if s % n == 0]
    pipeline.rules(thresholds={"login": {"count": 5, "within": "1m", "status": [401]}})
    for part in (lines[:25], lines[25:]):
        pipeline.send(part)
        pipeline.catch_up({"batch.max.records": 15})
    pipeline.assert_exactly_once()
    (tmp_path / "access.log").write_bytes(b"\n".join(lines))
    scanned = tmp_path / "scanned"
    scan(pipeline.settings({"output.path": scanned}), [tmp_path / "access.log"], threading.Event())

    def offenders(output):
        return sorted((row["rule"], row["client"]) for row in product.rows(output, "offenders"))

    assert offenders(pipeline.output) == [("login", f"{BAD}{n}") for n in range(10, 15)]
    assert offenders(scanned) == offenders(pipeline.output)


def test_topics_have_their_own_formats_and_a_replaced_geo_database_is_taken_up(pipeline, caplog):
    web, api = pipeline.topic, f"{pipeline.topic}-api"
    pipeline.kafka.create_topic(api, 1)
    geo = pipeline.folder / "geo.mmdb"
    keys = {
        "topic": f"{web},{api}",
        f"log.format.{api}": "{client: who, path: what}",
        "geo.databases": write_mmdb(geo, {f"{BAD}0/24": {"country": "NZ"}}),
    }
    iis = f"2024-03-05 10:00:00 192.0.2.9 GET /iis - 443 - {BAD}1 ua - 200 0 0 1".encode()
    own = json.dumps({"who": f"{BAD}2", "what": "/api"}).encode()
    pipeline.send([iis, own])
    with caplog.at_level(logging.INFO, "fraud_ip"), pipeline.running(keys) as job:
        job.catch_up()
        write_mmdb(geo, {f"{BAD}0/24": {"country": "AU"}})
        pipeline.send([own], api)
        job.catch_up()
    pipeline.assert_exactly_once()
    before = pipeline.rows("requests")
    assert [(row["path"], row["country"]) for row in before] == [("/iis", "NZ"), ("/api", "AU")]
    assert "records=1 fraud=1 rejected=0 unreadable_times=1 lag=" in caplog.text

    rebuild(pipeline.settings(keys), None, None, threading.Event())
    assert pipeline.rows("requests") == [row | {"country": "AU"} for row in before]
