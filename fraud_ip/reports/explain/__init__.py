"""All that is known of one client: the decision, what it rests on, and the client's history."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import pyarrow as pa

from fraud_ip.enforce.decisions.decider import Decider
from fraud_ip.enforce.decisions.ledger import Ledger, require_tables
from fraud_ip.enforce.decisions.networks import decisions, overlap, parts_of, telling_addresses
from fraud_ip.geo.watch import GeoWatch
from fraud_ip.lookup import Lookup
from fraud_ip.query.conditions import Where, client_in
from fraud_ip.query.engine import Engine, open_engine
from fraud_ip.reports.explain.history import COLUMNS, summarise
from fraud_ip.reports.offence_states import SHOWN, offence_states
from fraud_ip.rules.fields import widened
from fraud_ip.rules.in_force import SingleList, open_in_force
from fraud_ip.settings import Settings
from fraud_ip.tables import layout
from fraud_ip.tables.period import Period

#: The newest so many requests are looked at one by one.
MOST_REQUESTS = 200_000
_MOST_OFFENCES, _MOST_PARTS = 100, 100
_PLACE = ("country", "asn", "as_name")


@dataclass(frozen=True)
class Knowledge:
    """All that an explanation needs besides the tables."""

    decider: Decider
    lists: Sequence[SingleList]
    #: Those that have expired or were undone too, oldest first.
    overrides: pa.Table
    locate: Callable[[pa.StringArray], Mapping[str, pa.Array]]


def explain(settings: Settings, client: str, period: Period) -> dict[str, Any]:
    """The document of `explain --format json`. The period bounds the requests alone."""
    require_tables(settings)
    in_force, engine = open_in_force(settings), open_engine(settings)
    with contextlib.closing(in_force.policy.lookup) as lookup:
        ledger = Ledger(settings, engine)
        known = Knowledge(
            ledger.decider(lookup),
            in_force.each_list(),
            ledger.overrides,
            lambda clients: GeoWatch(settings).geo.locate(clients),
        )
        where = client_in(client)
        requests = requests_to_explain(engine, where, period, MOST_REQUESTS)
        found = explain_from(known, engine, client, requests)
    if len(requests) == MOST_REQUESTS:
        rows = f"{engine.source(layout.REQUESTS, period)} WHERE {where.sql}"
        whole = f"SELECT count(*) AS requests, min(`time`) AS first_seen FROM {rows}"
        found |= engine.table(whole, period, where.values).to_pylist()[0]
    return found


def requests_to_explain(engine: Engine, where: Where, period: Period, most: int) -> pa.Table:
    """The newest first."""
    columns = ", ".join(f"`{name}`" for name in (*COLUMNS, *_PLACE))
    return engine.table(
        f"SELECT {columns} FROM {engine.source(layout.REQUESTS, period)} WHERE {where.sql}"
        f" ORDER BY `time` DESC, source_offset DESC LIMIT {most}",
        period,
        where.values,
    )


def explain_from(
    known: Knowledge, engine: Engine, client: str, requests: pa.Table
) -> dict[str, Any]:
    """The same document, with a history of these requests alone."""
    first = pa.array([client.partition("/")[0]])
    (decision,) = decisions(known.decider, [client])
    parts = parts_of(known.decider, client, _MOST_PARTS) if decision.is_partial else []
    offences = _offences(engine, known.decider, client)
    overrides = known.overrides.drop_columns(["received_at", "batch_id"])
    overrides = overrides.filter(overlap(overrides["client"].to_pylist(), client))
    place = requests.select(_PLACE) if len(requests) else pa.table(dict(known.locate(first)))
    return {
        **asdict(decision),
        "summary": str(decision),
        "parts": [asdict(part) for part in parts],
        "lists": _lists(known.lists, known.decider.lookup, client),
        "offences": offences,
        "overrides": overrides.to_pylist()[::-1],
        **place[:1].to_pylist()[0],
        **summarise(requests[::-1], bool(offences)),
    }


def offences_of(client: str) -> Where:
    """For `offenders`: those that share an address with a canonical client or network."""
    address = pa.array([client.partition("/")[0]])
    own = Where.of("client = ?", widened(address)[0].as_py())
    return own | client_in(client) if "/" in client else own


def _lists(each: Sequence[SingleList], lookup: Lookup, client: str) -> list[dict[str, Any]]:
    """A user's own lookup names only the list that decides."""
    asked = [(None, lookup), *((one.action, one.lookup) for one in each)]
    found = {
        verdict.list_name: {
            "name": verdict.list_name,
            "action": action or verdict.action,
            "entry": verdict.list_entry,
        }
        for action, one in asked
        for verdict in one.match(telling_addresses(one, client)[:_MOST_PARTS][::-1]).to_list()
        if verdict.action
    }
    return list(found.values())


def _offences(engine: Engine, decider: Decider, client: str) -> list[dict[str, Any]]:
    """The newest first."""
    where = offences_of(client)
    rows = engine.table(
        f"SELECT {', '.join(SHOWN.names)} FROM {engine.source(layout.OFFENDERS)}"
        f" WHERE {where.sql} ORDER BY event_time DESC, rule, client LIMIT {_MOST_OFFENCES}",
        values=where.values,
    ).cast(SHOWN)
    own = rows if "/" in client else rows.set_column(1, "client", pa.repeat(client, len(rows)))
    listed = zip(
        rows.drop_columns("batch_id").to_pylist(), offence_states(decider, own), strict=True
    )
    return [row | {"action": row["action"] or "block", "state": state} for row, state in listed]
