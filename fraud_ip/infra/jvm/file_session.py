"""A Spark session with options of its own, fit for reading many small files by name."""

from collections.abc import Iterable, Mapping

from pyspark.sql import DataFrame, SparkSession

from fraud_ip.infra.aws import is_s3
from fraud_ip.infra.jvm.session import literal_path, load_s3a

_OPTIONS = {
    # Or else more than 32 paths are looked up by a Spark job, with a task for each.
    "spark.sql.sources.parallelPartitionDiscovery.threshold": str(2**31 - 1),
    "spark.sql.files.openCostInBytes": str(128 * 2**10),
}


def file_session(spark: SparkSession, options: Mapping[str, str] | None = None) -> SparkSession:
    """It shares the executors and their Python workers, but no views or functions."""
    session = spark.newSession()
    for key, value in {**_OPTIONS, **(options or {})}.items():
        session.conf.set(key, value)
    return session


def read_parquet(
    spark: SparkSession, schema: str, urls: Iterable[str], **options: str
) -> DataFrame:
    """Just these files or folders. A column that a file lacks is null."""
    if any(map(is_s3, urls := list(urls))):
        load_s3a(spark)
    return spark.read.schema(schema).options(**options).parquet(*map(literal_path, urls))
