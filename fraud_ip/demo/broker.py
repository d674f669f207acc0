"""A real single-node Apache Kafka, broker and KRaft controller in one process."""

import base64
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, ClassVar

import javaproperties
from kafka import KafkaAdminClient

from fraud_ip.demo.server import Server
from fraud_ip.errors import FraudIpError
from fraud_ip.jvm import jars

_ONE_NODE = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "1",
    "share.coordinator.state.topic.replication.factor": "1",
    "share.coordinator.state.topic.min.isr": "1",
    "group.initial.rebalance.delay.ms": "0",
    # Retention goes by the records' own timestamps, and would at once delete a replayed old log.
    "log.retention.ms": "-1",
    "log.cleaner.dedupe.buffer.size": str(8 << 20),
    # After a kill the broker may register again only when its old session has run out.
    "broker.session.timeout.ms": "3000",
    "broker.heartbeat.interval.ms": "200",
    # With no other node to move partitions to, a controlled shutdown is only a wait.
    "controlled.shutdown.enable": "false",
}


class Broker(Server):
    name = "kafka"
    roles: ClassVar[tuple[str, ...]] = ("kafka",)

    @property
    def bootstrap(self) -> str:
        return self.address("PLAINTEXT")

    @property
    def properties(self) -> dict[str, str]:
        return {"broker.list": self.bootstrap}

    def classpath(self) -> list[Path]:
        return jars.fetch(jars.LOCKS / "kafka.lock")

    def topics(self) -> list[str]:
        with self._admin() as admin:
            return list(admin.list_topics())

    def create_topic(
        self, name: str, partitions: int = 1, config: Mapping[str, str] | None = None
    ) -> None:
        """Returns once the topic can be used."""
        configs = {key: str(value) for key, value in (config or {}).items()}
        topic = {"num_partitions": partitions, "replication_factor": -1, "configs": configs}
        with self._admin() as admin:
            admin.create_topics({name: topic})
            self._settle(lambda: name in admin.list_topics(), f"create {name}")

    def delete_topic(self, name: str) -> None:
        """Returns once the topic is gone."""
        with self._admin() as admin:
            admin.delete_topics([name])
            self._settle(lambda: name not in admin.list_topics(), f"delete {name}")

    def _settle(self, done: Callable[[], bool], action: str) -> None:
        deadline = time.monotonic() + 30
        while not done():
            if time.monotonic() > deadline:
                raise FraudIpError(f"Kafka did not {action}. See the logs in {self.folder}.")
            time.sleep(0.02)

    def _admin(self) -> "closing[Any]":
        return closing(KafkaAdminClient(bootstrap_servers=self._admin_address().split(",")))

    def _admin_address(self) -> str:
        return self.address("PLAINTEXT")

    def _listeners(self) -> dict[str, str]:
        """Each listener's name and security protocol."""
        return {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}

    def _config(self) -> dict[str, str]:
        listeners = self._listeners()
        return {
            **_ONE_NODE,
            "listeners": ",".join(f"{name}://{self.address(name)}" for name in listeners),
            "listener.security.protocol.map": ",".join(map(":".join, listeners.items())),
            "controller.quorum.voters": f"1@{self.address('CONTROLLER')}",
            "log.dirs": "data",  # Relative, for a comma in the folder's path would split it.
        }

    def _format_options(self) -> Iterable[str]:
        return ()

    def _jvm_options(self) -> Iterable[str]:
        return (
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
            "-Dorg.slf4j.simpleLogger.showDateTime=true",
            "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
        )

    def _launch(self) -> None:
        config = self.folder / "server.properties"
        config.write_text(javaproperties.dumps(self._config(), timestamp=False))
        if not (self.folder / "data" / "meta.properties").exists():
            cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
            options = (f"--cluster-id={cluster}", f"--config={config}", *self._format_options())
            self._run("kafka.tools.StorageTool", "format", *options)
        self._spawn("kafka", "kafka.Kafka", str(config))
        self._await(lambda: "Kafka Server started" in self.processes["kafka"].output())
