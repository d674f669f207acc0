import contextlib
import itertools
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx
import pytest
from servers.server import free_port

from fraud_ip.errors import FraudIpError
from fraud_ip.infra.storage import LocalStorage
from fraud_ip.jobs.progress import Progress
from fraud_ip.jobs.run import open_run
from fraud_ip.jobs.scan import scan_files
from fraud_ip.pipeline import watch
from fraud_ip.query.audit import audit
from fraud_ip.tables.opening import open_writer
from fraud_ip.tables.overrides import path_to_challenge, read_overrides
from tests.support.product import rows, wait_until
from tests.support.shop import Shop
from tests.support.traffic import DAY, RULES, Traffic, bad_day, recent, told
from tests.support.webhook import webhook

TODAY = 3 * DAY


@pytest.fixture
def shop(shop):
    shop.file(RULES, "rules.yaml")
    return shop


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("bad-day"), None, RULES)
    bad_day("shop.example").scan(shop)
    return rows(shop.output, "incidents")


def found(shop, traffic):
    """Each one's kind, and its start in minutes."""
    start = traffic.start.replace(tzinfo=None)
    stored = sorted(rows(shop.output, "incidents"), key=lambda row: row["started_at"])
    return [(row["kind"], (row["started_at"] - start) // timedelta(minutes=1)) for row in stored]


@contextlib.contextmanager
def running(shop, options=None):
    stop, logs = threading.Event(), [str(shop.folder / n) for n in ("access.log", "events.jsonl")]
    with (
        open_run(shop.settings(options), logs, stop, progress := Progress()) as follow,
        ThreadPoolExecutor(1) as thread,
    ):
        job = thread.submit(follow, [])
        try:
            yield progress
        finally:
            stop.set()
            job.result()


def test_each_attack_is_one_incident_with_its_figures_and_the_newsletter_is_none(scanned):
    by_kind, midnight = (
        {row["kind"]: row for row in scanned},
        Traffic().at(TODAY).replace(tzinfo=None),
    )
    spans = {
        "stuffing": (60, 70),
        "card-testing": (200, 210),
        "swarm": (600, 610),
        "flood": (900, 902),
    }
    assert len(scanned) == 4 and by_kind.keys() == spans.keys()
    for kind, (first, end) in spans.items():
        times = (by_kind[kind][name] for name in ("started_at", "detected_at", "ended_at"))
        started, detected, ended = ((each - midnight) // timedelta(minutes=1) for each in times)
        assert (started, ended) == pytest.approx(
            (first, end), abs=1
        ) and first < detected <= first + 3
    paths = {kind: (row["host"], row["path"]) for kind, row in by_kind.items()}
    assert paths == {
        "stuffing": ("shop.example", "/session"),
        "card-testing": (None, None),
        "swarm": ("shop.example", "/products/*"),
        "flood": ("shop.example", "/search"),
    }
    stuffing = by_kind["stuffing"]
    assert sum(json.loads(stuffing["chart"])["now"]) == pytest.approx(196, abs=3)  # not twice that
    assert "addresses a minute fail to log in, where" in stuffing["reason"]
    assert "from at most 40 addresses" in by_kind["flood"]["reason"]


def in_slices(shop, traffic):
    ends = [0, TODAY + 60.5, TODAY + 61.01, TODAY + 601.3, TODAY + 900.2, 10**9]
    for first, end in itertools.pairwise(ends):
        traffic.scan(shop, first, end)


def events_later(shop, traffic):
    traffic.scan(shop, names=["access.log"])
    traffic.scan(shop, names=["events.jsonl"])


def two_servers_and_the_newest_first(shop, traffic):
    parts = (traffic.lines(TODAY), traffic.lines(0, TODAY), traffic.events())
    halves = ["".join(f"{line}\n" for line in own[half::2]) for own in parts for half in (0, 1)]
    scan_files(shop.settings(), [shop.file(text) for text in halves])


def followed(shop, traffic):
    for name, lines in (("access.log", traffic.lines()), ("events.jsonl", traffic.events())):
        shop.file("".join(f"{line}\n" for line in lines), name)
    with running(shop) as progress:
        wait_until(lambda: progress.totals.records == len(traffic.lines() + traffic.events()))


def beside_the_job(shop, traffic):
    with running(shop):
        traffic.scan(shop, names=["old.log", "old.jsonl"])


@pytest.mark.parametrize(
    "feed", [in_slices, events_later, two_servers_and_the_newest_first, followed, beside_the_job]
)
def test_they_are_the_same_however_the_lines_come(shop, scanned, feed):
    feed(shop, bad_day("shop.example"))
    assert told(rows(shop.output, "incidents")) == told(scanned)
    assert audit(shop.settings()).damage == []


def test_a_long_file_gives_the_same_with_few_samples_kept(shop, scanned, monkeypatch):
    monkeypatch.setattr("fraud_ip.incidents.sampling.MOST_SAMPLES", 200)
    monkeypatch.setattr(watch, "MOST_KEPT", 300)
    bad_day("shop.example").scan(shop)
    assert told(rows(shop.output, "incidents")) == told(scanned)


@pytest.mark.parametrize(
    "traffic",
    [
        lambda: Traffic().days(2).stuffing(DAY + 60).swarm(DAY + 90).flood(DAY + 200),
        lambda: Traffic().days(4, 20).stuffing(TODAY + 60, 5, 12).swarm(TODAY + 90, 5, 40),
        lambda: (
            Traffic()
            .days(4)
            .swarm(TODAY + 60, 10, 900, "/post?fbclid={}")
            .visits(TODAY + 60, 10, 300)
        ),
        lambda: Traffic().days(3, 2000).outage(TODAY, 40, 25),
        lambda: (
            Traffic()
            .days(3, 6000)
            .outage(TODAY, 18, 36)
            .visits(TODAY + 20, 30, 200)
            .stuffing(TODAY + 22, 2, 5)
        ),
    ],
    ids=[
        "a new site",
        "a tiny site",
        "a post that everybody reads",
        "a login that is down",
        "and up again",
    ],
)
def test_no_incident_for(shop, traffic):
    traffic().scan(shop)
    assert rows(shop.output, "incidents") == []


def test_a_daily_attack_is_not_learned_but_a_weekly_crowd_is_and_the_state_is_bounded(
    shop, monkeypatch
):
    monkeypatch.setattr(watch, "KEPT_DAYS", 22)
    traffic = Traffic().days(27, 40)
    daily, weekly = range(3 * DAY + 60, 14 * DAY, DAY), range(5 * DAY + 600, 27 * DAY, 7 * DAY)
    for minute in daily:
        traffic.stuffing(minute, 4, 60)
    for minute in [*weekly, other := 25 * DAY + 600]:
        traffic.swarm(minute, 4, 120)
    for first in range(0, 27 * DAY, 9 * DAY):
        traffic.scan(shop, first, first + 9 * DAY)
    days = [(kind, minute // DAY) for kind, minute in found(shop, traffic)]
    expected = [("stuffing", m // DAY) for m in daily] + [
        ("swarm", m // DAY) for m in (*weekly[:2], other)
    ]
    assert sorted(days) == expected
    with open_writer(shop.settings(), "scan", threading.Event()) as writer:
        index = watch.Store().load(writer)[0]
    assert len(index.days) == 22 and len(index.incidents) < len(days)


def test_it_stays_open_until_it_is_over_and_opens_again_as_the_same(shop):
    traffic = Traffic().days(4, 900).stuffing(TODAY + 60).stuffing(TODAY + 90)
    ends = []
    for first, end in ((0, TODAY + 65), (TODAY + 65, TODAY + 89), (TODAY + 89, TODAY + 95)):
        traffic.scan(shop, first, end)
        (row,) = shop.json("query", "incidents")
        ends.append(row["ended_at"])
    assert ends == [None, "2024-03-07T01:10:00", None]


def test_a_kind_or_all_of_them_can_be_off(shop):
    traffic = Traffic().days(3).stuffing(TODAY).swarm(TODAY).cards(TODAY + 99)
    shop.file(RULES + "incidents: {swarm: {enabled: false}}", "rules.yaml")
    traffic.scan(shop, 0, TODAY + 90)
    shop.file(RULES + "incidents: false", "rules.yaml")
    traffic.scan(shop, TODAY + 90)
    assert [kind for kind, _ in found(shop, traffic)] == ["stuffing"]


def test_a_live_one_is_told_once_counted_and_challenged_for_as_long_as_it_lasts(shop, monkeypatch):
    shop.file(RULES + "incidents: {stuffing: {action: challenge}}", "rules.yaml")
    traffic, port = Traffic(recent()).days(3).stuffing(TODAY - 9, 7), free_port()
    traffic.scan(shop, 0, TODAY - 10)
    for name, lines in (("access.log", traffic.lines), ("events.jsonl", traffic.events)):
        with (shop.folder / name).open("a") as file:
            file.writelines(f"{line}\n" for line in lines(TODAY - 10, TODAY - 1))

    def challenged():
        return read_overrides(LocalStorage(shop.output))["path"].to_pylist()

    def metrics():
        return httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text

    with webhook() as hook:
        options = {"alerts.notify": hook.url, "alerts.about": "incident", "metrics.port": str(port)}
        with running(shop, options):
            wait_until(lambda: hook.received and challenged() == ["/session"], 30, challenged)
            wait_until(lambda: 'fraud_ip_open_incidents{kind="stuffing"} 1.0' in metrics(), 30)
        later = time.time_ns
        monkeypatch.setattr(time, "time_ns", lambda: later() + 600 * 10**9)
        with running(shop, options):
            wait_until(lambda: 'fraud_ip_open_incidents{kind="stuffing"} 0.0' in metrics(), 30)
            assert 'fraud_ip_incidents_total{kind="stuffing"} 1.0' in metrics()
    ((incident,), (message,)) = rows(shop.output, "incidents"), hook.received
    assert incident["ended_at"] and challenged() == []
    assert (
        message["title"] == "fraud-ip: stuffing incident" and "fail to log in" in message["message"]
    )


def test_a_challenge_is_renewed_until_somebody_undoes_it(shop, monkeypatch):
    shop.file(RULES + "incidents: {stuffing: {action: challenge, path: /enter}}", "rules.yaml")
    traffic, now = Traffic(recent()).days(3).stuffing(TODAY - 9, 120, 2000), time.time_ns
    traffic.scan(shop, 0, TODAY)
    given = []
    for minutes in (50, 100):
        monkeypatch.setattr(time, "time_ns", lambda m=minutes: now() + m * 60 * 10**9)
        traffic.scan(shop, TODAY + minutes - 50, TODAY + minutes)
        given.append([row["path"] for row in rows(shop.output, "overrides") if not row["undoes"]])
        shop.run("undo", "--everyone")
    assert given == [["/enter"] * 2] * 2


def test_an_attacker_cannot_have_every_path_challenged():
    paths = ("/*", "/", "*", "/a*b", "/a\n", None, "/products/*", "/login")
    assert list(filter(path_to_challenge, paths)) == ["/products/*", "/login"]


def test_damaged_figures_are_named(shop):
    (traffic := Traffic().days(1)).scan(shop, 0, 600)
    for file in (shop.output / "_figures").iterdir():
        file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(FraudIpError, match=r"_figures/.* is damaged"):
        traffic.scan(shop, 600)


def test_real_logs_have_no_incident(shop, shared):
    logs = [*(shared / "detection").glob("*.log"), shared / "data" / "apache_2015.log"]
    assert scan_files(shop.settings(), logs).records > 20_000
    assert rows(shop.output, "incidents") == []
