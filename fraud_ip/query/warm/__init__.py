"""Engines for a server: quick to get, each for one thread, and stopped when its time is up.

They know `requests` and `offenders`, and read their files without a catalog.
"""

from fraud_ip.query.engine import duckdb_storage
from fraud_ip.query.warm.pool import Pool
from fraud_ip.settings import Settings


def open_pool(settings: Settings) -> Pool:
    if (storage := duckdb_storage(settings)) is None:
        from fraud_ip.query.warm.on_spark import SparkPool

        return SparkPool(settings)
    from fraud_ip.query.warm.on_duckdb import DuckDbPool

    return DuckDbPool(storage, settings.hive_database)
