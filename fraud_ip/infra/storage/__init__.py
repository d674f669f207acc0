"""Files on a local disk, on HDFS or in an S3 bucket, behind one interface."""

import re
from collections.abc import Mapping

from fraud_ip.errors import UsageError
from fraud_ip.infra.aws import Access, is_s3
from fraud_ip.infra.storage.base import BUCKET_PAUSE_SECONDS, Entry, Storage, is_full
from fraud_ip.infra.storage.local import LocalStorage

__all__ = [
    "BUCKET_PAUSE_SECONDS",
    "HADOOP_SCHEMES",
    "Entry",
    "LocalStorage",
    "Storage",
    "is_full",
    "is_s3",
    "local_path",
    "needs_jvm",
    "open_storage",
]

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/")
#: They rename atomically, without overwriting.
HADOOP_SCHEMES = ("hdfs", "viewfs")


def local_path(location: str) -> str | None:
    """The path on this machine that a location names, or None for a remote one."""
    if location.startswith("file:"):
        return re.sub(r"^file:(//(localhost)?(?=/))?", "", location)
    return None if _SCHEME.match(location) else location


def needs_jvm(location: str) -> bool:
    """Whether only Hadoop could reach it."""
    return local_path(location) is None and not is_s3(location)


def open_storage(location: str, spark_options: Mapping[str, str] | None = None) -> Storage:
    """The storage at a folder. HDFS starts a JVM, configured by `spark.hadoop.*` options."""
    if (path := local_path(location)) is not None:
        return LocalStorage(path)
    if is_s3(location):
        from fraud_ip.infra.storage.s3 import S3Storage

        return S3Storage(location, Access.of(spark_options or {}))
    scheme = location.partition(":")[0].lower()
    if scheme not in HADOOP_SCHEMES:
        raise UsageError(
            f"{location}: {scheme} is not known to create a file without overwriting, which"
            " exactly-once commits need; use a local path, hdfs:// or s3://"
        )
    from fraud_ip.infra.storage.hadoop import HadoopStorage

    return HadoopStorage(location, spark_options or {})
