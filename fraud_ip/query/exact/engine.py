"""DuckDB for a user's own SQL."""

import contextlib
import re
from collections.abc import Iterator, Mapping

import pyarrow as pa

from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.query import dialect
from fraud_ip.query.engine import Result, Values
from fraud_ip.query.exact.statements import translate
from fraud_ip.query.exact.values import REMEDY, refusal
from fraud_ip.query.on_duckdb import Database, DuckDbEngine
from fraud_ip.tables.period import ALL_TIME, Period

#: Spark's settings that change what a query means.
_MEANING = re.compile(
    r"spark\.sql\.(session\.timeZone|caseSensitive|timestampType|groupBy|orderBy"
    r"|(ansi|parser|legacy|decimalOperations|function)\.)"
)
_ASSUMED = {"spark.sql.session.timeZone": "utc", "spark.sql.ansi.enabled": "true"}


class ExactEngine(DuckDbEngine):
    def __init__(self, database: Database, spark_options: Mapping[str, str]) -> None:
        for key, value in spark_options.items():
            if _MEANING.match(key) and _ASSUMED.get(key) != value.lower():
                raise refusal(f"a query under {key}")
        super().__init__(database)

    def stream(self, sql: str, period: Period = ALL_TIME, values: Values = None) -> Result:
        def batches() -> Iterator[pa.RecordBatch]:
            with _naming_spark():
                yield from result.batches

        with _naming_spark():
            result = super().stream(sql, period, values)
        return Result(result.columns, batches())

    def _translate(self, sql: str) -> dialect.Translated:
        return translate(sql, self._database.schema)


@contextlib.contextmanager
def _naming_spark() -> Iterator[None]:
    try:
        yield
    except FraudIpError as error:
        if REMEDY in str(error):
            raise
        cause = re.sub("^(the query failed: )?(Invalid Input Error: )?", "", str(error))
        if re.search(r"(?i)must appear in the GROUP BY", cause):  # it quotes our alias
            cause = "a column is neither in GROUP BY nor in an aggregate"
        raise UsageError(f"DuckDB cannot answer the query: {cause}; {REMEDY}") from error
