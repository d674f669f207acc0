"""How a cluster-mode submit ends, when not with the job's success."""

import os
import signal
import subprocess
import sys
import venv

import pytest
from servers.server import free_port

from tests.cluster.hadoop import QUICK_YARN, Submit
from tests.support.product import flags

pytestmark = pytest.mark.release


@pytest.fixture
def keys(secure_kafka, hdfs, yarn, topic):
    secure_kafka.create_topic(topic)
    place = {"topic": topic, "output.path": f"{hdfs.url}/{topic}"}
    return {**secure_kafka.properties, **yarn.properties, **QUICK_YARN, **place}


def test_detach_prints_the_id_and_leaves_the_job_running(keys, yarn, tmp_path):
    with Submit(yarn, tmp_path, "--detach", *flags(keys)) as submit:
        assert submit.process.communicate(timeout=60)[0] == f"{submit.id}\n"
        assert (submit.process.returncode, submit.report()["finalStatus"]) == (0, "UNDEFINED")


def test_ctrl_c_ends_only_the_wait_and_says_so(keys, yarn, tmp_path):
    with Submit(yarn, tmp_path, *flags(keys)) as submit:
        submit.process.send_signal(signal.SIGINT)
        assert submit.process.wait(60) == 1
        assert f"{submit.id} goes on until `fraud-ip stop`" in submit.log
        assert submit.report()["finalStatus"] == "UNDEFINED"


def test_a_failed_job_fails_the_submit_with_its_cause(keys, yarn, tmp_path):
    keys |= {"hive.metastore.uris": f"thrift://127.0.0.1:{free_port()}", "retry.timeout": "1s"}
    with Submit(yarn, tmp_path, *flags(keys | {"spark.yarn.maxAppAttempts": 1})) as submit:
        assert submit.process.wait(180) == 1
        last = submit.log.splitlines()[-1]
        assert f"{submit.id} failed" in last and "cannot reach the Hive metastore" in last
        assert "\tat " not in submit.log


def test_a_node_without_our_dependencies_is_bad_usage_with_a_remedy(keys, yarn, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    keys |= {"spark.pyspark.python": tmp_path / "bare/bin/python", "spark.yarn.maxAppAttempts": 1}
    with Submit(yarn, tmp_path, *flags(keys)) as submit:
        assert submit.process.wait(180) == 2
        assert "No module named" in submit.driver_logs and "--environment" in submit.driver_logs


def test_a_wrong_password_fails_before_anything_is_submitted(keys, secure_kafka, yarn):
    keys |= secure_kafka.sasl_properties("SCRAM-SHA-512", "${env:KAFKA_PASSWORD}")
    done = subprocess.run(
        [sys.executable, "-m", "fraud_ip.submit", *flags(keys)],
        env=os.environ | yarn.env | {"KAFKA_PASSWORD": "not-the-one"},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode and "password" in done.stderr.splitlines()[-1]
    assert "application_" not in done.stderr and "not-the-one" not in done.stderr
