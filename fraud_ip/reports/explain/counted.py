"""The requests that a rule counted towards one offence."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.query.conditions import client_in
from fraud_ip.query.engine import Engine
from fraud_ip.rules.engine.events import keys_of
from fraud_ip.rules.fields import Fields
from fraud_ip.rules.in_force import Policy
from fraud_ip.tables import layout, parquet
from fraud_ip.tables.period import Period

_MOST_REQUESTS, _USUAL_SECONDS = 20_000, 60


def counted_for(
    engine: Engine, policy: Policy, offence: Mapping[str, Any]
) -> tuple[pa.Table, bool]:
    """The offender's own, the newest first, as the rule stands today and whatever `seen` says.

    With False, the rule has gone or takes none, and these are all that it sent just before.
    """
    rule = next((each for each in policy.thresholds if each.name == offence["rule"]), None)
    period = Period.window(offence["event_time"], rule.within if rule else _USUAL_SECONDS)
    where = client_in(offence["client"])
    schema = parquet.schema(layout.REQUESTS).append(pa.field("time", parquet.TIMESTAMP))
    rows = engine.table(
        f"""SELECT {", ".join(f"`{name}`" for name in schema.names)}
        FROM {engine.source(layout.REQUESTS, period)} WHERE {where.sql}
        ORDER BY `time` DESC, source_offset DESC LIMIT {_MOST_REQUESTS}""",
        period,
        where.values,
    ).cast(schema)
    if not (rule and rule.source == "requests" and len(rows)):
        return rows, False
    fields = Fields(
        rows.append_column("has_user_agent", pa.repeat(True, len(rows))), policy.tags.lists
    )
    taken = np.flatnonzero(rule.candidates.passes(fields, np.arange(len(rows))))
    if len(taken) and rule.per != ("client",) and offence["group_key"]:
        taken = taken[pc.equal(keys_of(fields, rule, taken), offence["group_key"]).fill_null(False)]
    return (rows.take(taken), True) if len(taken) else (rows, False)
