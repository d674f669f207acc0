"""Lists change under a running lookup, and their sources fail."""

import gzip
import os
import threading
import time

import numpy as np
import pytest

from fraud_ip.errors import UnavailableError, UsageError
from fraud_ip.infra.storage import open_storage
from fraud_ip.lists import limits
from fraud_ip.lists.feeds import download
from fraud_ip.rules.in_force import open_lookup
from fraud_ip.settings import load_settings
from tests.lists.publisher import FIRST, NEW, OLD, SECOND

BAD_VERSIONS = {
    "web page": b"<html>Try later</html>",
    "no entries": b"",
    "shrank from 100 to 1 ": f"{NEW}\n".encode(),
}


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "list.txt"
    path.write_bytes(FIRST)
    return path


def refreshed_until(lookup, condition):
    deadline = time.monotonic() + 30
    while not condition(lookup := lookup.refresh()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return lookup


def warning(lookup):
    return lookup.lists()[0].warning


def test_an_unchanged_list_gives_the_same_lookup(rules, file):
    lookup = open_lookup(rules(a={"path": "list.txt"}))
    assert lookup.refresh() is lookup
    file.write_bytes(b"# the same entries\n" + FIRST)
    assert lookup.refresh() is lookup


def test_a_changed_file_gives_a_new_lookup_and_leaves_the_old_alone(file):
    old = open_lookup(load_settings(None, {}, [str(file)]))
    file.write_bytes(SECOND)
    new = old.refresh()
    assert (new.is_fraud(OLD), new.is_fraud(NEW), old.is_fraud(OLD)) == (False, True, True)
    assert new.version() != old.version()


@pytest.mark.parametrize("cause", [*BAD_VERSIONS, "No such file"])
def test_a_bad_file_keeps_the_last_good_version_also_across_a_restart(rules, file, cause, caplog):
    settings = rules(a={"path": "list.txt"})
    lookup = open_lookup(settings)
    file.write_bytes(BAD_VERSIONS[cause]) if cause in BAD_VERSIONS else file.unlink()
    assert lookup.refresh().refresh() is lookup
    assert caplog.text.count(cause) == 1
    for kept in (lookup, open_lookup(settings)):
        assert kept.is_fraud(OLD)
        assert cause in warning(kept)
    file.write_bytes(SECOND)
    lookup = lookup.refresh()
    assert (lookup.is_fraud(NEW), warning(lookup)) == (True, None)


def test_a_file_that_ends_in_mid_line_is_left_until_it_rests(rules, file):
    lookup = open_lookup(rules(a={"path": "list.txt"}))
    file.write_bytes(FIRST + b"198.51.100.0/2")
    assert lookup.refresh() is lookup
    os.utime(file, (time.time() - 10,) * 2)
    assert lookup.refresh().is_fraud(NEW)


def test_the_last_good_version_holds_every_kind_of_entry(rules, file):
    file.write_text("2001:db8::/32\n192.0.2.0-192.0.2.9\nbad.example\n")
    settings = rules(a={"path": "list.txt"})
    version = open_lookup(settings).version()
    file.unlink()
    restarted = open_lookup(settings)
    assert restarted.version() == version
    assert all(map(restarted.is_fraud, ["2001:db8::1", OLD, "a.bad.example"]))


def test_max_shrink_accepts_a_deliberate_shrink(rules, file):
    lookup = open_lookup(rules(a={"path": "list.txt"}))
    file.write_text(NEW)
    assert "max_shrink: 100%" in warning(lookup.refresh())
    rules(a={"path": "list.txt", "max_shrink": "100%"})
    assert not lookup.refresh().is_fraud(OLD)
    assert warning(open_lookup(rules(a={"path": "list.txt"}))) is None


def test_a_file_named_by_an_option_is_taken_as_it_is_at_each_start(file):
    settings = load_settings(None, {}, [str(file)])
    running = open_lookup(settings)
    file.write_text(NEW)
    assert running.refresh().is_fraud(OLD)
    assert not open_lookup(settings).is_fraud(OLD)


def test_an_edit_of_the_rules_waits_until_all_its_lists_load(rules, file):
    lookup = open_lookup(rules(a={"entries": [NEW]}))
    rules(b={"path": "later.txt"})
    assert lookup.refresh() is lookup
    assert "later.txt" in warning(lookup)
    file.rename(file.with_name("later.txt"))
    lookup = lookup.refresh()
    assert (lookup.is_fraud(OLD), lookup.is_fraud(NEW), warning(lookup)) == (True, False, None)


@pytest.mark.parametrize("bad", [{"path": "s3a://bucket/x"}, {"entries": ["junk"]}, {"pth": "x"}])
def test_a_bad_edit_of_the_rules_never_stops_the_job(rules, bad):
    lookup = open_lookup(rules(a={"entries": [NEW]}))
    rules(a=bad)
    assert lookup.refresh() is lookup
    assert warning(lookup)


def test_covering_private_space_and_bad_lines_are_warned_of(rules, file, caplog):
    file.write_text(f"{OLD}\n127.0.0.0/8\nfd00::/8\noops\n")
    open_lookup(rules(a={"path": "list.txt"}))
    assert "list a covers private or loopback addresses (127.0.0.0/8, fd00::/8)" in caplog.text
    assert f"{file}: skipped 1 bad line (line 4" in caplog.text


def test_a_damaged_copy_is_ignored_and_a_newer_one_refused(rules, file, tmp_path):
    settings = rules(a={"path": "list.txt"})
    open_lookup(settings)
    (copy,) = (tmp_path / "cache" / "lists").iterdir()
    copy.write_bytes(copy.read_bytes()[:200])
    assert open_lookup(settings).is_fraud(OLD)
    np.savez(copy, about=np.frombuffer(b'{"format": 2}', np.uint8))
    with pytest.raises(UsageError, match="newer fraud-ip"):
        open_lookup(settings)


def test_a_cache_that_cannot_be_written_is_only_a_warning(rules, file, tmp_path, caplog):
    (tmp_path / "cache").write_text("a file in the way")
    assert open_lookup(rules(a={"path": "list.txt"})).is_fraud(OLD)
    assert "set lists.cache.dir" in caplog.text


def test_a_url_is_asked_conditionally_and_its_change_arrives(rules, publisher):
    lookup = open_lookup(rules(a={"url": publisher.url, "refresh": "20ms"}))
    assert refreshed_until(lookup, lambda _: 304 in publisher.statuses) is lookup
    publisher.body = gzip.compress(SECOND)
    assert not refreshed_until(lookup, lambda new: new.is_fraud(NEW)).is_fraud(OLD)


def test_a_restart_within_the_refresh_time_downloads_nothing(rules, publisher):
    settings = rules(a={"url": publisher.url})
    open_lookup(settings)
    assert open_lookup(settings).refresh().is_fraud(OLD)
    assert len(publisher.requests) == 1


@pytest.mark.parametrize(
    ("cause", "fault"),
    [
        *((cause, {"body": body}) for cause, body in BAD_VERSIONS.items()),
        ("503", {"status": 503}),
        ("before the end", {"body": SECOND, "extra_headers": {"Content-Length": 9999}}),
        ("limit", {"body": SECOND, "extra_headers": {"Content-Length": limits.MAX_BYTES + 1}}),
    ],
)
def test_a_bad_download_keeps_the_last_good_version_also_across_a_restart(
    rules, publisher, cause, fault
):
    settings = rules(a={"url": publisher.url, "refresh": "1ms"})
    lookup = open_lookup(settings)
    vars(publisher).update(fault)
    for kept in (refreshed_until(lookup, warning), open_lookup(settings)):
        assert (kept.is_fraud(OLD), kept.is_fraud(NEW)) == (True, False)
        assert cause in warning(kept)


def test_a_stalled_download_holds_up_no_batch(rules, publisher):
    lookup = open_lookup(rules(a={"entries": [NEW]}))
    publisher.awake.clear()
    rules(b={"url": publisher.url})
    assert refreshed_until(lookup, lambda _: publisher.requests) is lookup
    assert publisher.statuses == []
    publisher.awake.set()
    assert not refreshed_until(lookup, lambda new: new.is_fraud(OLD)).is_fraud(NEW)


@pytest.mark.parametrize(("limit", "cause"), [("SILENCE", "timed out"), ("TOTAL", "took more")])
def test_a_slow_first_download_fails_the_start(rules, publisher, monkeypatch, limit, cause):
    monkeypatch.setattr(download, f"{limit}_TIMEOUT", 0.1)
    publisher.awake.clear()
    if limit == "TOTAL":
        threading.Timer(0.2, publisher.awake.set).start()
    with pytest.raises(UnavailableError, match=f"cannot download {publisher.url}: .*{cause}"):
        open_lookup(rules(a={"url": f"{publisher.url}?key=secret"}))


def test_credentials_are_sent_but_do_not_follow_a_redirect_elsewhere(rules, new_publisher):
    front, mirror = new_publisher(), new_publisher()
    front.status, front.extra_headers = 302, {"Location": mirror.url}
    url = front.url.replace("//", "//me:pw@")
    assert open_lookup(rules(a={"url": url, "headers": {"Key": "k"}})).is_fraud(OLD)
    sent = [(s.requests[0]["Authorization"], s.requests[0]["Key"]) for s in (front, mirror)]
    assert sent == [("Basic bWU6cHc=", "k"), (None, None)]


def test_rules_and_lists_on_hdfs_load_and_reload(hdfs, tmp_path):
    folder = f"{hdfs.url}/{tmp_path.name}"
    storage = open_storage(folder)
    storage.write("rules.yaml", b"block: {a: {path: lists/a.txt.gz, refresh: 10ms}}")
    storage.write("lists/a.txt.gz", gzip.compress(FIRST))
    lookup = open_lookup(load_settings(None, {"rules.file": f"{folder}/rules.yaml"}))
    assert lookup.is_fraud(OLD)
    storage.write("lists/a.txt.gz", gzip.compress(SECOND))
    lookup = refreshed_until(lookup, lambda new: new.is_fraud(NEW))
    storage.delete("lists")
    assert refreshed_until(lookup, warning).is_fraud(NEW)
    with pytest.raises(UsageError, match="no such file"):
        open_lookup(load_settings(None, {}, [f"{folder}/none.txt"]))
