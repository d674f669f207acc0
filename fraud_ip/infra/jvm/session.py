"""The Spark session, with the product's defaults under the user's `spark.*` settings."""

import atexit
import contextlib
import logging
import os
import re
import shutil
import signal
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path

from pyspark import SparkConf
from pyspark.sql import SparkSession

from fraud_ip.errors import UsageError
from fraud_ip.infra.aws import is_s3
from fraud_ip.infra.jvm import gateway, jvm_log, local_mode, s3a
from fraud_ip.infra.jvm.install.connectors import check_spark, connector_jars
from fraud_ip.infra.jvm.install.spark_home import is_submitted
from fraud_ip.infra.jvm.overhead import overhead_options
from fraud_ip.settings import Settings, is_secret_key, redact

log = logging.getLogger(__name__)

#: The folder of shipped files, in the working directory of each JVM of a job on YARN.
BUNDLE = "fraud-ip-job"

#: Spark 3.5 does not know this key, and bounds what it sends a Python worker by rows alone.
ARROW_BYTES = "spark.sql.execution.arrow.maxBytesPerBatch"
ARROW_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"

_KAFKA_SOURCE = "org.apache.spark.sql.kafka010.KafkaSourceProvider"
_FEW_ROWS = "256"  # a visitor chooses how long a line is
_DEFAULTS = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.variable.substitute": "false",
    # Without kafka, which then uses the newer reader: it converts each record once, not thrice.
    "spark.sql.sources.useV1SourceList": "avro,csv,json,orc,parquet,text",
    "spark.sql.parquet.columnarReaderBatchSize": _FEW_ROWS,
    ARROW_BYTES: str(16 * 2**20),
    # The driver takes a query's result a partition at a time.
    "spark.sql.files.maxPartitionBytes": "32m",
    "spark.sql.adaptive.advisoryPartitionSizeInBytes": "32m",
    # Or the driver keeps 250 MB of listings of files that it will never read again.
    "spark.sql.hive.filesourcePartitionFileCacheSize": "0",
    "spark.buffer.size": str(2**20),  # between the JVM and a Python worker
    # A worker needs as much again in the next batch, and new pages would take a fifth of its time.
    "spark.executorEnv.MIMALLOC_PURGE_DELAY": "10000",
    "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(64 * 2**20),
    # An isolated session has workers of its own, in a folder away from what was shipped.
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.python.task.killTimeout": "5s",
    "spark.ui.showConsoleProgress": "false",
    "spark.ui.retainedJobs": "100",
    "spark.ui.retainedStages": "100",
    "spark.sql.ui.retainedExecutions": "100",
    "spark.hadoop.mapreduce.fileoutputcommitter.marksuccessfuljobs": "false",
    "spark.hadoop.hive.metastore.client.socket.timeout": "60",
}
# The default local file system adds a checksum file to each file, which nothing here keeps. Parts
# of Hadoop insist on it, though, so it is replaced only for a local output.
_LOCAL_OUTPUT = {"spark.hadoop.fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem"}
_LOCAL_DEFAULTS = {
    "spark.master": "local[*,3]",
    "spark.sql.shuffle.partitions": "8",
    "spark.sql.adaptive.coalescePartitions.initialPartitionNum": "64",
    # With no other machine to share it, listing partitions in a Spark job only adds overhead.
    "spark.sql.sources.parallelPartitionDiscovery.threshold": "1000000",
}


def spark_session(settings: Settings) -> SparkSession:
    """The process's session. `spark-submit`'s options beat the defaults; the settings beat both."""
    gateway.jvm(settings.spark)
    if running := SparkSession._instantiatedSession:
        return running
    conf = SparkConf()
    wanted = _DEFAULTS | _catalog_options(settings)
    if check_spark() == "3.5":
        wanted[ARROW_ROWS] = _FEW_ROWS
    wanted["spark.redaction.regex"] = redaction_pattern(settings)
    if settings.output_path.startswith(("/", "file:")):
        wanted |= _LOCAL_OUTPUT
    elif is_s3(settings.output_path):
        wanted |= s3a.options(settings.spark)
    master = settings.spark.get("spark.master") or conf.get("spark.master", "local")
    if master.startswith("local"):
        wanted |= local_mode.loopback_options()
        # Shuffles and spills hold log lines, and Spark makes their folders with the umask.
        if not (conf.contains("spark.local.dir") or "spark.local.dir" in settings.spark):
            wanted["spark.local.dir"] = _scratch(gateway.jvm().System.getProperty("java.io.tmpdir"))
    if conf.get("spark.master", "local").startswith("local"):
        wanted |= _LOCAL_DEFAULTS
    elif conf.get("spark.master") == "yarn":
        wanted |= overhead_options(dict(conf.getAll()) | settings.spark, check_spark())
    if not is_submitted():  # the launcher has filled these in with defaults of its own
        conf.setMaster(wanted.get("spark.master") or conf.get("spark.master", ""))
        conf.set("spark.ui.showConsoleProgress", "false")
    else:
        wanted |= jvm_log.level_options()
        if python := settings.spark.get("spark.pyspark.python"):
            os.environ["PYSPARK_PYTHON"] = python  # only the launcher reads that key
    for key, value in wanted.items():
        conf.setIfMissing(key, value)
    conf.setAppName(settings.appname).setAll(list(settings.spark.items()))
    spark = _start(conf)
    if is_submitted():
        jvm_log.hush_false_alarms()
        log.info("Spark has started %s", spark.sparkContext.applicationId)
    return spark


def _start(conf: SparkConf) -> SparkSession:
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        return SparkSession.builder.config(conf=conf).getOrCreate()
    except gateway.JVM_ERRORS as error:
        cause = gateway.root_cause(error)
        raise UsageError(f"Spark did not start: {cause}; check the spark.* settings") from error
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, on_interrupt)  # PySpark installs a handler of its own


def holds_secret(key: str, value: str) -> bool:
    """Whether a setting is a secret by its name, or has one from the environment in its value."""
    return is_secret_key(key) or redact(value) != value


def redaction_pattern(settings: Settings) -> str:
    """The keys whose values Spark hides in its UI and logs."""
    own = (re.escape(key) for key, value in settings.spark.items() if holds_secret(key, value))
    return "|".join(("(?i)secret|password|token|access[.]?key|jaas|credential|keystore", *own))


def _scratch(parent: str | None = None) -> str:
    """A private folder for as long as this process runs."""
    folder = tempfile.mkdtemp(prefix="fraud-ip-", dir=parent)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _catalog_options(settings: Settings) -> dict[str, str]:
    options = {
        "spark.sql.warehouse.dir": _scratch(),
        "spark.sql.catalogImplementation": "in-memory",
    }
    if settings.hive_metastore_uris:
        options["spark.sql.catalogImplementation"] = "hive"
        options["spark.hadoop.hive.metastore.uris"] = settings.hive_metastore_uris
    return options


def load_kafka_connectors(spark: SparkSession) -> None:
    """Give the driver and executors Spark's Kafka connectors, unless they came with the job."""
    if not gateway.has_class(_KAFKA_SOURCE):
        share_jars(spark, connector_jars())


def load_s3a(spark: SparkSession) -> None:
    """The same for a bucket. Python's own reading and writing need none of it."""
    if not gateway.has_class(s3a.FILE_SYSTEM):
        share_jars(spark, s3a.s3a_jars(s3a.hadoop_version()))


def share_jars(spark: SparkSession, jars: Sequence[Path]) -> None:
    """Put jars on the class paths of the driver and the executors."""
    gateway.add_jars(jars)
    if not re.fullmatch(r"local(\[.*\])?", spark.sparkContext.master or ""):
        for jar in jars:
            spark.sparkContext._jsc.addJar(jar.as_uri())


def cancel_jobs(spark: SparkSession) -> None:
    """Cancel whatever Spark is running, if it still can be reached."""
    with contextlib.suppress(*gateway.JVM_ERRORS, OSError):
        spark.sparkContext.cancelAllJobs()


def literal_path(url: str) -> str:
    """A path for Spark's readers, which would take some characters as a pattern."""
    return re.sub(r"[][*?{}\\]", r"\\\g<0>", url)
