import socket

import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from servers.broker import Broker

from fraud_ip.errors import FraudIpError


def first_record(kafka, topic):
    consumer = KafkaConsumer(
        bootstrap_servers=kafka.bootstrap,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        consumer_timeout_ms=30_000,
    )
    try:
        consumer.assign([TopicPartition(topic, 0)])
        return next(consumer)
    finally:
        consumer.close()


def test_an_old_record_survives_a_kill_at_the_same_address(kafka, topic):
    address = kafka.bootstrap
    kafka.create_topic(topic)
    producer = KafkaProducer(bootstrap_servers=address)
    producer.send(topic, b"old", timestamp_ms=1000).get(30)
    producer.close()
    kafka.kill()
    assert not kafka.running
    kafka.start()
    record = first_record(kafka, topic)
    assert (kafka.bootstrap, record.value, record.timestamp) == (address, b"old", 1000)


def test_transactions_work_on_one_node(kafka, topic):
    kafka.create_topic(topic)
    producer = KafkaProducer(bootstrap_servers=kafka.bootstrap, transactional_id=topic)
    producer.init_transactions()
    for value, end in ((b"no", producer.abort_transaction), (b"yes", producer.commit_transaction)):
        producer.begin_transaction()
        producer.send(topic, value).get(30)
        end()
    producer.close()
    assert first_record(kafka, topic).value == b"yes"


def test_a_deleted_topic_can_be_made_again_at_once(kafka, topic):
    kafka.create_topic(topic, partitions=3, config={"retention.ms": "60000"})
    kafka.delete_topic(topic)
    assert topic not in kafka.topics()
    kafka.create_topic(topic)
    assert topic in kafka.topics()


@pytest.mark.slow
def test_a_broker_that_cannot_start_fails_with_the_end_of_its_log(tmp_path):
    broker = Broker(tmp_path)
    with (
        socket.create_server(("127.0.0.1", broker.port("CONTROLLER"))),
        pytest.raises(FraudIpError, match=r"(?s)kafka did not start.*Address already in use"),
    ):
        broker.start()
    assert not broker.running
