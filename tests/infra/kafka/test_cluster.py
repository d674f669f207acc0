import gc
import socket
import threading
import time
from datetime import datetime, timezone

import psutil
import pytest
from kafka import KafkaConsumer, KafkaProducer

from fraud_ip.errors import FraudIpError, UnavailableError
from fraud_ip.infra.kafka.cluster import Cluster
from fraud_ip.settings import load_settings
from tests.infra.kafka.reading import settings_for, wait_for


@pytest.fixture
def cluster(kafka):
    with Cluster(settings_for(kafka)) as opened:
        yield opened


def test_a_topic_has_the_id_that_the_broker_stored(kafka, cluster, topic):
    kafka.create_topic(topic, 3)
    found = cluster.describe([topic])[topic]
    assert (found.name, found.partitions) == (topic, (0, 1, 2))
    stored = kafka.folder / "data" / f"{topic}-0" / "partition.metadata"
    wait_for(lambda: stored.exists() and f"topic_id: {found.id}" in stored.read_text().splitlines())


def test_a_missing_topic_is_left_out_until_it_is_ensured(kafka, cluster, topic):
    assert cluster.describe([topic]) == {}
    assert cluster.describe([]) == {}
    assert topic not in kafka.topics()
    created = cluster.ensure_topic(topic)
    assert cluster.ensure_topic(topic) == created == cluster.describe([topic])[topic]


def test_an_expected_topic_is_waited_for_before_it_is_called_missing(kafka, cluster, topic):
    with Cluster(settings_for(kafka, kafka_default_api_timeout_ms="1000")) as hurried:
        assert hurried.describe([topic], expected=[topic]) == {}
    threading.Timer(0.5, kafka.create_topic, [topic]).start()
    assert list(cluster.describe([topic], expected=[topic])) == [topic]


def test_a_topic_that_cannot_be_created_is_explained(kafka, cluster, topic):
    kafka.create_topic(f"{topic}.a")
    with pytest.raises(FraudIpError, match=r"cannot create the missing topic.*collides"):
        cluster.ensure_topic(f"{topic}_a")


def test_offsets_are_found_by_end_and_by_time(kafka, cluster, topic):
    kafka.create_topic(topic, 2)
    both = [(topic, 0), (topic, 1)]
    with KafkaProducer(bootstrap_servers=kafka.bootstrap) as producer:
        for second in (10, 20, 30):
            producer.send(topic, b"x", partition=0, timestamp_ms=second * 1000)

    def at(second):
        return cluster.at_time(both, datetime.fromtimestamp(second, timezone.utc))

    assert cluster.earliest(both) == {(topic, 0): 0, (topic, 1): 0}
    assert cluster.latest(both) == {(topic, 0): 3, (topic, 1): 0}
    assert [at(second)[topic, 0] for second in (-5, 10, 11, 30, 31)] == [0, 0, 1, 2, 3]
    assert at(10)[topic, 1] == 0
    assert cluster.latest([]) == {}


def test_the_latest_offset_stops_at_an_open_transaction(kafka, cluster, topic):
    kafka.create_topic(topic)
    with KafkaProducer(bootstrap_servers=kafka.bootstrap, transactional_id=topic) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(topic, b"x").get(30)
        assert cluster.latest([(topic, 0)]) == {(topic, 0): 0}
        producer.commit_transaction()
    wait_for(lambda: cluster.latest([(topic, 0)]) == {(topic, 0): 2})


def test_a_recreated_topic_has_a_new_id(kafka, cluster, topic):
    first = cluster.ensure_topic(topic)
    kafka.delete_topic(topic)
    kafka.create_topic(topic, 2)
    assert cluster.describe([topic])[topic].id != first.id
    assert cluster.latest([(topic, 1)]) == {(topic, 1): 0}


def test_a_group_is_set_and_read_without_joining(cluster, topic):
    cluster.ensure_topic(topic)
    assert cluster.group_offsets(topic) == {}
    cluster.commit_group(topic, {(topic, 0): 2**40})
    assert cluster.group_offsets(topic) == {(topic, 0): 2**40}


def test_a_group_that_is_in_use_is_not_overwritten(kafka, cluster, topic):
    cluster.ensure_topic(topic)
    with KafkaProducer(bootstrap_servers=kafka.bootstrap) as producer:
        producer.send(topic, b"x").get(30)
    member = {"group_id": topic, "auto_offset_reset": "earliest"}
    with KafkaConsumer(topic, bootstrap_servers=kafka.bootstrap, **member) as consumer:
        # One long poll, with the topic known: kafka-python drops the assignment of a join that
        # ends between two polls.
        assert consumer.partitions_for_topic(topic)
        assert consumer.poll(60_000)
        with pytest.raises(FraudIpError, match="other consumers are using it"):
            cluster.commit_group(topic, {(topic, 0): 1})


@pytest.mark.parametrize("protocol", ["PLAINTEXT", "SSL"])
@pytest.mark.parametrize("state", ["closed", "silent"])
def test_an_absent_broker_is_named_in_time_and_nothing_leaks(protocol, state, caplog):
    caplog.set_level("CRITICAL", "kafka")  # a captured error would keep its socket alive
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if state == "silent":
            port.listen()
        address = f"127.0.0.1:{port.getsockname()[1]}"
        keys = {
            "broker.list": address,
            "kafka.security.protocol": protocol,
            "kafka.default.api.timeout.ms": "300",
        }
        gc.collect()
        threads, descriptors = set(threading.enumerate()), psutil.Process().num_fds()
        started = time.monotonic()
        with pytest.raises(UnavailableError, match=f"cannot reach Kafka at {address}"):
            Cluster(load_settings(None, keys)).describe(["t"])
        assert time.monotonic() - started < 10
        gc.collect()
        assert set(threading.enumerate()) <= threads
        assert psutil.Process().num_fds() <= descriptors


def test_one_dead_broker_in_the_list_does_no_harm(kafka, topic):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        brokers = f"127.0.0.1:{port.getsockname()[1]},{kafka.bootstrap}"
        for _ in range(5):  # the first to be tried is drawn at random
            with Cluster(settings_for(kafka, broker_list=brokers)) as cluster:
                assert cluster.describe([topic]) == {}
