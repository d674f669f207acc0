"""The audit passes sound tables, and names each kind of damage."""

import shutil
import threading
from dataclasses import replace

import pyarrow as pa
import pytest

from fraud_ip.base.values import moment
from fraud_ip.cli.query.audit import command
from fraud_ip.errors import FraudIpError
from fraud_ip.infra.storage import LocalStorage
from fraud_ip.jobs.scan import scan
from fraud_ip.query.audit import audit
from fraud_ip.settings import load_settings
from fraud_ip.sources.kafka.positions import CUT_OFF
from fraud_ip.tables import opening, parquet
from fraud_ip.tables.log.commit import Gap
from fraud_ip.tables.period import ALL_TIME, Period
from tests.support.faulty_storage import FaultyStorage
from tests.support.pipeline import BAD, GOOD, Pipeline
from tests.support.product import QUICK_JVM, flags, log_line
from tests.support.warehouse import recovered

on_both_engines = pytest.mark.parametrize(
    "scanned", ["duckdb", pytest.param("spark", marks=pytest.mark.slow)], indirect=True
)


class Scanned:
    """Lines 1 to 4 in hour 10 and 5 to 8 in hour 11. The odd ones are fraud."""

    def __init__(self, folder, engine):
        self.folder, self.output = folder, folder / "it's 100% [out]"
        self.keys = QUICK_JVM | {"output.path": str(self.output), "query.engine": engine}
        lines = [
            log_line(f"{BAD if n % 2 else GOOD}{n}", f"05/Mar/2024:{10 + (n > 4)}:00:00 +0000")
            for n in range(1, 9)
        ]
        (folder / "access.log").write_text("\n".join(lines))

    def scan(self, blocked=f"{BAD}0/24"):
        (self.folder / "list").write_text(f"{blocked}\n")
        settings = load_settings(None, self.keys, [str(self.folder / "list")])
        scan(settings, [self.folder / "access.log"], threading.Event())

    def file(self, table, hour):
        (file,) = self.output.glob(f"{table}/*/hr={hour}/*")
        return file

    def audit(self, period=ALL_TIME):
        return audit(load_settings(None, self.keys), period)


@pytest.fixture
def scanned(tmp_path, request):
    return Scanned(tmp_path, getattr(request, "param", "auto"))


def period(since, until):
    return Period(since and moment(since), until and moment(until))


def rewrite(file, table, **columns):
    rows = parquet.decode(file.read_bytes(), parquet.schema(table))
    arrays = dict(zip(rows.column_names, rows.columns, strict=True))
    arrays |= {name: pa.array(values) for name, values in columns.items()}
    file.write_bytes(parquet.encode([parquet.rows_of(table, arrays)]).to_pybytes())


def test_tables_without_any_fraud_are_clean(scanned, capsys):
    scanned.scan(blocked="192.0.2.1")
    command.main(flags(scanned.keys), standalone_mode=False)
    assert capsys.readouterr().out.endswith("audit clean\n")


def test_a_commit_that_a_crash_left_unpublished_is_no_damage(scanned, monkeypatch):
    def fail(point, *_):
        if point == "after move":
            raise OSError("crashed")

    faulty = FaultyStorage(LocalStorage(scanned.output), hook=fail)
    monkeypatch.setattr(opening, "open_storage", lambda *_: faulty)
    with pytest.raises(OSError, match="crashed"):
        scanned.scan()
    result = scanned.audit()
    assert (
        result.damage == [] and "commit 0 waits for the next writer to publish it" in result.notes
    )


@on_both_engines
def test_missing_damaged_and_stray_files_are_named(scanned, capsys):
    scanned.scan()
    missing, damaged = scanned.file("iprecords", 10), scanned.file("fraudips", 11)
    missing.unlink()
    damaged.write_bytes(damaged.read_bytes()[:-20])
    stray = scanned.file("fraudips", 10).with_name("notes.txt")
    stray.write_text("not Parquet")
    with pytest.raises(FraudIpError, match="the audit found damage"):
        command.main(flags(scanned.keys), standalone_mode=False)
    lines = capsys.readouterr().out.splitlines()
    assert {line.removeprefix("DAMAGE ") for line in lines if line.startswith("DAMAGE")} == {
        f"missing file: {missing.relative_to(scanned.output)} of commit 0",
        f"damaged file: {damaged.relative_to(scanned.output)} gives 0 rows, not 2",
        f"stray file: no commit wrote {stray.relative_to(scanned.output)}",
        "missing rows: iprecords/dt=2024-03-05 has files for 4 rows, but 8 were committed",
        "gap in iprecords: access.log, lines 1 to 4",
        "flagged rows missing from fraudips: 2 of access.log, lines 5 to 7",
        "fraudips rows not flagged in iprecords: 2 of access.log, lines 1 to 3",
        "requests rows that are not in iprecords: 4 of access.log, lines 1 to 4",
    }


def test_lost_and_repeated_requests_are_named(scanned):
    scanned.scan()
    rewrite(scanned.file("requests", 11), "requests", source_offset=[5, 5, 7, 8])
    assert set(scanned.audit().damage) == {
        "duplicate rows in requests: 1 of access.log, lines 5 to 5",
        "rows missing from requests: 1 of access.log, lines 6 to 6",
    }


@on_both_engines
def test_duplicates_and_rows_from_nowhere_are_named(scanned):
    scanned.scan()
    fraud = scanned.file("fraudips", 10)
    shutil.copy(fraud, fraud.with_name("0-0123456789ab-2.parquet"))
    rewrite(scanned.file("iprecords", 11), "iprecords", source_offset=[5, 2, 7, 99])
    assert set(scanned.audit().damage) == {
        "extra rows: fraudips/dt=2024-03-05 has files for 6 rows, but 4 were committed",
        "duplicate rows in fraudips: 2 of access.log, lines 1 to 3",
        "duplicate rows in iprecords: 1 of access.log, lines 2 to 2",
        "rows that no commit covers: 1 of access.log, lines 99 to 99",
        "gap in iprecords: access.log, lines 6 to 6",
        "gap in iprecords: access.log, lines 8 to 8",
        "rows missing from requests: 1 of access.log, lines 99 to 99",
        "requests rows that are not in iprecords: 2 of access.log, lines 6 to 8",
    }


@pytest.mark.parametrize(
    ("change", "lines"),
    [
        ({"source_offset": [7, 5]}, "2 of access.log, lines 5 to 7"),
        ({"event_time": [None, None]}, "2 of access.log, lines 5 to 7"),
        ({"batch_id": [0, 1]}, "1 of access.log, lines 7 to 7"),
    ],
)
def test_a_fraud_row_that_differs_from_its_raw_row_is_named(scanned, change, lines):
    scanned.scan()
    rewrite(scanned.file("fraudips", 11), "fraudips", **change)
    assert scanned.audit().damage == [
        f"flagged rows missing from fraudips: {lines}",
        f"fraudips rows not flagged in iprecords: {lines}",
    ]


def test_damaged_pages_and_rows_without_a_source_are_named(scanned):
    scanned.scan()
    damaged = scanned.file("iprecords", 10)
    damaged.write_bytes(b"PAR1" + b"\xff" * 100 + damaged.read_bytes()[104:])
    rewrite(scanned.file("iprecords", 11), "iprecords", source_id=[None] * 4)
    assert set(scanned.audit().damage) >= {
        f"damaged file: {damaged.relative_to(scanned.output)} gives 0 rows, not 4",
        "rows that no commit covers: 4 of None partition 0, offsets 5 to 8",
        "gap in iprecords: access.log, lines 1 to 8",
    }


def test_offsets_that_kafka_gave_twice_after_a_cut_are_no_duplicates(scanned):
    scanned.scan()
    rewrite(scanned.file("requests", 10), "requests", source_offset=[1, 1, 3, 3])
    writer = recovered(LocalStorage(scanned.output))
    gap = Gap("topic", *writer.state.files, 0, 1, 3, CUT_OFF)
    writer.commit("start", replace(writer.state, gaps=[gap]))
    assert "duplicate rows in requests: 1 of access.log, lines 3 to 3" in scanned.audit().damage


def test_a_period_has_the_damage_of_its_own_hours_only(scanned, capsys):
    with (scanned.folder / "access.log").open("a") as log:
        for when in ("04/Mar/2024:23", "05/Mar/2024:10", "06/Mar/2024:00"):
            log.write("\n" + log_line(f"{BAD}1", f"{when}:00:00 +0000"))
    scanned.scan()
    scanned.file("iprecords", 23).unlink()
    rewrite(scanned.file("requests", 11), "requests", source_offset=[5, 5, 7, 8])
    command.main(["--since", "2024-03-06", *flags(scanned.keys)], standalone_mode=False)
    assert "period: 1 rows in iprecords, 1 rows in fraudips," in capsys.readouterr().out
    assert scanned.audit(period("2024-03-05T10:30", "2024-03-05T11:00")).damage == []
    assert scanned.audit(period("2024-03-05T11:59", None)).damage == [
        "duplicate rows in requests: 1 of access.log, lines 5 to 5",
        "rows missing from requests: 1 of access.log, lines 6 to 6",
    ]
    assert [
        line.partition(":")[0] for line in scanned.audit(period(None, "2024-03-05")).damage
    ] == [
        "missing file",
        "missing rows",
        "fraudips rows not flagged in iprecords",
        "requests rows that are not in iprecords",
    ]


def test_a_record_that_differs_from_kafkas_is_named(kafka, topic, tmp_path):
    pipeline = Pipeline(kafka, topic, tmp_path, partitions=1)
    lines = pipeline.lines(3)
    later = pipeline.lines(1, when="06/Mar/2024:10:00:00 +0000")
    pipeline.send([*lines, *later, *pipeline.lines(1, when="04/Mar/2024:10:00:00 +0000")])
    pipeline.send([None, b"", b"\xff"])
    pipeline.catch_up()
    (file,) = pipeline.output.glob("iprecords/dt=2024-03-05/*/*")
    rewrite(file, "iprecords", record=[lines[0].decode(), "other", lines[2].decode()])
    assert audit(pipeline.settings()).damage == [
        f"gap: Kafka records missing or altered in iprecords: 1 of {topic} partition 0, offsets 1 to 1"
    ]
    recent = audit(pipeline.settings(), period("2024-03-06", None))  # with a late record among them
    assert not recent.damage and "compared with 5 offsets that Kafka still has" in recent.notes


def test_a_folder_without_a_commit_log_is_not_clean(scanned):
    with pytest.raises(FraudIpError, match="has no commit log"):
        scanned.audit()
