"""A user's SQL on DuckDB gives the names, types and values that Spark does, or is refused."""

import re

import pytest

from fraud_ip.cli.query.query import command
from fraud_ip.errors import UsageError
from fraud_ip.query.engine import FILTERED, open_engine
from fraud_ip.query.exact.aggregates import AGGREGATES
from fraud_ip.query.exact.functions import FUNCTIONS
from fraud_ip.query.exact.names import column_name
from fraud_ip.query.exact.syntax import parse
from fraud_ip.query.rows import rows
from tests.query import exact_cases, test_contract
from tests.query.exact_cases import AWKWARD, cases

stored = test_contract.stored
#: Each group of expressions, with the query that they go into.
GROUPS = {
    exact_cases.EXPRESSIONS: f"SELECT {{}} FROM {AWKWARD} ORDER BY id",
    exact_cases.WINDOWS: f"SELECT {{}} FROM {AWKWARD} ORDER BY id",
    exact_cases.AGGREGATES: f"SELECT {{}} FROM {AWKWARD} GROUP BY yes ORDER BY yes",
}


@pytest.fixture(scope="module")
def duckdb(stored):
    return open_engine(stored.settings({"query.engine": "duckdb"}), for_own_sql=True)


def answer(engine, sql):
    """Each column's name and values. A double's last digits depend on the order of the rows."""
    result = engine.stream(sql)
    shown = [
        [f"{v:.14g}f" if type(v) is float else repr(v) for v in row] for row in rows(result.batches)
    ]
    return list(zip(result.columns, zip(*shown, strict=True), strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("group", GROUPS, ids=["rows", "windows", "groups"])
def test_expressions_agree(stored, duckdb, group):
    listed = cases(group)
    named = (each if column_name(parse(each)) else f"{each} AS c" for each in listed)
    sql = GROUPS[group].format(", ".join(named))
    pairs = zip(listed, answer(duckdb, sql), answer(stored.engine("spark"), sql), strict=True)
    differences = [f"{each}: {ours} {sparks}" for each, ours, sparks in pairs if ours != sparks]
    assert not differences, "\n".join(differences)


@pytest.mark.slow
def test_queries_agree(stored, duckdb):
    spark = stored.engine("spark")
    spark.stream(f"DROP VIEW IF EXISTS {FILTERED}")  # which a hunt in this process leaves
    for sql in exact_cases.QUERIES:
        assert answer(duckdb, sql) == answer(spark, sql), sql


def test_the_named_queries_are_taken_as_ones_own_too(stored, duckdb):
    for sql in test_contract.QUERIES:
        assert test_contract.answer(duckdb, sql) == test_contract.answer(stored.engine(), sql)


def test_no_function_is_allowed_without_a_case():
    assert {*FUNCTIONS, *AGGREGATES} <= set(re.findall(r"(\w+)\(", "".join(GROUPS)))


@pytest.mark.parametrize(
    "sql",
    [
        *(f"SELECT {each} AS x FROM awkward" for each in cases(exact_cases.REFUSED)),
        *exact_cases.REFUSED_QUERIES,
    ],
)
def test_what_may_differ_is_refused(duckdb, sql):
    with pytest.raises(UsageError, match=r"use --engine spark$") as raised:
        answer(duckdb, sql.replace("awkward", AWKWARD))
    assert "\n" not in str(raised.value)


def test_the_command_gives_sparks_answer(stored, capsys):
    sql = r"""SELECT 'a_b' LIKE 'a\_b' AS a, CAST(1.9 AS INT) AS b, count(*),
      unix_timestamp(TIMESTAMP '1970-01-01 00:00:01.9') AS c"""
    stored.call(command, sql, "--engine", "duckdb", "--format", "csv")
    assert capsys.readouterr().out == "a,b,count(1),c\ntrue,1,1,1\n"
    with pytest.raises(UsageError, match=r"spark\.sql\.session\.timeZone"):
        stored.call(
            command, sql, "--engine", "duckdb", options={"spark.sql.session.timeZone": "CET"}
        )
