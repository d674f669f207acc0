"""Sends the outbox to the alerts topic.

A commit moves a copy of its new fraud, offender and incident rows to `_outbox/`, and a file leaves
it only once Kafka has all its rows. So no alert is sent for a row that was not committed, and a
crash repeats alerts rather than losing them. Spark's Kafka sink sends them, with no Python per row.
"""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from fraud_ip.infra.jvm.file_session import read_parquet
from fraud_ip.infra.jvm.gateway import transient_errors
from fraud_ip.infra.jvm.kafka_options import kafka_options
from fraud_ip.infra.jvm.session import load_kafka_connectors, spark_session
from fraud_ip.infra.kafka.cluster import Cluster
from fraud_ip.settings import Settings
from fraud_ip.tables import layout
from fraud_ip.tables.definitions import DEFINITIONS
from fraud_ip.tables.log.writer import Writer

_TYPES = {layout.FRAUD: "fraud", layout.OFFENDERS: "offender", layout.INCIDENTS: "incident"}
_LONGEST_TEXT = 16_384  # so that no request can make an alert that Kafka refuses
_JSON = {"ignoreNullFields": "false", "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSS'Z'"}


class Alerts:
    def __init__(self, settings: Settings, topic: str, writer: Writer) -> None:
        self._settings = settings
        self._topic = topic
        self._writer = writer
        self._storage, self._sent = writer.storage, -1
        with Cluster(settings) as cluster:
            cluster.ensure_topic(topic)

    def send(self) -> None:
        """Send and delete what this writer's commits, and earlier ones, left in the outbox."""
        if self._sent == self._writer.next_number:
            return
        names = (entry.name for entry in self._storage.list(layout.OUTBOX))
        waiting = ((layout.commit_of(name) or 0, name.partition("-")[2]) for name in names)
        for number, table in sorted(waiting):
            if number < self._writer.next_number and table in _TYPES:
                folder = f"{layout.OUTBOX}/{number}-{table}"
                with transient_errors(f"sending alerts to {self._topic}"):
                    self._publish(table, folder)
                self._storage.delete(folder)
        self._sent = self._writer.next_number

    def _publish(self, table: str, outbox: str) -> None:
        spark = spark_session(self._settings)
        load_kafka_connectors(spark)
        schema = f"{DEFINITIONS[table].sql_schema()}, dt STRING, hr STRING"
        rows = read_parquet(spark, schema, [self._storage.url(outbox)])
        messages = _messages(table, rows).write.format("kafka").mode("append")
        messages.options(**kafka_options(self._settings), topic=self._topic).save()


def _messages(table: str, rows: DataFrame) -> DataFrame:
    columns = (
        F.substring(name, 1, _LONGEST_TEXT).alias(name) if kind == "string" else F.col(name)
        for name, kind in rows.dtypes
        if name not in ("id", "chart")
    )
    alert = F.struct(F.lit(_TYPES[table]).alias("type"), _identity(table).alias("id"), *columns)
    key = F.col("kind" if table == layout.INCIDENTS else "client")
    return rows.select(key.alias("key"), F.to_json(alert, _JSON).alias("value"))


def _identity(table: str) -> Column:
    if table == layout.FRAUD:
        return F.concat_ws(":", "source_id", "source_partition", "source_offset")
    if table == layout.INCIDENTS:
        return F.col("id")
    group = F.when(F.col("group_key") != F.col("client"), F.col("group_key"))
    return F.concat_ws(":", "rule", "client", F.unix_micros("event_time"), group)
