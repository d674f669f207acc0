"""Several servers in one folder: each in a subfolder of its name, beside the files for clients.

    env                    sourceable variables, with a PATH that has spark-submit and beeline
    streaming.properties   settings that point at every server that was brought up
    hadoop-conf/           HADOOP_CONF_DIR

Nothing is kept in memory, so any process can manage the cluster, given the folder.
"""

import logging
import shlex
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import javaproperties

from fraud_ip.errors import UsageError
from fraud_ip.settings.keys import KEYS
from servers.broker import Broker
from servers.hadoop import Hdfs, Yarn
from servers.hbase import HBase
from servers.hiveserver import HiveServer
from servers.kdc import Kdc
from servers.kerberized import KerberosBroker, KerberosHdfs, KerberosMetastore, KerberosYarn
from servers.metastore import Metastore2, Metastore4
from servers.minio import Minio
from servers.old_kafka import OldBroker
from servers.replicated_kafka import ReplicatedKafka
from servers.secure_kafka import SecureBroker
from servers.server import PORTS, Server

log = logging.getLogger(__name__)

TOPIC = str(KEYS["log_topics"].default)
#: Any two of a kind would set the same keys.
_KINDS = (Broker, (Hdfs, Minio), Yarn, (Metastore2, Metastore4))


class Cluster:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.env_file = self.folder / "env"
        self.properties_file = self.folder / "streaming.properties"
        self.kafka = Broker(self.folder / "kafka")
        self.secure_kafka = SecureBroker(self.folder / "secure-kafka")
        self.old_kafka = OldBroker(self.folder / "old-kafka")
        self.three_kafkas = ReplicatedKafka(self.folder / "three-kafkas")
        self.hdfs = Hdfs(self.folder / "hdfs", self.folder / "hadoop-conf")
        self.yarn = Yarn(self.folder / "yarn", self.folder / "hadoop-conf")
        self.minio = Minio(self.folder / "minio")
        self.hbase = HBase(self.folder / "hbase")
        self.metastore2 = Metastore2(self.folder / "metastore2")
        self.metastore4 = Metastore4(self.folder / "metastore4")
        self.hiveserver = HiveServer(self.folder / "hiveserver", self.metastore4)
        self.kdc = kdc = Kdc(self.folder / "kdc")
        self.kerberos_kafka = KerberosBroker(self.folder / "kerberos-kafka", kdc)
        hdfs = KerberosHdfs(self.folder / "kerberos-hdfs", self.folder / "hadoop-conf", kdc)
        self.kerberos_hdfs = hdfs
        self.kerberos_yarn = KerberosYarn(self.folder / "kerberos-yarn", hdfs, kdc)
        self.kerberos_metastore = KerberosMetastore(self.folder / "kerberos-metastore", hdfs, kdc)
        self._groups: dict[str, tuple[Server, ...]] = {
            "kafka": (self.kafka,),
            "secure-kafka": (self.secure_kafka,),
            "old-kafka": (self.old_kafka,),
            "three-kafkas": (self.three_kafkas,),
            "hdfs": (self.hdfs,),
            "minio": (self.minio,),
            "yarn": (self.yarn,),
            "hbase": (self.hbase,),
            "hive2": (self.metastore2,),
            "hive": (self.metastore4, self.hiveserver),
            "kerberos": (
                self.kdc,
                self.kerberos_kafka,
                self.kerberos_hdfs,
                self.kerberos_yarn,
                self.kerberos_metastore,
            ),
        }

    @property
    def members(self) -> list[Server]:
        """The servers that were ever brought up here, running or not."""
        return [server for server in self._select(self._groups) if _mark(server).exists()]

    @property
    def properties(self) -> dict[str, str]:
        return {key: value for s in self.members for key, value in s.properties.items()}

    @property
    def env(self) -> dict[str, str]:
        return {key: value for s in self.members for key, value in s.env.items()}

    def up(self, *names: str, ports: range = PORTS) -> None:
        """Start those that are not running. They end with this process, unless `detach`ed.

        A server takes its `ports` at its first start, and keeps them.
        """
        servers = self._select(names)
        for server in servers:
            server.port_range = ports
        wanted = {*servers, *self.members}
        for kind in _KINDS:
            rivals = [server.name for server in wanted if isinstance(server, kind)]
            if len(rivals) > 1:
                raise UsageError(f"{' and '.join(sorted(rivals))} need separate folders.")
        self.metastore2.bucket = self.minio if self.minio in wanted else None
        for server in servers:
            began = time.monotonic()
            log.info("Starting %s ...", server.name)
            server.start()
            if isinstance(server, Broker) and TOPIC not in server.topics():
                server.create_topic(TOPIC, partitions=2)
            _mark(server).touch()
            self._write_client_files()
            log.info("%s is ready after %.1f s.", server.name, time.monotonic() - began)

    def detach(self) -> None:
        for server in self.members:
            server.detach()

    def stop(self, *names: str) -> None:
        for server in reversed(self._select(names)):
            server.stop()

    def kill(self, *names: str) -> None:
        for server in reversed(self._select(names)):
            server.kill()

    def restart(self, *names: str) -> None:
        self.stop(*names)
        self.up(*names)

    def down(self) -> None:
        """Stop every server. The data stays, for the next `up`."""
        self.stop(*self._groups)

    def _select(self, names: Iterable[str]) -> list[Server]:
        """The servers of these names, in the order in which they start."""
        chosen = set(names)
        if unknown := sorted(chosen - self._groups.keys()):
            raise UsageError(
                f"No server is called {unknown[0]}. Choose from {', '.join(self._groups)}."
            )
        return [
            server for name, group in self._groups.items() if name in chosen for server in group
        ]

    def _write_client_files(self) -> None:
        """Lines that the user has added to the settings stay."""
        file = self.properties_file
        ours = self.properties
        kept = [
            element.source.rstrip("\r\n")
            for element in javaproperties.parse(file.read_bytes() if file.exists() else b"")
            if getattr(element, "key", None) not in ours
        ]
        lines = [*(f"{key}={_escape(value)}" for key, value in ours.items()), *kept]
        file.write_text("\n".join(lines) + "\n", encoding="latin-1")
        exports = (f"export {name}={shlex.quote(value)}\n" for name, value in self.env.items())
        path = f"export PATH={shlex.quote(str(Path(sys.executable).parent))}:$PATH\n"
        self.env_file.write_text("".join([path, *exports]))


def _mark(server: Server) -> Path:
    return server.folder / "member"


def _escape(value: str) -> str:
    """Colons and the like need no backslash in a value, and URLs read better without."""
    return "".join(c if c in ":= " else javaproperties.escape(c) for c in value)
