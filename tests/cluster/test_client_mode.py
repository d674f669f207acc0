"""A client-mode job with the user's own lookup, over SASL_SSL, into a Hive 2.3 metastore."""

import signal
import uuid
from types import SimpleNamespace

import pytest
from servers.server import free_port

from fraud_ip.infra.kafka.publisher import Publisher
from fraud_ip.settings import load_settings
from tests.cluster.hadoop import (
    QUICK_YARN,
    Submit,
    command_lines,
    fetch,
    records_in,
    write_properties,
)
from tests.support.product import JAVA_OPTIONS, json_lines, log_line, run

LOOKUP = """
class Suffix:
    def __init__(self, settings):
        self.suffix = settings.get("lookup.suffix")

    def match(self, clients):
        return [client.endswith(self.suffix) for client in clients.to_pylist()]
"""
SPARK_SECRET = "a-phrase-for-spark"


@pytest.fixture(scope="module")
def job(tmp_path_factory, secure_kafka, hdfs, yarn, metastore2):
    folder, name = tmp_path_factory.mktemp("client-mode"), f"client_{uuid.uuid4().hex[:8]}"
    (folder / "suffixes.py").write_text(LOOKUP)
    secure_kafka.create_topic(name)
    with Publisher(load_settings(None, secure_kafka.properties)) as publisher:
        for number in range(100):
            publisher.send(name, log_line(f"192.0.2.{number}").encode())
        publisher.flush()
    port = free_port()
    keys = {
        **secure_kafka.sasl_properties("PLAIN", "${env:KAFKA_PASSWORD}"),
        **yarn.properties,
        **metastore2.properties,
        **QUICK_YARN,
        "topic": name,
        "lookup": "suffixes:Suffix",
        "lookup.suffix": "7",
        "hive.database": name,
        "output.path": f"{hdfs.url}/{name}",
        "spark.executor.instances": 1,
        "spark.yarn.am.extraJavaOptions": JAVA_OPTIONS,
        "spark.ui.enabled": "true",
        "spark.ui.port": port,
        "spark.site.phrase": "${env:PHRASE}",
    }
    config = ("-c", write_properties(folder / "streaming.properties", keys))
    env = {"KAFKA_PASSWORD": secure_kafka.password, "PHRASE": SPARK_SECRET}
    seen = SimpleNamespace(secrets=env.values())
    with Submit(yarn, folder, "--deploy-mode", "client", *config, env=env) as submit:
        (folder / "suffixes.py").unlink()
        submit.wait_for(lambda: records_in(submit.log) == 100)
        ui = f"http://127.0.0.1:{port}/api/v1/applications/{submit.id}"
        seen.ui = "".join(fetch(f"{ui}/{page}") for page in ("environment", "sql", "jobs"))
        seen.processes = command_lines()
        local = {"spark.ui.port": free_port()}
        query = ("query", "fraud-share", "--format", "json", *config)
        seen.share = json_lines(run(*query, settings=local, env=env))
        submit.process.send_signal(signal.SIGINT)
        submit.process.wait(120)
        seen.submit, seen.report = submit, submit.report()
    yield seen
    metastore2.kill()


def test_a_batch_is_visible_in_the_metastore_while_the_job_runs(job):
    assert job.share == [{"records": 100, "fraud_records": 10, "fraud_percent": 10.0}]


def test_ctrl_c_ends_the_job_cleanly(job):
    assert job.submit.process.returncode == 0, job.submit.log
    assert "stopped after 100 records" in job.submit.log
    assert job.report["finalStatus"] != "FAILED"


def test_no_secret_is_in_a_log_launch_script_process_or_ui_page(job):
    assert "spark.site.phrase" in job.ui and "KafkaTable" in job.ui
    for place in (job.submit.container_logs, job.submit.log, job.ui, job.processes):
        assert not [secret for secret in job.secrets if secret in place]
