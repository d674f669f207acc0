"""A visitor chooses how long a line is. Nothing that reads lines may run out of memory for it."""

import random

import pytest
from kafka import KafkaProducer

from fraud_ip.kafka.cluster import Cluster
from tests.cluster.shell import Shell
from tests.support.pipeline import BAD
from tests.support.product import log_line

LINES, LENGTH = 9000, 32_000


@pytest.mark.cluster
def test_long_flagged_lines_pass_through_alerts_query_hunt_and_audit_in_a_small_jvm(pipeline):
    chance, alerts = random.Random(3), f"{pipeline.topic}-alerts"
    options = {"compression_type": "gzip", "batch_size": 2**20, "linger_ms": 50}
    with KafkaProducer(bootstrap_servers=pipeline.kafka.bootstrap, **options) as producer:
        for n in range(LINES):  # most shrink a thousand times, and some hardly at all
            path = "a" * LENGTH if n % 10 else chance.randbytes(LENGTH // 2).hex()
            producer.send(pipeline.topic, log_line(f"{BAD}{n % 250}", path=f"/{path}").encode())

    keys = {"output.topic": alerts, "spark.driver.memory": "640m", "spark.master": "local[4]"}
    shell = Shell(pipeline.keys | keys)
    try:
        assert "trying again" not in shell.run("stream", "--until-caught-up").stderr
        assert "audit clean" in shell.run("audit").stdout
        listed = shell.run("query", "SELECT record, path FROM fraudips", "--format", "csv").stdout
        assert listed.count("\n") == LINES + 1 and len(listed) > 2 * LINES * LENGTH
        del listed
        hunted = shell.run("hunt", "--records", "--format", "json").stdout
        assert hunted.count("\n") == LINES and len(hunted) > LINES * LENGTH
    finally:
        shell.close()
    with Cluster(pipeline.settings()) as cluster:
        assert cluster.latest([(alerts, 0)]) == {(alerts, 0): LINES}
