"""The inbox, with a crash at each step of either side.

The job here is the real writer and upkeep under the job's lease, without Spark. It takes a step
whenever the sender looks for its answer. tests/jobs/stream/test_inbox.py kills the real processes.
"""

import contextlib
import itertools
import json
import shutil
import threading
from collections import Counter

import pytest

from fraud_ip.enforce.decisions import overriding
from fraud_ip.errors import FraudIpError
from fraud_ip.infra.runners.threads import ThreadRunner
from fraud_ip.infra.storage import LocalStorage
from fraud_ip.jobs.scan import scan_files
from fraud_ip.pipeline import rebuild as rebuilding
from fraud_ip.pipeline.forwarding import ScanJudge
from fraud_ip.pipeline.intake import Intake
from fraud_ip.pipeline.judging import Judge
from fraud_ip.query.audit import files
from fraud_ip.tables import inbox
from fraud_ip.tables.inbox import sender as inbox_writer
from fraud_ip.tables.inbox.changes import RebuiltHours
from fraud_ip.tables.inbox.receiver import InboxReader
from fraud_ip.tables.log import lease
from fraud_ip.tables.log.writer import Writer
from fraud_ip.tables.opening import open_writer
from fraud_ip.tables.overrides import Override
from fraud_ip.tables.upkeep.compaction import Compactor
from tests.support.faulty_storage import FaultyStorage, InjectedFault
from tests.support.mmdb import write_mmdb
from tests.support.product import log_line, rows
from tests.support.scanning import LISTED, lines
from tests.support.warehouse import Inline, add_batch

LOG = lines(0, 5)
RULES = {"thresholds": {"busy": {"count": 4, "within": "1m"}}}


class Job:
    def __init__(self, site, monkeypatch):
        self.site, self.disk = site, LocalStorage(site.out)
        self.storage = FaultyStorage(self.disk)
        self.before_step = lambda: None
        self.writer = None
        take_receipt = inbox.take_receipt

        def step_first(*arguments):
            self.step()
            return take_receipt(*arguments)

        monkeypatch.setattr(inbox, "take_receipt", step_first)

    @contextlib.contextmanager
    def running(self):
        with open_writer(self.site.loaded(), "stream", threading.Event()):
            self.restart()
            yield self

    def restart(self):
        self.writer, settings = Writer(self.storage), self.site.loaded()
        self.judge = ScanJudge(Intake(settings), Judge(settings), ThreadRunner(self.storage))
        self.writer.recover()

    def step(self):
        self.before_step()
        try:
            InboxReader(self.writer, judge=self.judge).commit_next()
        except InjectedFault:
            self.storage.fail_at = None
            self.restart()

    def damage(self):
        snapshot = files.take_inventory(self.disk)
        return [*snapshot.damage, *files.check_counts(snapshot)]

    def leftovers(self):
        self.step(), self.step()
        names = (entry.name for entry in self.disk.list("_inbox"))
        return [name for name in names if name != "lease" and not name.endswith(".receipt")]


@pytest.fixture
def job(site, monkeypatch, small_blocks):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    monkeypatch.setattr("fraud_ip.tables.log.reserve.BYTES", 100)
    monkeypatch.setattr(inbox_writer, "_POLL_SECONDS", 0)
    site.rules(RULES)
    return Job(site, monkeypatch)


def pardon(site):
    wanted = Override(LISTED, "pardon", "why", "who", 1e9, None)
    assert overriding.record(site.loaded(), wanted, threading.Event())


def assert_once(site, job):
    assert (site.text(), len(site.rows("requests")), len(site.rows("offenders"))) == (LOG, 5, 1)
    assert (job.damage(), job.leftovers(), job.writer.state.scan_windows) == ([], [], None)


def test_a_crash_of_the_job_at_any_step_commits_each_change_once(site, job):
    for point in itertools.count(0, 3):
        shutil.rmtree(site.out, ignore_errors=True)
        with job.running():
            job.storage.fail_at = job.storage.points + point
            assert site.scan(LOG) == 5
            pardon(site)
            assert rebuilding.rebuild(site.loaded(), None, None, threading.Event()).requests == 5
            has_crashed, job.storage.fail_at = job.storage.fail_at is None, None
            assert_once(site, job)
            assert len(site.rows("overrides")) == 1
        if not has_crashed:
            break
    assert point > 100


def test_a_crash_of_the_scan_at_any_step_loses_and_repeats_nothing(site, job, monkeypatch):
    for point in itertools.count():
        shutil.rmtree(site.out, ignore_errors=True)
        with job.running():
            with monkeypatch.context() as crashing, contextlib.suppress(InjectedFault):
                faulty = FaultyStorage(job.disk, point)
                crashing.setattr(inbox_writer, "open_storage", lambda *_, to=faulty: to)
                site.scan(LOG)
            with monkeypatch.context() as later:  # a crashed process would be gone
                later.setattr(lease, "EXPIRY_SECONDS", 0)
                later.setattr(lease.Holder, "is_alive", lambda *_: True)
                site.scan(LOG)
            assert_once(site, job)
        if faulty.points <= point:
            break
    assert point > 50


def test_a_scan_counts_with_the_job_and_hears_of_its_offenders(site, job):
    site.scan(lines(1, 3), "before.log")
    with job.running():
        site.scan(lines(11, 12))
        assert site.rows("offenders") == []
        (site.folder / "more.log").write_text(lines(21, 22))
        assert scan_files(site.loaded(), [site.folder / "more.log"]).offenders == 1
    site.scan(lines(31, 39), "after.log")
    assert len(site.rows("offenders")) == job.writer.state.totals.offenders == 1


def test_only_the_rules_that_the_job_has_too_are_counted(site, job, caplog):
    with job.running():
        site.rules({"thresholds": {"any": {"count": 1, "within": "1m"}, **RULES["thresholds"]}})
        site.scan(LOG)
    assert [row["rule"] for row in site.rows("offenders")] == ["busy"]
    assert "its rules have no such any" in caplog.text


def test_damaged_events_are_refused_and_the_job_goes_on(site, job):
    def damage():
        for change_id in inbox.waiting(job.disk):
            for path in inbox.read(job.disk, change_id).events.files:
                job.disk.write(path, b"junk")

    with job.running():
        job.before_step = damage
        with pytest.raises(FraudIpError, match=r"its events in .* are damaged"):
            site.scan(LOG)
        job.before_step = lambda: None
        site.scan(LOG)
        assert_once(site, job)


def test_with_the_job_gone_the_scan_commits_its_own_changes(site, job, monkeypatch):
    with contextlib.ExitStack() as running:
        running.enter_context(job.running())
        monkeypatch.setattr(job, "step", running.close)
        assert site.scan(LOG) == 5
    assert (site.text(), job.damage()) == (LOG, [])
    assert lease.current_holder(job.disk).command == lease.BRIEF


def test_a_scan_that_another_has_overtaken_goes_on_from_there(site, job, monkeypatch):
    with contextlib.ExitStack() as running:
        running.enter_context(job.running())
        submit = inbox.submit

        def after_another_scan(*arguments):
            running.close()
            site.scan(LOG, "copy.log")
            submit(*arguments)

        monkeypatch.setattr(inbox, "submit", after_another_scan)
        monkeypatch.setattr(job, "step", lambda: None)
        assert site.scan(LOG) == 0
    assert (site.text(), job.damage()) == (LOG, [])


def test_a_scan_stores_nothing_twice_if_another_came_between_two_of_its_changes(
    site, job, monkeypatch
):
    take_receipt, others = inbox.take_receipt, [lines(0, 30)]

    def then_another_scan(*arguments):
        if (receipt := take_receipt(*arguments)) and others:
            running.close()
            monkeypatch.setattr(job, "step", lambda: None)
            site.scan(others.pop(), "copy.log")
        return receipt

    monkeypatch.setattr(inbox, "take_receipt", then_another_scan)
    with contextlib.ExitStack() as running:
        running.enter_context(job.running())
        site.scan(lines(0, 30))
    assert (site.text(), job.damage()) == (lines(0, 30), [])


@pytest.mark.parametrize("is_compacted", [False, True])
def test_a_rebuild_keeps_the_rows_that_come_meanwhile(site, job, monkeypatch, is_compacted):
    monkeypatch.setattr(rebuilding, "_PAUSE_SECONDS", 0)
    site.scan(LOG), site.scan(log_line(LISTED, path="/b"), "b.log")
    everyone = {network: {"country": "NZ"} for network in ("203.0.113.0/24", "192.0.2.0/24")}
    site.settings["geo.databases"] = write_mmdb(site.folder / "a.mmdb", everyone)

    def meanwhile():
        job.before_step = lambda: None
        add_batch(job.writer, count=1, tables=("iprecords", "requests"))
        compactor = Compactor(job.writer, Inline(), grace=0, delay=0)
        while is_compacted and not compactor.is_done:
            compactor.step()

    with job.running():
        job.before_step = meanwhile
        monkeypatch.setattr(rebuilding.StoredContexts, "of", lambda *_: None)
        assert rebuilding.rebuild(site.loaded(), None, None, threading.Event()).hours == 1
        assert (job.damage(), job.leftovers()) == ([], [])
    countries = Counter(row["country"] for row in rows(site.out, "requests"))
    assert countries == ({"NZ": 6} if is_compacted else {"NZ": 6, None: 1})


@pytest.mark.parametrize(
    "document",
    [
        b"{",
        b"[]",
        json.dumps({"format": inbox.FORMAT + 1}).encode(),
        json.dumps({"format": 1, "kind": "override", "client": 5}).encode(),
        json.dumps(
            {
                "format": 1,
                "kind": "rebuild",
                "files": [],
                "hours": [[["requests", "2024-03-05", "10"], ["requests/../_commits/0.json"], 1]],
            }
        ).encode(),
    ],
)
def test_what_is_no_change_is_refused_and_the_job_goes_on(site, job, document):
    with job.running():
        job.disk.write("_inbox/0-a.json", document)
        with pytest.raises(FraudIpError, match="cannot read the change"):
            inbox_writer.await_commit(site.loaded(), job.disk, "0-a", threading.Event())
        assert site.scan(LOG) == 5


def test_files_that_the_job_may_not_move_are_refused_before_any_commit_names_them(site, job):
    def deny(point, path, *_):
        if point == "before write" and path.startswith("_inbox/0-"):
            raise PermissionError(13, "Permission denied")

    with job.running():
        job.storage.hook = deny
        with pytest.raises(FraudIpError, match="run this as the job's user"):
            site.scan(LOG)
        pardon(site)
        assert (site.rows(), job.damage(), job.leftovers()) == ([], [], [])


def test_a_rebuild_waits_while_compaction_reads(site, job):
    with job.running():
        job.disk.make_folder("_inbox/0-a")
        inbox.submit(job.disk, "0-a", RebuiltHours([], []))
        InboxReader(job.writer).commit_next(may_delete=lambda: False)
        assert inbox.waiting(job.disk) == ["0-a"]
        assert job.leftovers() == []


def test_a_scan_that_finds_nothing_new_says_what_to_do(shop):
    shop.visit(LISTED)
    assert shop.run("scan", shop.folder / "access.log").startswith("0 records")
    assert "access.log was read before" in shop.said and "fraud-ip backtest" in shop.said
    shop.run("scan", shop.file(""))
    assert "empty" in shop.said and "before" not in shop.said
