"""One Spark session that stays. Each engine has temporary views and a job group of its own."""

import contextlib
import functools
from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from fraud_ip.errors import FraudIpError
from fraud_ip.infra.jvm.session import spark_session
from fraud_ip.infra.storage import Storage, open_storage
from fraud_ip.query import dialect
from fraud_ip.query.engine import Engine, Values
from fraud_ip.query.on_spark import SparkEngine
from fraud_ip.query.warm.pool import Cancel, Pool
from fraud_ip.settings import Settings
from fraud_ip.tables import layout
from fraud_ip.tables.listing import Listing
from fraud_ip.tables.period import ALL_TIME, Period
from fraud_ip.tables.reader import TableRows
from fraud_ip.tables.snapshot import Snapshot


class SparkPool(Pool):
    def __init__(self, settings: Settings) -> None:
        self._storage = open_storage(settings.output_path, settings.spark)
        super().__init__(self._storage)
        self._spark = spark_session(settings)

    @contextlib.contextmanager
    def _connected(self) -> Iterator[tuple[Engine, Cancel]]:
        context, group = self._spark.sparkContext, layout.tag()
        context.setJobGroup(group, "fraud-ip serve")  # for this thread
        try:
            engine = _WarmSpark(self._spark.newSession(), self._storage, self._listing)
            yield engine, functools.partial(context.cancelJobGroup, group)
        finally:
            context.setJobGroup("", "")


class _WarmSpark(SparkEngine):
    def __init__(self, spark: SparkSession, storage: Storage, listing: Listing) -> None:
        super().__init__(spark)
        self._storage, self._listing = storage, listing
        self._snapshot = Snapshot({})
        self._viewed: dict[str, list[str]] = {}

    def source(self, table: str, period: Period = ALL_TIME) -> str:
        return period.rows(table)

    def table(self, sql: str, period: Period = ALL_TIME, values: Values = None) -> pa.Table:
        try:
            return super().table(sql, period, values)
        except FraudIpError:
            if not self._snapshot.has_lost_files(self._storage):
                raise
            self._listing.forget()  # upkeep has replaced them meanwhile
            return super().table(sql, period, values)

    def _frame(self, sql: str, period: Period, values: Values = None) -> DataFrame:
        tables = dialect.translate(sql).tables
        self._snapshot = self._listing.snapshot(tables, period)
        for table in tables:
            if self._viewed.get(table) != (paths := self._snapshot.paths(table)):
                TableRows(self._storage, table, paths).frame(self._spark).createOrReplaceTempView(
                    table
                )
                self._viewed[table] = paths
        return super()._frame(sql, period, values)
