"""Any number of cores meets any number of partitions, even or skewed, in one topic or several."""

import math
import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fraud_ip.infra.jvm.kafka_source import consumer_options, private_group
from fraud_ip.infra.jvm.session import load_kafka_connectors, spark_session
from fraud_ip.sources.kafka import shares
from fraud_ip.sources.kafka import splits as stager
from fraud_ip.sources.kafka.shares import share_out
from tests.support.pipeline import Pipeline


def ranges(*sizes):
    return [range(7, 7 + size) for size in sizes]


@pytest.mark.parametrize(
    ("sizes", "slots", "tasks", "is_cut"),
    [
        ((10, 10, 10), 64, 1, False),
        ((50_000,) * 8, 4, 4, False),
        ((36_000,) * 3, 4, 4, True),
        ((900_000, *(10,) * 11), 4, 4, True),
        ((1_000_000,), math.inf, 40, True),
    ],
)
def test_tasks_follow_the_batch_and_the_slots_and_only_uneven_ranges_are_cut(
    sizes, slots, tasks, is_cut
):
    shared = share_out(ranges(*sizes), slots)
    assert (shared.tasks, bool(shared.options)) == (tasks, is_cut)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 10**6), min_size=1), st.integers(1, 1000))
def test_rounding_down_every_ranges_part_still_leaves_a_piece_for_each_task(sizes, slots):
    shared = share_out(ranges(*sizes), slots)
    asked = int(shared.options.get("minPartitions", 0))
    assert sum(max(asked * size // sum(sizes), 1) for size in sizes) >= shared.tasks


def test_spark_makes_as_many_tasks_as_were_planned(kafka, topic, tmp_path):
    given = Pipeline(kafka, topic, tmp_path, 24).settings()
    spark, chance = spark_session(given), random.Random(1)
    load_kafka_connectors(spark)
    options = consumer_options(given, private_group(given))
    for _ in range(30):
        sizes = [int(10 ** chance.uniform(0, 6)) for _ in range(chance.randint(1, 24))]
        wanted = {(topic, number): range(size) for number, size in enumerate(sizes)}
        shared = share_out(wanted.values(), chance.randint(2, 64))
        records = stager.read_ranges(spark, options | shared.options, wanted).coalesce(shared.tasks)
        assert records.rdd.getNumPartitions() == shared.tasks, sizes


def test_a_backlog_in_fewer_partitions_than_cores(kafka, topic, tmp_path):
    pipeline = Pipeline(kafka, topic, tmp_path, 3)
    pipeline.send(108_000)
    assert pipeline.catch_up({"batch.interval": "1s"}).faults == 0
    pipeline.assert_exactly_once()


@pytest.mark.parametrize(
    ("slots", "topics"),
    [
        (7, [(60,) * 5]),
        (16, [(330,)]),
        (4, [(500, *(1,) * 11)]),
        (5, [(1, 0, 200), (30,), (90, 90)]),
        (3, [(10,) * 20]),
    ],
    ids=["5-on-7", "1-on-16", "skewed", "three-topics", "20-on-3"],
)
def test_each_shape_is_stored_once_by_even_tasks(
    kafka, topic, tmp_path, monkeypatch, slots, topics
):
    monkeypatch.setattr(shares, "_RECORDS_A_TASK", 20)
    monkeypatch.setattr("fraud_ip.infra.runners.spark.task_slots", lambda _: slots)
    pipeline = Pipeline(kafka, topic, tmp_path)
    names = [f"{topic}-{number}" for number in range(len(topics))]
    for name, sizes in zip(names, topics, strict=True):
        kafka.create_topic(name, len(sizes))
        for partition, size in enumerate(sizes):
            pipeline.send(size, name, partition=partition)
    assert pipeline.catch_up({"topic": ",".join(names)}).faults == 0
    pipeline.assert_exactly_once()
    files = Counter(int(f.stem.split("-")[2]) for f in pipeline.output.glob("iprecords/*/*/*"))
    assert files.total() == slots and max(files) <= 1.6 * len(pipeline.sent) / slots
