"""What rules count does not depend on how files are spread over scans, nor on a damaged one."""

import gzip
import os
import time
from datetime import datetime, timedelta, timezone

import pytest

from fraud_ip.errors import FraudIpError
from fraud_ip.rules.state import retention
from tests.rules.engine.feed import CLIENT, DAY, HOUR, OTHER, Job, Line, rule
from tests.support.product import log_line
from tests.support.scanning import lines

LOGIN = {"count": 3, "within": "1m", "path": "/login"}


def failures(client, count, when="05/Mar/2024:10:00:00 +0000"):
    return f"{log_line(client, when, '/login', 401)}\n" * count


@pytest.mark.parametrize("size", [12, 3000])
@pytest.mark.parametrize("place", [0, 1])
def test_a_truncated_file_is_named_and_holds_no_other_file_or_share_back(site, size, place):
    site.rules({"thresholds": {"login": LOGIN | {"share": {"status": 401, "at_least": "80%"}}}})
    live, damaged = site.folder / "access.log", site.folder / "access.log.5.gz"
    damaged.write_bytes(gzip.compress(lines(0, 3000).encode())[:size])
    paths = [live]
    paths.insert(place, damaged)
    for client in (CLIENT, OTHER):
        with live.open("a") as file:
            file.write(failures(client, 3))
        with pytest.raises(FraudIpError, match=r"5\.gz is truncated.*\nAll else was scanned"):
            site.scan_files(*paths)
        assert site.rows("offenders")[-1]["client"] == client


def scanned(job, name, received, *commits):
    found = []
    for number, own in enumerate(commits, 1):
        own = [line._replace(source=name, received=received) for line in own]
        found += job.feed(*own, behind=[(name, 0)] * (number < len(commits)), is_scan=True)
    return found


def filler(time, count=20):
    return [Line(time + n, f"192.0.2.{n}") for n in range(count)]


@pytest.mark.parametrize("pause", [1, HOUR, 30 * DAY])
@pytest.mark.parametrize("first_of_b", [-HOUR, 5 * HOUR])
def test_the_next_scan_finds_the_counts_of_the_last(monkeypatch, pause, first_of_b):
    monkeypatch.setattr(retention, "MAX_SPARE_ROWS", 0)
    job = Job(rule(count=3))
    scanned(job, "a", DAY, [Line(0), Line(1), *filler(2 * HOUR)], filler(3 * HOUR))
    found = scanned(job, "b", DAY + pause, filler(first_of_b), [Line(2), *filler(6 * HOUR)])
    assert found == [(CLIENT, 2)]


def test_counts_outlast_other_scans_for_a_week():
    for days, found in ((6, [(CLIENT, 2)]), (8, [])):
        job = Job(rule(count=3))
        scanned(job, "a", DAY, [Line(0), Line(1), *filler(HOUR)])
        scanned(job, "other", (1 + days) * DAY, filler(DAY))
        assert scanned(job, "b", 20 * DAY, [Line(2)]) == found


def test_the_counts_of_earlier_scans_are_bounded(monkeypatch):
    for name, rows in {"EARLIER_SCAN_ROWS": 50, "SMALL_RUN": 0, "LARGEST_RUN": 40}.items():
        monkeypatch.setattr(retention, name, rows)
    job = Job(rule(count=3))
    for hour in range(20):
        scanned(job, "a", (hour + 1) * HOUR, filler(hour * HOUR))
    assert 50 < len(job.state) <= 50 + 40 + 20


@pytest.mark.parametrize(("lead", "modified"), [(2 * HOUR, 0), (0, -5 * HOUR), (0, -(10**9))])
def test_a_block_lasts_as_long_as_its_rule_says_whatever_the_clocks(site, lead, modified):
    site.rules({"thresholds": {"login": LOGIN}})
    when = (datetime.now(timezone.utc) + timedelta(seconds=lead)).replace(microsecond=0)
    (path := site.folder / "a.log").write_text(failures(CLIENT, 3, f"{when:%d/%b/%Y:%T} +0000"))
    os.utime(path, (time.time() + modified,) * 2)
    site.scan_files(path)
    (offence,), request = site.rows("offenders"), site.rows()[0]
    assert offence["event_time"] == request["event_time"] == when.replace(tzinfo=None)
    start = min(request["event_time"], request["received_at"])
    assert offence["expires_at"] == start + timedelta(hours=1)
