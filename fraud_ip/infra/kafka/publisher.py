"""Sends records through one long-lived, idempotent client, and checks every delivery."""

import contextlib
import time
from typing import Any

from kafka import KafkaProducer, errors
from kafka.partitioner import StickyPartitioner

from fraud_ip.errors import FraudIpError, UnavailableError
from fraud_ip.infra.kafka import config
from fraud_ip.infra.kafka.connection import Connector
from fraud_ip.settings import Settings

_MOST_RECORDS, _MOST_BYTES = 20_000, 16 * 1024 * 1024  # kafka-python's own queue has no bound
_FRAMING = 100  # at most this much is added to a record that travels alone
_HEADER_FRAMING = 4
_LARGE = 64 * 1024
_TOO_LARGE = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)

Headers = list[tuple[str, bytes]]


class RecordTooLargeError(FraudIpError):
    """Kafka will never take this record. No other record is affected."""


class Publisher:
    """Connects on first use, and again after a failure. For one thread at a time.

    A failure is an UnavailableError if sending again may help, and otherwise a FraudIpError.
    Records that were not acknowledged may have been stored all the same.
    """

    def __init__(self, settings: Settings) -> None:
        options = config.producer_options(settings) | {"partitioner": StickyPartitioner()}
        self._connector = Connector(KafkaProducer, options)
        self._patience = config.patience(settings)
        self._delivery_seconds = options["delivery_timeout_ms"] / 1000
        self._producer: Any = None
        self._pending: list[tuple[str, Any]] = []
        self._pending_bytes = 0
        self._accepted_size: dict[str, int] = {}
        #: The most bytes in a record that the client sends. A topic may allow fewer.
        self.largest_record: int = options["max_request_size"] - _FRAMING
        #: How many records Kafka has acknowledged.
        self.delivered = 0

    def __enter__(self) -> "Publisher":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send(
        self, topic: str, value: bytes, key: bytes | None = None, headers: Headers | None = None
    ) -> None:
        """Queue a record, or raise RecordTooLargeError. It may flush, and fail as `flush` does."""
        size = len(value) + len(key or b"")
        for name, data in headers or ():
            size += len(name) + len(data) + _HEADER_FRAMING
        if size <= self._accepted_size.get(topic, -1):
            self._queue(topic, value, key, headers)
            self._pending_bytes += size
            if len(self._pending) >= _MOST_RECORDS or self._pending_bytes >= _MOST_BYTES:
                self.flush()
            return
        if size > self.largest_record:
            raise RecordTooLargeError(
                f"the record is over {self.largest_record:,} bytes, which is all that"
                " kafka.max.request.size allows"
            )
        # A record that the broker finds too large fails all that are queued with it, and reading
        # the topic's limit takes a permission. So the largest record so far travels alone.
        self.flush()
        self._queue(topic, value, key, headers)
        try:
            self.flush()
        except FraudIpError as error:
            if isinstance(error.__cause__, _TOO_LARGE):
                raise RecordTooLargeError(
                    f"the record's {size:,} bytes are more than max.message.bytes of {topic} allows"
                ) from None
            raise
        self._accepted_size[topic] = min(size, _LARGE)

    def flush(self) -> None:
        """Wait until each record is acknowledged, or raise with the count and the cause."""
        if not self._pending:
            return
        deadline = time.monotonic() + self._delivery_seconds + 1
        with contextlib.suppress(errors.KafkaError):
            self._producer.flush(self._delivery_seconds)
        for _, sent in self._pending:  # the client's flush does not wait for a batch it has split
            if not sent.is_done:
                with contextlib.suppress(errors.KafkaError):
                    sent.get(max(deadline - time.monotonic(), 0))
        self._settle(None)

    def close(self) -> None:
        """Flush, which may raise, and disconnect."""
        try:
            self.flush()
        finally:
            self._disconnect()

    def _queue(self, topic: str, value: bytes, key: bytes | None, headers: Headers | None) -> None:
        try:
            if self._producer is None:
                self._producer = self._connector.open(self._patience)
            self._pending.append((topic, self._producer.send(topic, value, key, headers)))
        except errors.KafkaError as cause:
            self._settle((topic, cause))

    def _settle(self, unqueued: tuple[str, Exception] | None) -> None:
        pending, self._pending, self._pending_bytes = self._pending, [], 0
        late = errors.KafkaTimeoutError(f"no answer in {self._delivery_seconds:g} s")
        failures = [(t, sent.exception or late) for t, sent in pending if not sent.succeeded()]
        self.delivered += len(pending) - len(failures)
        if unqueued:
            failures.insert(0, unqueued)
        if not failures:
            return
        topic, cause = failures[0]
        error = self._connector.explain(cause, f"write to {topic}")
        self._disconnect()  # after most failures an idempotent client refuses to go on
        count = "1 record was" if len(failures) == 1 else f"{len(failures):,} records were"
        kind = UnavailableError if isinstance(error, UnavailableError) else FraudIpError
        raise kind(f"{count} not delivered: {error}") from cause

    def _disconnect(self) -> None:
        producer, self._producer = self._producer, None
        self._accepted_size.clear()
        if producer is not None:
            # `close` alone raises, and leaves the thread sending, if a record is still queued.
            producer._sender.force_close()
            producer._sender.join(self._patience)
            with contextlib.suppress(errors.KafkaError):
                producer.close(0)
