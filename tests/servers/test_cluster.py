import os
import subprocess
import sys
from pathlib import Path

import javaproperties
import psutil
import pytest
from servers.cluster import Cluster
from servers.server import PORTS, listening

SCRIPT = Path(__file__).parents[2] / "scripts" / "cluster"


def script(*arguments):
    env = {**os.environ, "FRAUD_IP_PYTHON": sys.executable}
    return subprocess.run([SCRIPT, *arguments], env=env, capture_output=True, text=True)


@pytest.mark.slow
def test_up_leaves_a_broker_with_the_topic_and_down_ends_it(tmp_path):
    cluster = Cluster(tmp_path / 'a "cluster", é')
    cluster.folder.mkdir()
    cluster.properties_file.write_text("broker.list=stale:1\nbatch.interval=1s")
    try:
        for _ in range(2):
            up = script("up", "kafka", "--dir", cluster.folder, "--ports", "11900-11909")
            assert up.returncode == 0, up.stderr
        settings = javaproperties.loads(cluster.properties_file.read_bytes())
        assert settings == {"broker.list": cluster.kafka.bootstrap, "batch.interval": "1s"}
        assert cluster.kafka.topics() == ["iprecords"]
        pid = cluster.kafka.processes["kafka"].pid
        heard = [c for c in psutil.Process(pid).net_connections() if c.status == "LISTEN"]
        assert heard and all(11900 <= each.laddr.port <= 11909 for each in heard)
        assert str(pid) in script("status", "--dir", cluster.folder).stdout
        assert script("down", "--dir", cluster.folder).returncode == 0
        assert not listening(cluster.kafka.port("PLAINTEXT"))
    finally:
        cluster.down()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["up", "kafka", "kafak"], "No server is called kafak. Choose from kafka,"),
        (["up", "hive", "hive2"], "need separate folders"),
        (["up", "old-kafka", "three-kafkas"], "old-kafka and three-kafkas need separate"),
        (["up", "hdfs", "kerberos"], "hdfs and kerberos-hdfs need separate"),
        (["up", "kafka", "--ports", "9-1"], "such as 20000-20099"),
        (["down"], "does not exist"),
    ],
)
def test_bad_usage_is_refused_before_anything_starts(tmp_path, arguments, message):
    done = script(*arguments, "--dir", tmp_path / "cluster")
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert message in done.stderr


def test_a_range_of_ports_is_shared_with_servers_that_are_down(tmp_path):
    (tmp_path / "hdfs").mkdir()
    (tmp_path / "hdfs" / "ports.json").write_text('{"namenode": 11910}')
    done = script("up", "kafka", "--dir", tmp_path, "--ports", "11910-11911")
    assert done.returncode == 1 and "No port from 11910 to 11911 is left" in done.stderr


@pytest.mark.release
def test_every_server_listens_on_loopback_only(
    kafka, secure_kafka, hbase, hdfs, yarn, metastore2, metastore4, hiveserver
):
    for server in (kafka, secure_kafka, hbase, hdfs, yarn, metastore2, metastore4, hiveserver):
        for process in server.processes.values():
            sockets = psutil.Process(process.pid).net_connections()
            hosts = {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
            assert hosts == {"127.0.0.1"}, process.name
            ports = {each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN}
            assert ports <= set(PORTS), process.name
