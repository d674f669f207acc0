"""What one node hides. Spark runs a speculative task only on another host than the slow one."""

import contextlib
import json
import signal
from pathlib import Path

import pyspark
import pytest
from servers.process import Process
from servers.server import free_port

from tests.cluster.hadoop import fetch
from tests.support.pipeline import Pipeline
from tests.support.product import JAVA_OPTIONS, wait_until

pytestmark = pytest.mark.release


@pytest.fixture
def master(tmp_path):
    """Spark's own cluster, with a worker of one core at each of two loopback addresses."""
    home = Path(pyspark.__file__).parent
    env = {"SPARK_HOME": str(home), "SPARK_DAEMON_JAVA_OPTS": JAVA_OPTIONS}
    env["SPARK_MASTER_OPTS"] = "-Dspark.master.rest.enabled=false"
    port = free_port()
    url = f"spark://127.0.0.1:{port}"

    def start(role, host, *options):
        process = Process(f"{role}-{host}", tmp_path)
        main = f"org.apache.spark.deploy.{role.lower()}.{role}"
        process.start(
            [f"{home}/bin/spark-class", main, "--webui-port", str(free_port()), *options],
            env | {"SPARK_LOCAL_IP": host, "SPARK_LOCAL_HOSTNAME": host},
        )
        processes.callback(process.kill)
        return process

    with contextlib.ExitStack() as processes:
        leader = start("Master", "127.0.0.1", "--port", str(port))
        wait_until(lambda: "New state: ALIVE" in leader.output(), describe=leader.output)
        for host in ("127.0.0.1", "127.0.0.2"):
            start("Worker", host, "--cores", "1", "--work-dir", str(tmp_path / host), url)
        wait_until(lambda: leader.output().count("Registering worker") >= 2, describe=leader.output)
        yield url


def test_a_backlog_asks_for_executors_and_a_speculative_task_adds_no_row(
    kafka, topic, tmp_path, master
):
    def spark(path):
        applications = f"http://127.0.0.1:{port}/api/v1/applications"
        return json.loads(
            fetch(f"{applications}/{json.loads(fetch(applications))[0]['id']}/{path}")
        )

    pipeline, port = Pipeline(kafka, topic, tmp_path, 1), free_port()
    mood = pipeline.use_moody_lookup()
    keys = {
        "spark.master": master,
        "spark.executor.cores": 1,
        "spark.executor.extraJavaOptions": JAVA_OPTIONS,
        "spark.dynamicAllocation.enabled": "true",
        "spark.dynamicAllocation.minExecutors": 1,
        "spark.dynamicAllocation.maxExecutors": 8,
        "spark.dynamicAllocation.executorIdleTimeout": "10m",
        "spark.speculation": "true",
        "spark.speculation.quantile": 0.8,
        "spark.ui.enabled": "true",
        "spark.ui.port": port,
        "batch.interval": "1s",
    }
    pipeline.send(125_000)
    # The first task holds the only executor until another has run the rest, and then a copy of it.
    mood.write_text("hang once")
    with pipeline.spawned(keys, {"SPARK_LOCAL_IP": "127.0.0.1"}) as job:
        job.wait(pipeline.is_caught_up)
        stage = min(spark("stages"), key=lambda each: each["stageId"])
        tasks = spark(f"stages/{stage['stageId']}/0/taskList")
        assert job.end(signal.SIGTERM) == 0
    assert stage["numTasks"] == 5 and "trying again" not in job.output
    assert {task["host"] for task in tasks} == {"127.0.0.1", "127.0.0.2"}
    assert any(task["speculative"] and task["status"] == "SUCCESS" for task in tasks)
    pipeline.assert_exactly_once()
