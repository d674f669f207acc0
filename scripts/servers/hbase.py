"""Standalone HBase (ZooKeeper, master and region server in one JVM) and its Thrift gateway."""

from collections.abc import Iterable
from pathlib import Path

from fraud_ip.demo.broker import HOST
from fraud_ip.infra.jvm.install import jars
from servers import config
from servers.server import Server, listening


class HBase(Server):
    name = "hbase"
    roles = ("master", "thrift")
    heap = "1g"
    # The master flushes at once, then retries its own closed ports for 20 s. Edits are logged.
    grace = 3.0
    host = HOST

    @property
    def thrift_port(self) -> int:
        return self.port("thrift")

    @property
    def properties(self) -> dict[str, str]:
        return {"hbase.host": HOST, "hbase.port": str(self.thrift_port)}

    def classpath(self) -> list[Path]:
        return [self.folder / "conf", *jars.fetch(config.LOCKS / "hbase.lock")]

    def _jvm_options(self) -> Iterable[str]:
        return (*config.OPENS, "-Dzookeeper.admin.enableServer=false")

    def _site(self) -> dict[str, object]:
        return {
            "hbase.tmp.dir": self.folder / "tmp",
            "hbase.rootdir": f"file://{self.folder}/data",
            # The checksummed local file system buffers the write-ahead log: a kill would lose rows.
            "fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
            "hbase.unsafe.stream.capability.enforce": False,
            "hbase.wal.provider": "filesystem",
            "hbase.zookeeper.quorum": HOST,
            "hbase.zookeeper.property.clientPort": self.port("zookeeper"),
            "hbase.zookeeper.property.clientPortAddress": HOST,
            "hbase.zookeeper.property.dataDir": self.folder / "zookeeper",
            "zookeeper.session.timeout.localHBaseCluster": 600_000,
            "hbase.master.hostname": "localhost",
            "hbase.master.ipc.address": HOST,
            "hbase.master.port": self.port("master"),
            "hbase.unsafe.regionserver.hostname": "localhost",
            "hbase.regionserver.ipc.address": HOST,
            "hbase.regionserver.port": self.port("regionserver"),
            "hbase.localcluster.assign.random.ports": False,
            "hbase.master.info.port": -1,
            "hbase.regionserver.info.port": -1,
            "hbase.thrift.info.port": -1,
            "hbase.regionserver.thrift.ipaddress": HOST,
            "hbase.regionserver.thrift.port": self.thrift_port,
            "hbase.master.wait.on.regionservers.mintostart": 1,
            "hbase.master.wait.on.regionservers.maxtostart": 1,
            "hbase.regionserver.msginterval": 500,
            "hbase.procedure.remote.dispatcher.delay.msec": 10,
            "hbase.client.pause": 20,
        }

    def _launch(self) -> None:
        config.write_site(self.folder / "conf" / "hbase-site.xml", self._site())
        config.write_logging(self.folder / "conf")
        master = self.processes["master"]
        self._spawn("master", "org.apache.hadoop.hbase.master.HMaster", "start")
        self._spawn("thrift", "org.apache.hadoop.hbase.thrift.ThriftServer", "start")
        self._await(lambda: "Master has completed initialization" in master.output())
        self._await(lambda: listening(self.thrift_port))
