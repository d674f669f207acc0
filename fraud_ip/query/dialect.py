"""Our own Spark SQL as DuckDB's, with the tables and views that it needs. Users' is `exact`."""

import functools
import logging
from typing import NamedTuple

import sqlglot
from sqlglot import exp

from fraud_ip.errors import UsageError
from fraud_ip.tables import hql, layout

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # DuckDB names what it cannot run

#: Functions of Spark's that sqlglot passes on as they are, and that DuckDB lacks.
MACROS = """
CREATE MACRO timestamp_micros(n) AS make_timestamp(n::BIGINT);
CREATE MACRO array_repeat(item, n) AS repeat([item], n);
CREATE MACRO substring_index(text, mark, n) AS array_to_string(
  CASE WHEN n < 0 THEN string_split(text, mark)[n:] ELSE string_split(text, mark)[:n] END, mark
);
"""


class Translated(NamedTuple):
    sql: str
    tables: list[str]
    views: dict[str, str]
    markers: set[str]
    #: The names of its columns, if the SQL gives them others.
    columns: list[str] | None = None


def translate(sql: str) -> Translated:
    try:
        statements = [each for each in sqlglot.parse(sql, read="spark") if each]
        if len(statements) != 1:
            raise UsageError("give one SQL statement")
        text = statements[0].sql("duckdb")
    except (sqlglot.errors.SqlglotError, RecursionError) as error:
        raise UsageError(unreadable(error)) from None
    names = _names(statements[0])
    if not isinstance(statements[0], exp.Query):  # such as SHOW TABLES
        names = {*layout.TABLES, *views()}
    translated = {name: translate(view) for name, view in views().items() if name in names}
    names = names.union(*(view.tables for view in translated.values()))
    tables = [table for table in layout.TABLES if table in names]
    markers = {marker.name for marker in statements[0].find_all(exp.Placeholder)}
    return Translated(text, tables, {name: view.sql for name, view in translated.items()}, markers)


def unreadable(error: Exception) -> str:
    cause = str(error).partition("\n")[0][:200]
    return f"cannot read the query as Spark SQL: {cause}"


def _names(statement: exp.Expr) -> set[str]:
    return {table.name.lower() for table in statement.find_all(exp.Table)}


@functools.cache
def views() -> dict[str, str]:
    """Each view's query, with its tables under their bare names."""
    statements = (each.replace("`db`.", "") for each in hql.statements("views.hql", database="db"))
    return {each.split("`")[1]: each.partition("\nAS ")[2] for each in statements}
