"""Thresholds on the executors, against the same rules in a scan."""

import json
from datetime import datetime, timedelta, timezone

from fraud_ip.pipeline import judging
from fraud_ip.pipeline.sharding import Shards
from fraud_ip.rules.engine import steps
from fraud_ip.rules.state import retention
from producer.attacks import AttackedShop
from tests.rules.judged import START, offenders
from tests.support.scans import line_at


def who(rows):
    return {(row["rule"], row["client"], row["action"], row["group_key"]) for row in rows}


def test_shards_on_executors_and_on_the_driver_find_what_a_scan_finds(
    pipeline, tmp_path_factory, monkeypatch
):
    shop = AttackedShop(5)
    lines = [shop.line(START + timedelta(seconds=n / 10)) for n in range(6000)]
    own = {"tagged": {"count": 3, "within": "1m", "list": "some", "per": "network"}}
    rules = {"packs": ["web"], "tag": {"some": {"entries": ["64.0.0.0/4"]}}, "thresholds": own}
    expected = offenders(
        tmp_path_factory.mktemp("scan"), json.dumps(rules), map(bytes.decode, lines)
    )

    shards, on_spark = [], Shards.on_spark

    def counted(own, runner):
        shards.append(own.count)
        return on_spark(own, runner)

    monkeypatch.setattr(Shards, "on_spark", counted)
    monkeypatch.setattr(steps, "ROWS_A_SHARD", 600)
    monkeypatch.setattr(retention, "SMALL_RUN", 0)
    (pipeline.folder / "rules.yaml").write_text(json.dumps(rules))
    pipeline.send(lines[:2000])
    pipeline.catch_up({"thresholds.driver.rows": 1, "batch.max.records": 1100})
    pipeline.send(lines[2000:4000])
    pipeline.catch_up({"batch.max.records": 1100})
    on_executors = len(shards)
    pipeline.send(lines[4000:])
    monkeypatch.setattr(judging, "CACHED_BYTES", 0)
    pipeline.catch_up({"thresholds.driver.rows": 500_000})

    assert len(shards) > on_executors >= 2 and max(shards) > 4
    assert who(pipeline.rows("offenders")) == who(expected)
    assert {"tagged", "web.login", "web.login-network"} <= {row["rule"] for row in expected}


def test_the_executors_know_of_pardons(pipeline):
    def attack(times):
        pipeline.send(
            [line_at(datetime.now(timezone.utc), "192.0.2.9", status=401).encode()] * times
        )
        return pipeline.catch_up({"thresholds.driver.rows": 1}).this_run.offenders

    pipeline.rules(thresholds={"login": {"count": 3, "within": "10m", "status": 401}})
    assert attack(3) == 1
    pipeline.cli("pardon", "192.0.2.0/24", "--reason", "a test")
    assert (attack(2), attack(2)) == (0, 1)


def test_a_request_that_waits_for_what_follows_is_judged_on_a_quiet_topic(pipeline):
    alone = {"count": 1, "status": 302, "not": {"seen": {"status": 200, "after": "3s"}}}
    pipeline.rules(thresholds={"alone": alone | {"lateness": "1s"}})
    with pipeline.running() as job:
        job.catch_up()
        pipeline.send([line_at(datetime.now(timezone.utc), "192.0.2.9", status=302).encode()])
        job.wait(lambda: pipeline.rows("offenders"))
    assert who(pipeline.rows("offenders")) == {("alone", "192.0.2.9", "block", "192.0.2.9")}
    assert len(pipeline.rows("iprecords")) == 1
