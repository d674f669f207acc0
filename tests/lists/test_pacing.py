"""A URL is asked no more often than is polite, by a running job or by one start after another."""

import email.utils
import itertools
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from fraud_ip.errors import UnavailableError, UsageError
from fraud_ip.lists.feeds import download, pacing
from fraud_ip.lists.feeds import feed as feeds
from fraud_ip.rules.file import RulesFile
from fraud_ip.rules.in_force import open_lookup
from fraud_ip.settings import load_settings
from tests.lists.publisher import NEW, OLD, SECOND

MINUTE, HOUR, DAY = 60, 3600, 86400
START = 1_700_000_000
SHRUNK = f"{NEW}\n".encode()


class Clock:
    now = START
    sleep = staticmethod(time.sleep)

    def time(self):
        return self.now

    monotonic = time


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = Clock()
    for module in (download, feeds, pacing):
        monkeypatch.setattr(module, "time", clock)
    return clock


def feed_of(settings):
    return feeds.open_feed(RulesFile(settings).current().lists[0], settings)


@pytest.fixture(params=["running", "restarting"])
def gaps(request, publisher, clock):
    """The minutes between the next requests, when there is a chance to ask at each step."""

    def watch(settings, count, step=10 * MINUTE):
        spec, times = RulesFile(settings).current().lists[0], []
        feed = feeds.open_feed(spec, settings)
        while len(times) <= count:
            asked = len(publisher.requests)
            (feed if request.param == "running" else feeds.open_feed(spec, settings)).update()
            times += [clock.now] * (len(publisher.requests) - asked)
            clock.now += step
            assert clock.now < START + 30 * DAY
        return [(later - earlier) / MINUTE for earlier, later in itertools.pairwise(times)]

    return watch


@pytest.mark.parametrize("has_good_version", [True, False])
@pytest.mark.parametrize("fault", [{"status": 429}, {"status": 404}, {"body": b"<html>"}], ids=str)
def test_the_delay_doubles_from_an_hour_up_to_refresh(
    rules, publisher, gaps, fault, has_good_version
):
    settings = rules(a={"url": publisher.url, "refresh": "5h"})
    if has_good_version:
        open_lookup(settings)
    vars(publisher).update(fault)
    assert gaps(settings, 5, step=30 * MINUTE) == [60, 120, 240, 300, 300]


def test_a_short_refresh_backs_off_to_an_hour_and_comes_back(rules, publisher, gaps):
    settings = rules(a={"url": publisher.url, "refresh": "10m"})
    publisher.status = 500
    assert gaps(settings, 5) == [10, 20, 40, 60, 60]
    publisher.status = 200
    assert gaps(settings, 2) == [10, 10]
    publisher.status = 500
    assert gaps(settings, 2) == [10, 20]


def date(seconds):
    return email.utils.formatdate(START + seconds, usegmt=True)


@pytest.mark.parametrize(
    ("status", "headers", "minutes"),
    [
        (429, {"Retry-After": "10800"}, 180),
        (503, {"Retry-After": "10800"}, 180),
        (429, {"Retry-After": date(3 * HOUR)}, 180),
        (503, {"Retry-After": "Wednesday, 15-Nov-23 01:13:20 GMT"}, 180),
        (503, {"Retry-After": "Wed Nov 15 01:13:20 2023"}, 180),
        (429, {"Retry-After": date(-2 * HOUR), "Date": date(-5 * HOUR)}, 180),
        (429, {"Retry-After": "9" * 400}, 7 * 24 * 60),
        *((429, {"Retry-After": odd}, 60) for odd in ("1", "-5", "soon", date(-HOUR), "")),
    ],
    ids=lambda value: str(value)[:50],
)
def test_retry_after_lengthens_the_delay(rules, publisher, gaps, status, headers, minutes):
    publisher.status, publisher.extra_headers = status, headers
    assert gaps(rules(a={"url": publisher.url, "refresh": "2h"}), 1, step=HOUR) == [minutes]


def test_a_shrunk_version_is_fetched_once_and_then_accepted_with_no_request(rules, publisher, gaps):
    settings = rules(a={"url": publisher.url, "refresh": "1h"})
    open_lookup(settings)
    publisher.body = SHRUNK
    assert gaps(settings, 2) == [60, 60]
    kept = open_lookup(settings)
    assert kept.is_fraud(OLD)
    assert "shrank from 100 to 1" in kept.lists()[0].warning
    for keys in ({"max_shrink": "100%"}, {}):
        lookup = open_lookup(rules(a={"url": publisher.url, "refresh": "1h", **keys}))
        assert (lookup.is_fraud(NEW), lookup.lists()[0].warning) == (True, None)
    assert publisher.statuses == [200, 200, 304, 304]


def test_the_etag_outlasts_an_error_and_a_mended_list_is_taken(rules, publisher, gaps):
    settings = rules(a={"url": publisher.url, "refresh": "1h"})
    for change in ({}, {"status": 429}, {"status": 200}, {"body": SHRUNK}, {"body": SECOND}):
        vars(publisher).update(change)
        gaps(settings, 0)
    lookup = open_lookup(settings)
    assert (lookup.is_fraud("198.51.100.99"), lookup.lists()[0].warning) == (True, None)
    assert publisher.statuses == [200, 429, 304, 200, 200]


@pytest.mark.parametrize("by_option", [False, True])
def test_a_start_with_no_list_says_when_it_will_ask_and_how_to_ask_sooner(
    rules, publisher, tmp_path, by_option
):
    url = f"{publisher.url}?key=secret"
    settings = load_settings(None, {}, [url]) if by_option else rules(a={"url": url})
    publisher.status = 429
    for _ in range(3):
        with pytest.raises(UnavailableError, match=r"429.*before 2023-11-14 23:13:20") as raised:
            open_lookup(settings)
    assert publisher.statuses == [429]
    (record,) = (tmp_path / "cache" / "lists").glob("*.json")
    assert f"delete {record}" in str(raised.value)
    assert "secret" not in record.read_text()
    record.unlink()
    publisher.status = 200
    assert open_lookup(settings).is_fraud(OLD)


def test_a_url_named_by_an_option_is_asked_at_each_start(publisher):
    settings = load_settings(None, {}, [publisher.url])
    assert open_lookup(settings).is_fraud(OLD) and open_lookup(settings).is_fraud(OLD)
    publisher.body = SHRUNK
    assert open_lookup(settings).is_fraud(NEW)
    publisher.status = 500
    with pytest.raises(UnavailableError):
        open_lookup(settings)
    assert publisher.statuses == [200, 304, 200, 500]


def test_a_corrected_key_is_tried_at_once(rules, publisher):
    publisher.status = 401
    with pytest.raises(UnavailableError):
        open_lookup(rules(a={"url": publisher.url, "headers": {"Key": "wrong"}}))
    publisher.status = 200
    assert open_lookup(rules(a={"url": publisher.url, "headers": {"Key": "right"}})).is_fraud(OLD)


def test_lists_of_one_url_and_a_corrected_column_share_one_download(rules, publisher):
    publisher.body = f"a,b\n{OLD},{NEW}\n".encode()
    with pytest.raises(UsageError, match="which column"):
        open_lookup(rules(a={"url": publisher.url}))
    lookup = open_lookup(rules(**{name: {"url": publisher.url, "column": name} for name in "ab"}))
    assert (lookup.is_fraud(OLD), lookup.is_fraud(NEW), publisher.statuses) == (True, True, [200])


def test_starts_at_one_moment_share_one_download(rules, publisher, monkeypatch):
    settings, waiting = rules(a={"url": publisher.url}), threading.Event()
    monkeypatch.setattr(Clock, "sleep", staticmethod(lambda _: waiting.set() or time.sleep(0.01)))
    publisher.awake.clear()
    with ThreadPoolExecutor() as threads:
        starts = [threads.submit(open_lookup, settings) for _ in range(2)]
        has_waited = waiting.wait(30)
        publisher.awake.set()
    assert has_waited and all(start.result().is_fraud(OLD) for start in starts)
    assert publisher.statuses == [200]


def test_a_process_that_dies_in_a_download_does_not_repeat_it(rules, publisher, monkeypatch):
    def die(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(download, "_body", die)
    settings = rules(a={"url": publisher.url})
    with pytest.raises(KeyboardInterrupt):
        open_lookup(settings)
    with pytest.raises(UnavailableError, match="interrupted"):
        open_lookup(settings)
    assert len(publisher.requests) == 1


@pytest.fixture
def closed_url():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unheard.getsockname()[1]}/list.txt"


def test_a_server_that_was_not_reached_is_tried_at_each_start_and_soon(
    rules, closed_url, clock, monkeypatch
):
    minutes = []

    def noted(*arguments):
        minutes.append((clock.now - START) // MINUTE)
        return download.download(*arguments)

    monkeypatch.setattr(pacing, "download", noted)
    feed_of(settings := rules(a={"url": closed_url})).update()
    feed = feed_of(settings)
    for _ in range(20):
        feed.update()
        clock.now += MINUTE
    assert minutes == [0, 0, 2, 6, 14]


def test_a_redirect_to_a_dead_mirror_counts_as_a_request(rules, publisher, gaps, closed_url):
    publisher.status, publisher.extra_headers = 302, {"Location": closed_url}
    assert gaps(rules(a={"url": publisher.url}), 1) == [60]


def test_a_last_good_version_alone_holds_off_a_request_and_gives_its_etag(
    rules, publisher, clock, tmp_path
):
    """That is all that release 0.1.0 kept."""
    open_lookup(settings := rules(a={"url": publisher.url}))
    for path in (tmp_path / "cache" / "lists").iterdir():
        if path.suffix != ".npz":
            path.unlink()
    for hours in (11, 13, 14):
        clock.now = START + hours * HOUR
        assert open_lookup(settings).is_fraud(OLD)
        assert publisher.statuses == [200, 304][: 1 + (hours > 12)]


def test_damaged_files_are_ignored_and_newer_ones_refused(rules, publisher, tmp_path):
    open_lookup(settings := rules(a={"url": publisher.url}))
    folder = tmp_path / "cache" / "lists"
    for suffix, damage in ((".body", SHRUNK), (".json", b"{")):
        next(folder.glob("*.npz")).unlink()
        next(folder.glob(f"*{suffix}")).write_bytes(damage)
        assert open_lookup(settings).is_fraud(OLD)
    next(folder.glob("*.json")).write_text('{"format": 2}')
    with pytest.raises(UsageError, match="newer fraud-ip"):
        open_lookup(load_settings(None, {}, [publisher.url]))


def test_with_no_cache_a_running_job_still_backs_off(rules, publisher, clock, tmp_path, caplog):
    (tmp_path / "cache").write_text("a file in the way")
    feed, publisher.status = feed_of(rules(a={"url": publisher.url})), 429
    for _ in range(8):
        feed.update()
        clock.now += HOUR
    assert publisher.statuses == [429] * 4
    assert caplog.text.count("set lists.cache.dir") == 1
