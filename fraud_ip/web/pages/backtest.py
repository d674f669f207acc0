"""A backtest of rules that are typed into a box."""

import pyarrow as pa
import pyarrow.compute as pc
from fastapi import APIRouter
from pydantic import BaseModel, Field

from fraud_ip.query.backtest import lacking
from fraud_ip.query.backtest.queried import replay_queried
from fraud_ip.query.conditions import Where
from fraud_ip.rules.drafts import read_draft
from fraud_ip.tables import layout
from fraud_ip.web.console import TheConsole
from fraud_ip.web.models import Scoped, Time, echo
from fraud_ip.web.paging import GivenPaging, Offset
from fraud_ip.web.scope import RecentScope

router = APIRouter()

_MOST_STORED = 1_000_000


class Draft(BaseModel):
    rules: str = Field(description="YAML, as under `thresholds:`")


class Caught(BaseModel):
    client: str
    rule: str
    event_time: Time
    action: str
    reason: str | None
    is_new: bool = Field(False, description="No stored offence has this rule and client")


class Backtest(Scoped):
    """It is compared with the stored offences that began in the period."""

    requests: int
    offenders: int
    new: int = Field(description="Offenders that the stored rules of these names did not catch")
    lost: int = Field(description="The other way round")
    total: int
    offences: list[Caught] = Field(description="A page of `total`: each new client first")
    lost_total: int
    lost_offences: list[Caught] = Field(description="A page, with one for each rule and client")


@router.post("/api/backtest")
def backtest(
    console: TheConsole,
    scope: RecentScope,
    draft: Draft,
    paging: GivenPaging,
    lost_offset: Offset = 0,
) -> Backtest:
    """Whom some thresholds would have caught in the period. Nothing is saved."""
    live, settings = console.live, console.settings
    policy = read_draft(settings, live.rules, live.loaded, live.current.decider.lookup, draft.rules)
    where = Where("false")
    for rule in policy.thresholds:
        where |= Where.of("rule = ?", rule.name)
    with console.engine() as engine:
        found, count = replay_queried(settings, engine, policy, scope.period, scope.requests)
        where &= scope.offenders(engine)
        stored = engine.table(
            f"""SELECT client, rule, min(event_time) AS event_time,
              min_by(coalesce(action, 'block'), event_time) AS action,
              min_by(reason, event_time) AS reason
            FROM {engine.source(layout.OFFENDERS, scope.period)} WHERE {where.sql}
            GROUP BY client, rule ORDER BY 3, 2, 1 LIMIT {_MOST_STORED}""",
            scope.period,
            where.values,
        )
    found = _new_first(found.append_column("is_new", lacking(found, stored)))
    gone = stored.filter(lacking(stored, found))
    sets = (found, found.filter(found["is_new"]), gone)
    offenders, new, lost = (pc.count_distinct(rows["client"]).as_py() for rows in sets)
    return Backtest(
        **echo(scope),
        requests=count,
        offenders=offenders,
        new=new,
        lost=lost,
        total=len(found),
        offences=found.slice(paging.offset, paging.limit).to_pylist(),
        lost_total=len(gone),
        lost_offences=gone.slice(lost_offset, paging.limit).to_pylist(),
    )


def _new_first(found: pa.Table) -> pa.Table:
    """Among those, each client's first, so that one that offends again and again hides nobody."""
    pairs = pc.binary_join_element_wise(found["client"], found["rule"], " ")
    is_first = pc.equal(pc.index_in(pairs, pairs), pa.array(range(len(found)), pa.int32()))
    order = [("is_new", "descending"), ("is_first", "descending")]
    return found.append_column("is_first", is_first).sort_by(order)
