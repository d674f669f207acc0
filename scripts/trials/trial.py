"""What both trials stand on: servers, a job with every feature on, and the final count."""

import contextlib
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import psutil
import yaml
from servers.cluster import TOPIC, Cluster
from servers.process import Process
from servers.relay import Relay

from fraud_ip.demo.broker import LIGHT_JVM, tail
from fraud_ip.errors import FraudIpError
from fraud_ip.infra.kafka.cluster import Cluster as Kafka
from fraud_ip.settings import load_settings
from trials import count
from trials.job import Job
from trials.journal import Journal
from trials.load import load
from trials.traffic import RULES, Clock

log = logging.getLogger(__name__)
_ALERTS = "alerts"
_ARCHIVING_SECONDS = 300
_NO_GRACE = "--set=compaction.grace=100ms"


class Trial:
    def __init__(self, cluster: Cluster, keys: Mapping[str, str], java: Sequence[str]) -> None:
        self.cluster, self.folder = cluster, (folder := cluster.folder.parent)
        (folder / "rules.yaml").write_text(yaml.safe_dump(RULES))
        settings = {
            "output.path": str(folder / "fraud-ip-data"),
            "output.topic": _ALERTS,
            "rules.file": str(folder / "rules.yaml"),
            "compaction.delay": "3s",
            "compaction.grace": "5s",
            "spark.driver.memory": "768m",
            "spark.driver.extraJavaOptions": " ".join(LIGHT_JVM),
            "spark.local.dir": str(folder / "spark"),  # a killed JVM does not clear it
            **cluster.properties,
            **keys,
        }
        self._settings = load_settings(None, settings)
        self._journal, self._clock = Journal(folder / "sent"), Clock(time.time())
        self._env, self.relay = cluster.env, None
        if cluster.minio in cluster.members:
            self.relay = Relay(cluster.minio.address("s3"))
            self._env["AWS_ENDPOINT_URL"] = self.relay.endpoint
        self.job = Job(folder, settings, self._env, java)
        self.sender = Process("sender", folder)

    @contextlib.contextmanager
    def under_load(self, seed: int, attacked: float, many_starts: bool = False) -> Iterator[None]:
        """Run the job, the traffic and the sender. Afterwards, all that was sent is stored."""
        with load(self._settings, self._clock, seed, attacked):
            if many_starts:
                self._archive_classes()
            self.job.start()
            self.start_sender()
            self.job.wait_for_batches(1)
            yield
            self._end_sender()
            self.job.wait_for_batches(2)  # which take what is left in the inbox, and its alerts
        self._drain()
        self.job.process.stop(60)

    def _archive_classes(self) -> None:
        """Have one run leave its JVM's classes, which spares later JVMs a third of their start."""
        archive = self.folder / "classes.jsa"
        self.job.start(f"-XX:ArchiveClassesAtExit={archive}", "-Xlog:cds*=off")
        self.job.wait_for_batches(2)
        jvm = self.job.jvm()
        for driver in self.job.driver():
            driver.terminate()
        _, unfinished = psutil.wait_procs(jvm, _ARCHIVING_SECONDS)
        self.job.process.kill()
        if archive.exists() and not unfinished:
            self._env["SPARK_SUBMIT_OPTS"] = f"-XX:SharedArchiveFile={archive}"
        else:
            log.warning("Java left no archive of classes, so each start takes longer")

    def start_sender(self) -> None:
        arguments = ("sent", str(self._clock.started), *self.job.flags)
        self.sender.start([sys.executable, "-m", "trials.sender", *arguments], self._env)

    def check_sender(self) -> int:
        """Its process id. It must outlive every fault but its own death."""
        if (pid := self.sender.pid) is None:
            raise FraudIpError(f"the sender has ended:\n{tail(self.sender.output())}")
        return pid

    def _end_sender(self) -> None:
        """It finishes the scan in hand, for which it needs the job."""
        self.job.wait_until(
            lambda: self.check_sender() and "INFO sending" in self.sender.output(), "a scan"
        )
        psutil.Process(self.check_sender()).terminate()
        self.job.wait_until(lambda: self.sender.pid is None, "the last scan")
        if "Traceback" in (output := self.sender.output()):
            raise FraudIpError(f"the sender ended with a stack trace:\n{tail(output)}")

    def _drain(self) -> None:
        """Wait until the job has committed all that Kafka holds, and sent its alerts."""
        with Kafka(self._settings) as kafka:
            ends = kafka.latest((TOPIC, n) for n in kafka.describe([TOPIC])[TOPIC].partitions)
            group = self._settings.group_id
            self.job.wait_until(lambda: kafka.group_offsets(group) == ends, "catching up")

    def run(self, *words: str) -> str:
        """The output of another `fraud-ip` command, which must succeed. Nothing else may read."""
        command = [sys.executable, "-m", "fraud_ip", *words, *self.job.flags, _NO_GRACE]
        env = os.environ | self._env
        done = subprocess.run(command, capture_output=True, text=True, timeout=900, env=env)
        if done.returncode:
            raise FraudIpError(f"fraud-ip {words[0]} failed:\n{tail(done.stdout + done.stderr)}")
        return done.stdout.strip()

    def count(self) -> str:
        """Count the tables' own directories, once compaction has brought all rows back there."""
        log.info("%s", self.run("tables", "compact"))
        output = self.folder / "fraud-ip-data"
        if self.cluster.hdfs in self.cluster.members:
            for table in count.TABLES:
                count.download(self.cluster.hdfs.web_url, f"/{output.name}/{table}", output / table)
        if self.relay:
            count.download_bucket(self.cluster.minio.endpoint, output)
        brokers = self.cluster.properties["broker.list"]
        sent, alerts = (count.messages(brokers, topic) for topic in (TOPIC, _ALERTS))
        return count.compare(sent, self._journal, alerts, output)

    def close(self) -> None:
        for process in (self.sender, *self.job.runs):
            process.kill()
        if self.relay:
            self.relay.server_close()


@contextlib.contextmanager
def open_trial(
    name: str, servers: Sequence[str], keys: Mapping[str, str], java: Sequence[str] = ()
) -> Iterator[Trial]:
    """A trial in a temporary folder, which stays only if it fails."""
    folder = Path(tempfile.mkdtemp(prefix=f"fraud-ip-{name}-"))
    log.info("logs and data are in %s", folder)
    cluster = Cluster(folder / "cluster")
    try:
        cluster.up(*servers)
        with contextlib.closing(Trial(cluster, keys, java)) as trial:
            yield trial
    finally:
        cluster.kill(*servers)
    shutil.rmtree(folder)
