"""What `query` prints for each type, and for SQL that is wrong."""

import json
import uuid

import pytest

from fraud_ip.cli.output import print_result
from fraud_ip.query.engine import open_engine
from fraud_ip.settings import load_settings
from tests.support.product import MANY_CORES, QUICK_JVM, run

pytestmark = pytest.mark.slow


def test_a_typo_is_one_short_line(tmp_path):
    error = run(
        "query", "SELECT clent FROM iprecords", "--set", f"output.path={tmp_path}", expect=2
    )
    (line,) = (line for line in error.stderr.splitlines() if "WARNING" not in line)
    assert line.startswith("error: ") and "`clent`" in line and "`client`" in line
    assert len(line) < 400


@pytest.mark.parametrize("engine", ["spark", "duckdb"])
def test_each_type_keeps_its_value_and_the_rows_their_order(tmp_path, capsys, engine):
    def printed(sql):
        print_result(opened.stream(sql), "json")
        return list(map(json.loads, capsys.readouterr().out.splitlines()))

    keys = {"output.path": str(tmp_path), "query.engine": engine}
    keys["hive.database"] = f"db_{uuid.uuid4().hex}"
    opened = open_engine(load_settings(None, QUICK_JVM | MANY_CORES | keys))
    expected = {
        "null": None,
        "1.50": 1.5,
        "X'ff'": "ff",
        "DATE '2024-03-05'": "2024-03-05",
        "TIMESTAMP '2024-03-05 10:00:00+01:00'": "2024-03-05T09:00:00",
        "INTERVAL 100 SECONDS": "0:01:40",
        "array(1, null)": [1, None],
        "map('a', array(struct(1, 'b')))": {"a": [[1, "b"]]},
    }
    columns = ", ".join(f"{sql} AS c{n}" for n, sql in enumerate(expected))
    assert [list(row.values()) for row in printed(f"SELECT {columns}")] == [[*expected.values()]]
    ordered = printed("SELECT explode(sequence(0, 29999)) AS id ORDER BY id DESC")
    assert [row["id"] for row in ordered] == list(reversed(range(30_000)))
    no_result = {"spark": "CLEAR CACHE", "duckdb": "CREATE TEMPORARY VIEW one AS SELECT 1"}
    assert printed("SELECT 1 WHERE false") == printed(no_result[engine]) == []
