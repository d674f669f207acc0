"""Events and incidents through a real Kafka, from the producer to the alerts."""

import subprocess

import pytest

from fraud_ip.errors import UsageError
from fraud_ip.query.audit import audit
from tests.support.product import PRODUCER, flags, rows
from tests.support.shop import Shop
from tests.support.traffic import RULES, bad_day, told


def test_the_job_stores_shipped_events_once_and_tells_what_a_scan_does(pipeline, tmp_path):
    (folder := tmp_path / "scan").mkdir()
    shop, traffic, topic = Shop(folder, None, RULES), bad_day(), pipeline.topic
    traffic.scan(shop)
    events = folder / "events.jsonl"
    events.write_text(events.read_text().replace('"event"', '"password": "hunter2", "event"'))
    pipeline.kafka.create_topic(f"{topic}-events", 3)
    pipeline.keys |= {"events.topic": f"{topic}-events", "output.topic": f"{topic}-alerts"}
    pipeline.keys |= {"rules.file": shop.options["rules.file"], "batch.max.records": 7000}

    def ship(*args):
        keys = {name: pipeline.keys[name] for name in ("topic", "events.topic", "broker.list")}
        command = [*PRODUCER, "--ship", *args, "--state-dir", tmp_path / "state", *flags(keys)]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    assert ship(folder / "access.log", events).endswith(f"to {topic} and {topic}-events\n")
    events.write_text("".join(events.read_text().splitlines(keepends=True)[:99]))
    pipeline.catch_up()
    ship(events, "--from-start")
    assert pipeline.catch_up().this_run.repeats == 99

    assert told(pipeline.rows("incidents")) == told(rows(shop.output, "incidents"))
    counts = [len(pipeline.rows(table)) for table in ("events", "requests")]
    assert counts == [len(traffic.events()), len(traffic.lines())]
    assert "hunter2" not in str(pipeline.rows("iprecords"))
    alerts = [(key, alert["id"]) for key, alert in pipeline.alerts() if alert["type"] == "incident"]
    assert sorted(alerts) == sorted((r["kind"], r["id"]) for r in pipeline.rows("incidents"))
    assert len(alerts) == 4 and audit(pipeline.settings()).damage == []


def test_events_and_logs_cannot_share_a_topic(pipeline):
    with pytest.raises(UsageError, match="a topic of their own"):
        pipeline.catch_up({"events.topic": pipeline.topic})
