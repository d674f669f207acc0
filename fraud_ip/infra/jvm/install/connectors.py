"""Which versions of Spark may run, and the Kafka connectors for each.

A minor version is allowed if it has a lock, and the tests run each that has. Others are refused:
the job's files pass through Spark's text writer in a way that Spark does not document.
"""

import logging
from dataclasses import replace
from pathlib import Path

from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.infra.jvm.install import jars, lock
from fraud_ip.infra.jvm.install.lock import Artifact
from fraud_ip.infra.jvm.install.spark_home import (
    minor_version,
    scala_version,
    spark_jars_dir,
    spark_version,
)

log = logging.getLogger(__name__)

_SPARK = "org.apache.spark"
_DSTREAM = "spark-streaming-kafka"


def locks() -> dict[str, Path]:
    """Each allowed minor version's lock, oldest first."""
    files = sorted(jars.LOCKS.glob("connector-*.lock"))
    return {file.stem.removeprefix("connector-"): file for file in files}


def check_spark() -> str:
    """Spark's minor version, if it is an allowed one."""
    minor = minor_version(spark_version())
    if minor not in (allowed := locks()):
        raise UsageError(
            f"{spark_jars_dir().parent} is Spark {spark_version()}, and fraud-ip runs on"
            f" {', '.join(allowed)}; point SPARK_HOME at one of these, or unset it and run"
            f" `pip install 'pyspark=={max(allowed)}.*'`"
        )
    return minor


def connector_jars() -> list[Path]:
    """The connectors of this very release of Spark and what they need, less what Spark has."""
    wanted = [_for_this_spark(artifact) for artifact in lock.read(locks()[check_spark()])]
    lacking = [a for a in wanted if not any(spark_jars_dir().glob(f"{a.name}-[0-9]*.jar"))]
    optional = [a for a in lacking if a.name.startswith(_DSTREAM) and not a.sha256]
    found = jars.obtain([artifact for artifact in lacking if artifact not in optional])
    try:
        return found + jars.obtain(optional)
    except FraudIpError as error:
        log.warning("%s The job can do without it, but then has no backpressure.", error)
        return found


def _for_this_spark(artifact: Artifact) -> Artifact:
    """A connector uses Spark's internals, so another patch release needs its own."""
    if artifact.group != _SPARK:
        return artifact
    name = f"{artifact.name.rpartition('_')[0]}_{scala_version()}"
    own = replace(artifact, name=name, version=spark_version())
    return artifact if own == artifact else replace(own, sha256="")
