"""The tables' definitions, and files from before a table gained a column."""

import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fraud_ip.jobs.scan import scan
from fraud_ip.query.audit import audit
from fraud_ip.tables import hql, layout, parquet
from fraud_ip.tables.catalog import open_tables
from fraud_ip.tables.definitions import DEFINITIONS
from fraud_ip.tables.layout import FRAUD, RAW
from fraud_ip.tables.log.commit import Counts
from fraud_ip.tables.opening import open_writer
from fraud_ip.tables.upkeep.schedule import compact_all
from tests.support.product import log_line, rows
from tests.support.scans import Scan
from tests.support.warehouse import add_batch, compact, recovered

LINES = [log_line("203.0.113.1", path=f"/{number}") for number in range(3)]
RULES = "block: {ours: {entries: [203.0.113.0/24]}}"


def rewrite(files, change):
    for file in files:
        stored = pq.ParquetFile(file, coerce_int96_timestamp_unit="us").read()
        file.write_bytes(parquet.encode([change(stored)]).to_pybytes())


@pytest.fixture
def older(tmp_path):
    """Tables whose files were written before `record_bytes` and `user_agent` were added."""
    stored = Scan(tmp_path, LINES, RULES)
    rewrite(stored.output.glob(f"{RAW}/*/*/*"), lambda old: old.drop_columns("record_bytes"))
    rewrite(stored.output.glob(f"{FRAUD}/*/*/*"), lambda old: old.drop_columns("user_agent"))
    return stored


def scan_lines(stored, lines):
    path = stored.folder / "other.log"
    path.write_text("".join(f"{line}\n" for line in lines))
    return scan(stored.settings(), [path], threading.Event())


def test_the_hql_file_has_the_same_definitions():
    _, *in_file = hql.statements("tables.hql", database="db", location="hdfs://it's")
    assert in_file == [t.create("db", f"hdfs://it's/{name}") for name, t in DEFINITIONS.items()]
    assert tuple(DEFINITIONS) == layout.TABLES


def test_compaction_merges_older_files_with_newer_ones(older):
    scan_lines(older, [log_line("203.0.113.2")])
    with open_writer(older.settings(), "tables compact", threading.Event()) as writer:
        assert compact_all(writer, 0.01, threading.Event()) == 3
    assert [row["user_agent"] for row in rows(older.output, FRAUD)] == [None] * 3 + ["agent"]


def test_a_scan_compares_a_shorter_copy_with_older_files(older, caplog):
    assert scan_lines(older, LINES[:2]) == Counts()
    assert "shorter copy" in caplog.text


@pytest.mark.slow
def test_queries_and_the_audit_read_older_files_and_those_added_since(older):
    assert len(older.spark.table(FRAUD).collect()) == 3
    scan_lines(older, [log_line("203.0.113.2")])
    found = (
        open_tables(older.settings())
        .sql("SELECT user_agent FROM fraudips ORDER BY client")
        .collect()
    )
    assert [agent for (agent,) in found] == [None] * 3 + ["agent"]
    assert audit(older.settings()).damage == []


def test_compaction_never_drops_a_column_that_it_does_not_know(disk, caplog):
    writer = recovered(disk)
    for _ in range(2):
        add_batch(writer, tables=[RAW])
    files = sorted(disk.root.glob(f"{RAW}/*/*/*"))
    rewrite(files[:1], lambda old: old.append_column("later", pa.array(["a", "b"])))
    assert compact(writer).compacted == 0
    assert sorted(disk.root.glob(f"{RAW}/*/*/*")) == files
    assert "unknown column later" in caplog.text
