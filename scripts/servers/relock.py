"""For maintainers: `python -m servers.relock [NAME...]` rewrites jar locks with Maven.

Maven resolves each recipe below once, here, so that users need neither Maven nor a POM.
"""

import hashlib
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from fraud_ip.infra.jvm.install import lock
from fraud_ip.infra.jvm.install.lock import Artifact

PRODUCT = Path(lock.__file__).parent / "locks"
SERVERS = Path(__file__).parent / "locks"


@dataclass(frozen=True)
class Recipe:
    """What a lock is made from. Exclusions are `group:artifact`, where either may be `*`."""

    folder: Path
    roots: tuple[str, ...]
    exclusions: tuple[str, ...] = ()


def _connector(scala: str, version: str, *connectors: str) -> Recipe:
    bundled_with_spark = (
        "org.apache.hadoop:*",
        f"org.apache.spark:spark-tags_{scala}",
        "org.scala-lang:*",
        "org.scala-lang.modules:*",
        "org.slf4j:*",
        "org.xerial.snappy:*",
        "org.lz4:*",
        "at.yawk.lz4:*",
        "com.github.luben:*",
        "com.google.code.findbugs:*",
        "org.spark-project.spark:unused",
    )
    roots = (f"org.apache.spark:spark-{name}-kafka-0-10_{scala}:{version}" for name in connectors)
    return Recipe(PRODUCT, tuple(roots), bundled_with_spark)


RECIPES = {
    # A lock here is what allows a minor version of Spark, and has the tests run it.
    "connector-3.5": _connector("2.12", "3.5.10", "sql"),
    "connector-4.0": _connector("2.13", "4.0.5", "sql"),
    "connector-4.1": _connector("2.13", "4.1.4", "streaming", "sql"),
    "connector-4.2": _connector("2.13", "4.2.1", "streaming", "sql"),
    "connector-4.3": _connector("2.13", "4.3.0", "streaming", "sql"),
    # By the version of Hadoop that each of those has.
    **{
        f"s3a-{version}": Recipe(
            PRODUCT, (f"org.apache.hadoop:hadoop-aws:{version}",), ("org.wildfly.openssl:*",)
        )
        for version in ("3.3.4", "3.4.1", "3.4.2", "3.5.0")
    },
    "old-kafka": Recipe(
        SERVERS, ("org.apache.kafka:kafka_2.13:2.8.2", "org.slf4j:slf4j-simple:1.7.36")
    ),
    "kafka": Recipe(
        PRODUCT,
        ("org.apache.kafka:kafka_2.13:4.4.0", "org.slf4j:slf4j-simple:1.7.36"),
        ("org.apache.logging.log4j:log4j-slf4j-impl",),
    ),
    # Its console producer needs nothing that the broker's lock lacks.
    "kafka-tools": Recipe(SERVERS, ("org.apache.kafka:kafka-tools:4.4.0",), ("*:*",)),
    "hbase": Recipe(
        SERVERS,
        (
            "org.apache.hbase:hbase-server:2.6.1",
            "org.apache.hbase:hbase-thrift:2.6.1",
            "org.slf4j:slf4j-api:1.7.36",
            "org.slf4j:slf4j-reload4j:1.7.36",
        ),
        ("jdk.tools:*", "org.slf4j:slf4j-log4j12", "log4j:log4j"),
    ),
    "hadoop": Recipe(
        SERVERS,
        (
            "org.apache.hadoop:hadoop-client-minicluster:3.5.0",
            "org.bouncycastle:bcpkix-jdk18on:1.82",
            "org.slf4j:slf4j-reload4j:1.7.36",
        ),
    ),
    "hive": Recipe(
        SERVERS,
        (
            "org.apache.hive:hive-exec:4.0.1",
            "org.apache.hive:hive-metastore:4.0.1",
            "org.apache.hive:hive-standalone-metastore-server:4.0.1",
            "org.apache.hive:hive-service:4.0.1",
            "org.apache.tez:tez-dag:0.10.4",
            "org.apache.tez:tez-mapreduce:0.10.4",
            "org.apache.hadoop:hadoop-client:3.3.6",
            "org.apache.hadoop:hadoop-hdfs:3.3.6",
        ),
        (
            "jdk.tools:*",
            "org.apache.hbase:*",
            "org.apache.atlas:*",
            "org.pac4j:*",
            "com.amazonaws.secretsmanager:*",
            "com.microsoft.sqlserver:*",
            # These would clash with other jars. Derby comes from PySpark, which has its tools too.
            "org.apache.derby:*",
            "org.apache.hadoop:hadoop-client-api",
            "org.slf4j:slf4j-log4j12",
            "org.slf4j:slf4j-reload4j",
        ),
    ),
    # No jar holds the metastore's schema.
    "hive-schema": Recipe(
        SERVERS, ("org.apache.hive:hive-standalone-metastore-server:4.0.1:bin@tar.gz",), ("*:*",)
    ),
}

_POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>fraud-ip</groupId><artifactId>lock</artifactId><version>1</version>
<dependencies>{}</dependencies></project>"""
_LIST = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:list"
_RESOLVED = re.compile(
    r"([\w.-]+):([\w.-]+):([\w.]+)(?::([\w.-]+))?:([\w.-]+):(?:compile|runtime):(\S+)"
)


def _dependency(root: Artifact, exclusions: tuple[str, ...]) -> str:
    excluded = "".join(
        "<exclusion><groupId>{}</groupId><artifactId>{}</artifactId></exclusion>".format(
            *exclusion.split(":")
        )
        for exclusion in exclusions
    )
    return (
        f"<dependency><groupId>{root.group}</groupId><artifactId>{root.name}</artifactId>"
        f"<version>{root.version}</version><classifier>{root.classifier}</classifier>"
        f"<type>{root.extension}</type><exclusions>{excluded}</exclusions></dependency>"
    )


def resolve(recipe: Recipe) -> list[Artifact]:
    """The recipe's run-time artifacts, in class path order."""
    roots = [_dependency(Artifact.parse(root), recipe.exclusions) for root in recipe.roots]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pom.xml").write_text(_POM.format("".join(roots)))
        options = ["-DoutputFile=list", "-DoutputAbsoluteArtifactFilename", "-Dsort=false"]
        subprocess.run(["mvn", "-B", "-q", _LIST, *options], cwd=folder, check=True)
        listing = Path(folder, "list").read_text()
    return [
        Artifact(group, name, version, classifier, extension, _sha256(Path(file)))
        for group, name, extension, classifier, version, file in _RESOLVED.findall(listing)
        if extension != "pom"
    ]


def _sha256(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def write(file: Path, artifacts: list[Artifact]) -> None:
    lines = [lock.HEADER, *(f"{artifact} {artifact.sha256}" for artifact in artifacts)]
    file.write_text("\n".join(lines) + "\n", encoding="ascii")


if __name__ == "__main__":
    for chosen in sys.argv[1:] or RECIPES:
        write(RECIPES[chosen].folder / f"{chosen}.lock", resolve(RECIPES[chosen]))
