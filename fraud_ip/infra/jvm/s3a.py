"""Hadoop's S3A, with which Spark's own readers and its Hive client reach a bucket."""

from collections.abc import Mapping
from pathlib import Path

from fraud_ip.errors import UsageError
from fraud_ip.infra.aws import S3A, Access
from fraud_ip.infra.jvm import gateway
from fraud_ip.infra.jvm.install import jars
from fraud_ip.infra.jvm.install.spark_home import spark_jars_dir

FILE_SYSTEM = "org.apache.hadoop.fs.s3a.S3AFileSystem"
_OWN_KEYS = [
    f"org.apache.hadoop.fs.s3a.{kind}AWSCredentialsProvider" for kind in ("Temporary", "Simple")
]
#: Unlike Hadoop's own default, these read AWS's files too.
_CHAIN_1 = "com.amazonaws.auth.DefaultAWSCredentialsProviderChain"
_CHAIN_2 = "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider"


def options(spark_options: Mapping[str, str]) -> dict[str, str]:
    """They have it reach the same store as `S3Storage` does. No key is among them."""
    access = Access.of(spark_options).resolved()
    chain = _CHAIN_1 if hadoop_version().startswith("3.3.") else _CHAIN_2
    chosen = {
        "aws.credentials.provider": ",".join([*_OWN_KEYS, chain]),
        "endpoint": access.endpoint_url,
        "endpoint.region": access.region_name if access.endpoint_url else None,
        "path.style.access": "true" if access.endpoint_url else None,
        # It would try for many minutes; the job has its own retries.
        "attempts.maximum": "2",
        "retry.limit": "3",
    }
    return {S3A + name: value for name, value in chosen.items() if value}


def s3a_jars(version: str) -> list[Path]:
    """Those that were released with a Hadoop. AWS's SDK among them has up to 700 MB."""
    if not (lock := jars.LOCKS / f"s3a-{version}.lock").exists():
        raise UsageError(
            f"this Spark lacks S3A; set spark.jars.packages=org.apache.hadoop:hadoop-aws:{version}"
        )
    return jars.fetch(lock)


def lacking_jars() -> list[Path]:
    """The same without a JVM, unless Spark has its own."""
    own = next(spark_jars_dir().glob("hadoop-client-api-*.jar"), None)
    is_lacking = own and not any(spark_jars_dir().glob("hadoop-aws-*.jar"))
    version = own.stem.removeprefix("hadoop-client-api-") if own else ""
    return s3a_jars(version) if is_lacking and (jars.LOCKS / f"s3a-{version}.lock").exists() else []


def hadoop_version() -> str:
    return str(gateway.jvm().org.apache.hadoop.util.VersionInfo.getVersion())
