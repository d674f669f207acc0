"""The Spark installation in use, found without starting it."""

import importlib.util
import os
import re
import sys
from pathlib import Path

from fraud_ip.errors import UsageError

_CORE = re.compile(r"spark-core_(2\.\d+)-(\d+\.\d+\.\d+).*\.jar")


def is_submitted() -> bool:
    """Whether `spark-submit` started this process, and so the JVM."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def spark_jars_dir() -> Path:
    """The jars of SPARK_HOME, which PySpark prefers too, else those that PySpark bundles."""
    if home := os.environ.get("SPARK_HOME"):
        return Path(home, "jars")
    if package := _pyspark_folder():
        return package / "jars"
    raise UsageError("PySpark is not installed. Run `pip install pyspark`, or set SPARK_HOME.")


def prefer_own_pyspark() -> None:
    """Have `import pyspark` find SPARK_HOME's, since one release cannot drive another's JVM."""
    home = os.environ.get("SPARK_HOME")
    if home and "pyspark" not in sys.modules and Path(home) != _pyspark_folder():
        sys.path[:0] = map(str, Path(home, "python", "lib").absolute().glob("*.zip"))


def spark_version() -> str:
    """Apache's three numbers, without what a vendor has added to them."""
    if is_submitted():  # which brings its own PySpark, and in a container no folder of jars
        return ".".join(re.findall(r"\d+", importlib.import_module("pyspark").__version__)[:3])
    return _core()[2]


def minor_version(version: str) -> str:
    return ".".join(version.split(".")[:2])


def scala_version() -> str:
    return _core()[1]


def _core() -> re.Match[str]:
    folder = spark_jars_dir()
    jar = next(folder.glob("spark-core_[0-9]*.jar"), None)
    if jar is None:
        raise UsageError(
            f"{folder} has no spark-core_*.jar, so it is not Spark. "
            "Unset SPARK_HOME or point it at Spark, or reinstall PySpark."
        )
    if found := _CORE.fullmatch(jar.name):
        return found
    raise UsageError(f"cannot tell Spark's version from {jar}; check SPARK_HOME")


def _pyspark_folder() -> Path | None:
    spec = importlib.util.find_spec("pyspark")
    return Path(spec.origin).parent if spec and spec.origin else None
