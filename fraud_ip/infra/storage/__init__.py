"""Files on local disk or HDFS, behind one interface."""

import re
from collections.abc import Mapping

from fraud_ip.errors import UsageError
from fraud_ip.infra.storage.base import Entry, Storage, is_full
from fraud_ip.infra.storage.local import LocalStorage

__all__ = [
    "HADOOP_SCHEMES",
    "Entry",
    "LocalStorage",
    "Storage",
    "is_full",
    "local_path",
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


def open_storage(location: str, spark_options: Mapping[str, str] | None = None) -> Storage:
    """The storage at a folder. HDFS starts a JVM, configured by `spark.hadoop.*` options."""
    if (path := local_path(location)) is not None:
        return LocalStorage(path)
    scheme = location.partition(":")[0].lower()
    if scheme not in HADOOP_SCHEMES:
        raise UsageError(
            f"{location}: {scheme} is not known to rename atomically without overwriting, which"
            " exactly-once commits need; use a local path or hdfs://"
        )
    from fraud_ip.infra.storage.hadoop import HadoopStorage

    return HadoopStorage(location, spark_options or {})
