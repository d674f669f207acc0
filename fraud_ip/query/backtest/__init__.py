"""Whom some rules would have caught in the stored requests. Nothing is written or sent."""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.errors import UsageError
from fraud_ip.infra.runners import Runner
from fraud_ip.infra.runners.threads import ThreadRunner
from fraud_ip.infra.storage import Storage, open_storage
from fraud_ip.query.backtest.running import ORDER, offenders, sources_with_user_agents
from fraud_ip.query.backtest.tasks import EXAMPLES, Examples, Replay, remembered, sources_of
from fraud_ip.rules.file import rules_location
from fraud_ip.rules.in_force import open_in_force
from fraud_ip.rules.threshold import Threshold
from fraud_ip.settings import Settings
from fraud_ip.tables import layout
from fraud_ip.tables.period import Period
from fraud_ip.tables.reader import TableRows, committed, read_whole

#: More requests than this go to Spark.
MOST_ROWS_IN_PROCESS = 10_000_000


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
    policy = open_in_force(settings).policy
    with contextlib.closing(policy.lookup):
        if not policy.thresholds:
            raise UsageError(f"{rules_location(settings)} has no thresholds and no packs to test")
        sources = sources_of(policy.thresholds)
        each = (committed(storage, s, remembered(policy.thresholds, period, s)) for s in sources)
        tables = [own for own in each if own.paths]
        if not any(_overlapping(own, [period]).paths for own in tables):
            raise UsageError(
                f"{storage.url()} has no {sources[0]} in this period; check output.path, or store"
                " some with `fraud-ip scan`"
            )
        rows = sum(layout.rows_in_all(own.paths) for own in tables)
        runner: Runner = ThreadRunner(storage)
        if rows > MOST_ROWS_IN_PROCESS if on_spark is None else on_spark:
            from fraud_ip.infra.runners.spark import SparkRunner  # only now is Spark needed

            runner = SparkRunner(settings, storage)
        agents = replace(tables[0], columns=("source_id", "user_agent"))
        replay = Replay.of(settings, policy, period, sources_with_user_agents(runner, agents))
        found, shown = offenders(runner, replay, tables, rows), []
        if examples and len(found):
            task = runner.share("examples", Examples.of(replay, found, examples))
            for near in (_overlapping(own, task.value.periods) for own in tables):
                shown += runner.collect(lambda b: task.value(b), near) if near.paths else []
    stored = _stored_offences(storage, period)
    return Backtest(
        policy.thresholds,
        found.append_column("is_new", lacking(found, stored)),
        stored.append_column("is_lost", lacking(stored, found)),
        pa.Table.from_batches(shown, EXAMPLES),
    )


def _overlapping(rows: TableRows, periods: Collection[Period]) -> TableRows:
    hours = {hour for path in rows.paths if (hour := layout.partition_of(path))}
    near = {hour for hour in hours if any(period.overlaps(hour) for period in periods)}
    return replace(rows, paths=[path for path in rows.paths if layout.partition_of(path) in near])


def _stored_offences(storage: Storage, period: Period) -> pa.Table:
    rows = read_whole(storage, layout.OFFENDERS, period)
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
