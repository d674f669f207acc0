import gzip
from datetime import timedelta

import pytest

from fraud_ip.onboarding.checks import check_sample
from fraud_ip.onboarding.sample import sample_of_file
from fraud_ip.query.audit import audit
from tests.support.product import log_line
from tests.support.scanning import LISTED
from tests.support.traffic import MONDAY, event


def events(start, end):
    return "".join(
        event(MONDAY + timedelta(minutes=n), LISTED, password="hunter2", card="4242" * 4) + "\n"
        for n in range(start, end)
    )


@pytest.mark.parametrize("log_format", ["auto", "haproxy"])
@pytest.mark.parametrize("size", [9, 90])
def test_each_event_is_stored_once_and_without_its_secrets(site, log_format, size):
    site.settings = {"log.format": log_format, "requests.enabled": str(size == 9)}
    text = events(0, size)
    assert site.scan(f"#Fields: c-ip\n{text}", "titled.jsonl") == size + 1
    assert site.scan(text := events(100, 100 + size), "events.jsonl") == size
    assert site.scan(text + events(200, 203), "events.jsonl") == 3
    assert site.scan(gzip.compress(text.encode()), "copy.gz") == 0
    assert site.scan(gzip.compress(text.encode()[:-70]), "cut.gz") == 0
    counts = [len(site.rows(table)) for table in ("events", "fraudips", "requests")]
    assert counts == [2 * size + 3, 2 * size + 3, 0]
    stored = str([site.rows(table) for table in ("iprecords", "events", "fraudips")])
    assert "hunter2" not in stored and "4242" * 4 not in stored and "424242******4242" in stored
    assert audit(site.loaded()).damage == []


def test_an_access_log_yields_no_event(site, caplog):
    site.scan(f"{log_line('192.0.2.1')}\n{events(0, 99)}")
    assert [len(site.rows(table)) for table in ("events", "requests", "fraudips")] == [0, 1, 0]
    assert "hunter2" not in site.text() + caplog.text and "a file or an events.topic" in caplog.text


def test_a_rebuild_makes_no_request_of_an_event_and_an_audit_misses_none(shop):
    shop.visit(LISTED, when=MONDAY)
    shop.run("scan", shop.file(events(0, 5)))
    assert shop.run("tables", "rebuild").endswith("1 requests, 0 rejected\n")
    assert audit(shop.settings()).damage == []
    next(shop.output.glob("events/*/*/*")).unlink()
    assert any("rows missing from events: 5" in each for each in audit(shop.settings()).damage)


def test_doctor_says_that_a_file_is_read_as_events(site, tmp_path):
    (path := tmp_path / "events.jsonl").write_text(events(0, 9))
    found = [each.detail for each in check_sample(sample_of_file(site.loaded(), path))]
    assert found == ["9 of 9 lines are read as events"]
