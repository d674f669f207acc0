"""Alerts: only for committed rows, at least once, with a stable id."""

import errno
import threading

import pytest

from fraud_ip.errors import FraudIpError
from fraud_ip.infra.storage import LocalStorage
from fraud_ip.jobs.scan import scan
from fraud_ip.tables import opening
from tests.support.faulty_storage import FaultyStorage
from tests.support.pipeline import BAD, GOOD
from tests.support.product import log_line

WHEN = "05/Mar/2024:05:00:00 +0100"
LOGINS = [log_line(f"{GOOD}1", WHEN, "/login", 401)] * 2


@pytest.fixture(autouse=True)
def _alerting(pipeline):
    pipeline.keys["output.topic"] = f"{pipeline.topic}-alerts"
    pipeline.rules(thresholds={"login": {"count": 2, "within": "1m", "status": [401]}})


def test_an_alert_is_its_row_as_json_under_its_client(pipeline):
    line = log_line(f"{BAD}7", WHEN, "/é")
    pipeline.send(
        [each.encode() for each in (line, *LOGINS)], partition=1, timestamp_ms=1_709_611_200_500
    )
    pipeline.catch_up()
    (row,) = pipeline.rows("fraudips")
    times = {"event_time": "2024-03-05T04:00:00.000Z", "received_at": "2024-03-05T04:00:00.500Z"}
    alerts = dict(pipeline.alerts())
    assert alerts[f"{BAD}7"] == row | times | {"type": "fraud", "id": f"{row['source_id']}:1:0"}
    assert (row["record"], row["hr"], row["referrer"]) == (line, "04", None)
    assert alerts[f"{GOOD}1"] == pipeline.rows("offenders")[0] | {
        "type": "offender",
        "id": f"login:{GOOD}1:1709611200000000",
        "event_time": times["event_time"],
        "expires_at": "2024-03-05T05:00:00.000Z",
    }
    assert len(pipeline.alerts()) == 2 and not list(pipeline.output.glob("_outbox/*"))


def test_a_huge_request_still_makes_an_alert_that_kafka_takes(pipeline):
    pipeline.send([log_line(f"{BAD}7", path="/" + "\x01" * 900_000).encode()])
    pipeline.catch_up({"retry.timeout": "1ms"})
    ((_, alert),) = pipeline.alerts()
    assert len(alert["record"]) == 16_384 < len(pipeline.rows("fraudips")[0]["record"])


def test_failures_around_a_commit_may_repeat_alerts_but_never_invent_or_lose_one(
    pipeline, monkeypatch
):
    def run_failing(call, folder):
        def fail(point, *paths):
            if point == call and paths[0].startswith(folder):
                raise OSError(errno.EIO, "injected fault")

        with (
            monkeypatch.context() as patch,
            pytest.raises((FraudIpError, OSError), match="injected"),
        ):
            faulty = FaultyStorage(LocalStorage(pipeline.output), hook=fail)
            patch.setattr(opening, "open_storage", lambda *_: faulty)
            pipeline.catch_up({"retry.timeout": "1ms"})
        return sorted(alert["id"] for _, alert in pipeline.alerts())

    pipeline.send(9)
    assert run_failing("before create", "_commits/1") == []
    assert run_failing("before move", "_staging") == []
    unconfirmed = run_failing("before delete", "_outbox")
    pipeline.catch_up()
    pipeline.assert_exactly_once()
    ids = sorted(alert["id"] for _, alert in pipeline.alerts())
    assert len(set(unconfirmed)) == 3 and ids == sorted([*unconfirmed, *set(unconfirmed)])


def test_a_scan_sends_alerts_too(pipeline, tmp_path):
    (tmp_path / "access.log").write_text("\n".join([log_line(f"{BAD}7"), *LOGINS]))
    for _ in range(2):
        scan(pipeline.settings(), [tmp_path / "access.log"], threading.Event())
    found = sorted((alert["type"], key) for key, alert in pipeline.alerts())
    assert found == [("fraud", f"{BAD}7"), ("offender", f"{GOOD}1")]
