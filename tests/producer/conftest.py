import contextlib
import os
import subprocess

import pytest

from fraud_ip.infra.kafka.cluster import Cluster
from fraud_ip.infra.kafka.publisher import Publisher
from producer.positions import Positions
from producer.shipper import Shipper
from producer.stopping import Stop
from tests.infra.kafka.reading import settings_for, values
from tests.support.product import PRODUCER


class Shipping:
    """A shipper on the real broker, in this process."""

    def __init__(self, settings, topic, state):
        self.settings, self.topic, self.stop = settings, topic, Stop()
        self.publisher = Publisher(settings)
        self.positions = Positions(state, topic)
        self.shipper = Shipper(self.publisher, lambda head: topic, self.positions, self.stop)

    def ship(self, *paths):
        for path in paths:
            self.shipper.ship(str(path), pipe_patience=0)

    def received(self):
        return values(self.settings, self.topic)


@pytest.fixture
def shipping(kafka, topic, tmp_path):
    settings = settings_for(kafka, topic=topic)
    with Cluster(settings) as cluster:
        cluster.ensure_topic(topic)
    made = Shipping(settings, topic, tmp_path / "state")
    with made.publisher, contextlib.closing(made.positions):
        yield made


@pytest.fixture
def start(tmp_path):
    """Starts the producer's script with a mapping of settings and further arguments."""
    started = []

    def start(keys, *arguments):
        sets = [f"--set={key}={value}" for key, value in keys.items()]
        started.append(
            subprocess.Popen(
                [*PRODUCER, *sets, *map(str, arguments)],
                cwd=tmp_path,
                env=os.environ | {"XDG_STATE_HOME": str(tmp_path / "xdg")},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
