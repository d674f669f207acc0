"""Finds the Java that Spark and Kafka will run on, the way their own scripts do."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from fraud_ip.errors import UsageError
from fraud_ip.infra.jvm.install.spark_home import spark_version

OLDEST = 17
_INSTALL = (
    "Install Java 17 or 21 (`apt install default-jre-headless`, `brew install openjdk@21`) "
    "and put it on PATH, or set JAVA_HOME to it."
)
# Java 8 and older call themselves 1.x.
_VERSION = re.compile(r'(?:^JAVA_VERSION=| version )"(?:1\.)?(\d+)', re.MULTILINE)


def find_java() -> Path:
    """The `java` program of JAVA_HOME, else of PATH."""
    java = _locate()
    version = java_version(java)
    if version < OLDEST:
        raise UsageError(f"{java} is Java {version}, too old for Spark and Kafka 4. {_INSTALL}")
    return java


def spark_java() -> Path:
    """Like `find_java`, for the Spark in use. Spark 3.5's Arrow fails on a Java after 17."""
    if not spark_version().startswith("3."):
        return find_java()
    java = _locate()
    if (version := java_version(java)) > OLDEST:
        raise UsageError(
            f"{java} is Java {version}, too new for Spark 3.5. Set JAVA_HOME to Java 8, 11 or 17."
        )
    return java


def java_version(java: Path) -> int:
    """The major version: from the `release` file where there is one, which saves a start."""
    try:
        text = (java.resolve().parent.parent / "release").read_text(errors="replace")
    except OSError:
        text = ""
    found = _VERSION.search(text) or _VERSION.search(_banner(java))
    if not found:
        raise UsageError(f"{java} is not a working Java. {_INSTALL}")
    return int(found[1])


def _locate() -> Path:
    if home := os.environ.get("JAVA_HOME"):
        if java := shutil.which("java", path=Path(home, "bin")):
            return Path(java).absolute()
        raise UsageError(f"JAVA_HOME is {home}, which has no bin/java. {_INSTALL}")
    if java := shutil.which("java"):
        return Path(java).absolute()
    raise UsageError(f"Java was not found. {_INSTALL}")


def _banner(java: Path) -> str:
    try:
        done = subprocess.run([java, "-version"], capture_output=True, timeout=20, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stderr.decode(errors="replace")
