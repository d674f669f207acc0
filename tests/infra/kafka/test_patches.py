"""The private parts of kafka-python that `connection.py` and `publisher.py` rely on.

An override of a method that is gone would do nothing, and say nothing.
"""

import inspect

import pytest
from kafka.net.manager import KafkaConnectionManager
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport
from kafka.producer.sender import Sender

from fraud_ip.infra.kafka.connection import _Manager


@pytest.mark.parametrize("name", ["get_connection", "_build_transport"])
def test_each_override_has_its_method_and_is_called(name):
    theirs, ours = (
        list(inspect.signature(getattr(kind, name)).parameters)[:3]
        for kind in (KafkaConnectionManager, _Manager)
    )
    assert theirs == ours and f"self.{name}(" in inspect.getsource(KafkaConnectionManager)


@pytest.mark.parametrize("transport", [KafkaTCPTransport, KafkaSSLTransport])
def test_a_transport_still_gives_an_answer_together_with_the_error_after_it(transport, monkeypatch):
    class Socket:
        def __init__(self):
            self.reads = iter([b"wrong password", b""])

        def recv(self, size):
            return next(self.reads)

    monkeypatch.setattr(transport, "__str__", lambda _: "a transport")
    opened = transport.__new__(transport)
    opened._sock = Socket()
    data, error = opened._sock_recv()
    assert data == b"wrong password" and error, "kafka-python may no longer need the patch"


def test_the_sender_can_be_ended_with_records_queued():
    assert callable(Sender.force_close) and callable(Sender.join)
