"""`fraud-ip status`, the metrics, and the example rules that read them."""

import re
import socket
import urllib.request

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families
from servers.server import free_port

from fraud_ip.errors import UsageError
from tests.support.product import ROOT


def scrape(port):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}/metrics", timeout=30) as page:
        families = text_string_to_metric_families(page.read().decode())
    return {sample.name: sample.value for family in families for sample in family.samples}


def test_status_and_metrics_follow_the_job_from_start_to_stop(pipeline):
    port = free_port()
    assert pipeline.status(expect=1)["state"] == "never run"
    pipeline.send([*pipeline.lines(9), b""])
    with pipeline.running({"metrics.port": port}) as job:
        job.catch_up()
        job.wait(lambda: '"records": 10' in (pipeline.output / "_writer/0.json").read_text())
        job.wait(lambda: '"lag": 0' in (pipeline.output / "_writer/0.json").read_text())
        status, metrics = pipeline.status("--max-lag", 0, expect=0), scrape(port)
        pipeline.rules(allow={"office": {"path": "absent.txt"}})
        job.wait(lambda: "absent.txt" in (pipeline.output / "_writer/0.json").read_text())
        table, after_edit = pipeline.cli("status").stdout, scrape(port)
    pipeline.rules()
    assert re.search(r"(?m)^rules .*absent\.txt", table)
    assert (metrics["fraud_ip_rules_failing"], after_edit["fraud_ip_rules_failing"]) == (0, 1)
    assert (status["alive"], status["state"], status["lag"]) == (True, "running", 0)
    totals = {"records": 10, "fraud": 3, "rejected": 1, "offenders": 0, "repeats": 0}
    assert status["totals"] == totals
    assert [(each["name"], each["entries"]) for each in status["lists"]] == [("bad", 1)]
    assert "10 records, 3 fraud, 1 rejected" in table and "block list bad" in table
    expected = {
        "records_total": 10,
        "fraud_records_total": 3,
        "rejected_records_total": 1,
        "lag_records": 0,
        "retrying": 0,
        "batch_duration_seconds_count": 1,
        "list_entries": 1,
    }
    assert {name: metrics[f"fraud_ip_{name}"] for name in expected} == expected
    (group,) = yaml.safe_load((ROOT / "conf/prometheus-alerts.yaml").read_text())["groups"]
    named = {name for rule in group["rules"] for name in re.findall(r"fraud_ip_\w+", rule["expr"])}
    assert named and named <= set(metrics)

    pipeline.send(4)
    status = pipeline.status(expect=1)
    assert (status["alive"], status["state"], status["lag"]) == (False, "stopped", 4)
    assert status["last_batch"]["records"] == 10


def test_a_job_that_is_retrying_is_not_healthy(pipeline):
    port, mood = free_port(), pipeline.use_moody_lookup()
    mood.write_text("away")
    pipeline.send(9)
    with pipeline.running({"metrics.port": port}) as job:
        job.wait(
            lambda: (
                "is away" in "".join(f.read_text() for f in pipeline.output.glob("_writer/0.json"))
            )
        )
        status, metrics = pipeline.status(expect=1), scrape(port)
    assert (status["alive"], status["state"], status["lag"]) == (True, "retrying", 9)
    assert "the scoring service is away" in status["error"]
    assert metrics["fraud_ip_retrying"] == 1 <= metrics["fraud_ip_faults_total"]


def test_a_job_that_is_too_far_behind_is_not_healthy(pipeline):
    pipeline.send(9)
    with pipeline.running({"batch.interval": "3650d"}) as job:
        job.wait(
            lambda: any('"lag": 9' in f.read_text() for f in pipeline.output.glob("_writer/0.json"))
        )
        assert pipeline.status("--max-lag", 9, expect=0)["lag"] == 9
        assert pipeline.status("--max-lag", 8, expect=1)["state"] == "running"


def test_a_dead_shipper_is_noticed_also_after_a_restart(pipeline):
    port = free_port()
    pipeline.send(9)
    pipeline.catch_up()
    with pipeline.running({"metrics.port": port}) as job:
        job.wait(lambda: job.progress.lag == 0 and scrape(port)["fraud_ip_idle_seconds"] > 2)
        assert job.progress.last_intake == pipeline.state().last_intake
        assert pipeline.status("--max-idle", "1h", expect=0)["idle_seconds"] >= 2
        assert "check the shipper" in pipeline.cli("status", "--max-idle", "1s", expect=1).stderr
        before = job.progress.last_intake
        pipeline.send(1)
        job.wait(lambda: job.progress.last_intake > before)


def test_a_metrics_port_that_is_taken_is_named(pipeline):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(UsageError, match=f"cannot serve metrics on 127.0.0.1:{port}"):
            pipeline.catch_up({"metrics.port": port})
