"""Which source a topic is, when the brokers do not always give it an id."""

from types import SimpleNamespace

import pytest

from fraud_ip.infra.kafka.cluster import Topic
from fraud_ip.settings import load_settings
from fraud_ip.sources.kafka import positions
from fraud_ip.tables.log.commit import State

SETTINGS = load_settings(None, {"topic": "logs"})


def resume(state, topic_id, cluster="one"):
    """The topic's source id and next offset, and the state once 10 more records are read."""
    brokers = SimpleNamespace(
        id=lambda: cluster,
        describe=lambda _, expected: {"logs": Topic("logs", topic_id or "logs", (0,))},
        earliest=lambda keys: dict.fromkeys(keys, 0),
        latest=lambda keys: dict.fromkeys(keys, 1000),
    )
    topics, state = positions.resume(SETTINGS, brokers, state)
    at = positions.offsets(state, topics)["logs", 0]
    after = positions.advanced(state, topics, {("logs", 0): range(at, at + 10)})
    return (topics["logs"].id, at), after


def test_brokers_that_disagree_during_an_upgrade_never_send_the_job_back():
    state, seen = State(), []
    for topic_id in (None, "A", None, "A"):
        position, state = resume(state, topic_id)
        seen.append(position)
    assert seen == [("logs", 0), ("A", 10), ("A", 20), ("A", 30)] and not state.gaps
    with pytest.raises(positions.DataLossError, match="recreated"):
        resume(state, "B")


def test_topics_of_one_name_and_no_id_in_two_clusters_are_two_sources():
    state, seen = State(), []
    for cluster, topic_id in (("one", None), ("two", None), ("two", "A"), ("one", None)):
        position, state = resume(state, topic_id, cluster)
        seen.append(position)
    assert seen == [("logs", 0), ("logs@two", 0), ("A", 10), ("logs", 10)]
