"""Calls to Spark's catalog that its SQL cannot make, or only one partition at a time."""

from typing import Any

from pyspark.sql import SparkSession

from fraud_ip.infra.jvm import gateway


def partition_locations(spark: SparkSession, database: str, table: str) -> dict[str, str]:
    """Each registered partition's location by `dt=…/hr=…`. SQL would take one call for each."""
    partitions = _partitions(spark, database, table).iterator()
    path = gateway.jvm().org.apache.hadoop.fs.Path
    locations = {}
    while partitions.hasNext():
        partition = partitions.next()
        spec = partition.spec()
        name = f"dt={spec.apply('dt')}/hr={spec.apply('hr')}"
        locations[name] = str(path(partition.location()).toString())
    return locations


def cascade_columns(spark: SparkSession, database: str, table: str) -> None:
    """Give each partition the table's columns. Spark's SQL lacks Hive's CASCADE."""
    _catalog(spark).alterPartitions(database, table, _partitions(spark, database, table))


def _partitions(spark: SparkSession, database: str, table: str) -> Any:
    return _catalog(spark).listPartitions(database, table, gateway.jvm().scala.Option.empty())


def _catalog(spark: SparkSession) -> Any:
    return spark._jsparkSession.sharedState().externalCatalog()
