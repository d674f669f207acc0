"""A long-lived view of the Kafka cluster: topics, offsets and groups, as plain Python values.

Each call asks the brokers afresh over one kept connection. After any error the client is
dropped, and with it all that it had cached, so a restarted broker, a moved coordinator and a
recreated topic all heal the same way.
"""

import base64
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from kafka import KafkaAdminClient, errors, structs
from kafka.protocol.consumer import IsolationLevel, OffsetSpec
from kafka.protocol.metadata import MetadataRequest

from fraud_ip.base.retry import retrying
from fraud_ip.errors import FraudIpError, UnavailableError
from fraud_ip.infra.kafka import config
from fraud_ip.infra.kafka.connection import Connector
from fraud_ip.settings import Settings

TopicPartition = tuple[str, int]
Offsets = dict[TopicPartition, int]
Ranges = dict[TopicPartition, range]
T = TypeVar("T")

_PAUSE = 0.2


@dataclass(frozen=True)
class Topic:
    name: str
    #: As Kafka's tools print it. The name, while inter.broker.protocol.version is below 2.8.
    id: str
    partitions: tuple[int, ...]


class Cluster:
    """Connects on first use, and may be shared by threads.

    A call retries for `kafka.default.api.timeout.ms` and then raises UnavailableError. It raises
    FraudIpError at once if the brokers refuse it.
    """

    def __init__(self, settings: Settings) -> None:
        self._connector = Connector(KafkaAdminClient, config.admin_options(settings))
        self._patience = config.patience(settings)
        self._admin: Any = None
        self._lock = threading.Lock()

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def id(self) -> str:
        """The cluster's own id, which no change of broker addresses alters."""

        def ask(admin: Any) -> str:
            # Not `describe_cluster`, which fails on the answer of a broker before 3.7.
            request = MetadataRequest(topics=[], allow_auto_topic_creation=False)
            if found := self._connector.ask(request).cluster_id:
                return str(found)
            raise errors.BrokerNotAvailableError("the broker does not know its cluster yet")

        return self._call("describe the cluster", ask)

    def describe(self, topics: Iterable[str], expected: Collection[str] = ()) -> dict[str, Topic]:
        """The topics that exist, by name. Asking never creates one.

        A broker that has just started denies every topic, so `expected` ones are waited for.
        """
        names, deadline = list(topics), time.monotonic() + self._patience
        while True:
            found = self._call(f"describe {', '.join(names)}", lambda a: _describe(a, names))
            if found.keys() >= set(expected) or time.monotonic() > deadline:
                return found
            time.sleep(_PAUSE)

    def ensure_topic(self, name: str) -> Topic:
        """The topic, created with the brokers' defaults if it is missing."""
        if found := self.describe([name]):
            return found[name]

        def create(admin: Any) -> Topic:
            (result,) = admin.create_topics([name], raise_errors=False)["topics"]
            error = errors.for_code(result["error_code"])
            if error not in (errors.NoError, errors.TopicAlreadyExistsError):
                raise error(result.get("error_message"))
            if created := _describe(admin, [name]):
                return created[name]
            raise errors.LeaderNotAvailableError("the new topic is not visible yet")

        return self._call(f"create the missing topic {name}", create)

    def earliest(self, partitions: Iterable[TopicPartition]) -> Offsets:
        """The oldest offset that each partition still holds."""
        return self._offsets(partitions, OffsetSpec.EARLIEST)

    def latest(self, partitions: Iterable[TopicPartition]) -> Offsets:
        """The offset after each partition's last record, or before its first open transaction."""
        return self._offsets(partitions, OffsetSpec.LATEST)

    def at_time(self, partitions: Iterable[TopicPartition], moment: datetime) -> Offsets:
        """The offset of each partition's first record at or after a time, or else its end."""
        ends = self.latest(partitions)  # first, so that a record sent meanwhile is not skipped
        found = self._offsets(ends, max(round(moment.timestamp() * 1000), 0))
        return {key: offset if offset >= 0 else ends[key] for key, offset in found.items()}

    def commit_group(self, group: str, offsets: Mapping[TopicPartition, int]) -> None:
        """Set a group's offsets without joining it. Kafka allows that while it has no members."""
        wanted = {
            structs.TopicPartition(*key): structs.OffsetAndMetadata(n, "", -1)
            for key, n in offsets.items()
        }

        def commit(admin: Any) -> None:
            for error in admin.alter_group_offsets(group, wanted).values():
                if error in (errors.UnknownMemberIdError, errors.RebalanceInProgressError):
                    raise FraudIpError(
                        f"cannot set the offsets of group {group}, since other consumers are using"
                        " it; choose another group.id"
                    )
                if error is not errors.NoError:
                    raise error()

        self._call(f"set the offsets of group {group}", commit)

    def group_offsets(self, group: str) -> Offsets:
        """A group's committed offsets; none if it does not exist."""
        found = self._call(f"read group {group}", lambda admin: admin.list_group_offsets(group))
        return {
            (k.topic, k.partition): at.offset for k, at in found[group].items() if at.offset >= 0
        }

    def _offsets(self, partitions: Iterable[TopicPartition], position: Any) -> Offsets:
        wanted = {structs.TopicPartition(*key): position for key in partitions}
        topics = sorted({key.topic for key in wanted})

        def ask(admin: Any) -> Any:
            try:
                return admin.list_partition_offsets(wanted, IsolationLevel.READ_COMMITTED, 500)
            except errors.UnknownTopicOrPartitionError:
                _describe(admin, topics)  # raises if the real cause is a missing permission
                raise

        found = self._call(f"read the offsets of {', '.join(topics)}", ask)
        return {(key.topic, key.partition): at.offset for key, at in found.items()}

    def _call(self, doing: str, request: Callable[[Any], T]) -> T:
        # A try needs some time to be worth making.
        again = retrying(UnavailableError, [_PAUSE], seconds=self._patience * 5 / 6)
        with self._lock:
            return again(self._attempt, doing, request, time.monotonic() + self._patience)

    def _attempt(self, doing: str, request: Callable[[Any], T], deadline: float) -> T:
        try:
            if self._admin is None:
                self._admin = self._connector.open(deadline - time.monotonic())
            return request(self._admin)
        except errors.KafkaError as cause:
            error = self._connector.explain(cause, doing)
            self._disconnect()
            raise error from cause

    def _disconnect(self) -> None:
        admin, self._admin = self._admin, None
        if admin is not None:
            admin.close()


def _describe(admin: Any, names: list[str]) -> dict[str, Topic]:
    topics = {}
    for found in admin.describe_topics(names):
        name, error = found["name"], errors.for_code(found["error_code"])
        if error is errors.UnknownTopicOrPartitionError:
            continue
        if error is not errors.NoError:
            raise error(name)
        numbers = sorted(partition["partition_index"] for partition in found["partitions"])
        topics[name] = Topic(name, _topic_id(found.get("topic_id")) or name, tuple(numbers))
    return topics


def _topic_id(value: object) -> str | None:
    identity = uuid.UUID(str(value)) if value else None
    if identity is None or identity.int == 0:
        return None
    return base64.urlsafe_b64encode(identity.bytes).decode().rstrip("=")
