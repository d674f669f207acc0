"""Questions on `offenders` that several pages ask."""

from pydantic import BaseModel

from fraud_ip.enforce.decisions.decider import OFFENCE_COLUMNS, Decider
from fraud_ip.query.conditions import EVERY_ROW, Where
from fraud_ip.query.engine import Engine
from fraud_ip.reports.offence_states import offence_states
from fraud_ip.tables import layout
from fraud_ip.web.models import Offence, Time
from fraud_ip.web.scope import Scope

_MOST_RULES = 1000


class RuleCount(BaseModel):
    name: str
    offences: int
    clients: int
    last_offence: Time | None


def newest_offences(
    engine: Engine,
    decider: Decider,
    scope: Scope,
    most: int,
    where: Where = EVERY_ROW,
    skip: int = 0,
) -> list[Offence]:
    where &= scope.offenders(engine)
    rows = engine.table(
        f"SELECT {', '.join(OFFENCE_COLUMNS)} FROM {engine.source(layout.OFFENDERS, scope.period)}"
        f" WHERE {where.sql} ORDER BY event_time DESC, client, rule LIMIT {most} OFFSET {skip}",
        scope.period,
        where.values,
    ).cast(decider.offences.schema)
    return [
        Offence(**row | {"action": row["action"] or "block", "state": state})
        for row, state in zip(rows.to_pylist(), offence_states(decider, rows), strict=True)
    ]


def count_by_rule(engine: Engine, scope: Scope) -> tuple[list[RuleCount], int]:
    """The rule with the most offenders first, and how many offenders there are in all."""
    where = scope.offenders(engine)
    rows = engine.table(
        f"""SELECT rule AS name, count(*) AS offences, count(DISTINCT client) AS clients,
          max(event_time) AS last_offence
        FROM {engine.source(layout.OFFENDERS, scope.period)} WHERE {where.sql}
        GROUP BY ROLLUP (rule) ORDER BY clients DESC, name LIMIT {_MOST_RULES}""",
        scope.period,
        where.values,
    ).to_pylist()
    total = sum(row["clients"] for row in rows if row["name"] is None)
    return [RuleCount(**row) for row in rows if row["name"] is not None], total
