"""Hive's Thrift metastore on Derby, in its 2.3 and 4.0 releases."""

import shutil
import tarfile
from collections.abc import Iterable
from pathlib import Path

from fraud_ip.demo.broker import HOST
from fraud_ip.errors import FraudIpError
from fraud_ip.infra.jvm.install import jars
from fraud_ip.infra.jvm.install.spark_home import spark_jars_dir
from fraud_ip.infra.jvm.s3a import lacking_jars
from servers import config
from servers.minio import REGION, Minio
from servers.server import Server, listening

HIVE_VERSION = "4.0.1"
_SCHEMA = (
    f"apache-hive-metastore-{HIVE_VERSION}-bin/scripts/metastore/upgrade/derby/"
    "hive-schema-4.0.0.derby.sql"
)


def hive_jars() -> list[Path]:
    return jars.fetch(config.LOCKS / "hive.lock")


class _Metastore(Server):
    roles = ("metastore",)
    grace = 5.0

    @property
    def uri(self) -> str:
        return f"thrift://{self.address('thrift')}"

    @property
    def properties(self) -> dict[str, str]:
        return {"hive.metastore.uris": self.uri}

    def _jvm_options(self) -> Iterable[str]:
        # Derby then skips fsync, which matters to a power cut but not to a kill.
        return (*config.OPENS, "-Dderby.system.durability=test")

    def _site(self) -> dict[str, object]:
        return {
            "javax.jdo.option.ConnectionURL": "jdbc:derby:database;create=true",
            "hive.metastore.warehouse.dir": f"file://{self.folder}/warehouse",
        }

    def _serve(self, *main: str) -> None:
        config.write_site(self.folder / "conf" / "hive-site.xml", self._site())
        config.write_logging(self.folder / "conf")
        self._spawn("metastore", *main)
        self._await(lambda: listening(self.port("thrift")))


class Metastore2(_Metastore):
    """The release that Spark bundles, run from Spark's own jars."""

    name = "metastore2"
    #: A metastore makes its tables' folders, and so has to reach their store.
    bucket: Minio | None = None

    def classpath(self) -> list[Path]:
        s3a = lacking_jars() if self.bucket else []
        return [self.folder / "conf", *sorted(spark_jars_dir().glob("*.jar")), *s3a]

    def _process_env(self) -> dict[str, str]:
        return self.bucket.env if self.bucket else {}

    def _site(self) -> dict[str, object]:
        s3a = self.bucket and {
            "fs.s3a.endpoint": self.bucket.endpoint,
            "fs.s3a.endpoint.region": REGION,
            "fs.s3a.path.style.access": True,
        }
        return {
            **super()._site(),
            **(s3a or {}),
            "hive.metastore.schema.verification": False,
            "datanucleus.schema.autoCreateAll": True,
            "datanucleus.connectionPoolingType": "DBCP",  # a DROP needs one, and Spark lacks BoneCP
        }

    def _launch(self) -> None:
        # Spark's Janino compiles the launcher, so no JDK is needed.
        source = Path(__file__).with_name("LoopbackMetastore.java")
        compiler = "org.codehaus.janino.SimpleCompiler"
        self._serve(compiler, str(source), source.stem, HOST, str(self.port("thrift")))


class Metastore4(_Metastore):
    name = "metastore4"

    @property
    def properties(self) -> dict[str, str]:
        """Spark's built-in client cannot talk to this release, so these name another."""
        return {
            **super().properties,
            "spark.sql.hive.metastore.version": HIVE_VERSION,
            "spark.sql.hive.metastore.jars": "path",
            "spark.sql.hive.metastore.jars.path": f"file://{self.folder}/client-jars/*.jar",
        }

    def classpath(self) -> list[Path]:
        return [self.folder / "conf", *hive_jars(), *sorted(spark_jars_dir().glob("derby*.jar"))]

    def _jvm_options(self) -> Iterable[str]:
        return (*super()._jvm_options(), "-Dlog4j.configurationFile=conf/log4j2.properties")

    def _site(self) -> dict[str, object]:
        return {
            **super()._site(),
            "hive.metastore.thrift.bind.host": HOST,
            "hive.metastore.port": self.port("thrift"),
            "hive.metastore.event.db.notification.api.auth": False,
            "hive.metastore.housekeeping.threads.on": False,
        }

    def _launch(self) -> None:
        self._link_client_jars()
        if not (self.folder / "database").exists():
            self._create_database()
        self._serve("org.apache.hadoop.hive.metastore.HiveMetaStore")

    def _link_client_jars(self) -> None:
        folder = self.folder / "client-jars"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for jar in hive_jars():
            (folder / jar.name).symlink_to(jar)

    def _create_database(self) -> None:
        [archive] = jars.fetch(config.LOCKS / "hive-schema.lock")
        with tarfile.open(archive) as tar:
            member = next(member for member in tar if member.name == _SCHEMA)
            schema = tar.extractfile(member)
            assert schema is not None
            (self.folder / "schema.sql").write_bytes(schema.read())
        draft = self.folder / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        database = "-Dij.database=jdbc:derby:draft;create=true"
        output = self._run(database, "org.apache.derby.tools.ij", "schema.sql")
        if errors := [line for line in output.splitlines() if line.startswith("ERROR")]:
            raise FraudIpError(f"Derby refused Hive's schema: {errors[0]}")
        draft.rename(self.folder / "database")
