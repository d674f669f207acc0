"""HiveServer2, with Tez inside its own JVM, and Beeline to ask it.

This is Hive's own reader: unlike a Spark query, it shows whether Hive can read our files.
"""

import csv
import io
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from fraud_ip.demo.broker import HOST
from fraud_ip.infra.jvm.install.spark_home import spark_jars_dir
from servers import config
from servers.metastore import Metastore4, hive_jars
from servers.server import Server, listening

Row = tuple[str | None, ...]


class HiveServer(Server):
    name = "hiveserver"
    roles = ("hiveserver",)
    heap = "1500m"
    grace = 5.0
    #: Not UTC, and with summer time, so that a shifted timestamp shows.
    zone = "America/Los_Angeles"

    def __init__(self, folder: Path, metastore: Metastore4) -> None:
        super().__init__(folder)
        self.metastore = metastore

    @property
    def jdbc_url(self) -> str:
        return f"jdbc:hive2://{self.address('thrift')}/default"

    @property
    def properties(self) -> dict[str, str]:
        return self.metastore.properties

    @property
    def env(self) -> dict[str, str]:
        return {"HIVE_JDBC_URL": self.jdbc_url}

    def classpath(self) -> list[Path]:
        return [self.folder / "conf", *hive_jars()]

    def query(self, sql: str) -> list[Row]:
        """The rows of all its statements, as Beeline prints them: text, and None for NULL.

        Beeline drops line breaks inside values. Select `hex(column)` to see every byte.
        """
        with tempfile.NamedTemporaryFile(dir=self.folder, suffix=".hql") as script:
            script.write(f"{sql.rstrip().removesuffix(';')}\n;\n".encode())
            script.flush()
            return self.run_script(Path(script.name))

    def run_script(self, path: Path, hivevars: Mapping[str, str] | None = None) -> list[Row]:
        variables = [f"{name}={value}" for name, value in (hivevars or {}).items()]
        options = [word for variable in variables for word in ("--hivevar", variable)]
        return self._beeline(*options, "-f", str(Path(path).absolute()))

    def _beeline(self, *arguments: str) -> list[Row]:
        """Spark's Beeline: the later class path wins. A failed statement raises."""
        output = self._run(
            *("-cp", f"{spark_jars_dir()}/*", f"-Duser.home={self.folder}"),
            "-Ddisable.quoting.for.sv=false",
            *("org.apache.hive.beeline.BeeLine", "-u", self.jdbc_url, "-n", "fraud"),
            *("--silent=true", "--showHeader=false", "--outputformat=csv2", *arguments),
        )
        rows = csv.reader(io.StringIO(output, newline=""))
        return [tuple(None if value == "NULL" else value for value in row) for row in rows if row]

    def _jvm_options(self) -> Iterable[str]:
        return (*config.OPENS, f"-Duser.timezone={self.zone}", "-Dfile.encoding=UTF-8")

    def _site(self) -> dict[str, object]:
        scratch = self.folder / "scratch"
        return {
            "hive.metastore.uris": self.metastore.uri,
            "hive.metastore.warehouse.dir": f"file://{self.metastore.folder}/warehouse",
            "hive.server2.thrift.bind.host": HOST,
            "hive.server2.thrift.port": self.port("thrift"),
            "hive.server2.webui.port": -1,
            "hive.server2.enable.doAs": False,
            "hive.server2.logging.operation.enabled": False,
            "hive.server2.materializedviews.registry.impl": "DUMMY",
            "hive.materializedview.rewriting": False,
            "hive.notification.event.poll.interval": "0s",
            "hive.scheduled.queries.executor.enabled": False,
            "hive.log4j.file": self.folder / "conf" / "log4j2.properties",
            "hadoop.tmp.dir": scratch / "hadoop",
            "hive.exec.scratchdir": scratch / "jobs",
            "hive.exec.local.scratchdir": scratch / "local",
            "hive.downloaded.resources.dir": scratch / "resources",
            "hive.user.install.directory": scratch / "users",
            "hive.query.results.cache.enabled": False,
            "hive.execution.engine": "tez",
            "hive.tez.container.size": 512,
            "tez.counters.max": 1200,
            "tez.local.mode": True,
            "tez.local.mode.without.network": True,
            "tez.ignore.lib.uris": True,
            "tez.staging-dir": scratch / "tez",
            "tez.runtime.optimize.local.fetch": True,
            "tez.runtime.io.sort.mb": 16,
        }

    def _launch(self) -> None:
        self.metastore.start()
        config.write_site(self.folder / "conf" / "hive-site.xml", self._site())
        config.write_logging(self.folder / "conf")
        self._spawn("hiveserver", "org.apache.hive.service.server.HiveServer2")
        self._await(lambda: listening(self.port("thrift")))
