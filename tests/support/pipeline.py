"""A topic, an output path and the job between them, in this process or in one of its own."""

import contextlib
import itertools
import json
import os
import shutil
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from kafka import KafkaAdminClient, KafkaProducer
from trials.count import messages

from fraud_ip.infra.kafka.cluster import Cluster
from fraud_ip.infra.storage import LocalStorage
from fraud_ip.jobs.progress import Progress
from fraud_ip.jobs.stream import run_stream
from fraud_ip.settings import load_settings
from fraud_ip.tables.log.commit_log import CommitLog
from tests.support import product
from tests.support.product import FRAUD_IP, MANY_CORES, QUICK_JVM, flags, log_line, wait_until

BAD, GOOD = "203.0.113.", "198.51.100."


class Pipeline:
    """Every third line that `send` makes is from a blocked client."""

    def __init__(self, kafka, topic, folder, partitions=2, config=None):
        self.kafka, self.topic, self.folder = kafka, topic, folder
        self.output = folder / "out"
        #: Each message that the tables are to hold: (topic, partition, offset, value).
        self.sent = []
        self._numbers = itertools.count()
        self._config = folder / "streaming.properties"
        self._config.touch()
        self.keys = QUICK_JVM | MANY_CORES | kafka.properties
        self.keys |= {
            "topic": topic,
            "group.id": f"{topic}-group",
            "output.path": self.output,
            "rules.file": folder / "rules.yaml",
            "batch.interval": "300ms",
            "retry.timeout": "90s",
            "compaction.enabled": "false",
        }
        self.block(f"{BAD}0/24")
        self.rules()
        kafka.create_topic(topic, partitions, config)

    def rules(self, **sections):
        rules = {"block": {"bad": {"path": "bad.txt"}}, **sections}
        (self.folder / "rules.yaml").write_text(json.dumps(rules))

    def block(self, entry):
        (self.folder / "draft").write_text(f"{entry}\n")
        (self.folder / "draft").replace(self.folder / "bad.txt")

    def use_moody_lookup(self):
        """Returns the file that sets its mood."""
        shutil.copy(Path(__file__).with_name("moody_lookup.py"), self.folder)
        self.keys |= {"lookup": "moody_lookup:Moody", "lookup.mood": self.folder / "mood"}
        return self.folder / "mood"

    def settings(self, keys=None):
        given = self.keys | (keys or {})
        return load_settings(str(self._config), {key: str(value) for key, value in given.items()})

    def lines(self, count, **request):
        return [
            log_line(f"{GOOD if n % 3 else BAD}{n % 250}", path=f"/{n}", **request).encode()
            for n in itertools.islice(self._numbers, count)
        ]

    def send(self, values, topic=None, **options):
        """Send so many new lines, or these values, to each partition in turn."""
        values, topic = (
            self.lines(values) if isinstance(values, int) else values,
            topic or self.topic,
        )
        with KafkaProducer(bootstrap_servers=self.kafka.bootstrap, linger_ms=5) as producer:
            partitions = itertools.cycle(sorted(producer.partitions_for(topic)))
            answers = [
                producer.send(
                    topic, value, **{"key": b"k", "partition": next(partitions)} | options
                )
                for value in values
            ]
            for answer, value in zip(answers, values, strict=True):
                self.sent.append((topic, answer.get(60).partition, answer.get().offset, value))

    def admin(self):
        return contextlib.closing(KafkaAdminClient(bootstrap_servers=self.kafka.bootstrap))

    def catch_up(self, keys=None):
        # This process's Spark keeps the first test's rate, which would follow its batch size.
        progress, keys = (
            Progress(),
            {"spark.streaming.backpressure.initialRate": 10**6} | (keys or {}),
        )
        run_stream(self.settings(keys), threading.Event(), progress, until_caught_up=True)
        return progress

    @contextlib.contextmanager
    def running(self, keys=None):
        """The job on a thread. The end of the block stops it, and raises what it raised."""
        stop, progress = threading.Event(), Progress()
        with ThreadPoolExecutor(1) as thread:
            job = Threaded(
                self, thread.submit(run_stream, self.settings(keys), stop, progress), progress
            )
            try:
                yield job
            finally:
                stop.set()
            job.outcome.result()

    @contextlib.contextmanager
    def spawned(self, keys=None, env=None):
        """`fraud-ip stream` in a process group of its own. The end of the block kills it all."""
        arguments = ["stream", "-c", str(self._config), *flags(self.keys | (keys or {}))]
        job = Spawned([*FRAUD_IP, *arguments], self.folder / "job.log", env or {})
        try:
            yield job
        finally:
            job.kill()

    def cli(self, *args, keys=None, expect=0):
        settings = self.keys | (keys or {})
        return product.run(*args, "-c", self._config, settings=settings, expect=expect)

    def status(self, *args, expect):
        return json.loads(self.cli("status", "--format", "json", *args, expect=expect).stdout)

    def rows(self, table):
        return product.rows(self.output, table)

    def commits(self):
        log = CommitLog(LocalStorage(self.output))
        return [log.read(number) for number in log.numbers()]

    def state(self):
        return CommitLog(LocalStorage(self.output)).newest_state()

    def group_offsets(self):
        with Cluster(self.settings()) as cluster:
            return cluster.group_offsets(self.keys["group.id"])

    def is_caught_up(self):
        """By the group's offsets, which the job sets last of all."""
        offsets = self.group_offsets()
        return all(offset < offsets.get((topic, n), 0) for topic, n, offset, _ in self.sent)

    def alerts(self):
        """(key, alert) for each message in the alerts topic."""
        found = messages(self.kafka.bootstrap, self.keys["output.topic"])
        return [(message.key.decode(), json.loads(message.value)) for message in found]

    def assert_exactly_once(self, is_blocked=lambda row: (row["client"] or "").startswith(BAD)):
        raw = self.rows("iprecords")
        assert Counter(map(identity, raw)) == Counter(self.sent)
        assert [row["is_fraud"] for row in raw] == [is_blocked(row) for row in raw]
        flagged = Counter(identity(row)[:3] for row in raw if row["is_fraud"])
        assert flagged and Counter(identity(row)[:3] for row in self.rows("fraudips")) == flagged
        readable = Counter((*identity(row)[:3], row["is_fraud"]) for row in raw if row["client"])
        requests = self.rows("requests")
        assert Counter((*identity(row)[:3], row["is_fraud"]) for row in requests) == readable


def identity(row):
    text = row.get("record")
    value = row.get("record_bytes") or (None if text is None else text.encode())
    return row["source"], row["source_partition"], row["source_offset"], value


class Threaded:
    def __init__(self, pipeline, outcome, progress):
        self.pipeline, self.outcome, self.progress = pipeline, outcome, progress

    def wait(self, condition):
        def check():
            assert not self.outcome.done(), f"the job ended: {self.outcome.result()}"
            return condition()

        return wait_until(check, 240, lambda: self.progress.fault)

    def catch_up(self):
        self.wait(self.pipeline.is_caught_up)


class Spawned:
    def __init__(self, command, log, env):
        self._log = log
        self._family = set()
        with log.open("wb") as file:
            self.process = subprocess.Popen(
                command, stdout=file, stderr=file, env=os.environ | env, start_new_session=True
            )

    @property
    def output(self):
        return self._log.read_text()

    def wait(self, condition):
        def check():
            assert self.process.poll() is None, self.output
            return condition()

        return wait_until(check, 240, lambda: self.output)

    def descendants(self, word=""):
        found = []
        with contextlib.suppress(psutil.NoSuchProcess):
            found = psutil.Process(self.process.pid).children(recursive=True)
        self._family.update(found)
        return [each for each in found if word in _command_line(each)]

    def end(self, signal=None):
        """Signal the whole group, as a terminal does, and give the exit code."""
        self.descendants()
        if signal:
            os.killpg(self.process.pid, signal)
        code = self.process.wait(120)
        ours = self.output.partition("stopped after")[0]  # local-cluster's own shutdown is noisy
        assert "Traceback" not in self.output and "\tat " not in ours, self.output
        wait_until(lambda: not any(map(_command_line, self._family)), 30, lambda: self._family)
        return code

    def kill(self):
        if self.process.poll() is None:
            self.descendants()
        self.process.kill()
        for each in self._family:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
        self.process.wait()


def _command_line(process):
    """Empty once it has ended."""
    with contextlib.suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""
