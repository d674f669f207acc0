import pytest

from fraud_ip.errors import FraudIpError
from fraud_ip.infra.kafka.publisher import Publisher, RecordTooLargeError
from tests.infra.kafka.reading import records, settings_for, values


def test_records_arrive_once_in_order_with_their_keys(kafka, topic):
    kafka.create_topic(topic)
    sent = [(None, b""), (b"k", b"\xff\x00")] + [(None, b"%04d" % n) for n in range(3000)]
    with Publisher(settings_for(kafka)) as publisher:
        for key, value in sent:
            publisher.send(topic, value, key)
    assert publisher.delivered == len(sent)
    assert [(r.key, r.value) for r in records(settings_for(kafka), topic)] == sent


def test_the_largest_record_passes_and_one_more_byte_does_not(kafka, topic):
    kafka.create_topic(topic)
    with Publisher(settings_for(kafka)) as publisher:
        publisher.send(topic, b"x" * publisher.largest_record)
        with pytest.raises(RecordTooLargeError, match=r"kafka\.max\.request\.size"):
            publisher.send(topic, b"x" * (publisher.largest_record + 1))
    assert publisher.delivered == 1


def test_a_record_over_the_topics_limit_harms_no_other(kafka, topic):
    kafka.create_topic(topic, config={"max.message.bytes": 2000})
    small = [b"%0100d" % n for n in range(400)]
    with Publisher(settings_for(kafka)) as publisher:
        for value in small[:200]:
            publisher.send(topic, value)
        with pytest.raises(RecordTooLargeError, match=r"3,000 bytes.*max\.message\.bytes"):
            publisher.send(topic, b"x" * 3000)
        for value in small[200:]:
            publisher.send(topic, value)
    assert values(settings_for(kafka), topic) == small


def test_a_refusal_is_counted_and_the_next_record_is_sent(kafka, topic):
    kafka.create_topic(topic, config={"cleanup.policy": "compact"})  # it refuses keyless records
    with Publisher(settings_for(kafka, kafka_linger_ms=5000)) as publisher:
        publisher.send(topic, b"first", b"k")
        for _ in range(3):
            publisher.send(topic, b"x")
        with pytest.raises(
            FraudIpError, match=r"3 records were not delivered.*without key"
        ) as error:
            publisher.flush()
        assert type(error.value) is FraudIpError
        publisher.send(topic, b"last", b"k")
    assert values(settings_for(kafka), topic) == [b"first", b"last"]
