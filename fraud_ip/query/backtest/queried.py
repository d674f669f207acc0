"""A backtest on the rows that a query engine gives, so that it can be filtered and stopped."""

import pyarrow as pa

from fraud_ip.errors import UsageError
from fraud_ip.infra.runners import Batches, Given
from fraud_ip.infra.runners.threads import ThreadRunner
from fraud_ip.infra.storage import open_storage
from fraud_ip.query.backtest import MOST_ROWS_IN_PROCESS
from fraud_ip.query.backtest.running import offenders
from fraud_ip.query.backtest.tasks import Replay, remembered
from fraud_ip.query.conditions import Where
from fraud_ip.query.engine import Engine
from fraud_ip.rules.in_force import Policy
from fraud_ip.settings import Settings
from fraud_ip.tables import layout, parquet
from fraud_ip.tables.period import Period


def replay_queried(
    settings: Settings, engine: Engine, policy: Policy, period: Period, where: Where
) -> tuple[pa.Table, int]:
    """The offences, oldest first, and the number of requests."""
    wider = remembered(policy.thresholds, period)
    sql = f"SELECT count(*) AS n FROM {engine.source(layout.REQUESTS, period)} WHERE {where.sql}"
    count = engine.table(sql, period, where.values)["n"][0].as_py()
    rows = f"{engine.source(layout.REQUESTS, wider)} WHERE {where.sql}"
    sql = f"SELECT source_id, count(*) AS n, count(user_agent) AS agents FROM {rows} GROUP BY 1"
    sources = engine.table(sql, wider, where.values).to_pylist()
    if (read := sum(source["n"] for source in sources)) > MOST_ROWS_IN_PROCESS:
        raise UsageError(
            f"this needs {read:,} requests, and the limit here is {MOST_ROWS_IN_PROCESS:,};"
            " choose a shorter period, or run `fraud-ip backtest`"
        )
    with_agents = pa.array([each["source_id"] for each in sources if each["agents"]], pa.string())
    schema = parquet.schema(layout.REQUESTS)
    columns = ", ".join(f"`{name}`" for name in schema.names)
    result = engine.stream(f"SELECT {columns} FROM {rows}", wider, where.values)
    batches = (batch.cast(schema) for batch in result.batches)
    replay = Replay.of(settings, policy, period, with_agents)
    runner = ThreadRunner(open_storage(settings.output_path, settings.spark))
    return offenders(runner, replay, Given[Batches]([batches]), read), count
