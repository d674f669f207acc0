"""Overrides, the inbox, the decision and the console beside a job on HDFS, with a metastore."""

import contextlib
import json
import signal
import uuid
from datetime import datetime, timezone

import pytest

from tests.cluster.hadoop import upload
from tests.cluster.shell import Shell
from tests.support.pipeline import Pipeline, Spawned
from tests.support.product import FRAUD_IP, flags
from tests.support.scans import line_at
from tests.support.served import Visitor, address_in
from tests.support.shop import ATTACKER

SCANNED, LATER = "192.0.2.9", "192.0.2.10"


@pytest.mark.release
def test_a_pardon_and_a_scan_reach_the_job_the_export_and_the_console(
    kafka, hdfs, metastore2, topic, tmp_path
):
    pipeline, name, deny = (
        Pipeline(kafka, topic, tmp_path),
        f"d{uuid.uuid4().hex}",
        tmp_path / "deny",
    )
    pipeline.keys |= {
        **metastore2.properties,
        "output.path": f"{hdfs.url}/{name}",
        "hive.database": name,
    }
    pipeline.rules(block={}, thresholds={"login": {"count": 3, "within": "1m", "status": 401}})

    def attack(client):
        return [line_at(datetime.now(timezone.utc), client, status=401).encode()] * 3

    def blocks(*clients):
        watch.wait(lambda: deny.exists() and deny.read_text().split() == list(clients))

    with pipeline.spawned() as job, contextlib.ExitStack() as stack:
        pipeline.send(attack(ATTACKER))
        job.wait(pipeline.is_caught_up)
        export = [*FRAUD_IP, "export", "--watch", "--out", deny, *flags(pipeline.keys)]
        stack.callback((watch := Spawned(export, tmp_path / "export.log", {})).kill)
        stack.callback((shell := Shell(pipeline.keys)).close)
        blocks(ATTACKER)

        assert "is not blocked" in shell.run("pardon", ATTACKER, "--reason", "a test").stdout
        blocks()
        scanned = b"\n".join(attack(SCANNED))
        (tmp_path / "access.log").write_bytes(scanned.partition(b"\n")[0])
        assert "the job is running" in shell.run("scan", tmp_path / "access.log").stderr
        upload(hdfs, f"/logs-{name}/web%201/access.log.1", scanned.decode())
        assert shell.run("scan", f"{hdfs.url}/logs-{name}/").stdout.startswith("2 records")
        blocks(SCANNED)
        assert "6 requests" in shell.run("tables", "rebuild").stdout

        found = json.loads(shell.run("explain", ATTACKER, "--format", "json").stdout)
        assert (found["blocked"], found["requests"], len(found["offences"])) == (False, 3, 1)
        assert shell.query("SELECT client, action FROM overrides") == [(ATTACKER, "pardon")]
        assert "has the tables" in shell.run("doctor").stdout

        serve = [*FRAUD_IP, "serve", *flags(pipeline.keys | {"serve.port": 0})]
        console = Spawned(serve, tmp_path / "serve.log", {"XDG_STATE_HOME": str(tmp_path)})
        stack.callback(console.kill)
        web = stack.enter_context(Visitor(address_in(console)))
        overview = web.json("/api/overview")
        assert (overview["requests"], overview["health"]["job"]["state"]) == (6, "running")
        assert "It broke the rule" in web.text(f"/clients/{SCANNED}")
        pipeline.send(attack(LATER))
        web.wait_for_blocked(SCANNED, LATER)
        web.post(f"/api/clients/{SCANNED}/pardon", json={"reason": "a test"})
        blocks(LATER)
        console.wait(lambda: web.json("/api/requests")["total"] == 9)
        assert [each.end(signal.SIGINT) for each in (console, watch)] == [0, 0]
        assert job.end(signal.SIGTERM) == 0
