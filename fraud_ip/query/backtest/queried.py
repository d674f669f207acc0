"""A backtest on the rows that a query engine gives, so that it can be filtered and stopped."""

import pyarrow as pa

from fraud_ip.errors import UsageError
from fraud_ip.infra.runners import Batches, Given
from fraud_ip.infra.runners.threads import ThreadRunner
from fraud_ip.infra.storage import open_storage
from fraud_ip.query.backtest import MOST_ROWS_IN_PROCESS
from fraud_ip.query.backtest.running import offenders
from fraud_ip.query.backtest.tasks import Replay, remembered, sources_of
from fraud_ip.query.conditions import Where
from fraud_ip.query.engine import Engine
from fraud_ip.rules.in_force import Policy
from fraud_ip.settings import Settings
from fraud_ip.tables import parquet
from fraud_ip.tables.period import Period


def replay_queried(
    settings: Settings, engine: Engine, policy: Policy, period: Period, where: Where
) -> tuple[pa.Table, int]:
    """The offences, oldest first, and the number of requests and events."""
    count = read = 0
    wider = {s: remembered(policy.thresholds, period, s) for s in sources_of(policy.thresholds)}
    with_agents = []
    for table, span in wider.items():
        sql = f"SELECT count(*) AS n FROM {engine.source(table, period)} WHERE {where.sql}"
        count += engine.table(sql, period, where.values)["n"][0].as_py()
        rows = f"{engine.source(table, span)} WHERE {where.sql}"
        sql = f"SELECT source_id, count(*) AS n, count(user_agent) AS agents FROM {rows} GROUP BY 1"
        sources = engine.table(sql, span, where.values).to_pylist()
        read += sum(source["n"] for source in sources)
        with_agents += [source["source_id"] for source in sources if source["agents"]]
    if read > MOST_ROWS_IN_PROCESS:
        raise UsageError(
            f"this needs {read:,} requests, and the limit here is {MOST_ROWS_IN_PROCESS:,};"
            " choose a shorter period, or run `fraud-ip backtest`"
        )

    def batches(table: str, span: Period) -> Batches:
        schema = parquet.schema(table)
        columns = ", ".join(f"`{name}`" for name in schema.names)
        sql = f"SELECT {columns} FROM {engine.source(table, span)} WHERE {where.sql}"
        yield from (batch.cast(schema) for batch in engine.stream(sql, span, where.values).batches)

    replay = Replay.of(settings, policy, period, pa.array(with_agents, pa.string()))
    runner = ThreadRunner(open_storage(settings.output_path, settings.spark))
    tables = [Given[Batches]([batches(*each)]) for each in wider.items()]
    return offenders(runner, replay, tables, read), count
