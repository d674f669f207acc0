"""The process's one JVM, reached through Py4J, and what its errors mean."""

import contextlib
import logging
import os
import re
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyspark
from py4j.protocol import Py4JError, Py4JJavaError
from pyspark import SparkConf, SparkContext, accumulators
from pyspark.errors import PySparkException

from fraud_ip.base.paths import bundled
from fraud_ip.errors import FraudIpError, UnavailableError, UsageError
from fraud_ip.infra.jvm.install.connectors import check_spark
from fraud_ip.infra.jvm.install.java import spark_java
from fraud_ip.infra.jvm.install.spark_home import is_submitted, minor_version, spark_jars_dir
from fraud_ip.settings.kerberos import Keytab, keytab_of, with_remedy

#: What a call into the JVM can raise.
JVM_ERRORS = (Py4JError, PySparkException)

# Only these go on the JVM's command line, which every user of the machine can read.
_LAUNCH_OPTIONS = re.compile(r"spark\.(driver\.(memory|extra\w+)|jars.*|master)")
_COLLECTOR = re.compile(r"-XX:\+Use\w+GC\b")  # Java refuses to start with two
# Keeps the optimising compiler for code that runs for each record. Left to work on Spark's planner
# too, it takes over a quarter of a small machine for the first minutes.
_LATE_OPTIMISER = (
    "-XX:Tier4InvocationThreshold=200000 -XX:Tier4MinInvocationThreshold=30000"
    " -XX:Tier4CompileThreshold=300000 -XX:Tier4BackEdgeThreshold=400000"
)
_ROOM_FOR_CLASSES = "-XX:MetaspaceSize=256m"  # or each step up to that size is a full collection
DRIVER_OPTIONS = f"{_LATE_OPTIMISER} {_ROOM_FOR_CLASSES}"
_LEAST_HEAP_MB, _HEAP_MB_A_TASK = 2048, 256
_PACKAGE = re.compile(r"^(\w+\.)+(?=[A-Z]\w*:)")
_DENIALS = ("AuthorizationException", "AuthenticationException")
_launching = threading.Lock()


def jvm(spark_options: Mapping[str, str] | None = None) -> Any:
    """The JVM's root package. The first call starts the JVM, with these options."""
    with _launching:
        if SparkContext._jvm is None:
            _check_versions()
            _hush_stack_traces()
            keytab = conf = None
            if not is_submitted():
                if keytab := keytab_of(spark_options or {}):
                    keytab.check()
                conf = _prepare_launch(spark_options or {})
            try:
                SparkContext._ensure_initialized(conf=conf)
            except JVM_ERRORS:
                raise FraudIpError("Spark's JVM did not start; its own message is above") from None
            if keytab:
                _log_in(SparkContext._jvm, keytab)
    return SparkContext._jvm


def _log_in(java: Any, keytab: Keytab) -> None:
    """Hadoop's and Hive's clients then get a new ticket whenever they need one."""
    users = java.org.apache.hadoop.security.UserGroupInformation
    try:
        users.loginUserFromKeytab(keytab.principal, keytab.path)
    except JVM_ERRORS as error:
        raise keytab.java_failure(root_cause(error)) from error


def _check_versions() -> None:
    if (minor := check_spark()) != minor_version(pyspark.__version__):
        raise UsageError(
            f"{spark_jars_dir().parent} is Spark {minor}, but PySpark is {pyspark.__version__};"
            " unset SPARK_HOME, or put the archives in its python/lib on PYTHONPATH"
        )


def _hush_stack_traces() -> None:
    """These print one for bad SQL, or when the JVM ends. The caller gets an error of its own."""
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        logging.getLogger(name).disabled = True
    logging.getLogger().addFilter(lambda record: Path(record.pathname).parent.name != "py4j")
    for name in ("AccumulatorServer", "AccumulatorTCPServer"):  # renamed in Spark 4.1
        if server := getattr(accumulators, name, None):
            server.handle_error = lambda *_: None


def _prepare_launch(spark_options: Mapping[str, str]) -> SparkConf:
    os.environ["JAVA_HOME"] = str(spark_java().resolve().parent.parent)
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    master = spark_options.get("spark.master", "local[*]")
    if master.startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    log4j = (bundled("conf") / "log4j2.properties").as_uri()
    java_options = f"-Dlog4j2.configurationFile={log4j} {DRIVER_OPTIONS}"
    if not _COLLECTOR.search(" ".join((*spark_options.values(), *os.environ.values()))):
        java_options += " -XX:+UseParallelGC"  # batches want throughput, and mind no short pause
    memory = f"{max(_LEAST_HEAP_MB, _HEAP_MB_A_TASK * _local_cores(master))}m"
    defaults = {"spark.driver.memory": memory, "spark.driver.defaultJavaOptions": java_options}
    chosen = {key: value for key, value in spark_options.items() if _LAUNCH_OPTIONS.fullmatch(key)}
    return SparkConf(loadDefaults=False).setAll(list({**defaults, **chosen}.items()))


def _local_cores(master: str) -> int:
    """How many tasks run at once in the driver's own JVM."""
    if master.startswith("local[*"):
        return os.cpu_count() or 1
    found = re.match(r"local\[(\d+)", master)
    return int(found[1]) if found else 0


def java_array(element_class: Any, items: Sequence[Any]) -> Any:
    """A Java array, as a method with variable arguments takes them."""
    array = SparkContext._gateway.new_array(element_class, len(items))  # type: ignore[union-attr]
    for index, item in enumerate(items):
        array[index] = item
    return array


def has_class(name: str) -> bool:
    """Whether the driver can load a class."""
    resource = name.replace(".", "/") + ".class"
    return _class_loader().getResource(resource) is not None


def add_jars(jars: Sequence[Path]) -> None:
    """Put jars on the running driver's class path, which spares `spark-submit` a --jars."""
    for jar in jars:
        _class_loader().addURL(jvm().java.io.File(str(jar)).toURI().toURL())


def _class_loader() -> Any:
    return jvm().Thread.currentThread().getContextClassLoader()


def is_alive() -> bool:
    """Whether the JVM still answers."""
    try:
        jvm().System.currentTimeMillis()
    except (Py4JError, OSError):
        return False
    return True


def check_alive() -> None:
    """Raise if the JVM has ended. A process cannot start another, so retrying cannot help."""
    if not is_alive():
        raise FraudIpError(
            "Spark's JVM has ended; start again, with more spark.driver.memory if it ran out"
        )


def root_cause(error: BaseException) -> str:
    """The line of a JVM or Python worker error that says what went wrong."""
    text = _innermost(error)
    return _worker_error(text) or with_remedy(_PACKAGE.sub("", text.strip().partition("\n")[0]))


def _causes(error: BaseException) -> Iterator[Any]:
    """What the JVM threw, and its causes, the outermost first."""
    cause = getattr(error, "java_exception", None) or getattr(error, "_origin", None)
    while cause is not None:
        yield cause
        cause = cause.getCause()


def _classes(error: BaseException) -> set[str]:
    with contextlib.suppress(Py4JError, OSError):
        return {type(error).__name__, *(c.getClass().getSimpleName() for c in _causes(error))}
    return set()


def _innermost(error: BaseException) -> str:
    try:
        if not (causes := list(_causes(error))):
            return str(error)
        # A dead worker's is a bare EOFException.
        cause = next((each for each in causes[::-1] if each.getMessage()), causes[0])
        return str(cause.toString() if isinstance(error, Py4JJavaError) else cause.getMessage())
    except (Py4JError, OSError):
        return "Spark's JVM has ended"


def _worker_error(text: str) -> str | None:
    _, found, trace = text.rpartition("Traceback (most recent call last):\n")
    raised = (line for line in trace.splitlines() if found and line[:1].strip())
    return next((_PACKAGE.sub("", line) for line in raised), None)


@contextlib.contextmanager
def transient_errors(doing: str) -> Iterator[None]:
    """Turn a JVM error into an UnavailableError that says what was being done.

    What a Python worker raised is no transient error. The runners report those that are.
    """
    try:
        yield
    except (*JVM_ERRORS, ConnectionError) as error:  # Py4J lets a refused connection through
        check_alive()
        cause, kinds = root_cause(error), _classes(error)
        if "ConfigException" in kinds:
            raise UsageError(f"{doing}: {cause}; check the kafka.* settings") from error
        if "PythonException" in kinds or any(kind.endswith(_DENIALS) for kind in kinds):
            raise FraudIpError(f"{doing}: {cause}") from error
        raise UnavailableError(f"{doing}: {cause}") from error
