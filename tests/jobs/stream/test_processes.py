"""The job as a process of its own: signals, kills, executors, and servers that go away."""

import json
import os
import random
import signal
import time
import urllib.request
import uuid
from pathlib import Path

import pyspark
import pytest
from servers.server import free_port
from trials.count import download

from tests.support.pipeline import BAD, GOOD
from tests.support.product import JAVA_OPTIONS, json_lines


def test_sigkill_at_random_moments_loses_and_repeats_nothing_though_the_list_changes(pipeline):
    def ids(rows):
        return {f"{r['source_id']}:{r['source_partition']}:{r['source_offset']}" for r in rows}

    chance, blocked_from = random.Random(6), {}
    pipeline.keys["output.topic"] = f"{pipeline.topic}-alerts"
    pipeline.send(6000)
    for network in (BAD, GOOD, BAD):
        pipeline.block(f"{network}0/24")
        blocked_from[max((c.number for c in pipeline.commits()), default=0)] = network
        with pipeline.spawned({"batch.max.records": 50}) as job:
            job.wait(lambda: job.output.count("records=") >= 2)
            time.sleep(chance.uniform(0, 1))
        assert {alert["id"] for _, alert in pipeline.alerts()} <= ids(pipeline.rows("fraudips"))
    status = pipeline.status(expect=1)
    assert status["state"] == "dead" and status["lag"] == 6000 - status["totals"]["records"] > 0

    pipeline.block(f"{GOOD}0/24")
    blocked_from[pipeline.commits()[-1].number] = GOOD
    with pipeline.spawned() as job:
        job.wait(pipeline.is_caught_up)
        assert job.end(signal.SIGINT) == 0
    assert "stopped after" in job.output and pipeline.status(expect=1)["state"] == "stopped"

    def is_blocked(row):
        run = max(number for number in blocked_from if number < row["batch_id"])
        return row["client"].startswith(blocked_from[run])

    pipeline.assert_exactly_once(is_blocked)
    assert {alert["id"] for _, alert in pipeline.alerts()} == ids(pipeline.rows("fraudips"))
    assert not list(pipeline.output.glob("_staging/*"))


@pytest.mark.release
def test_a_throttled_dstream_outlives_its_executor_and_ends_cleanly_on_sigterm(
    pipeline, metastore2
):
    """With a metastore, whose client makes the Spark session before the stream does."""

    def spark(path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{port}/api/v1/applications{path}", timeout=60) as page:
            return json.load(page)

    port, mood = free_port(), pipeline.use_moody_lookup()
    keys = {
        **metastore2.properties,
        "hive.database": f"t{uuid.uuid4().hex}",
        "spark.master": "local-cluster[1,1,1024]",
        "spark.executor.extraJavaOptions": JAVA_OPTIONS,
        "spark.ui.enabled": "true",
        "spark.ui.port": port,
        "batch.interval": "1s",
        "batch.max.records": 100,
        "spark.streaming.ui.retainedBatches": 1000,
    }
    pipeline.send(300)
    home = pipeline.folder / "spark-home"  # this master writes its executors' folders there
    home.mkdir()
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(Path(pyspark.__file__).with_name(name))
    with pipeline.spawned(keys, {"SPARK_HOME": str(home)}) as job:
        job.wait(pipeline.is_caught_up)
        mood.write_text("hang once")
        pipeline.send(50)
        job.wait(lambda: not mood.exists())
        (executor,) = job.descendants("CoarseGrainedExecutorBackend")
        executor.kill()
        job.wait(pipeline.is_caught_up)
        streaming = f"/{spark('')[0]['id']}/streaming"
        batches, inputs = spark(f"{streaming}/batches"), spark(f"{streaming}/receivers")
        assert job.end(signal.SIGTERM) == 0
    assert "stopped after 350 records" in job.output
    pipeline.assert_exactly_once()
    assert ["direct stream" in each["streamName"] for each in inputs] == [True]
    assert min(batches, key=lambda batch: batch["batchId"])["inputSize"] == 100


@pytest.mark.release
@pytest.mark.timeout(900)
def test_hdfs_the_metastore_and_hbase_may_each_be_away(pipeline, hdfs, metastore2, hbase):
    name = f"t{uuid.uuid4().hex}"
    pipeline.keys |= metastore2.properties | hbase.properties | {"lookup": "hbase"}
    pipeline.keys |= {"hbase.table": name, "hive.database": name, "retry.timeout": "4m"}
    pipeline.keys["output.path"] = f"{hdfs.url}/{name}"
    pipeline.cli("lists", "load")
    pipeline.send(9)
    with pipeline.spawned(env=hdfs.env) as job:
        job.wait(pipeline.is_caught_up)
        for hour, server in enumerate((hdfs, metastore2, hbase), 11):
            retries = job.output.count("trying again")
            server.stop() if server is hbase else server.kill()  # one node has no durable log
            pipeline.send(pipeline.lines(9, when=f"05/Mar/2024:{hour}:00:00 +0000"))
            job.wait(lambda retries=retries: job.output.count("trying again") > retries)
            server.start()
            job.wait(pipeline.is_caught_up)
        os.kill(job.process.pid, signal.SIGTERM)
        assert job.end() == 0
    download(hdfs.web_url, f"/{name}", pipeline.output)
    pipeline.assert_exactly_once()
    sql = "SELECT hr, count(*) AS n FROM iprecords GROUP BY hr ORDER BY hr"
    hours = json_lines(pipeline.cli("query", sql, "--format", "json"))
    assert hours == [{"hr": str(hour), "n": 9} for hour in range(10, 14)]


@pytest.mark.release
def test_a_lasting_fault_is_exit_1_with_its_cause(pipeline):
    pipeline.use_moody_lookup().write_text("away")
    pipeline.send(9)
    last = pipeline.cli("stream", keys={"retry.timeout": "1s"}, expect=1).stderr.splitlines()[-1]
    assert last.startswith("error: ") and "the scoring service is away" in last
    assert last.endswith("(gave up after retry.timeout, 1s)")


def test_an_unreachable_broker_is_named_before_anything_is_written(pipeline):
    address = f"127.0.0.1:{free_port()}"
    keys = {"broker.list": address, "kafka.default.api.timeout.ms": 1000}
    assert f"cannot reach Kafka at {address}" in pipeline.cli("stream", keys=keys, expect=1).stderr
    assert not pipeline.output.exists()
