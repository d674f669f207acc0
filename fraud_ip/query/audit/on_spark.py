"""The audit's engine on Spark."""

from collections.abc import Collection
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from fraud_ip.infra.jvm.file_session import file_session
from fraud_ip.infra.jvm.gateway import transient_errors
from fraud_ip.infra.jvm.session import spark_session
from fraud_ip.infra.storage import Storage
from fraud_ip.query.audit.engine import AuditEngine, Views
from fraud_ip.query.audit.files import TableFile
from fraud_ip.settings import Settings
from fraud_ip.tables.reader import TableRows


class SparkAudit(AuditEngine):
    def __init__(self, settings: Settings, storage: Storage) -> None:
        self.spark = file_session(spark_session(settings))
        self._storage = storage

    def query(self, sql: str, views: Views, **values: str | int | None) -> list[tuple[Any, ...]]:
        with transient_errors("the audit failed"):
            for name, (table, files) in views.items():
                self.rows(table, files).createOrReplaceTempView(name)
            return list(map(tuple, self.spark.sql(sql, values or None).collect()))

    def path(self, file: str) -> str:
        return unquote(file)

    def rows(self, table: str, files: Collection[TableFile]) -> DataFrame:
        rows = TableRows(self._storage, table, [file.path for file in files]).frame(
            self.spark,
            ignoreCorruptFiles="true",
            ignoreMissingFiles="true",
            recursiveFileLookup="true",
        )
        return rows.withColumn("file", F.col("_metadata.file_path"))
