"""Queries on Spark, through the metastore or a throwaway catalog."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from fraud_ip.jvm import results
from fraud_ip.query.engine import SIFTED, Engine, Result, Sieve
from fraud_ip.query.period import ALL_TIME, Period
from fraud_ip.settings import Settings
from fraud_ip.warehouse.catalog import open_tables
from fraud_ip.warehouse.tables import DEFINITIONS


class SparkEngine(Engine):
    def __init__(self, settings: Settings) -> None:
        self._spark = open_tables(settings)

    def source(self, table: str, period: Period = ALL_TIME) -> str:
        """A metastore gains new columns when a writer next starts. Until then they are null."""
        with results.query_errors():
            present = self._spark.table(table).columns
        missing = (column for column in DEFINITIONS[table].columns if column.name not in present)
        return period.rows(
            table, [f"CAST(NULL AS {kind}) AS `{name}`" for name, kind, _ in missing]
        )

    def stream(self, sql: str, period: Period = ALL_TIME) -> Result:
        def batches() -> Iterator[pa.RecordBatch]:
            with results.query_errors():
                yield from results.batches(frame)

        with results.query_errors():
            frame = self._spark.sql(sql)
        return Result(frame.columns, batches())

    def table(self, sql: str, period: Period = ALL_TIME) -> pa.Table:
        with results.query_errors():
            return results.to_arrow(self._spark.sql(sql))

    def sift(self, sql: str, period: Period, sieve: Sieve, added: Sequence[str]) -> str:
        def kept(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            return filter(len, map(shipped.value, batches))

        with results.query_errors():
            shipped, rows = self._spark.sparkContext.broadcast(sieve), self._spark.sql(sql)
            types = [*rows.dtypes, *((name, "string") for name in added)]
            sifted = rows.mapInArrow(kept, ", ".join(f"`{name}` {kind}" for name, kind in types))
            # Shuffled, or else a sort would scan the table once more, for a sample.
            sifted.repartition(rows.columns[0]).createOrReplaceTempView(SIFTED)
        return SIFTED
