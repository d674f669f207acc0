"""What each release stored opens whole. Its folder here never changes; `write.py` made it."""

import json
import shutil
import threading
import uuid
from pathlib import Path

import pytest

from fraud_ip.jobs.scan import scan
from fraud_ip.jobs.status import read_status
from fraud_ip.pipeline.rebuild import Rebuilt, rebuild
from fraud_ip.query.audit import audit
from fraud_ip.settings import load_settings
from fraud_ip.tables.catalog import open_tables
from fraud_ip.tables.log.commit import Counts
from fraud_ip.tables.opening import open_writer
from fraud_ip.tables.upkeep.schedule import compact_all
from tests.releases.write import GUESSER, LOG, MESSAGES, PARDONED, RULES, SLOW_GUESSER
from tests.support.pipeline import Pipeline, identity
from tests.support.product import MANY_CORES, QUICK_JVM, log_line, rows, run

#: Oldest first.
RELEASES = [Path(__file__).with_name(name) for name in ("3b5b650", "73f3ea5", "0.3.0")]
RECORDS = sorted([*MESSAGES, *LOG.encode().splitlines()])
ONE_MORE = log_line(SLOW_GUESSER, "05/Mar/2024:10:01:30 +0000", "/login", 401)


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def settings(request, tmp_path):
    shutil.copytree(request.param, tmp_path / "out")
    (tmp_path / "rules.yaml").write_text(json.dumps(RULES))
    keys = {
        "output.path": str(tmp_path / "out"),
        "rules.file": str(tmp_path / "rules.yaml"),
        "hive.database": f"db_{uuid.uuid4().hex}",
    }
    return load_settings(None, QUICK_JVM | MANY_CORES | keys)


def records(settings):
    return sorted(identity(row)[3] for row in rows(settings.output_path, "iprecords"))


def scan_on(settings, tmp_path):
    (tmp_path / "access.log.1").write_text(f"{LOG}{ONE_MORE}\n")
    return scan(settings, [tmp_path / "access.log.1"], threading.Event())


def test_a_scan_goes_on_from_its_position_and_its_windows(settings, tmp_path):
    assert scan_on(settings, tmp_path) == Counts(records=1, offenders=1)
    assert records(settings) == sorted([*RECORDS, ONE_MORE.encode()])
    offenders = rows(settings.output_path, "offenders")
    assert sorted(row["client"] for row in offenders) == [GUESSER, SLOW_GUESSER]


def test_the_windows_of_a_scan_beside_the_job_join_the_jobs(site):
    """Of four requests in a minute, the first client has two in the job's and one in the scan's.
    The second has offended in the scan's.
    """
    shutil.unpack_archive(Path(__file__).with_name("73f3ea5-scan-windows.zip"), site.out)
    site.rules({"thresholds": {"busy": {"count": 4, "within": "1m"}}})
    clients = ["192.0.2.1", *["192.0.2.2"] * 4]
    site.scan("".join(f"{log_line(each, '05/Mar/2024:10:00:30 +0000')}\n" for each in clients))
    assert sorted(row["client"] for row in site.rows("offenders")) == clients[:2]
    assert not list(site.out.glob("_scan_state/*"))


def test_its_compaction_is_finished(settings):
    output = Path(settings.output_path)
    begun, hours = (
        len(list(output.glob(f"{top}*/dt=2024-03-05/hr=10"))) for top in ("_compacted/*/", "")
    )
    with open_writer(settings, "tables compact", threading.Event()) as writer:
        assert compact_all(writer, 0.01, threading.Event()) == begun >= 2
    assert records(settings) == RECORDS
    assert len(list(output.glob("*/dt=2024-03-05/hr=10/*"))) == hours


@pytest.mark.slow
def test_it_is_queried_and_audits_clean_before_and_after_a_scan(settings, tmp_path):
    counts = "SELECT sum(records), sum(fraud_records) FROM fraud_rate"
    assert tuple(open_tables(settings).sql(counts).first()) == (9, 2)
    assert audit(settings).damage == []
    scan_on(settings, tmp_path)
    assert audit(settings).damage == []


@pytest.mark.slow
@pytest.mark.parametrize("settings", RELEASES[:1], indirect=True)
def test_its_hours_are_said_to_lack_requests_until_they_are_rebuilt(settings, tmp_path):
    scan_on(settings, tmp_path)
    (tmp_path / "later.log").write_text(log_line(GUESSER, "05/Mar/2024:11:00:00 +0000"))
    scan(settings, [tmp_path / "later.log"], threading.Event())
    hours = read_status(settings)["hours_without_requests"]
    assert (hours[0], len(hours)) == ("2024-03-05T10", 2)
    assert any("2024-03-05T10, " in note for note in audit(settings).notes)

    assert rebuild(settings, None, None, threading.Event()) == Rebuilt(3, 10, 1)
    assert read_status(settings)["hours_without_requests"] == []
    assert audit(settings).damage == []
    counts = "SELECT count(path), count_if(is_fraud), count(list_name) FROM requests"
    assert tuple(open_tables(settings).sql(counts).first()) == (10, 2, 2)


@pytest.mark.parametrize("settings", RELEASES[1:], indirect=True)
def test_its_pardon_holds_and_can_be_undone(settings):
    def exported():
        return run("export", settings=settings.given).stdout.split()

    assert exported() == ["203.0.113.1"]
    run("undo", PARDONED, settings=settings.given)
    assert exported() == ["203.0.113.1", PARDONED]


def test_the_job_goes_on(settings, kafka, topic, tmp_path):
    pipeline = Pipeline(kafka, topic, tmp_path)
    assert read_status(pipeline.settings())["totals"]["records"] == 9
    pipeline.send(6)
    pipeline.catch_up()
    assert pipeline.state().totals == Counts(records=15, fraud=4, rejected=1, offenders=1)
    assert audit(pipeline.settings()).damage == []
