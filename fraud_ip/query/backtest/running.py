"""Runs a backtest's tasks over some requests, on any runner."""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence

import pyarrow as pa

from fraud_ip.infra.runners import Batches, Runner, Splits
from fraud_ip.pipeline.sharding import Shards
from fraud_ip.query.backtest.tasks import Replay
from fraud_ip.rules.engine.offenders import OFFENDER_SCHEMA
from fraud_ip.rules.engine.steps import ROWS_A_SHARD
from fraud_ip.rules.state import pieces

ORDER = [(name, "ascending") for name in ("event_time", "rule", "client", "group_key")]
#: What the web pack makes of a request.
_MOST_EVENTS_A_ROW = 5


def sources_with_user_agents(runner: Runner, requests: Splits[Batches]) -> pa.StringArray:
    def of_split(batches: Batches) -> Iterator[pa.StringArray]:
        return (b["source_id"].filter(b["user_agent"].is_valid()).unique() for b in batches)

    return pa.chunked_array(runner.collect(of_split, requests), pa.string()).unique()


def offenders(
    runner: Runner, replay: Replay, tables: Sequence[Splits[Batches]], rows: int
) -> pa.Table:
    """Oldest first. `rows` says about how many requests and events there are."""
    rules, shared = replay.policy.thresholds, runner.share("replay", replay)
    needed = math.ceil(rows * min(len(rules), _MOST_EVENTS_A_ROW) / ROWS_A_SHARD)
    count = int(min(max(needed, runner.cores), pieces.SLOTS))
    with contextlib.ExitStack() as kept:
        given = [
            kept.enter_context(
                runner.keep(lambda b: shared.value.events(b), own, pieces.SQL_SCHEMA)
            )
            for own in tables
        ]
        if any(rule.questions for rule in rules):
            asked = _shards(count, [*given])
            answers = runner.keep(
                lambda s: [shared.value.answers(count, s)], asked, pieces.SQL_SCHEMA
            )
            given.append(kept.enter_context(answers))
        found = runner.collect(lambda s: [shared.value.offenders(count, s)], _shards(count, given))
    return pa.concat_tables([OFFENDER_SCHEMA.empty_table(), *found]).sort_by(ORDER)


def _shards(count: int, given: Sequence[Splits[Batches]]) -> Shards:
    @functools.cache
    def held() -> list[pieces.Piece]:
        batches = (batch for each in given for split in each.read() for batch in split)
        return [piece for batch in batches for piece in pieces.pieces_in(batch)]

    return Shards(
        count,
        lambda shard: held(),
        lambda spark: functools.reduce(
            lambda one, other: one.union(other), (each.on_spark(spark).rows for each in given)
        ),
    )
