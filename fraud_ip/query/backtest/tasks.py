"""What is done with the rows of `requests`, be it in this process or in Spark's workers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import as_mask, columns_of, gathered_batches
from fraud_ip.infra.runners import Batches
from fraud_ip.infra.storage import open_storage
from fraud_ip.lists.protected import Protected
from fraud_ip.parsing.proxies import TrustedProxies
from fraud_ip.pipeline.detect.blocks import Blocks
from fraud_ip.pipeline.past_blocks import read_blocks
from fraud_ip.pipeline.sharding import Shard
from fraud_ip.rules.engine import shards, steps
from fraud_ip.rules.engine.events import samples_of, select_events
from fraud_ip.rules.fields import FIELDS_OF, Fields, Source, widened
from fraud_ip.rules.in_force import Policy
from fraud_ip.rules.state.index import WindowState
from fraud_ip.rules.threshold import Threshold
from fraud_ip.settings import Settings
from fraud_ip.tables import parquet
from fraud_ip.tables.layout import REQUESTS
from fraud_ip.tables.period import Period

EXAMPLES = pa.schema({"rule": pa.string(), "client": pa.string(), "request": pa.string()})
REQUESTS_AN_EXAMPLE = 3
_ROWS, _BYTES = 200_000, 64 * 2**20


@dataclass(frozen=True)
class Replay:
    """The job's own steps, with the whole period as one batch."""

    policy: Policy
    proxies: TrustedProxies
    protected: Protected
    blocks: Blocks
    period: Period
    #: `requests` has null both where a client sent no user agent and where the format has none. A
    #: source with no user agent at all is taken to be of the second kind.
    sources_with_user_agents: pa.StringArray

    @classmethod
    def of(
        cls, settings: Settings, policy: Policy, period: Period, with_agents: pa.StringArray
    ) -> "Replay":
        storage = open_storage(settings.output_path, settings.spark)
        since = period.since.timestamp() if period.since else 0
        proxies, protected = TrustedProxies(settings.trusted_proxies), Protected(settings.protect)
        blocks = read_blocks(storage, since, policy.thresholds)
        return cls(policy, proxies, protected, blocks, period, with_agents)

    def requests(self, batches: Batches) -> Iterator[pa.Table]:
        """Those of the period, and of the time around it that the rules ask about."""
        for batch in gathered_batches(batches, _ROWS, _BYTES):
            source: Source = "events" if "event" in batch.column_names else "requests"
            period = remembered(self.policy.thresholds, self.period, source)
            if len(batch := batch.filter(period.holds(batch["event_time"]))):
                has_field = pc.is_in(batch["source_id"], self.sources_with_user_agents)
                columns = columns_of(batch) | {"has_user_agent": has_field}
                if source == "events":
                    lacking = (f for f in parquet.schema(REQUESTS) if f.name not in columns)
                    columns |= {f.name: pa.nulls(len(batch), f.type) for f in lacking}
                    columns |= dict.fromkeys(
                        ("is_event", "has_user_agent"), pa.repeat(True, len(batch))
                    )
                yield pa.table(columns)

    def events(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        """As pieces."""
        rules, tags = self.policy.thresholds, self.policy.tags.lists
        for rows in self.requests(batches):
            clients, times = rows["client"].combine_chunks(), rows["event_time"].combine_chunks()
            allowed = self.policy.lookup.match(clients).allowed | self.proxies.trusts(clients)
            allowed |= ~as_mask(self.period.holds(times))
            yield select_events(rules, rows, allowed, tags, ours=self.blocks.refused(rows)).packed

    def answers(self, count: int, shard: Shard) -> pa.RecordBatch:
        """Those that one in `count` shards has, as pieces."""
        return shards.answers(self._step(count), *shard)

    def offenders(self, count: int, shard: Shard) -> pa.Table:
        """Those of one in `count` shards. The answers are among its pieces."""
        return self.protected.watched(shards.offenders_of(self._step(count), *shard))

    def _step(self, count: int) -> steps.Step:
        step = steps.plan(WindowState(), self.policy.thresholds, [], (), name="backtest")
        return replace(step, shards=count)


def sources_of(rules: Sequence[Threshold]) -> list[Source]:
    used = {s for rule in rules for s in (rule.source, *(seen.source for seen in rule.questions))}
    return [source for source in FIELDS_OF if source in used]


def remembered(rules: Sequence[Threshold], period: Period, source: Source) -> Period:
    questions = [seen for rule in rules for seen in rule.questions if seen.source == source]
    before = timedelta(seconds=max([0, *(-seen.first for seen in questions)]))
    after = timedelta(seconds=max([0, *(seen.last for seen in questions)]))
    return Period(period.since and period.since - before, period.until and period.until + after)


@dataclass(frozen=True)
class Examples:
    """Finds requests that some offences were made of."""

    replay: Replay
    #: For each offence: its rule's place among the rules, its client, and its window.
    wanted: list[tuple[int, str, Period]]

    @classmethod
    def of(cls, replay: Replay, found: pa.Table, count: int) -> "Examples":
        wanted = []
        for number, rule in enumerate(replay.policy.thresholds):
            for row in first_offences(found, rule.name, count).to_pylist():
                window = Period.window(row["event_time"], rule.within)
                wanted.append((number, row["client"], window))
        return cls(replay, wanted)

    @property
    def periods(self) -> set[Period]:
        return {window for *_, window in self.wanted}

    def __call__(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        policy = self.replay.policy
        for requests in self.replay.requests(batches):
            clients = widened(requests["client"].combine_chunks())
            fields = Fields(requests, policy.tags.lists)
            for number, client, window in self.wanted:
                rule, rows = (
                    policy.thresholds[number],
                    pc.indices_nonzero(pc.equal(clients, client)),
                )
                rows = rows.filter(window.holds(requests["event_time"].take(rows)))
                rows = rows.to_numpy().astype(np.intp)
                if len(rows := rows[fields.are_from(rule.source)[rows]]):
                    found = samples_of(
                        fields, rule.source, rows[rule.candidates.passes(fields, rows)]
                    ).unique()
                    found = found[:REQUESTS_AN_EXAMPLE]
                    names = (pa.repeat(text, len(found)) for text in (rule.name, client))
                    yield pa.record_batch([*names, found], schema=EXAMPLES)


def first_offences(found: pa.Table, rule: str, count: int) -> pa.Table:
    """The first offence of each of a rule's first so many offenders."""
    own = found.filter(pc.equal(found["rule"], rule))
    return own.take(pc.index_in(own["client"].unique()[:count], own["client"].combine_chunks()))
