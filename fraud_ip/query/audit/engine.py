"""Runs the audit's SQL over named files, on DuckDB or Spark as `query.engine` says."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any

from fraud_ip.infra.storage import Storage
from fraud_ip.query.audit.files import TableFile
from fraud_ip.query.engine import duckdb_storage
from fraud_ip.settings import Settings

#: By the name that the SQL uses: a table, and those of its files that are to be read.
Views = Mapping[str, tuple[str, Collection[TableFile]]]


class AuditEngine(ABC):
    @abstractmethod
    def query(self, sql: str, views: Views, **values: str | int | None) -> list[tuple[Any, ...]]:
        """The result of Spark SQL, in which each row has its `file`.

        An unreadable file gives no rows, or only some, and so is found.
        """

    @abstractmethod
    def path(self, file: str) -> str:
        """A `file` as text that ends with its path in the storage."""


def open_audit_engine(settings: Settings, storage: Storage) -> AuditEngine:
    if duckdb_storage(settings) is None:
        from fraud_ip.query.audit.on_spark import SparkAudit

        return SparkAudit(settings, storage)
    from fraud_ip.query.audit.on_duckdb import DuckDbAudit

    return DuckDbAudit(storage)
