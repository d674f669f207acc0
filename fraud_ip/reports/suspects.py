"""The named query `suspects` with today's decision on each, which no SQL can give."""

import pyarrow as pa

from fraud_ip.enforce.decisions.decider import Decider
from fraud_ip.enforce.decisions.ledger import require_tables
from fraud_ip.enforce.decisions.networks import decisions
from fraud_ip.query.engine import Engine
from fraud_ip.reports.offence_states import open_decider
from fraud_ip.settings import Settings
from fraud_ip.tables import hql, layout
from fraud_ip.tables.period import ALL_TIME, Period


def suspects(engine: Engine, decider: Decider, period: Period = ALL_TIME) -> pa.Table:
    sql = str(hql.named_query("suspects"))
    for table in (layout.OFFENDERS, layout.FRAUD):
        sql = sql.replace(f"FROM `{table}`", f"FROM {engine.source(table, period)}")
    rows = engine.table(sql, period)
    found = decisions(decider, rows["client"].to_pylist())
    rows = rows.append_column("blocked", pa.array([each.blocked for each in found], pa.bool_()))
    rows = rows.append_column("action", pa.array([each.action for each in found], pa.string()))
    return rows.append_column("why", pa.array([each.why for each in found], pa.string()))


def todays_suspects(settings: Settings, engine: Engine) -> pa.Table:
    require_tables(settings)
    with open_decider(settings, engine) as decider:
        return suspects(engine, decider)
