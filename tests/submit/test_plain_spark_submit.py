import signal
import sys
from ipaddress import ip_address

import psutil
from servers.server import free_port

from fraud_ip.infra.jvm.install.spark_home import spark_jars_dir
from fraud_ip.infra.kafka.publisher import Publisher
from fraud_ip.settings import load_settings
from tests.support.pipeline import Spawned
from tests.support.product import JAVA_OPTIONS, ROOT, flags, log_line, rows


def test_the_script_runs_privately_and_quietly_on_a_local_master_with_no_jars_option(
    kafka, topic, tmp_path, monkeypatch
):
    kafka.create_topic(topic)
    with Publisher(load_settings(None, kafka.properties)) as publisher:
        for client in ("192.0.2.1", "203.0.113.1"):
            publisher.send(topic, log_line(client).encode())
        publisher.flush()
    (tmp_path / "ours.txt").write_text("203.0.113.0/24\n")
    home = spark_jars_dir().parent
    keys = {**kafka.properties, "topic": topic, "batch.interval": "500ms", "retry.timeout": "10s"}
    keys["spark.pyspark.python"] = sys.executable
    port, scratch = free_port(), tmp_path / "scratch"
    scratch.mkdir()
    conf = {
        "spark.driver.extraJavaOptions": f"{JAVA_OPTIONS} -Djava.io.tmpdir={scratch}",
        "spark.ui.port": port,
    }
    monkeypatch.chdir(tmp_path), monkeypatch.delenv("SPARK_LOCAL_IP", raising=False)
    job = Spawned(
        [
            *(home / "bin" / "spark-submit", "--master", "local[2]"),
            *(word for key, value in conf.items() for word in ("--conf", f"{key}={value}")),
            ROOT / "fraud_ip" / "submit" / "stream_job.py",
            *("--list", "ours.txt", *flags(keys)),
        ],
        tmp_path / "job.log",
        {"SPARK_HOME": str(home), "PYSPARK_DRIVER_PYTHON": sys.executable, "PYSPARK_PYTHON": "no"},
    )
    try:
        job.wait(lambda: rows(tmp_path / "fraud-ip-data", "fraudips"))
        (driver,) = job.descendants("stream_job.py")
        sockets = [*psutil.Process(job.process.pid).net_connections(), *driver.net_connections()]
        heard = {each.laddr.port: each.laddr.ip for each in sockets if each.status == "LISTEN"}
        assert port in heard and len(heard) > 3
        assert all(ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in heard.values())
        (shuffles,) = scratch.glob("*/blockmgr-*")
        assert shuffles.parent.stat().st_mode & 0o777 == 0o700
        driver.send_signal(signal.SIGTERM)
        assert job.process.wait(120) == 0, job.output[-3000:]
    finally:
        job.kill()
    assert len(job.output.splitlines()) < 25 and "group.id" not in job.output, job.output
    assert len(rows(tmp_path / "fraud-ip-data", "iprecords")) == 2
    assert [row["client"] for row in rows(tmp_path / "fraud-ip-data", "fraudips")] == [
        "203.0.113.1"
    ]
