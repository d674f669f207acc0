"""Reads back what a test has published."""

import time

from kafka import KafkaConsumer, TopicPartition

from fraud_ip.infra.kafka.cluster import Cluster
from fraud_ip.infra.kafka.config import admin_options
from fraud_ip.settings import load_settings


def settings_for(broker, **keys):
    """A broker's settings, with more keys in which an underscore stands for a dot."""
    return load_settings(
        None, broker.properties | {k.replace("_", "."): str(v) for k, v in keys.items()}
    )


def records(settings, topic):
    """Every record in a topic, partition by partition."""
    with Cluster(settings) as cluster:
        ends = cluster.latest((topic, n) for n in cluster.describe([topic])[topic].partitions)
    found = []
    consumer = KafkaConsumer(
        **admin_options(settings), fetch_max_wait_ms=20, isolation_level="read_committed"
    )
    try:
        consumer.assign([TopicPartition(*key) for key in ends])
        for key in ends:
            consumer.seek(TopicPartition(*key), 0)
        deadline = time.monotonic() + 30
        while len(found) < sum(ends.values()):
            assert time.monotonic() < deadline
            for batch in consumer.poll(100, max_records=100_000).values():
                found += batch
    finally:
        consumer.close()
    return sorted(found, key=lambda record: (record.partition, record.offset))


def values(settings, topic):
    return [record.value for record in records(settings, topic)]


def wait_for(condition, seconds=40):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
