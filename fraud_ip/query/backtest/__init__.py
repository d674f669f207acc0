"""Whom some rules would have caught in the stored requests. Nothing is written or sent."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.errors import UsageError
from fraud_ip.infra.storage import Storage, open_storage
from fraud_ip.query.backtest.engines import Engine, InProcess, OnSpark
from fraud_ip.query.backtest.tasks import EXAMPLES, Examples, Replay, remembered
from fraud_ip.rules.file import rules_location
from fraud_ip.rules.in_force import open_in_force
from fraud_ip.rules.threshold import Threshold
from fraud_ip.settings import Settings
from fraud_ip.tables import layout, stored_rows
from fraud_ip.tables.log.commit import State
from fraud_ip.tables.log.commit_log import CommitLog
from fraud_ip.tables.period import Period

#: More requests than this go to Spark.
MOST_ROWS_IN_PROCESS = 10_000_000
ORDER = [(name, "ascending") for name in ("event_time", "rule", "client", "group_key")]


@dataclass(frozen=True)
class Backtest:
    rules: Sequence[Threshold]
    #: The rows of `offenders`, and `is_new`: whether no stored offence has that rule and client.
    found: pa.Table
    #: The stored offences, and `is_lost`: whether none that was found has that rule and client.
    stored: pa.Table
    #: For the first few offenders of each rule, requests that the rule counted.
    examples: pa.Table


def backtest(
    settings: Settings, period: Period, on_spark: bool | None = None, examples: int = 0
) -> Backtest:
    """`examples` is the number of offenders in each rule to find requests for."""
    storage = open_storage(settings.output_path, settings.spark)
    state, snapshot = CommitLog(storage).newest_state(), open_in_force(settings).snapshot
    with contextlib.closing(snapshot.lookup):
        if not snapshot.thresholds:
            raise UsageError(f"{rules_location(settings)} has no thresholds and no packs to test")
        files = _files(storage, state, layout.REQUESTS, remembered(snapshot.thresholds, period))
        if not any(map(period.overlaps, filter(None, map(layout.partition_of, files)))):
            raise UsageError(
                f"{storage.url()} has no requests in this period; check output.path, or store some"
                " with `fraud-ip scan`"
            )
        rows = layout.rows_in_all(files)
        is_large = rows > MOST_ROWS_IN_PROCESS if on_spark is None else on_spark
        engine: Engine = OnSpark(settings, storage) if is_large else InProcess(storage)
        replay = Replay.of(settings, snapshot, period, engine.sources_with_user_agents(files))
        found = engine.offenders(files, replay, rows).sort_by(ORDER)
        shown = EXAMPLES.empty_table()
        if examples and len(found):
            task = Examples.of(replay, found, examples)
            near = {
                path for p in task.periods for path in _files(storage, state, layout.REQUESTS, p)
            }
            shown = engine.examples(sorted(near.intersection(files)), task)
    stored = _stored_offences(storage, state, period)
    return Backtest(
        snapshot.thresholds,
        found.append_column("is_new", lacking(found, stored)),
        stored.append_column("is_lost", lacking(stored, found)),
        shown,
    )


def _files(storage: Storage, state: State, table: str, period: Period) -> list[str]:
    hours = filter(period.overlaps, layout.partitions(storage, table))
    return [path for hour in hours for path in stored_rows.files_of(storage, state, hour)]


def _stored_offences(storage: Storage, state: State, period: Period) -> pa.Table:
    files = _files(storage, state, layout.OFFENDERS, period)
    rows = stored_rows.table(storage, layout.OFFENDERS, files)
    rows = rows.filter(period.holds(rows["event_time"])).drop_columns("batch_id").sort_by(ORDER)
    action = rows.schema.get_field_index("action")
    return rows.set_column(action, "action", rows["action"].fill_null("block"))


def lacking(offences: pa.Table, others: pa.Table) -> pa.BooleanArray:
    """Which offences have no other with their rule and client."""
    ours, theirs = (
        pc.binary_join_element_wise(rows["client"], rows["rule"], " ")
        for rows in (offences, others)
    )
    return pc.invert(pc.is_in(ours, theirs.combine_chunks()))
