"""Both engines give the same rows."""

import re
import subprocess
import sys
from datetime import datetime, timedelta, timezone

import pytest

from fraud_ip.errors import UsageError
from fraud_ip.jobs.scan import scan_files
from fraud_ip.query.engine import open_engine
from fraud_ip.query.rows import rows
from fraud_ip.reports.page import write_report
from fraud_ip.tables import hql
from tests.support.product import ROOT, flags, log_line
from tests.support.scans import ENGINES, Scan, line_at
from tests.support.shop import ATTACKER, LISTED, RULES

START = datetime(2024, 3, 5, 23, 59, tzinfo=timezone.utc)
CLIENTS = (ATTACKER, LISTED, "2001:db8::1", "::1", "1::", "1:2:3:4:5:6:7:8", "a.bad.example")
LINES = [
    *(
        line_at(START + timedelta(seconds=7 * n), client, path=f"/é'\\{n % 3}?q", status=401)
        for n in range(20)
        for client in CLIENTS[: 1 + n % 7]
    ),
    log_line(LISTED, "no time"),
    "<<< no client >>>",
]
QUERIES = [
    *map(hql.named_query, hql.named_queries()),
    *(f"SELECT * FROM {t} ORDER BY source_offset" for t in ("iprecords", "fraudips", "requests")),
    "SELECT * FROM Offenders ORDER BY client, event_time",
    "SELECT * FROM overrides",
    "SELECT dt, hr, sum(bytes_sent) AS sent, count_if(is_fraud) AS n FROM requests GROUP BY 1, 2 ORDER BY 1",
    """SELECT client, path FROM requests WHERE dt = "2024-03-06" AND path LIKE '%\\'%' ORDER BY 1, 2""",
    "SELECT event_time FROM iprecords ORDER BY event_time LIMIT 3",
    "SELECT count(*) AS n FROM requests WHERE event_time >= TIMESTAMP '2024-03-06 00:00:00'",
]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    rules = RULES.replace(LISTED, f"{LISTED}, '::/1', bad.example")
    return Scan(tmp_path_factory.mktemp("query"), LINES, rules)


def answer(engine, sql):
    result = engine.stream(sql)
    return [list(result.columns), *([(type(v), v) for v in row] for row in rows(result.batches))]


@pytest.mark.slow
def test_queries_and_the_report_agree(stored, tmp_path):
    duckdb, spark = stored.engine("duckdb"), stored.engine("spark")
    for sql in QUERIES:
        assert answer(duckdb, sql) == answer(spark, sql), sql
        assert len(answer(duckdb, sql)) > 1 or "overrides" in sql or "incidents" in sql
    one, other = (
        write_report(stored.settings({"query.engine": name}), tmp_path / name)
        for name in ("duckdb", "spark")
    )
    assert one == other
    assert {row.name for row in one.rankings["network"].top} >= {"::/64", "1::/64", "1:2:3:4::/64"}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("sql", "named"),
    [
        ("SELECT clent FROM iprecords", "clent"),
        ("SELECT * FROM nowhere", "nowhere"),
        ("SELECT (", ""),
    ],
)
def test_bad_sql_is_bad_usage_in_one_line(stored, engine, sql, named):
    with pytest.raises(UsageError, match=named or None) as raised:
        answer(stored.engine(engine), sql)
    assert "\n" not in str(raised.value)


def test_duckdb_takes_any_folder_name_and_the_databases_name(tmp_path):
    (folder := tmp_path / "it's [a]*?" / "dt=x").mkdir(parents=True)
    own = Scan(folder, LINES[:1])
    sql = f"SELECT dt, hr FROM {own.options['hive.database']}.fraud_rate"
    assert own.engine().table(sql).to_pylist() == [{"dt": "2024-03-05", "hr": "23"}]
    assert {"offenders", "fraud_hits"} < set(own.engine().table("SHOW TABLES")[0].to_pylist())


def test_duckdb_answers_with_no_room_for_temporary_files(stored, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "unusable"))
    assert stored.engine().table("SELECT count(*) FROM iprecords")[0].to_pylist() == [len(LINES)]


def test_duckdb_is_refused_for_tables_on_hdfs(stored):
    with pytest.raises(UsageError, match="on a local disk or in S3"):
        open_engine(
            stored.settings({"output.path": "hdfs://127.0.0.1:1/a", "query.engine": "duckdb"})
        )


@pytest.mark.parametrize(
    "args",
    [
        ["query", "suspects"],
        ["query", "--engine", "duckdb", "SELECT count(*) FROM requests"],
        ["hunt", ATTACKER, "--records"],
        ["report", "--out", "report.html"],
        ["export"],
        ["explain", ATTACKER],
        ["lists", "stats"],
    ],
    ids=" ".join,
)
def test_on_local_tables_no_spark_is_even_imported(stored, tmp_path, args):
    command = [sys.executable, "-X", "importtime", "-m", "fraud_ip", *args, *flags(stored.options)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=True)
    assert "duckdb" in done.stderr and "pyspark" not in done.stderr


def test_the_documented_ways_to_read_the_tables_work(tmp_path, monkeypatch, capsys):
    own = Scan(tmp_path, options={"output.path": str(tmp_path / "fraud-ip-data")})
    (tmp_path / "access.log").write_text("\n".join(LINES) + "\n")
    scan_files(own.settings(), [tmp_path / "access.log"])
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/tables.md").read_text())
    assert len(examples) == 2
    for example in examples:
        exec(example, {})
        assert ATTACKER in capsys.readouterr().out
