"""Spark reads a local folder through viewfs, and must do just what the local scan does with it.

tests/cluster/test_decisions_on_hdfs.py has real HDFS.
"""

import gzip
import logging
import lzma
import threading
import uuid
from collections import Counter
from dataclasses import replace

import pytest

from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.infra.runners import byte_ranges
from fraud_ip.infra.storage import LocalStorage
from fraud_ip.jobs import scan as scanner
from fraud_ip.sources.files.inputs import find_inputs
from fraud_ip.sources.files.remote import reading
from fraud_ip.sources.files.remote import source as remote_scanner
from fraud_ip.tables.log.commit_log import CommitLog
from tests.jobs.scan.test_requests import ORDERS, w3c
from tests.sources.files.test_copies import expire_before, hourly
from tests.sources.files.test_holes import as_released, numbered, text
from tests.support.erasing import erase
from tests.support.product import MANY_CORES, QUICK_JVM, log_line
from tests.support.scanning import LISTED, Site, lines
from tests.support.traffic import Traffic, event

pytestmark = pytest.mark.slow
_OF_THE_RUN = ("batch_id", "received_at", "dt", "hr")


class Twins:
    """Two output paths for one folder of logs. Spark fills the second."""

    def __init__(self, folder, caplog):
        self.logs, self._caplog, name = folder / "logs", caplog, uuid.uuid4().hex
        self.url, self.local, self.spark = f"viewfs://{name}/logs", Site(folder), Site(folder)
        self.logs.mkdir()
        self.spark.out = folder / "by spark"
        link = {f"spark.hadoop.fs.viewfs.mounttable.{name}.link./logs": self.logs.as_uri()}
        self.spark.settings = QUICK_JVM | MANY_CORES | link

    def write(self, files):
        for name, data in files.items():
            (self.logs / name).parent.mkdir(exist_ok=True)
            (self.logs / name).write_bytes(data.encode() if isinstance(data, str) else data)

    def scan(self, files):
        """What both did with just these files: the count or the error, and the warnings."""
        for old in filter(lambda path: path.is_file(), list(self.logs.rglob("*"))):
            old.unlink()
        self.write(files)
        outcome = self._outcome(self.local, str(self.logs))
        assert self._outcome(self.spark, self.url) == outcome
        ours, theirs = stored(self.spark), stored(self.local)
        assert [*(ours - theirs)][:3] == [*(theirs - ours)][:3] == []
        return outcome

    def _outcome(self, site, name):
        self._caplog.clear()
        try:
            result = str(scanner.scan_files(site.loaded(), [name]).records)
        except FraudIpError as error:
            result = str(error)
        records = (r for r in self._caplog.records if r.name.startswith("fraud_ip.sources.files"))
        warnings = [r.getMessage() for r in records if r.levelno == logging.WARNING]
        return [each.replace(f"{name}/", "") for each in (result, *warnings)]


def stored(site):
    """Every row and position. Only a local scan notes the last lines, to know a trimmed log."""
    rows = Counter(
        (table, *(value for name, value in row.items() if name not in _OF_THE_RUN))
        for table in ("iprecords", "requests", "fraudips", "offenders", "events")
        for row in site.rows(table)
    )
    files = CommitLog(LocalStorage(site.out)).newest_state().files
    return rows + Counter((key, replace(at, last_lines="")) for key, at in files.items())


def guesses(start, end):
    return "".join(
        f"{log_line('192.0.2.8', f'05/Mar/2024:10:00:{second:02} +0000', status=401)}\n"
        for second in range(start, end)
    )


@pytest.fixture
def twins(tmp_path, caplog, monkeypatch):
    # Rounds depend on the slots, and an earlier test may have started this process's Spark.
    monkeypatch.setattr("fraud_ip.infra.runners.spark.task_slots", lambda context: 4)
    monkeypatch.setattr(reading, "PIECE_BYTES", 40_000)
    monkeypatch.setattr(byte_ranges, "CHUNK_BYTES", 15_001)
    return Twins(tmp_path, caplog)


def test_new_grown_and_rotated_files_of_every_form_give_the_same_rows(twins, monkeypatch):
    rule = {"count": 10, "within": "1m", "status": 401}
    twins.local.rules({"block": {"ours": {"entries": [LISTED]}}, "thresholds": {"busy": rule}})
    twins.spark.settings["thresholds.driver.rows"] = "1"
    iis, holed = "\ufeff" + w3c(ORDERS[0], 0, 500) + w3c(ORDERS[1], 500, 2500), bytes(50_000)
    holed += lines(10_000, 10_600).encode() + bytes(600) + lines(10_600, 11_000).encode() + b"\0"
    first = {
        "a.log": lines(0, 1500)[:-10],
        "a0.log.1": lines(50_000, 50_003)[:-4],
        "b/iis.log": iis,
        "b/not packed.gz": holed,
        "c.log": gzip.compress((lines(20_000, 20_094) + guesses(0, 6)).encode()),
        "d [wide]": lines(30_000, 30_500).encode("utf-16"),
        "e copy of c": lines(20_000, 20_094) + guesses(0, 6),
        "f c grown": lines(20_000, 20_094) + guesses(0, 16),
        "g": hourly(0, 7),
        "h empty": "",
        "_SUCCESS": "not a log",
        "i.log._COPYING_": "nor yet",
    }
    count, left, cut = twins.scan(first)
    assert count == str(1499 + 3 + 2504 + 1000 + 110 + 500 + 7)
    assert left.startswith("left the last line of a.log") and "a0.log.1 may be cut short" in cut
    assert [(row["hits"], row["event_time"].second) for row in twins.spark.rows("offenders")] == [
        (10, 9)
    ]
    assert CommitLog(LocalStorage(twins.spark.out)).numbers() == [0]

    monkeypatch.setattr(remote_scanner, "_PIECES_A_SLOT", 0)
    later = {
        "a.log": lines(40_000, 40_001),
        "a.log.1": lines(0, 3500),
        "a0.log.1": lines(50_000, 50_004),
        "b/iis.log.xz": lzma.compress((iis + w3c(ORDERS[1], 2500, 2510, False)).encode()),
        "g": hourly(0, 7),
    }
    assert twins.scan(later) == [str(1 + 2001 + 2 + 10)]
    assert CommitLog(LocalStorage(twins.spark.out)).numbers() == [0, 1, 2, 3]
    assert twins.spark.scan_files(*find_inputs(twins.local.loaded(), [twins.logs])) == 0


def test_shorter_copies_and_files_that_only_start_alike_are_told_apart_in_the_same_way(twins):
    for site in (twins.local, twins.spark):
        site.scan(hourly(0, 3)[:-10], "access.log.1")
        site.scan(hourly(0, 20))
        site.scan(lines(300, 340), "erased.log"), erase(site.loaded(), LISTED)
        expire_before(site, 1_709_604_000)  # the hours up to 02:00
    other = log_line("192.0.2.1", "06/Mar/2024:10:00:00 +0000")
    files = {"a": lines(0, 200), "b": lines(0, 150) + other, "c": hourly(0, 12)[:-20]}
    count, alike, copy, erased = twins.scan(files | {"d": lines(300, 325)})
    assert erased == "skipped d: it is a shorter copy of erased.log, which was scanned"
    assert (count, alike) == ("351", "b starts like a but then differs, so all of it is new")
    assert "c: it is a shorter copy of access.log, which was scanned; 2 of its lines" in copy


def test_a_released_position_is_continued_and_what_precedes_damage_is_stored(twins):
    for site in (twins.local, twins.spark):
        as_released(site, "hole 5000, 3 lines")
    files = {
        "a": bytes(5000) + text(numbered(0, 450)),
        "b": gzip.compress(lines(0, 3000).encode())[:-2000],
        "c": lines(5000, 5001),
    }
    assert twins.scan(files)[0].startswith("b is truncated")
    assert 1000 < len(twins.spark.rows()) < 3000
    assert "c" in {row["source"] for row in twins.spark.rows()}


def test_patterns_are_expanded_and_bad_input_is_named_before_anything_is_stored(twins):
    twins.write({"x/a.log": lines(0, 1), "y/a.log": lines(1, 3), "y/b.zip": b"PK\3\4", "[y]": "z"})
    settings = twins.spark.loaded()

    def found(name):
        return [f.url.removeprefix(twins.url) for f in find_inputs(settings, [twins.url + name])]

    assert (found("/*/*.log"), found("/[y]")) == (["/x/a.log", "/y/a.log"], ["/[y]"])
    with pytest.raises(UsageError, match=r"logs/\*\.gz: No such file"):
        found("/*.gz")
    with pytest.raises(UsageError, match=r"y/b\.zip is a zip archive"):
        scanner.scan_files(settings, [twins.url])
    assert not twins.spark.rows()


def test_a_file_that_is_replaced_after_its_survey_stores_nothing(twins, monkeypatch):
    def then_rotate(*arguments, survey_files=remote_scanner.survey_files):
        found = survey_files(*arguments)
        twins.write({"a.log": lines(20, 30)})
        return found

    twins.write({"a.log": lines(10, 20)})
    monkeypatch.setattr(remote_scanner, "survey_files", then_rotate)
    settings = twins.spark.loaded()
    with pytest.raises(FraudIpError, match=r"a\.log was moved or replaced during the scan"):
        scanner.scan(settings, find_inputs(settings, [twins.url]), threading.Event())
    assert not twins.spark.rows()


def test_a_file_of_events_gives_the_same_rows_as_it_grows_and_is_packed(twins):
    at = Traffic().at
    events = [f"{event(at(n), '192.0.2.8', password='hunter2')}\n" for n in range(1200)]
    assert twins.scan({"events": "".join(events[:800]), "access.log": lines(0, 5)}) == ["805"]
    assert twins.scan({"events.gz": gzip.compress("".join(events).encode())}) == ["400"]
    assert len(twins.spark.rows("events")) == 1200
    assert "hunter2" not in str(twins.spark.rows())
