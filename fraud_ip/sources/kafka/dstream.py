"""The direct, receiver-less Kafka DStream.

PySpark has no Kafka DStream of its own, so this calls the JVM connector through Py4J. Python cannot
decode its records, so each interval yields only the offsets to read up to. They are handed to the
caller's thread, and Spark's callback waits meanwhile, so that backpressure sees the true durations.

Without that connector a plain DStream gives the intervals, and the caller asks Kafka for offsets.
"""

import contextlib
import queue
import threading
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pyspark import RDD
from pyspark.serializers import NoOpSerializer
from pyspark.sql import SparkSession
from pyspark.streaming import DStream, StreamingContext

from fraud_ip.errors import FraudIpError, UnavailableError
from fraud_ip.infra.jvm import gateway
from fraud_ip.infra.jvm.kafka_source import consumer_options, private_group
from fraud_ip.infra.kafka.cluster import Offsets
from fraud_ip.settings import Settings

_BYTES = "org.apache.kafka.common.serialization.ByteArrayDeserializer"
_CONNECTOR = "org.apache.spark.streaming.kafka010.KafkaUtils"
_POLL_SECONDS = 0.2
# Spark estimates its rate from small batches too, where it measures only their fixed cost.
_LEAST_RATE = 20_000


@dataclass(frozen=True)
class Tick:
    """One interval of the stream. It is late if the next is due, and then has no offsets."""

    is_late: bool
    until: Offsets | None
    done: threading.Event = field(default_factory=threading.Event)


def _streaming_options(settings: Settings) -> dict[str, str]:
    """Spark options for backpressure, with a bounded first batch."""
    first_rate = max(int(settings.batch_max_records / settings.batch_interval), 1)
    return {
        "spark.streaming.backpressure.enabled": "true",
        "spark.streaming.backpressure.initialRate": str(first_rate),
        "spark.streaming.backpressure.pid.minRate": str(_LEAST_RATE),
        "spark.streaming.ui.retainedBatches": "100",
    }


class DirectStream:
    """Runs inside a `with` block, over a fixed set of partitions, from the given offsets."""

    def __init__(self, spark: SparkSession, settings: Settings, starts: Offsets) -> None:
        self._spark = spark
        self._settings = settings
        self._starts = starts
        self._ticks: queue.Queue[Tick] = queue.Queue()
        self._closed = threading.Event()
        self._consumer: Any = None
        self._doing = f"reading {', '.join(settings.topics)}"

    def __enter__(self) -> "DirectStream":
        with gateway.transient_errors(self._doing), warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # Spark has deprecated DStreams
            # Set here, since the metastore's client may have made the session.
            for key, value in _streaming_options(self._settings).items():
                self._spark.sparkContext._conf.setIfMissing(key, value)
            interval: Any = self._settings.batch_interval
            self._context = StreamingContext(self._spark.sparkContext, interval)
            self._create().foreachRDD(lambda moment, rdd: self._hand_over(moment, rdd))
            self._context.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Spark's stop waits for its consumer, which may be waiting for a broker that is away."""
        self._closed.set()
        with ThreadPoolExecutor(1, "stream-stop") as thread:
            stopped = thread.submit(self._context.stop, False, False)
            with contextlib.suppress(*gateway.JVM_ERRORS, OSError):
                while not wait([stopped], _POLL_SECONDS).done:
                    if self._consumer:
                        self._consumer.wakeup()

    def ticks(self, stop: threading.Event) -> Iterator[Tick | None]:
        """Each interval in turn, until `stop` is set. A fault of the stream is raised here.

        None comes a few times a second while there is nothing to do.
        """
        longest = self._settings.batch_interval + self._settings.batch_timeout
        heard = time.monotonic()
        while not stop.is_set():
            try:
                tick = self._ticks.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                with gateway.transient_errors(self._doing):
                    if self._context._jssc.awaitTerminationOrTimeout(0):
                        raise FraudIpError("Spark has stopped the stream") from None
                if time.monotonic() - heard > longest:
                    raise UnavailableError(f"{self._doing}: no batch in batch.timeout") from None
                yield None
                continue
            try:
                yield tick
            finally:
                tick.done.set()
            heard = time.monotonic()

    def _create(self) -> "DStream[Any]":
        if not gateway.has_class(_CONNECTOR):
            return self._context.queueStream([self._spark.sparkContext.emptyRDD()])
        java = gateway.jvm()
        connector = java.org.apache.spark.streaming.kafka010
        options = consumer_options(self._settings, private_group(self._settings))
        parameters = {key.removeprefix("kafka."): value for key, value in options.items()} | {
            "receive.buffer.bytes": 65536,  # the connector takes this one only as a number
            "key.deserializer": _BYTES,
            "value.deserializer": _BYTES,
            "enable.auto.commit": "false",
            "auto.offset.reset": "none",
        }
        del parameters["group.id"]  # in a group, the connector waits for ever for a dead broker
        partitions = {
            key: java.org.apache.kafka.common.TopicPartition(*key) for key in self._starts
        }
        stream = connector.KafkaUtils.createDirectStream(
            self._context._jssc,
            connector.LocationStrategies.PreferConsistent(),
            connector.ConsumerStrategies.Assign(list(partitions.values()), parameters),
        )
        # Py4J would box small offsets as Integer, which the strategy's own offset map refuses.
        self._consumer = consumer = stream.dstream().consumer()
        for key, partition in partitions.items():
            consumer.seek(partition, self._starts[key])
        consumer.pause(consumer.assignment())
        return DStream(stream, self._context, NoOpSerializer())

    def _hand_over(self, moment: datetime, rdd: "RDD[Any]") -> None:
        until, is_late = None, time.time() - moment.timestamp() > self._settings.batch_interval
        if self._consumer and not is_late:
            ranges = rdd._jrdd.rdd().offsetRanges()
            until = {(each.topic(), each.partition()): each.untilOffset() for each in ranges}
        tick = Tick(is_late, until)
        self._ticks.put(tick)
        while not (self._closed.is_set() or tick.done.wait(_POLL_SECONDS)):
            pass
