"""A visitor chooses how long a line is. Nothing that reads lines may run out of memory for it."""

import random
import signal
from contextlib import closing

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kafka import KafkaProducer

from fraud_ip.infra.kafka.cluster import Cluster
from fraud_ip.sources.kafka import splits
from fraud_ip.sources.kafka.fragments import reassembled
from tests.cluster.shell import Shell
from tests.support.pipeline import BAD, GOOD
from tests.support.product import log_line

LINES, LENGTH = 9000, 32_000


def send_long_lines(pipeline):
    chance = random.Random(3)
    options = {"compression_type": "gzip", "batch_size": 2**20, "linger_ms": 50}
    with KafkaProducer(bootstrap_servers=pipeline.kafka.bootstrap, **options) as producer:
        for n in range(LINES):  # most shrink a thousand times, and some hardly at all
            path = "a" * LENGTH if n % 10 else chance.randbytes(LENGTH // 2).hex()
            producer.send(pipeline.topic, log_line(f"{BAD}{n % 250}", path=f"/{path}").encode())


@settings(derandomize=True, deadline=None)
@given(st.lists(st.none() | st.binary(max_size=20)), st.integers(1, 9))
def test_fragments_give_their_messages_again_wherever_a_batch_ends(messages, rows_at_a_time):
    fragments = [
        {"value": value and value[at : at + 3], "has_more": at + 3 < size, "offset": offset}
        for offset, value in enumerate(messages)
        for size in [len(value or b"")]
        for at in range(0, size or 1, 3)
    ]
    schema = pa.schema({"value": pa.binary(), "has_more": pa.bool_(), "offset": pa.int64()})
    batches = pa.Table.from_pylist(fragments, schema).to_batches(rows_at_a_time)
    rows = [row for batch in reassembled(batches) for row in batch.to_pylist()]
    assert [(row["offset"], row["value"]) for row in rows] == list(enumerate(messages))


def test_polls_are_small_after_a_start_and_a_long_message_and_large_otherwise(
    pipeline, monkeypatch
):
    def spy(spark, options, ranges):
        polls.append(int(options["kafka.max.poll.records"]))
        return read_ranges(spark, options, ranges)

    polls, read_ranges = [], splits.read_ranges
    monkeypatch.setattr(splits, "read_ranges", spy)
    long = log_line(f"{BAD}1", path="/" + "a" * 400_000).encode()
    pipeline.send([*pipeline.lines(20), long, *pipeline.lines(19)], partition=0)
    assert pipeline.catch_up({"batch.max.records": 10}).faults == 0
    pipeline.assert_exactly_once()
    assert [records // polls[0] for records in polls] == [1, 8, 8, 2]


@pytest.mark.release
def test_long_flagged_lines_pass_through_alerts_query_hunt_and_audit_in_a_small_jvm(pipeline):
    alerts = f"{pipeline.topic}-alerts"
    keys = {"output.topic": alerts, "spark.driver.memory": "640m", "spark.master": "local[4]"}
    pipeline.send([log_line(f"{GOOD}1").encode()])
    with pipeline.spawned(keys) as job:
        job.wait(pipeline.is_caught_up)  # so that it no longer expects the worst
        (driver,) = job.descendants("SparkSubmit")
        driver.suspend()  # so that all arrive in one batch
        try:
            send_long_lines(pipeline)
        finally:
            driver.resume()
        job.wait(lambda: sum(pipeline.group_offsets().values()) == LINES + 1)
        assert job.end(signal.SIGTERM) == 0 and "trying again" not in job.output

    with closing(Shell(pipeline.keys | keys)) as shell:
        assert "audit clean" in shell.run("audit").stdout
        listed = shell.run("query", "SELECT record, path FROM fraudips", "--format", "csv").stdout
        assert listed.count("\n") == LINES + 1 and len(listed) > 2 * LINES * LENGTH
        del listed
        hunted = shell.run("hunt", "--records", "--format", "json").stdout
        assert hunted.count("\n") == LINES and len(hunted) > LINES * LENGTH
    with Cluster(pipeline.settings()) as cluster:
        assert cluster.latest([(alerts, 0)]) == {(alerts, 0): LINES}
