"""What both trials stand on: servers, a job with every feature on, and the final count."""

import contextlib
import logging
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from servers.cluster import TOPIC, Cluster

from fraud_ip.demo.broker import LIGHT_JVM, tail
from fraud_ip.errors import FraudIpError
from fraud_ip.kafka.cluster import Cluster as Kafka
from fraud_ip.settings import load_settings
from trials import count
from trials.job import Job
from trials.load import RULES

log = logging.getLogger(__name__)
_ALERTS = "alerts"


class Trial:
    def __init__(self, folder: Path, servers: Sequence[str]) -> None:
        self.folder = folder
        self.cluster = Cluster(folder / "cluster")
        self.cluster.up(*servers)
        (folder / "rules.yaml").write_text(RULES)
        self._keys = {
            "output.path": str(folder / "fraud-ip-data"),
            "output.topic": _ALERTS,
            "rules.file": str(folder / "rules.yaml"),
            "compaction.delay": "3s",
            "compaction.grace": "5s",
            "spark.driver.memory": "768m",
            "spark.local.dir": str(folder / "spark"),  # a killed JVM does not clear it
            **self.cluster.properties,
        }
        self.settings = load_settings(None, self._keys)

    def job(self, keys: Mapping[str, str], *java_options: str) -> Job:
        java = {"spark.driver.extraJavaOptions": " ".join((*LIGHT_JVM, *java_options))}
        return Job(self.folder, {**self._keys, **java, **keys}, self.cluster.env)

    def drain(self, job: Job) -> None:
        """Wait until the job has committed all that Kafka holds, and sent its alerts."""
        with Kafka(self.settings) as kafka:
            ends = kafka.latest((TOPIC, n) for n in kafka.describe([TOPIC])[TOPIC].partitions)
            group = self.settings.group_id
            job.wait_until(lambda: kafka.group_offsets(group) == ends, "catching up")

    def run(self, job: Job, *words: str) -> str:
        """The output of another `fraud-ip` command, which must succeed."""
        done = subprocess.run(job.command(*words), capture_output=True, text=True, timeout=900)
        if done.returncode:
            raise FraudIpError(f"fraud-ip {words[0]} failed:\n{tail(done.stdout + done.stderr)}")
        return done.stdout.strip()

    def count(self) -> str:
        """Count the tables' own directories, so no compaction may be under way."""
        output = self.folder / "fraud-ip-data"
        if self.cluster.hdfs in self.cluster.members:
            for table in ("iprecords", "fraudips", "offenders"):
                count.download(self.cluster.hdfs.web_url, f"/{output.name}/{table}", output / table)
        broker = self.cluster.kafka.bootstrap
        return count.compare(count.messages(broker, TOPIC), count.messages(broker, _ALERTS), output)


@contextlib.contextmanager
def open_trial(name: str, servers: Sequence[str]) -> Iterator[Trial]:
    """A trial in a temporary folder, which stays only if it fails."""
    folder = Path(tempfile.mkdtemp(prefix=f"fraud-ip-{name}-"))
    log.info("logs and data are in %s", folder)
    try:
        yield Trial(folder, servers)
    finally:
        Job(folder, {}, {}).process.kill()
        Cluster(folder / "cluster").kill(*servers)
    shutil.rmtree(folder)
