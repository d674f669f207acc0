"""Queries on Spark, through the metastore or a throwaway catalog."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from fraud_ip.infra.jvm import results
from fraud_ip.query.engine import FILTERED, BatchFilter, Engine, Result, Values
from fraud_ip.tables.definitions import DEFINITIONS
from fraud_ip.tables.period import ALL_TIME, Period


class SparkEngine(Engine):
    has_catalog = True

    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark

    def source(self, table: str, period: Period = ALL_TIME) -> str:
        """A metastore gains new columns when a writer next starts. Until then they are null."""
        with results.query_errors():
            present = self._spark.table(table).columns
        missing = (column for column in DEFINITIONS[table].columns if column.name not in present)
        nulls = [f"CAST(NULL AS {kind}) AS `{name}`" for name, kind, _ in missing]
        return period.rows(table, nulls, prune=True)

    def stream(self, sql: str, period: Period = ALL_TIME, values: Values = None) -> Result:
        def batches() -> Iterator[pa.RecordBatch]:
            with results.query_errors():
                yield from results.batches(frame)

        with results.query_errors():
            frame = self._frame(sql, period, values)
        return Result(frame.columns, batches())

    def table(self, sql: str, period: Period = ALL_TIME, values: Values = None) -> pa.Table:
        with results.query_errors():
            return results.to_arrow(self._frame(sql, period, values))

    def filtered(self, sql: str, period: Period, keep: BatchFilter, added: Sequence[str]) -> str:
        def kept(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            return filter(len, map(shipped.value, batches))

        with results.query_errors():
            shipped, rows = self._spark.sparkContext.broadcast(keep), self._frame(sql, period)
            types = [*rows.dtypes, *((name, "string") for name in added)]
            filtered = rows.mapInArrow(kept, ", ".join(f"`{name}` {kind}" for name, kind in types))
            # Shuffled, or else a sort would scan the table once more, for a sample.
            filtered.repartition(rows.columns[0]).createOrReplaceTempView(FILTERED)
        return FILTERED

    def _frame(self, sql: str, period: Period, values: Values = None) -> DataFrame:
        return self._spark.sql(sql, dict(values) if values else None)
