"""The two ways to run a backtest's tasks over the files of `requests`."""

import math
from collections.abc import Iterator, Sequence
from typing import Protocol

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import DataFrame

from fraud_ip.infra.jvm.results import to_arrow
from fraud_ip.infra.jvm.session import literal_path, spark_session
from fraud_ip.infra.runners.routing import to_shards
from fraud_ip.infra.storage import Storage
from fraud_ip.query.backtest.tasks import EXAMPLES, Batches, Examples, Replay
from fraud_ip.rules.engine.offenders import OFFENDER_SCHEMA
from fraud_ip.rules.engine.steps import ROWS_A_SHARD
from fraud_ip.rules.state import pieces
from fraud_ip.settings import Settings
from fraud_ip.tables import stored_rows
from fraud_ip.tables.definitions import DEFINITIONS
from fraud_ip.tables.layout import OFFENDERS, REQUESTS

_OFFENDERS = ", ".join(
    f"`{name}` {kind}" for name, kind, _ in DEFINITIONS[OFFENDERS].columns if name != "batch_id"
)


class Engine(Protocol):
    def sources_with_user_agents(self, files: Sequence[str]) -> pa.StringArray: ...

    def offenders(self, files: Sequence[str], replay: Replay, rows: int) -> pa.Table: ...

    def examples(self, files: Sequence[str], task: Examples) -> pa.Table: ...


class InProcess:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def sources_with_user_agents(self, files: Sequence[str]) -> pa.StringArray:
        parts = self._read(files, ("source_id", "user_agent"))
        found = [part["source_id"].filter(part["user_agent"].is_valid()).unique() for part in parts]
        return pa.chunked_array(found, pa.string()).unique()

    def offenders(self, files: Sequence[str], replay: Replay, rows: int) -> pa.Table:
        return offenders_in(self._read(files), replay)

    def examples(self, files: Sequence[str], task: Examples) -> pa.Table:
        return pa.Table.from_batches(task(self._read(files)), EXAMPLES)

    def _read(self, files: Sequence[str], names: Sequence[str] | None = None) -> Batches:
        for part in stored_rows.read(self._storage, REQUESTS, files, names):
            yield from part.to_batches()


class OnSpark:
    def __init__(self, settings: Settings, storage: Storage) -> None:
        self._spark, self._storage = spark_session(settings), storage

    def sources_with_user_agents(self, files: Sequence[str]) -> pa.StringArray:
        sources = self._read(files).where("user_agent IS NOT NULL").select("source_id").distinct()
        return to_arrow(sources)["source_id"].combine_chunks()

    def offenders(self, files: Sequence[str], replay: Replay, rows: int) -> pa.Table:
        count = max(_shards(rows), min(self._spark.sparkContext.defaultParallelism, pieces.SLOTS))
        shipped = self._spark.sparkContext.broadcast(replay)

        def judge(routed: Batches) -> Iterator[pa.RecordBatch]:
            for shard, events in pieces.by_shard(routed).items():
                yield from shipped.value.offenders(shard, count, events).to_batches()

        def answer(routed: Batches) -> Iterator[pa.RecordBatch]:
            for shard, events in pieces.by_shard(routed).items():
                yield shipped.value.answers(shard, count, events)

        events = self._read(files).mapInArrow(lambda b: shipped.value.events(b), pieces.SQL_SCHEMA)
        given = events.persist(StorageLevel.DISK_ONLY)
        try:
            if any(rule.questions for rule in replay.snapshot.thresholds):
                routed = to_shards(events, pieces.SLOTS, count)
                given = events.union(routed.mapInArrow(answer, pieces.SQL_SCHEMA))
            found = to_shards(given, pieces.SLOTS, count).mapInArrow(judge, _OFFENDERS)
            return to_arrow(found).cast(OFFENDER_SCHEMA)
        finally:
            events.unpersist()

    def examples(self, files: Sequence[str], task: Examples) -> pa.Table:
        shipped = self._spark.sparkContext.broadcast(task)
        schema = ", ".join(f"`{name}` STRING" for name in EXAMPLES.names)
        return to_arrow(self._read(files).mapInArrow(lambda b: shipped.value(b), schema))

    def _read(self, files: Sequence[str]) -> DataFrame:
        urls = (literal_path(self._storage.url(path)) for path in files)
        return self._spark.read.schema(DEFINITIONS[REQUESTS].sql_schema()).parquet(*urls)


def offenders_in(requests: Batches, replay: Replay) -> pa.Table:
    """In this process."""
    events = [piece for packed in replay.events(requests) for piece in pieces.pieces_in(packed)]
    count = _shards(sum(len(piece.hashes) for piece in events))
    answers = [replay.answers(shard, count, events) for shard in range(count)]
    events += [piece for packed in answers for piece in pieces.pieces_in(packed)]
    return pa.concat_tables(replay.offenders(shard, count, events) for shard in range(count))


def _shards(rows: int) -> int:
    return min(max(math.ceil(rows / ROWS_A_SHARD), 1), pieces.SLOTS)
