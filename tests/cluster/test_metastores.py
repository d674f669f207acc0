"""The tables on HDFS, in the life of each metastore. The tests of one metastore share a JVM."""

import subprocess
import time
import uuid
from dataclasses import replace

import pytest

from fraud_ip.tables.definitions import DEFINITIONS
from tests.cluster.hadoop import upload
from tests.cluster.shell import Shell
from tests.support.product import FRAUD_IP, QUICK_JVM, flags, log_line

pytestmark = pytest.mark.slow

OLD, RECENT = "05/Mar/2001:10:00:00 +0000", "05/Mar/2024:11:00:00 +0000"
HOURS = "SELECT dt, hr, records, fraud_records FROM fraud_rate ORDER BY dt"
BOTH_HOURS = [("2001-03-05", "10", 2, 1), ("2024-03-05", "11", 2, 2)]


@pytest.fixture(
    scope="module", params=["metastore2", pytest.param("metastore4", marks=pytest.mark.release)]
)
def shell(request, hdfs):
    metastore = request.getfixturevalue(request.param)
    metastore.start()
    shell = Shell(metastore.properties)
    yield shell
    shell.close()
    metastore.kill()


@pytest.fixture
def database(shell, hdfs, tmp_path):
    """A new database with two hours, each of two files. Its rules and list are on HDFS too."""
    name = f"d{uuid.uuid4().hex[:8]}"
    upload(hdfs, f"/{name}/rules/rules.yaml", "block: {ours: {path: ours.txt}}")
    upload(hdfs, f"/{name}/rules/ours.txt", "203.0.113.0/24\n")
    shell.settings |= {
        "hive.database": name,
        "output.path": f"{hdfs.url}/{name}/it's here",
        "rules.file": f"{hdfs.url}/{name}/rules/rules.yaml",
        "lists.cache.dir": tmp_path,
    }
    for number, client in enumerate(["203.0.113.1", "192.0.2.1"]):
        log = tmp_path / f"{number}.log"
        log.write_text(f"{log_line(client, OLD)}\n{log_line('203.0.113.2', RECENT)}\n")
        shell.run("scan", log)
    return name


def location(shell):
    details = shell.query("DESCRIBE EXTENDED iprecords PARTITION (dt='2024-03-05', hr='11')")
    return next(row[1] for row in details if row[0] == "Location")


def test_a_dropped_database_is_rebuilt_from_the_directories(shell, database):
    assert shell.query(HOURS) == BOTH_HOURS
    shell.query(f"DROP DATABASE {database} CASCADE")
    assert "run `fraud-ip tables create`" in shell.run("query", HOURS, expect=1).stderr
    assert "with 6 partitions" in shell.run("tables", "repair").stdout
    assert shell.query(HOURS) == BOTH_HOURS
    assert "audit clean" in shell.run("audit").stdout


def test_a_start_adds_missing_columns_tables_and_views(shell, database, tmp_path):
    fraud = DEFINITIONS["fraudips"]
    older = replace(fraud, columns=fraud.columns[:-2])
    for statement in ("DROP VIEW fraud_hits", "DROP TABLE offenders", "DROP TABLE fraudips"):
        shell.query(statement)
    shell.query(older.create(database, f"{shell.settings['output.path']}/fraudips"))
    shell.query("MSCK REPAIR TABLE fraudips")
    (tmp_path / "empty.log").touch()
    assert "adding source_offset, batch_id" in shell.run("scan", tmp_path / "empty.log").stderr
    origins = shell.query("SELECT batch_id, source_offset FROM fraudips")
    assert sorted(origins) == [(0, 1), (0, 2), (1, 2)]
    assert shell.query("SELECT sum(hits) FROM fraud_hits") == [(3,)]
    assert shell.query("SELECT * FROM offenders") == []
    assert "fraud_ip.altering" not in dict(shell.query("SHOW TBLPROPERTIES fraudips"))


def test_a_table_at_another_location_is_an_error(shell, database, hdfs):
    elsewhere = {"output.path": f"{hdfs.url}/{database}/elsewhere"}
    for command in (("tables", "create"), ("query", HOURS)):
        error = shell.run(*command, settings=elsewhere, expect=2).stderr
        assert f"is registered at {hdfs.url}/{database}/it's here/" in error
    assert shell.query(HOURS) == BOTH_HOURS


def test_compaction_moves_partitions_and_expiry_drops_them(shell, database):
    files = "SELECT count(DISTINCT name) FROM (SELECT input_file_name() name FROM iprecords)"
    assert shell.query(files) == [(4,)]
    home, seen = location(shell), []
    keys = QUICK_JVM | shell.settings | {"compaction.grace": "4s"}
    with subprocess.Popen([*FRAUD_IP, "tables", "compact", *flags(keys)]) as compaction:
        while compaction.poll() is None:
            seen.append(location(shell))
            time.sleep(0.5)
    assert compaction.returncode == 0
    assert any("/_compacted/" in place for place in seen)
    assert location(shell) == home
    assert shell.query(files) == [(2,)]
    assert shell.query(HOURS) == BOTH_HOURS

    since_2010 = f"{int(time.time() - 1_262_304_000)}s"
    shell.run("tables", "expire", "--yes", settings={"retention.iprecords": since_2010})
    assert shell.query("SHOW PARTITIONS iprecords") == [("dt=2024-03-05/hr=11",)]
    assert len(shell.query("SHOW PARTITIONS fraudips")) == 2
    assert "audit clean" in shell.run("audit").stdout
