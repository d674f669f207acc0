"""Three Kafka nodes, each a broker and a controller, that keep three copies of each partition."""

import base64
import uuid
from typing import Any

import javaproperties

from servers.broker import Broker

_REPLICATED = {
    "default.replication.factor": "3",
    "min.insync.replicas": "2",
    "offsets.topic.replication.factor": "3",
    "transaction.state.log.replication.factor": "3",
    "controlled.shutdown.enable": "true",
    "broker.session.timeout.ms": "6000",
    "controller.quorum.fetch.timeout.ms": "4000",
}


class ReplicatedKafka(Broker):
    name = "three-kafkas"
    roles = ("kafka1", "kafka2", "kafka3")
    grace = 5.0  # the last node waits in vain for a quorum

    @property
    def bootstrap(self) -> str:
        return ",".join(map(self.address, self.roles))

    def leader(self, topic: str, partition: int) -> str:
        """The role of the node that leads a partition."""
        return f"kafka{self._partitions(topic)[partition]['leader_id']}"

    def is_in_sync(self, topic: str) -> bool:
        """Whether every node has all of a topic."""
        return all(len(each["isr_nodes"]) == 3 for each in self._partitions(topic).values())

    def start(self) -> None:
        """Start the nodes that are down, and leave the others running."""
        if any(process.pid for process in self.processes.values()):
            self._launch()
        else:
            super().start()

    def _partitions(self, topic: str) -> dict[int, Any]:
        with self._admin() as admin:
            (found,) = admin.describe_topics([topic])
        return {each["partition_index"]: each for each in found["partitions"]}

    def _admin_address(self) -> str:
        return self.bootstrap

    def _node_config(self, role: str) -> dict[str, str]:
        voters = (f"{each[-1]}@{self.address(f'{each}-controller')}" for each in self.roles)
        controller = self.address(f"{role}-controller")
        return {
            **self._config(),
            **_REPLICATED,
            "node.id": role[-1],
            "listeners": f"PLAINTEXT://{self.address(role)},CONTROLLER://{controller}",
            "controller.quorum.voters": ",".join(voters),
            "log.dirs": f"{role}-data",
        }

    def _launch(self) -> None:
        identity = uuid.uuid5(uuid.NAMESPACE_URL, self.bootstrap)
        cluster = base64.urlsafe_b64encode(identity.bytes).decode().rstrip("=")
        down = [role for role in self.roles if not self.processes[role].pid]
        for role in down:
            config = self.folder / f"{role}.properties"
            config.write_text(javaproperties.dumps(self._node_config(role), timestamp=False))
            if not (self.folder / f"{role}-data" / "meta.properties").exists():
                options = (f"--cluster-id={cluster}", f"--config={config}")
                self._run("kafka.tools.StorageTool", "format", *options)
        for role in down:
            self._spawn(role, "kafka.Kafka", f"{role}.properties")
        self._await(lambda: all("Kafka Server started" in self.processes[r].output() for r in down))
