"""A real single-node Apache Kafka on loopback: broker and KRaft controller in one process."""

import base64
import contextlib
import os
import socket
import subprocess
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import javaproperties

from fraud_ip.errors import FraudIpError
from fraud_ip.infra.jvm.install import jars
from fraud_ip.infra.jvm.install.java import find_java

HOST = "127.0.0.1"
START_TIMEOUT = 240.0
STARTED = "Kafka Server started"
#: For a quick start on few cores.
LIGHT_JVM = (
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-XX:MetaspaceSize=256m",  # or loading classes sets off one full collection after another
    # The jars are pinned by checksum, and verifying their bytecode is a quarter of a start.
    "-XX:+IgnoreUnrecognizedVMOptions",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-PrintWarnings",
    "-XX:-BytecodeVerificationRemote",
    "-Djava.net.preferIPv4Stack=true",
)
LOGGING = (
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
)
ONE_NODE = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "log.dirs": "data",  # Relative, for a comma in the folder's path would split it.
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "1",
    "group.initial.rebalance.delay.ms": "0",
    "log.cleaner.dedupe.buffer.size": str(8 << 20),
}
# The shell becomes the command, and leaves a watcher that reads a pipe from the parent. However
# the parent ends, the pipe closes, and the watcher kills the group. A line releases it instead.
TETHER = 'exec 3<&0 </dev/null; (read _ <&3 || kill -s KILL 0) & exec "$@" 3<&-'


@contextlib.contextmanager
def running_broker(folder: Path) -> Iterator[str]:
    """The address of a broker that ends with the block, or with this process."""
    classpath = os.pathsep.join(map(str, jars.fetch(jars.LOCKS / "kafka.lock")))
    java = [str(find_java()), "-cp", classpath, "-Xmx512m", *LIGHT_JVM, *LOGGING]
    address, controller = _free_addresses()
    config = ONE_NODE | {
        "listeners": f"PLAINTEXT://{address},CONTROLLER://{controller}",
        "controller.quorum.voters": f"1@{controller}",
        "num.partitions": "2",
    }
    (folder / "config").write_text(javaproperties.dumps(config))
    formatting = ["kafka.tools.StorageTool", "format", "--config=config", cluster_id_option()]
    with (folder / "log").open("ab") as log:
        subprocess.run([*java, *formatting], cwd=folder, stdout=log, stderr=log, check=False)
        with subprocess.Popen(
            ["/bin/sh", "-c", TETHER, "kafka", *java, "kafka.Kafka", "config"],
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,  # Ctrl-C is for the job, which stops first.
        ) as broker:
            deadline = time.monotonic() + START_TIMEOUT
            while STARTED not in (output := (folder / "log").read_text(errors="replace")):
                if broker.poll() is not None or time.monotonic() > deadline:
                    raise FraudIpError(f"Kafka did not start. The end of its log:\n{tail(output)}")
                time.sleep(0.1)
            yield address


def cluster_id_option() -> str:
    return f"--cluster-id={base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip('=')}"


def _free_addresses() -> tuple[str, str]:
    with socket.create_server((HOST, 0)) as one, socket.create_server((HOST, 0)) as other:
        return f"{HOST}:{one.getsockname()[1]}", f"{HOST}:{other.getsockname()[1]}"


def tail(output: str) -> str:
    return "\n".join(output.splitlines()[-40:])
