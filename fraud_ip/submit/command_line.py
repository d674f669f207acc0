"""The `spark-submit` line. A secret `spark.*` value goes in a private file beside it."""

import os
import re
import sys
import urllib.parse
from collections.abc import Mapping
from pathlib import Path

import javaproperties

from fraud_ip.errors import UsageError
from fraud_ip.infra.aws import is_s3
from fraud_ip.infra.jvm import s3a
from fraud_ip.infra.jvm.gateway import DRIVER_OPTIONS
from fraud_ip.infra.jvm.install.connectors import connector_jars
from fraud_ip.infra.jvm.install.spark_home import spark_jars_dir, spark_version
from fraud_ip.infra.jvm.overhead import overhead_options
from fraud_ip.infra.jvm.session import BUNDLE, holds_secret, redaction_pattern
from fraud_ip.settings import Settings
from fraud_ip.settings.loading import locate
from fraud_ip.submit.bundle import DRIVER, Bundle
from fraud_ip.submit.spark_defaults import spark_defaults

_LOGGING = f"{BUNDLE}/fraud_ip/submit/log4j2.properties"
_PACKED = "fraud-ip-python"
_HERE = "{{PWD}}"  # YARN puts the container's working directory in its place
_DEFAULTS = {
    # YARN counts only the last hour's failures against its limit of attempts.
    "spark.yarn.am.attemptFailuresValidityInterval": "1h",
    "spark.executor.failuresValidityInterval": "1h",
    # Spark counts all of them, and ends the application when it thinks that an attempt is the
    # last. This is Spark's idea of the limit; the ResourceManager keeps its own.
    "spark.hadoop.yarn.resourcemanager.am.max-attempts": str(2**31 - 1),
    # Before Spark starts, the driver fetches the lists and waits out a dead writer's lease.
    "spark.yarn.am.waitTime": "15m",
    "spark.yarn.report.loggingFrequency": str(2**31 - 1),  # report changes of state only
    "spark.yarn.appMasterEnv.FRAUD_IP_CACHE": f"{_HERE}/cache",
    "spark.yarn.appMasterEnv.LOG4J_CONFIGURATION_FILE": _LOGGING,
    "spark.executorEnv.LOG4J_CONFIGURATION_FILE": _LOGGING,
}
_PYTHON_PATHS = ("spark.yarn.appMasterEnv.PYTHONPATH", "spark.executorEnv.PYTHONPATH")
_NAMES_FILES = re.compile(
    r"spark\.(jars|files|archives|submit\.pyFiles|yarn\.dist\.\w+|kerberos\.keytab)"
)
# YARN writes these into a container's launch script, and from there into the process list.
_IN_LAUNCH_SCRIPT = re.compile(r"spark\.(executorEnv\..*|yarn\.appMasterEnv\..*|.*JavaOptions)")


def spark_options(
    settings: Settings, bundle: Bundle, deploy_mode: str, environment: str | None
) -> dict[str, str]:
    """The user's `spark.*` settings over our defaults, joined with what must be shipped."""
    site = spark_defaults()
    options = _DEFAULTS | overhead_options(site | settings.spark, spark_version())
    options["spark.redaction.regex"] = redaction_pattern(settings)
    if settings.hive_metastore_uris:  # without a keytab, spark-submit fetches its token
        options["spark.hadoop.hive.metastore.uris"] = settings.hive_metastore_uris
    for key, value in settings.spark.items():
        if _IN_LAUNCH_SCRIPT.fullmatch(key) and holds_secret(key, value):
            raise UsageError(
                f"{key} holds a secret, which YARN would write into each container's launch"
                " script; pass it as a kafka.* or lookup.* setting"
            )
        options[key] = _absolute(value) if _NAMES_FILES.fullmatch(key) else value

    def add(key: str, item: str, separator: str = ",") -> None:
        options[key] = separator.join(filter(None, (item, options.get(key, site.get(key)))))

    add("spark.driver.defaultJavaOptions", DRIVER_OPTIONS, " ")
    jars = [*connector_jars(), *(s3a.lacking_jars() if is_s3(settings.output_path) else ())]
    add("spark.jars", ",".join(jar.as_uri() for jar in jars))
    add("spark.yarn.dist.archives", f"{bundle.archive.as_uri()}#{BUNDLE}")
    output = urllib.parse.urlsplit(settings.output_path)
    # Spark fetches tokens only for the default file system and these.
    if output.netloc and not is_s3(settings.output_path):
        add("spark.kerberos.access.hadoopFileSystems", f"{output.scheme}://{output.netloc}")
    for key in _PYTHON_PATHS:
        add(key, f"{_HERE}/{BUNDLE}", ":")
    if environment:
        add("spark.yarn.dist.archives", f"{environment}#{_PACKED}")
        options["spark.pyspark.python"] = f"./{_PACKED}/bin/python"
    if deploy_mode == "client":
        options.setdefault("spark.pyspark.driver.python", sys.executable)
    elif environment:
        options["spark.pyspark.driver.python"] = options["spark.pyspark.python"]
    for key in ("spark.master", "spark.submit.deployMode"):  # these have options of their own
        options.pop(key, None)
    return options


def command_line(
    settings: Settings, bundle: Bundle, deploy_mode: str, options: Mapping[str, str]
) -> list[str]:
    """The program and its arguments. It must run in `bundle.scratch`."""
    line = [str(spark_jars_dir().absolute().with_name("bin") / "spark-submit")]
    line += ["--master", "yarn", "--deploy-mode", deploy_mode, "--name", settings.appname]
    secret = {
        k: options[k] for k, v in settings.spark.items() if k in options and holds_secret(k, v)
    }
    if secret:
        file = bundle.scratch / "secret.properties"
        # Given a file, spark-submit skips its own, and 3.5 has no --load-spark-defaults.
        file.write_text(javaproperties.dumps(spark_defaults() | secret))
        line += ["--properties-file", str(file)]
    for key, value in options.items():
        if key not in secret:
            line += ["--conf", f"{key}={value}"]
    return [*line, str(bundle.folder / DRIVER)]


def process_environment() -> dict[str, str]:
    """The variables for `spark-submit`. It would send our PYTHONPATH on to every container."""
    variables = {"LOG4J_CONFIGURATION_FILE": _LOGGING, **os.environ}
    variables.pop("PYTHONPATH", None)
    variables["SPARK_HOME"] = str(spark_jars_dir().absolute().parent)
    for name in ("HADOOP_CONF_DIR", "YARN_CONF_DIR", "SPARK_CONF_DIR"):
        if variables.get(name):
            variables[name] = str(Path(variables[name]).absolute())
    return variables


def _absolute(files: str) -> str:
    return ",".join(locate(file.strip(), Path.cwd()) for file in files.split(",") if file.strip())
