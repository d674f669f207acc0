"""One run in earnest: a log goes over SASL_SSL to a cluster-mode job with four executor cores and a
packed Python, which asks HBase, writes to HDFS, and loses its application master twice. Hive
counts.
"""

import re
import shutil
import subprocess
import sys
import uuid
import zlib
from types import SimpleNamespace

import pytest

from fraud_ip.infra.kafka.cluster import Cluster
from fraud_ip.settings import load_settings
from tests.cluster.hadoop import (
    QUICK_YARN,
    Submit,
    command_lines,
    fetch,
    records_in,
    write_properties,
)
from tests.cluster.packing import pack_environment
from tests.cluster.sample import sample
from tests.support.mmdb import write_mmdb
from tests.support.product import PRODUCER, run

pytestmark = [pytest.mark.release, pytest.mark.timeout(1500)]  # the first test waits for the run

LINES = 300_000
MASTER, EXECUTOR = "ApplicationMaster", "YarnCoarseGrainedExecutorBackend"


@pytest.fixture(scope="module")
def job(tmp_path_factory, secure_kafka, hbase, hdfs, yarn, metastore4, hiveserver):
    folder, name = tmp_path_factory.mktemp("cluster-mode"), f"earnest_{uuid.uuid4().hex[:8]}"
    lines, block_list, fraud = sample(folder, "ipsum.txt")
    lines, fraud = lines * 30, fraud * 30
    archive, base_python = pack_environment(folder)
    secure_kafka.create_topic(name, partitions=3)
    keys = {
        **secure_kafka.sasl_properties("SCRAM-SHA-512", "${env:KAFKA_PASSWORD}"),
        **hbase.properties,
        **yarn.properties,
        **metastore4.properties,
        **QUICK_YARN,
        "topic": name,
        "group.id": name,
        "lookup": "hbase",
        "hbase.table": name,
        "hive.database": name,
        "output.path": f"{hdfs.url}/{name}",
        "geo.databases": write_mmdb(
            folder / "geo.mmdb", {net: {"country": "NZ"} for net in ("0.0.0.0/1", "128.0.0.0/1")}
        ),
        "batch.max.records": 108_000,
        "spark.ui.enabled": "true",
        "spark.executor.instances": 2,
        "spark.executor.cores": 2,
        "spark.pyspark.python": base_python,
        # YARN allows two attempts. Months pass between the failures, on this scale.
        "spark.yarn.am.attemptFailuresValidityInterval": "3s",
    }
    config = ("-c", write_properties(folder / "streaming.properties", keys))
    env = {"KAFKA_PASSWORD": secure_kafka.password, "FRAUD_IP_PYTHON": sys.executable}

    def ship(part):
        producer = [*PRODUCER, *config, "--ship", "-"]
        subprocess.run(producer, input=b"".join(part), env=env, check=True, timeout=300)

    run("lists", "load", "--list", block_list, *config, env=env)
    ship(lines[:150_000])
    store = shutil.copy(keys["kafka.ssl.truststore.location"], folder / "only-here.pem")
    options = ("--environment", archive, "--set", "kafka.ssl.truststore.location=only-here.pem")
    seen = SimpleNamespace(database=name, fraud=fraud, lines=lines, base_python=base_python)
    with Submit(yarn, folder, *config, *options, env=env) as submit:
        store.unlink()
        archive.unlink()

        def committed():
            return records_in(submit.driver_logs)

        seen.before_kill = submit.wait_for(committed)
        submit.jvms(MASTER)[0].kill()

        so_far = committed()
        ship(lines[150_000:160_000])
        submit.wait_for(lambda: committed() > so_far)
        [master] = submit.jvms(MASTER)
        for process in (*master.children(), master):  # as YARN does when it drains a node
            process.terminate()

        ship(lines[160_000:])
        with Cluster(load_settings(None, secure_kafka.properties)) as cluster:
            submit.wait_for(lambda: sum(cluster.group_offsets(name).values()) == LINES)
        executors = submit.jvms(EXECUTOR)
        seen.executors = len(executors)
        workers = [worker for executor in executors for worker in executor.children(True)]
        seen.arrow = {m.path for w in workers for m in w.memory_maps() if "libarrow." in m.path}
        ui = f"{yarn.web_url}/proxy/{submit.id}/api/v1/applications/{submit.id}/3"
        seen.ui = "".join(fetch(f"{ui}/{page}") for page in ("environment", "sql", "jobs"))
        seen.processes = command_lines()

        seen.stop = run("stop", *config, env=env).stdout
        seen.output = submit.process.communicate(timeout=120)[0]
        seen.submit, seen.report, seen.attempts = submit, submit.report(), submit.attempts()
    seen.audit = run("audit", *config, env=env).stdout
    seen.hive = hiveserver.query(
        f"USE {name}; SELECT count(*), count(DISTINCT source_partition, source_offset),"
        " sum(crc32(record)) FROM iprecords; SELECT count(*) FROM fraudips"
    )
    seen.client = lines[30].split()[0].decode()
    seen.requests = hiveserver.query(
        f"SELECT path, status, country FROM {name}.requests WHERE client = '{seen.client}'"
    )
    seen.password, seen.node_folder = secure_kafka.password, str(yarn.folder)
    yield seen
    hbase.kill()


def test_hive_counts_every_line_once_and_the_listed_ones_as_fraud(job):
    checksum = sum(zlib.crc32(line.rstrip(b"\r\n")) for line in job.lines)
    assert job.hive == [(str(LINES), str(LINES), str(checksum)), (str(job.fraud),)]


def test_hive_has_every_request_of_a_client_with_its_country(job):
    words = (line.decode().split() for line in job.lines)
    assert sorted(job.requests) == sorted((w[6], w[8], "NZ") for w in words if w[0] == job.client)


def test_three_partitions_were_shared_among_four_cores(job):
    assert re.search(r'"numTasks" ?: ?4\b', job.ui)


def test_the_audit_agrees_with_kafka(job):
    assert f"compared with {LINES} offsets" in job.audit and "audit clean" in job.audit


def test_attempts_resume_midway_and_do_not_run_out(job):
    assert 0 < job.before_kill < LINES
    assert (job.attempts, job.executors) == (3, 2)


def test_stop_ends_the_application_for_good_and_the_wait_with_success(job):
    assert job.stop.startswith("stopped fraud-ip stream")
    assert (job.report["state"], job.report["finalStatus"]) == ("FINISHED", "SUCCEEDED")
    assert (job.submit.process.returncode, job.output) == (0, f"{job.submit.id}\n")


def test_the_workers_use_the_packed_environment(job):
    assert job.arrow and all(path.startswith(job.node_folder) for path in job.arrow)


def test_the_password_is_in_no_log_launch_script_process_or_ui_page(job):
    logs = job.submit.container_logs
    assert "export PYTHONPATH" in logs and "KafkaTable" in job.ui and MASTER in job.processes
    for place in (logs, job.submit.log, job.ui, job.processes):
        assert job.password not in place
