"""HDFS and YARN, one node each.

Clients read one folder, HADOOP_CONF_DIR, to which each server adds its own files.
"""

import sys
from collections.abc import Iterable
from pathlib import Path

from fraud_ip.demo.broker import HOST
from fraud_ip.infra.jvm.install import jars
from fraud_ip.infra.jvm.install.java import find_java
from fraud_ip.infra.jvm.install.spark_home import spark_jars_dir
from servers import config
from servers.server import Server

_QUICK_RECONNECT = {"ipc.client.connect.retry.interval": 100, "ipc.client.connect.max.retries": 600}
_ONE_QUEUE = {
    "yarn.scheduler.capacity.root.queues": "default",
    "yarn.scheduler.capacity.root.default.capacity": 100,
    "yarn.scheduler.capacity.maximum-am-resource-percent": 1.0,
}


class _Hadoop(Server):
    def __init__(self, folder: Path, client_conf: Path) -> None:
        super().__init__(folder)
        self.client_conf = client_conf
        self._conf = self.folder / "conf"

    @property
    def env(self) -> dict[str, str]:
        return {"HADOOP_CONF_DIR": str(self.client_conf)}

    def classpath(self) -> list[Path]:
        return [self._conf, *jars.fetch(config.LOCKS / "hadoop.lock")]

    def _jvm_options(self) -> Iterable[str]:
        return config.OPENS


class Hdfs(_Hadoop):
    name = "hdfs"
    roles = ("namenode", "datanode")

    @property
    def url(self) -> str:
        return f"hdfs://{self.address('namenode')}"

    @property
    def web_url(self) -> str:
        """The NameNode's HTTP address, which serves WebHDFS."""
        return f"http://{self.address('namenode-http')}"

    @property
    def properties(self) -> dict[str, str]:
        return {"output.path": f"{self.url}/fraud-ip-data"}

    def _core_site(self) -> dict[str, object]:
        return {"fs.defaultFS": self.url}

    def client_site(self) -> dict[str, object]:
        return {
            "dfs.replication": 1,
            "dfs.namenode.http-address": self.address("namenode-http"),
            # Closing a file waits for the DataNode's report, by default in steps of 400 ms.
            "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": 10,
            "dfs.client.block.write.locateFollowingBlock.retries": 12,
        }

    def _site(self) -> dict[str, object]:
        return {
            **self.client_site(),
            "dfs.namenode.name.dir": (self.folder / "name").as_uri(),
            "dfs.namenode.safemode.extension": 0,
            "dfs.namenode.safemode.min.datanodes": 1,
            "dfs.namenode.safemode.recheck.interval": 100,
            "dfs.heartbeat.interval": "1s",
            "dfs.datanode.data.dir": (self.folder / "data").as_uri(),
            "dfs.datanode.hostname": "localhost",
            "dfs.datanode.address": self.address("datanode"),
            "dfs.datanode.ipc.address": self.address("datanode-ipc"),
            "dfs.datanode.http.address": self.address("datanode-http"),
            "dfs.datanode.http.internal-proxy.port": self.port("datanode-proxy"),
        }

    def _launch(self) -> None:
        core = self._core_site()
        config.write_site(self.client_conf / "core-site.xml", core)
        config.write_site(self.client_conf / "hdfs-site.xml", self.client_site())
        config.write_site(self._conf / "core-site.xml", {**core, **_QUICK_RECONNECT})
        config.write_site(self._conf / "hdfs-site.xml", self._site())
        config.write_logging(self._conf)
        namenode = "org.apache.hadoop.hdfs.server.namenode.NameNode"
        if not (self.folder / "name" / "current" / "VERSION").exists():
            self._run(namenode, "-format", "-force")
        self._spawn("namenode", namenode)
        self._spawn("datanode", "org.apache.hadoop.hdfs.server.datanode.DataNode")
        output = self.processes["namenode"].output
        self._await(lambda: "Leaving safe mode" in output() and "processReport" in output())


class Yarn(_Hadoop):
    """It reads and stages files wherever its clients' URLs say, so it runs with or without HDFS."""

    name = "yarn"
    roles = ("resourcemanager", "nodemanager")
    # The NodeManager signals its containers at once, then idles for 17 s. It keeps no data.
    grace = 3.0

    @property
    def web_url(self) -> str:
        """The ResourceManager's HTTP address, which serves its REST API."""
        return f"http://{self.address('rm-http')}"

    @property
    def env(self) -> dict[str, str]:
        return {**super().env, "SPARK_LOCAL_IP": HOST}

    @property
    def container_logs(self) -> Path:
        """The folder of `<application>/<container>/{stdout,stderr}`."""
        return self.folder / "logs"

    @property
    def properties(self) -> dict[str, str]:
        return {
            "spark.driver.memory": "768m",
            "spark.executor.memory": "512m",
            "spark.pyspark.python": sys.executable,
            "spark.yarn.jars": f"local:{spark_jars_dir()}/*",
        }

    def _core_site(self) -> dict[str, object]:
        return {"hadoop.tmp.dir": self.folder / "tmp", **_QUICK_RECONNECT}

    def client_site(self) -> dict[str, object]:
        return {
            "yarn.resourcemanager.hostname": HOST,
            "yarn.resourcemanager.address": self.address("rm"),
            "yarn.resourcemanager.scheduler.address": self.address("rm-scheduler"),
            "yarn.resourcemanager.resource-tracker.address": self.address("rm-tracker"),
            "yarn.resourcemanager.admin.address": self.address("rm-admin"),
            "yarn.resourcemanager.webapp.address": self.address("rm-http"),
            "yarn.resourcemanager.connect.retry-interval.ms": 200,
            "yarn.resourcemanager.connect.max-wait.ms": 120_000,
            "yarn.scheduler.minimum-allocation-mb": 128,
        }

    def _site(self) -> dict[str, object]:
        return {
            **self.client_site(),
            "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 200,
            "yarn.nodemanager.hostname": HOST,
            "yarn.nodemanager.address": self.address("nm"),
            "yarn.nodemanager.localizer.address": self.address("nm-localizer"),
            "yarn.nodemanager.webapp.address": self.address("nm-http"),
            "yarn.nodemanager.local-dirs": self.folder / "local",
            "yarn.nodemanager.log-dirs": self.container_logs,
            # An account, not a reservation: two jobs of three containers at Spark's default sizes.
            "yarn.nodemanager.resource.memory-mb": 16384,
            "yarn.nodemanager.resource.cpu-vcores": 16,
            "yarn.nodemanager.pmem-check-enabled": False,
            "yarn.nodemanager.vmem-check-enabled": False,
            "yarn.nodemanager.container-monitor.enabled": False,
            "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
            # As on a real node, a container inherits next to nothing from whoever started YARN.
            "yarn.nodemanager.env-whitelist": "JAVA_HOME,SPARK_LOCAL_IP,PATH,LANG,TZ",
        }

    def _process_env(self) -> dict[str, str]:
        return {"JAVA_HOME": str(find_java().resolve().parents[1]), "SPARK_LOCAL_IP": HOST}

    def _launch(self) -> None:
        config.write_site(self.client_conf / "yarn-site.xml", self.client_site())
        config.write_site(self._conf / "yarn-site.xml", self._site())
        config.write_site(self._conf / "core-site.xml", self._core_site())
        config.write_site(self._conf / "capacity-scheduler.xml", _ONE_QUEUE)
        config.write_logging(self._conf)
        package = "org.apache.hadoop.yarn.server"
        self._spawn("resourcemanager", f"{package}.resourcemanager.ResourceManager")
        self._spawn("nodemanager", f"{package}.nodemanager.NodeManager")
        self._await(lambda: "Added node" in self.processes["resourcemanager"].output())
