"""The demo's single-node Kafka, as a server that can be stopped, killed and started again."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, ClassVar

import javaproperties
from kafka import KafkaAdminClient

from fraud_ip.demo.broker import LIGHT_JVM, LOGGING, ONE_NODE, STARTED, cluster_id_option
from fraud_ip.errors import FraudIpError
from fraud_ip.infra.jvm.install import jars
from fraud_ip.infra.jvm.install.java import find_java
from servers.config import LOCKS
from servers.server import Server

_FOR_TESTS = {
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "1",
    "share.coordinator.state.topic.replication.factor": "1",
    "share.coordinator.state.topic.min.isr": "1",
    # Retention goes by the records' own timestamps, and would at once delete a replayed old log.
    "log.retention.ms": "-1",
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

    def console_producer(self, topic: str) -> list[str]:
        """Kafka's own command that sends each line of its input, for far less CPU than Python."""
        classpath = [*self.classpath(), *jars.fetch(LOCKS / "kafka-tools.lock")]
        return [
            *(str(find_java()), "-cp", os.pathsep.join(map(str, classpath)), *LIGHT_JVM, *LOGGING),
            *("org.apache.kafka.tools.ConsoleProducer", f"--bootstrap-server={self.bootstrap}"),
            *(f"--topic={topic}", "--batch-size=262144", "--timeout=50"),
        ]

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
            **ONE_NODE,
            **_FOR_TESTS,
            "listeners": ",".join(f"{name}://{self.address(name)}" for name in listeners),
            "listener.security.protocol.map": ",".join(map(":".join, listeners.items())),
            "controller.quorum.voters": f"1@{self.address('CONTROLLER')}",
        }

    def _format_options(self) -> Iterable[str]:
        return ()

    def _jvm_options(self) -> Iterable[str]:
        return LOGGING

    def _launch(self) -> None:
        config = self.folder / "server.properties"
        config.write_text(javaproperties.dumps(self._config(), timestamp=False))
        if not (self.folder / "data" / "meta.properties").exists():
            options = (cluster_id_option(), f"--config={config}", *self._format_options())
            self._run("kafka.tools.StorageTool", "format", *options)
        self._spawn("kafka", "kafka.Kafka", str(config))
        self._await(lambda: STARTED in self.processes["kafka"].output())
