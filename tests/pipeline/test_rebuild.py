"""`tables rebuild`, on tables that scans have filled."""

import itertools
import shutil
import threading
from datetime import datetime, timezone

import pytest

from fraud_ip.base.values import instant
from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.infra.storage import LocalStorage
from fraud_ip.jobs.status import read_status
from fraud_ip.pipeline import rebuild as rebuilding
from fraud_ip.pipeline.rebuild import Rebuilt
from fraud_ip.query.audit import files
from fraud_ip.tables import opening
from fraud_ip.tables.opening import open_writer
from fraud_ip.tables.upkeep import retention
from fraud_ip.tables.upkeep.schedule import open_compactor
from tests.support.faulty_storage import FaultyStorage, InjectedFault
from tests.support.mmdb import write_mmdb
from tests.support.product import log_line, run, wait_until
from tests.support.scanning import LISTED

PROXY = "192.0.2.1"


def fill(site, hours=(10, 11, 12)):
    """Two files an hour, each with a flagged line and another."""
    for name in "ab":
        times = (f"05/Mar/2024:{hour}:30:00 +0000" for hour in hours)
        site.scan(
            "\n".join(log_line(c, t, f"/{name}") for t in times for c in (LISTED, PROXY)), name
        )


def rebuild(site, since=None, until=None, stop=None):
    period = (since and instant(since), until and instant(until))
    return rebuilding.rebuild(site.loaded(), *period, stop or threading.Event())


def requests(site):
    return sorted(site.rows("requests"), key=lambda row: (row["source"], row["source_offset"]))


def with_geo(site):
    everyone = {network: {"country": "NZ"} for network in ("203.0.113.0/24", "192.0.2.0/24")}
    site.settings["geo.databases"] = write_mmdb(site.folder / "a.mmdb", everyone)


def damage(site):
    snapshot = files.take_inventory(LocalStorage(site.out))
    return [*snapshot.damage, *files.check_counts(snapshot)]


def test_it_gives_the_rows_that_intake_gave_whatever_the_lists_are_now(site):
    fill(site)
    before = requests(site)
    site.rules({"block": {"other": {"entries": [PROXY]}}})
    assert rebuild(site) == rebuild(site) == Rebuilt(3, 12, 0)
    assert (requests(site), damage(site)) == (before, [])


def test_the_command_fills_just_the_hours_that_overlap_its_period(site):
    site.settings["requests.enabled"] = "false"
    fill(site)
    with pytest.raises(UsageError, match=r"requests\.enabled is false"):
        rebuild(site)
    period = ("--since", "2024-03-05T11:45", "--until", "2024-03-05T12:00")
    done = run("tables", "rebuild", *period, settings={"output.path": site.out})
    assert done.stdout == "rebuilt 1 hours: 4 requests, 0 rejected\n"
    assert "lacks rows for the UTC hours 2024-03-05T10, 2024-03-05T12;" in done.stderr
    assert {(row["hr"], row["list_name"]) for row in requests(site)} == {
        ("11", "ours"),
        ("11", None),
    }


def test_a_corrected_format_or_proxy_list_changes_requests_and_nothing_else(site):
    site.settings["log.format"] = "common"
    site.rules({"block": {"ours": {"entries": [PROXY]}}})
    site.scan(f'{log_line(PROXY)} "{LISTED}"\n{{"remote_addr":"{LISTED}","uri":"/j"}}\njunk\n')
    others = site.rows(), site.rows("fraudips")
    site.settings = {"trusted.proxies": PROXY}
    assert rebuild(site) == Rebuilt(2, 2, 1)
    found = [
        (r["client"], r["path"], r["user_agent"], r["is_fraud"], r["list_name"])
        for r in requests(site)
    ]
    assert found == [(LISTED, "/", "agent", False, None), (LISTED, "/j", None, False, None)]
    assert (site.rows(), site.rows("fraudips")) == others

    site.settings = {"log.format": "haproxy"}
    assert rebuild(site) == Rebuilt(2, 1, 2)
    assert [(row["client"], row["path"]) for row in requests(site)] == [(PROXY, None)]
    assert damage(site) == []


def test_a_crash_at_any_point_leaves_each_hour_as_it_was_or_rebuilt(site, monkeypatch):
    monkeypatch.setattr(rebuilding, "_FILES_A_COMMIT", 2)
    monkeypatch.setattr(rebuilding, "THREADS", 1)
    monkeypatch.setattr(opening, "Lease", lambda *arguments: threading.Lock())
    fill(site, (10, 11))
    before = requests(site)
    with_geo(site)
    shutil.copytree(site.out, site.folder / "filled")
    outcomes = set()
    for point in itertools.count(0, 3):
        shutil.rmtree(site.out)
        shutil.copytree(site.folder / "filled", site.out)
        faulty = FaultyStorage(LocalStorage(site.out), point)
        with monkeypatch.context() as crashing:
            crashing.setattr(opening, "open_storage", lambda *arguments, to=faulty: to)
            try:
                rebuild(site)
                break
            except InjectedFault:
                pass
        site.scan("")  # any writer finishes the newest commit
        found = requests(site)
        assert ([row | {"country": None} for row in found], damage(site)) == (before, [])
        outcomes.add(tuple(sorted({(row["hr"], row["country"] or "") for row in found})))
    assert outcomes == {(("10", a), ("11", b)) for a, b in (("", ""), ("NZ", ""), ("NZ", "NZ"))}


def test_a_stop_commits_no_half_hour_and_says_where_to_go_on(site):
    fill(site)
    before, stop = requests(site), threading.Event()
    stop.set()
    with pytest.raises(FraudIpError, match="--since 2024-03-05T10:00Z"):
        rebuild(site, stop=stop)
    assert requests(site) == before


def test_hours_in_the_middle_of_a_compaction_are_rebuilt(site):
    fill(site)
    with (
        open_writer(site.loaded(), "test", threading.Event()) as writer,
        open_compactor(writer, grace=600, delay=0) as compactor,
    ):
        wait_until(lambda: compactor.step() or writer.state.replacements)
    with_geo(site)
    assert rebuild(site) == Rebuilt(3, 12, 0)
    assert ([row["country"] for row in requests(site)], damage(site)) == (["NZ"] * 12, [])


def test_it_brings_back_nothing_that_is_past_retention(site):
    site.settings["requests.enabled"] = "false"
    fill(site)
    site.scan(log_line(LISTED, f"{datetime.now(timezone.utc):%d/%b/%Y:%H:%M:%S} +0000"))
    site.settings = {"retention.requests": "30d"}
    assert rebuild(site) == Rebuilt(1, 1, 0)
    assert read_status(site.loaded())["hours_without_requests"] == []


def test_requests_that_have_outlived_their_raw_rows_are_kept(site):
    fill(site)
    with open_writer(site.loaded(), "test", threading.Event()) as writer:
        old = retention.find_expired(writer.storage, writer.state, {"iprecords": 1}, writer.clock())
        retention.expire(writer, old)
    site.scan(log_line(LISTED, path="/late"))
    assert rebuild(site) == Rebuilt()
    assert len(requests(site)) == 13
