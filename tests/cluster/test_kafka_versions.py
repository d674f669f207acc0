"""The oldest supported broker, and its upgrade."""

import subprocess

from fraud_ip.infra.kafka.cluster import Cluster
from fraud_ip.query.audit import audit
from tests.cluster.sample import LINES, sample
from tests.support.pipeline import Pipeline
from tests.support.product import PRODUCER, flags


def test_an_upgrade_that_gives_a_topic_its_first_id_repeats_nothing(old_kafka, topic, tmp_path):
    def restart(protocol_version):
        old_kafka.stop()
        old_kafka.protocol_version = protocol_version
        old_kafka.start()

    restart("2.7")
    pipeline = Pipeline(old_kafka, topic, tmp_path)
    pipeline.send(9)
    with pipeline.running({"kafka.default.api.timeout.ms": 3000}) as job:
        job.catch_up()
        restart("2.8")
        with Cluster(pipeline.settings()) as cluster:
            topic_id = job.wait(
                lambda: {cluster.describe([topic], [topic])[topic].id} - {topic}
            ).pop()
        pipeline.send(9)
        job.catch_up()
    pipeline.send(9)
    pipeline.catch_up({"on.data.loss": "skip"})
    pipeline.assert_exactly_once()
    assert {row["source_id"] for row in pipeline.rows("iprecords")} == {topic, topic_id}
    result = audit(pipeline.settings())
    assert not result.damage and not pipeline.state().gaps
    assert "compared with 27 offsets that Kafka still has" in result.notes


def test_a_log_is_shipped_to_a_new_topic_stored_and_alerted_on(old_kafka, topic, tmp_path):
    lines, block_list, fraud = sample(tmp_path, "demo16.txt")
    pipeline = Pipeline(old_kafka, f"{topic}-unused", tmp_path)
    pipeline.keys |= {"topic": topic, "output.topic": f"{topic}-alerts"}
    pipeline.rules(block={"list": {"path": str(block_list)}})
    producer = [*PRODUCER, "--ship", "-"]
    keys = flags(old_kafka.properties | {"topic": topic})
    subprocess.run([*producer, *keys], input=b"".join(lines), check=True, timeout=120)
    counts = pipeline.catch_up().this_run
    assert (counts.records, counts.fraud) == (LINES, fraud)
    assert (len(pipeline.rows("iprecords")), len(pipeline.alerts())) == (LINES, fraud)
    assert pipeline.status(expect=1)["lag"] == 0
