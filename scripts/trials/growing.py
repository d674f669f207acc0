"""`scripts/chaos --logs`: a site under `run`, and then under the producer and the job."""

import contextlib
import logging
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psutil
import yaml
from servers.cluster import TOPIC, Cluster
from servers.process import Process

from fraud_ip.demo.broker import LIGHT_JVM, tail
from fraud_ip.errors import FraudIpError
from fraud_ip.infra.kafka.cluster import Cluster as Kafka
from fraud_ip.infra.storage import LocalStorage
from fraud_ip.settings import load_settings
from fraud_ip.tables.log.commit_log import CommitLog
from trials.faults import deal
from trials.job import Job
from trials.logs import RULES, Logs

log = logging.getLogger("chaos")

_FRAUD_IP = (sys.executable, "-m", "fraud_ip")
_PRODUCER = (sys.executable, "-c", "from fraud_ip_producer.cli import main; main()")
_PATIENCE = 300


class Site:
    def __init__(self, folder: Path, cluster: Cluster, logs: Logs, chance: random.Random) -> None:
        self._folder, self._cluster, self._logs, self._chance = folder, cluster, logs, chance
        (folder / "rules.yaml").write_text(yaml.safe_dump(RULES))
        self.output = folder / "fraud-ip-data"
        self._keys = {
            **{"output.path": str(self.output), "rules.file": str(folder / "rules.yaml")},
            **{"serve.port": "0", "batch.interval": "500ms", "batch.max.records": "20000"},
            **{"spark.ui.enabled": "false", "spark.master": "local[4,3]"},
            **{"spark.local.dir": str(folder / "spark"), **cluster.properties},
        }
        self._env = {**cluster.env, "XDG_STATE_HOME": str(folder / "state")}
        self._job, self._reader = Job(folder, self._keys, self._env, ()), Process("reader", folder)
        self._has_grown = False

    def close(self) -> None:
        for process in (self._reader, *self._job.runs):
            process.kill()

    def faults(self) -> dict[str, Callable[[], None]]:
        logs = self._logs
        both = {
            "rename a log": logs.rename,
            "copy and truncate a log": logs.copy_and_truncate,
            "compress the rotated logs": logs.compress,
            "scan the logs": self._scan,
        }
        if not self._has_grown:
            return both | {
                "kill run": self._kill_reader,
                "pause run": self._pause_reader,
                "rotate while run is down": self._rotate_unseen,
                "trim a log": self._trim,
            }
        return both | {
            "kill the producer": self._kill_reader,
            "rotate while the producer is down": self._rotate_unseen,
            "lose the producer's positions": self._lose_positions,
            "kill the job": self._kill_job,
            "replace the broker": self._replace_broker,
        }

    def start_reader(self) -> None:
        """`run`, or the producer."""
        paths = list(map(str, self._logs.paths))
        words = [*_PRODUCER, "--follow", "--ship"] if self._has_grown else [*_FRAUD_IP, "run"]
        self._reader.start([*words, *paths, *self._job.flags], self._env)
        self._wait_until(lambda: "following" in self._reader.output(), "following")

    def grow(self) -> None:
        self._reader.stop(60)
        self._logs.rename()
        self._has_grown = True
        self._job.start()
        self.start_reader()
        self._job.wait_for_reading()

    def catch_up(self) -> None:
        """Until as many lines are stored as have been written so far."""
        wanted, commits = len(self._logs.written), CommitLog(LocalStorage(self.output))
        self._wait_until(lambda: commits.newest_state().totals.records >= wanted, "catching up")

    def finish(self) -> str:
        """Once the job has read all that may still be a repeat: the audit."""
        self.catch_up()
        self._reader.stop(60)
        with Kafka(load_settings(None, self._keys)) as kafka:
            ends = kafka.latest((TOPIC, n) for n in kafka.describe([TOPIC])[TOPIC].partitions)
            self._job.wait_until(lambda: kafka.group_offsets("Stream") == ends, "catching up")
        self._job.process.stop(60)
        return self._command("audit")

    def _kill_reader(self, meanwhile: Callable[[], object] = lambda: None) -> None:
        self._reader.kill()
        meanwhile()
        self.start_reader()

    def _pause_reader(self) -> None:
        (reader := psutil.Process(self._reader.pid)).suspend()
        self._logs.copy_and_truncate()
        time.sleep(self._chance.uniform(0, 3))
        reader.resume()

    def _rotate_unseen(self) -> None:
        logs = self._logs
        steps = (logs.rename, logs.copy_and_truncate, logs.compress)
        self._kill_reader(lambda: [(time.sleep(0.3), step()) for step in steps])  # type: ignore[func-returns-value]

    def _trim(self) -> None:
        self.catch_up()
        self._logs.trim()
        self.catch_up()

    def _lose_positions(self) -> None:
        self._kill_reader(lambda: shutil.rmtree(self._folder / "state"))

    def _kill_job(self) -> None:
        self._job.process.kill()
        self._job.start()
        self._job.wait_for_reading()

    def _replace_broker(self) -> None:
        """With all that the job had not read."""
        self._cluster.kill("kafka")
        shutil.rmtree(self._cluster.kafka.folder / "data")
        self._cluster.up("kafka")
        self.catch_up()

    def _scan(self) -> None:
        """It may lose a race with a rotation or with the job, and must then say so."""
        try:
            self._command("scan", *map(str, self._logs.paths))
        except FraudIpError as error:
            if "scan again" not in str(error):
                raise
            log.info("a scan gave up: %s", str(error).splitlines()[-1])

    def _command(self, *words: str) -> str:
        light = f"--set=spark.driver.extraJavaOptions={' '.join(LIGHT_JVM)}"
        command = [*_FRAUD_IP, *words, *self._job.flags, light]
        done = subprocess.run(command, capture_output=True, text=True, timeout=900)
        if done.returncode:
            raise FraudIpError(f"fraud-ip {words[0]} failed:\n{tail(done.stdout + done.stderr)}")
        return done.stdout.strip()

    def _wait_until(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not condition():
            ended = [each for each in (self._reader, *self._job.runs[-1:]) if not each.pid]
            if ended or time.monotonic() > deadline:
                raise FraudIpError(f"no {what}:\n{tail((ended or [self._reader])[0].output())}")
            time.sleep(0.2)


def grow_under_faults(
    count: int, chance: random.Random, report: Callable[[str], None]
) -> list[str]:
    """Half of the faults come before the change of commands. It gives their names."""
    folder, struck = Path(tempfile.mkdtemp(prefix="fraud-ip-chaos-")), list[str]()
    log.info("logs and data are in %s", folder)
    cluster, logs = Cluster(folder / "cluster"), Logs(folder, chance)
    try:
        cluster.up("kafka")
        with contextlib.closing(Site(folder, cluster, logs, chance)) as site:
            with logs:
                for begin, share in (
                    (site.start_reader, count // 2),
                    (site.grow, count - count // 2),
                ):
                    begin()
                    for name in deal(list(faults := site.faults()), share, chance):
                        time.sleep(chance.uniform(0, 2))
                        struck.append(name)
                        log.info("fault %d of %d: %s", len(struck), count, name)
                        faults[name]()
            report(site.finish())
            report(logs.check(site.output))
    finally:
        cluster.kill("kafka")
    shutil.rmtree(folder)
    return struck
