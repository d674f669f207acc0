"""The oldest broker that the job supports: Kafka 2.8, with the ZooKeeper that it needs."""

import socket
from collections.abc import Iterable
from pathlib import Path

import javaproperties

from fraud_ip.demo.broker import HOST
from fraud_ip.infra.jvm.install import jars
from servers.broker import Broker

_ONE_NODE = {
    "broker.id": "1",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "group.initial.rebalance.delay.ms": "0",
    "log.retention.ms": "-1",
    "log.cleaner.enable": "false",
    "log.dirs": "data",
    "zookeeper.session.timeout.ms": "6000",
}


def _is_serving(port: int) -> bool:
    """ZooKeeper listens some time before it takes sessions."""
    try:
        with socket.create_connection((HOST, port), 5) as connection:
            connection.sendall(b"srvr")
            return b"Mode:" in connection.makefile("rb").read()
    except OSError:
        return False


class OldBroker(Broker):
    name = "old-kafka"
    roles = ("zookeeper", "kafka")
    #: Below 2.8 topics have no id. Raising it gives each its first at the next start.
    protocol_version = "2.8"

    def classpath(self) -> list[Path]:
        return jars.fetch(Path(__file__).parent / "locks" / "old-kafka.lock")

    def _config(self) -> dict[str, str]:
        return {
            **_ONE_NODE,
            "listeners": f"PLAINTEXT://{self.bootstrap}",
            "zookeeper.connect": self.address("zookeeper"),
            "inter.broker.protocol.version": self.protocol_version,
        }

    def _jvm_options(self) -> Iterable[str]:
        started = "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaServer=info"
        return (*super()._jvm_options(), started, "-Dzookeeper.admin.enableServer=false")

    def _launch(self) -> None:
        port = self.port("zookeeper")
        zookeeper = {"clientPortAddress": HOST, "clientPort": str(port), "dataDir": "zookeeper"}
        for role, config in (("zookeeper", zookeeper), ("kafka", self._config())):
            (self.folder / f"{role}.properties").write_text(javaproperties.dumps(config))
        main = "org.apache.zookeeper.server.ZooKeeperServerMain"
        self._spawn("zookeeper", main, "./zookeeper.properties")
        self._await(lambda: _is_serving(port), "zookeeper")
        self._await_session_end()
        self._spawn("kafka", "kafka.Kafka", "kafka.properties")
        self._await(lambda: "] started" in self.processes["kafka"].output())

    def _await_session_end(self) -> None:
        """A killed broker's id is taken until ZooKeeper has ended its session."""
        if (self.folder / "data").exists():
            shell = ("org.apache.zookeeper.ZooKeeperMain", "-server", self.address("zookeeper"))
            self._await(lambda: "[]" in self._run(*shell, "ls", "/brokers/ids"), "zookeeper")
