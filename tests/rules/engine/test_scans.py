"""A scan shares an output path with the stream and with other scans, and spoils no one's windows."""

import threading
from dataclasses import replace
from unittest.mock import Mock

import pytest
import yaml

from fraud_ip.infra.runners import Given
from fraud_ip.infra.runners.threads import ThreadRunner
from fraud_ip.infra.storage import LocalStorage
from fraud_ip.jobs.scan import scan
from fraud_ip.pipeline.intake import Intake
from fraud_ip.pipeline.judging import Judge
from fraud_ip.pipeline.loop import Loop
from fraud_ip.settings import load_settings
from fraud_ip.sources import Batch, End
from fraud_ip.tables.log.writer import Writer
from tests.rules.engine.feed import CLIENT, DAY, HOUR, OTHER, Job, Line, rule
from tests.support.product import log_line, rows

RULE = rule("login", count=3, status=401)
OTHER_RULES = {
    "another name": replace(RULE, name="other"),
    "other filters": rule("login", count=3, status=403),
    "a shorter window": replace(RULE, within=1, lateness=0),
    "a lower count": replace(RULE, count=1),
}


def visit(job, own, *lines):
    """One scan, between two of the job's batches."""
    lines = [line._replace(source="file") for line in lines]
    found = job.feed(*lines, rules=[own], is_scan=True, topic_ids={"topic"})
    return [client for client, _ in found]


@pytest.fixture
def job():
    """CLIENT is one request short of an offence, and OTHER is an offender."""
    job = Job(RULE)
    assert job.feed(Line(0), Line(1), *[Line(1, OTHER)] * 3) == [(OTHER, 1)]
    return job


@pytest.mark.parametrize("own", OTHER_RULES.values(), ids=OTHER_RULES)
def test_the_stream_goes_on_as_if_a_scan_with_other_rules_had_not_run(job, own):
    visit(job, own, Line(30), Line(2 * HOUR, "192.0.2.1"), Line(2 * HOUR, "192.0.2.2"))
    assert job.feed(Line(40), *[Line(40, OTHER)] * 3) == [(CLIENT, 40)]
    assert [held.name for held in job.state.rules] == ["login"]


def test_a_scan_with_the_same_rule_shares_its_windows(job):
    assert visit(job, RULE, Line(2), *[Line(2, OTHER)] * 3) == [CLIENT]
    assert job.feed(*[Line(3)] * 3) == []


def test_a_scan_of_newer_logs_does_not_age_what_the_streams_backlog_needs(job):
    visit(job, RULE, Line(5 * HOUR, "192.0.2.1"))
    assert job.feed(Line(40), *[Line(40, OTHER)] * 3) == [(CLIENT, 40)]


def test_a_rule_that_is_edited_between_scans_goes_on_from_its_last_version(job):
    assert visit(job, replace(RULE, count=4), Line(2)) == []
    assert visit(job, replace(RULE, count=5), Line(3)) == []
    assert visit(job, replace(RULE, count=5), Line(4), *[Line(4, OTHER)] * 5) == [CLIENT]


def test_scans_stop_waiting_for_the_stream_after_a_week(job):
    sizes = []
    for day in (6, 8):
        visit(job, RULE, Line(day * DAY, status=200))
        sizes.append(len(job.state))
    assert sizes == [3, 0]


def test_scans_drop_the_windows_of_a_rule_that_none_has_had_for_a_week(job):
    sizes = []
    for day in (30, 36, 38):
        visit(job, OTHER_RULES["another name"], Line(day * DAY, status=200))
        sizes.append(len(job.state))
    assert sizes == [3, 3, 0]


LOGIN = {"login": {"count": 3, "within": "1m"}}


def settings_with(folder, thresholds):
    rules = {"block": {"ours": {"entries": ["192.0.2.9"]}}, "thresholds": thresholds}
    (folder / "rules.yaml").write_text(yaml.safe_dump(rules))
    given = {"output.path": str(folder / "out"), "rules.file": str(folder / "rules.yaml")}
    return load_settings(None, given)


def scan_with(folder, thresholds, name, *clients):
    (folder / name).write_text("".join(f"{log_line(each, path=f'/{name}')}\n" for each in clients))
    scan(settings_with(folder, thresholds), [folder / name], threading.Event())


@pytest.mark.parametrize(
    "between", [{}, {"other": LOGIN["login"]}, {"login": LOGIN["login"] | {"status": 403}}]
)
def test_stored_windows_outlast_a_scan_with_other_thresholds_or_none(tmp_path, between):
    scan_with(tmp_path, LOGIN, "a", CLIENT, CLIENT, OTHER, OTHER, OTHER)
    scan_with(tmp_path, between, "b", "192.0.2.1")
    scan_with(tmp_path, LOGIN, "c", CLIENT, OTHER, OTHER, OTHER)
    assert sorted(row["client"] for row in rows(tmp_path / "out", "offenders")) == [OTHER, CLIENT]


def test_a_stream_with_no_thresholds_deletes_the_windows(tmp_path):
    scan_with(tmp_path, LOGIN, "a", CLIENT)
    settings, writer = settings_with(tmp_path, {}), Writer(LocalStorage(tmp_path / "out"))
    writer.recover()
    stored = tmp_path / "out" / "_state"
    assert len(list(stored.iterdir())) == 2
    stream, batch = Mock(kind="batch"), Batch(Given([]), lambda state: End(state, ()))
    Loop(Intake(settings), Judge(settings), writer).take(
        stream, batch, ThreadRunner(writer.storage)
    )
    assert (writer.state.windows, list(stored.iterdir())) == (None, [])


SHARE = {"login": LOGIN["login"] | {"share": {"path": "/a", "at_least": "80%"}}}


def test_a_share_is_judged_on_all_files_of_a_scan_also_if_the_last_has_nothing_new(tmp_path):
    scan_with(tmp_path, SHARE, "old", "192.0.2.1")
    for name, clients in {"a": [CLIENT, OTHER] * 3, "b": [OTHER] * 3}.items():
        (tmp_path / name).write_text("".join(f"{log_line(c, path=f'/{name}')}\n" for c in clients))
    files = [tmp_path / name for name in ("a", "b", "old")]
    assert scan(settings_with(tmp_path, SHARE), files, threading.Event()).offenders == 1
    assert [row["client"] for row in rows(tmp_path / "out", "offenders")] == [CLIENT]


def test_only_the_files_of_the_last_two_states_are_kept(tmp_path):
    for number in range(6):
        scan_with(tmp_path, LOGIN, f"log{number}", f"192.0.2.{number}")
    names = sorted(path.name for path in (tmp_path / "out" / "_state").iterdir())
    assert [name.partition("-")[0] for name in names] == ["4", "4", "5", "5"]


def test_many_scanned_files_share_a_clock_and_the_first_files_requests_still_count(job):
    scanning = {"is_scan": True, "topic_ids": {"topic"}}
    job.feed(*[Line(-DAY, "192.0.2.1", source="first", received=2)] * 2, **scanning)
    for number in range(100):
        job.feed(Line(2, status=200, source=f"file {number}"), **scanning)
    assert len(job.state.clocks.partitions) < 40 and ("topic", 0) in job.state.clocks.partitions
    last = Line(1 - DAY, "192.0.2.1", source="last", received=2)
    assert job.feed(last, **scanning) == [("192.0.2.1", 1 - DAY)]
