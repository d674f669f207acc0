"""The audit's engine on DuckDB, with no JVM."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import duckdb

from fraud_ip.errors import FraudIpError
from fraud_ip.infra.storage import Storage
from fraud_ip.query import dialect
from fraud_ip.query.audit.engine import AuditEngine, Views
from fraud_ip.query.on_duckdb import Database

# Hashed twice, since DuckDB only XORs the last value's hash in, and the tallies XOR the rows'.
_MACRO = """
CREATE MACRO xxhash64(a, b) AS hash(hash(a, b)), (a, b, c, d, e) AS hash(hash(a, b, c, d, e))
"""


class DuckDbAudit(AuditEngine):
    def __init__(self, storage: Storage) -> None:
        self._database = Database(storage, "audit")
        self._db = self._database.connect().execute(_MACRO)
        self._unreadable: set[str] = set()

    def query(self, sql: str, views: Views, **values: str | int | None) -> list[tuple[Any, ...]]:
        """DuckDB cannot pass over a file, so after a failure the unreadable ones are sought."""
        translated = dialect.translate(sql).sql
        while True:
            readable = {
                name: (table, sorted({file.path for file in files} - self._unreadable))
                for name, (table, files) in views.items()
            }
            named = ", ".join(f"{name} AS ({self._rows(*view)})" for name, view in readable.items())
            try:
                return self._db.execute(f"WITH {named} {translated}", values).fetchall()
            except (duckdb.Error, UnicodeError) as error:
                found = {path for view in readable.values() for path in self._failing(*view)}
                if not found:
                    raise FraudIpError(f"the audit failed: {str(error)[:400]}") from error
                self._unreadable |= found

    def path(self, file: str) -> str:
        return file

    def _rows(self, table: str, paths: Sequence[str]) -> str:
        if not paths:
            return f"SELECT *, '' AS file FROM ({self._database.rows(table, paths)})"
        return self._database.rows(table, paths, "filename AS file")

    def _failing(self, table: str, paths: Sequence[str]) -> Iterator[str]:
        try:
            self._db.execute(f"SELECT max(hash(COLUMNS(*))) FROM ({self._rows(table, paths)})")
            self._db.fetchall()
        except (duckdb.OutOfMemoryException, duckdb.InterruptException) as error:
            raise FraudIpError(f"the audit failed: {error}") from error
        except (duckdb.Error, UnicodeError):  # a message can quote the damaged bytes
            if len(paths) <= 1:
                for path in paths if self._database.storage.is_bucket else ():
                    with contextlib.suppress(FileNotFoundError):  # an outage is no damage
                        self._database.storage.read(path)
                yield from paths
            else:
                yield from self._failing(table, paths[: len(paths) // 2])
                yield from self._failing(table, paths[len(paths) // 2 :])
