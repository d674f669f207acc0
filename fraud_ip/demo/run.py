"""Runs a broker, the producer and the job for a while, and leaves only the tables behind."""

import logging
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from fraud_ip.base import paths
from fraud_ip.demo.broker import running_broker
from fraud_ip.errors import FraudIpError
from fraud_ip.infra.jvm.install.java import find_java
from fraud_ip.infra.kafka.cluster import Cluster
from fraud_ip.jobs.progress import Progress
from fraud_ip.jobs.stream import run_stream
from fraud_ip.settings import Settings

log = logging.getLogger(__name__)
_PRODUCER = (sys.executable, "-c", "from fraud_ip_producer.cli import main; main()")
_RECORDS_A_TICK = 200


def demo_settings(settings: Settings, scratch: Path) -> Settings:
    """Lively intervals, the packs and a folder of its own, unless the user chose others."""
    return replace(
        settings,
        rules_file=settings.rules_file or _with_packs(scratch),
        given={key: text for key, text in settings.given.items() if not key.startswith("kafka.")},
        output_path=settings.get("output.path") or str(Path("fraud-ip-demo").absolute()),
        batch_interval=settings.batch_interval if settings.get("batch.interval") else 2,
        producer_interval=settings.producer_interval if settings.get("producer.interval") else 0.5,
        starting_offsets="earliest",
        events_topics=settings.events_topics or (f"{settings.log_topics[0]}-events",),
    )


def run_demo(
    settings: Settings,
    seconds: float | None,
    stop: threading.Event,
    beside: Callable[[Settings], AbstractContextManager[object]] = nullcontext,
) -> None:
    """Produce for this long, or until `stop` is set, and store all of it.

    `beside` is given the job's settings, and is open for as long as the job runs.
    """
    find_java()
    log.info("starting Kafka; the first run downloads its jars")
    with (
        tempfile.TemporaryDirectory(prefix="fraud-ip-") as folder,
        running_broker(Path(folder)) as address,
    ):
        settings = replace(settings, brokers=(address,))
        log.info("starting Spark")
        traffic = _DemoTraffic(settings, seconds, stop)
        traffic.start()
        try:
            with beside(settings):
                run_stream(settings, stop, traffic.progress)
        finally:
            stop.set()
            traffic.join()
        if traffic.failure:
            raise FraudIpError(f"the producer failed: {traffic.failure}")


def _with_packs(folder: Path) -> str:
    path = folder / "rules.yaml"
    path.write_bytes(
        (paths.bundled("conf") / "rules.yaml").read_bytes() + b"\npacks: [web, events]\n"
    )
    return str(path)


class _DemoTraffic(threading.Thread):
    """Runs the producer once the job is up, and stops the job once it has stored everything."""

    def __init__(self, settings: Settings, seconds: float | None, stop: threading.Event) -> None:
        super().__init__(name="traffic")
        self._settings = settings
        self._seconds = seconds
        self._ending = stop
        self.progress = Progress()
        self.failure: str | None = None

    def run(self) -> None:
        try:
            while self.progress.lag is None:
                if self._ending.wait(0.1):
                    return
            self._produce()
            sent = self._count_sent()
            while self.progress.this_run.records < sent and not self._ending.wait(0.1):
                pass
        except FraudIpError as error:
            self.failure = str(error)
        finally:
            self._ending.set()

    def _produce(self) -> None:
        options = {
            "--set=broker.list": self._settings.brokers[0],
            "--set=topic": ",".join(self._settings.log_topics),
            "--set=events.topic": ",".join(self._settings.events_topics),
            "--set=producer.interval": self._settings.producer_interval,
            **({"--duration": self._seconds} if self._seconds else {}),
            "--seed": 3,
            "--records-per-tick": _RECORDS_A_TICK,
        }
        command = [
            *_PRODUCER,
            "--attacks",
            "--hosts",
            *(f"{name}={value}" for name, value in options.items()),
        ]
        length = f"for {self._seconds:g} s" if self._seconds else "until Ctrl-C"
        log.info("producing a shop's traffic, with attacks, %s", length)
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        ) as producer:
            while True:
                try:
                    output = producer.communicate(timeout=0.1)[1]
                    break
                except subprocess.TimeoutExpired:
                    if self._ending.is_set():
                        producer.terminate()
        if producer.returncode and not self._ending.is_set():
            raise FraudIpError(output.decode(errors="replace").strip().rpartition("\n")[2])

    def _count_sent(self) -> int:
        with Cluster(self._settings) as cluster:
            topics = cluster.describe(self._settings.topics).values()
            partitions = [(topic.name, number) for topic in topics for number in topic.partitions]
            return sum(cluster.latest(partitions).values())
