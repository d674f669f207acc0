"""All that is known of one client: the decision, what it rests on, and the client's history."""

import contextlib
import itertools
from dataclasses import asdict
from ipaddress import ip_network
from typing import Any

import pyarrow as pa

from fraud_ip.analysis.explain.history import COLUMNS, summarise
from fraud_ip.analysis.hunt import blocked_rows
from fraud_ip.analysis.standing import offence_states
from fraud_ip.decisions.decider import OFFENCE_COLUMNS, Decider
from fraud_ip.decisions.ledger import Ledger
from fraud_ip.decisions.networks import decisions, overlap
from fraud_ip.geo.watch import GeoWatch
from fraud_ip.lookup import Lookup, lookup_of
from fraud_ip.query.engine import Engine, open_engine
from fraud_ip.query.period import Period
from fraud_ip.rules.in_force import SingleList, open_in_force
from fraud_ip.settings import Settings
from fraud_ip.thresholds.fields import widened
from fraud_ip.warehouse import hql, layout

#: The newest so many requests are looked at one by one.
MOST_REQUESTS = 200_000
_MOST_OFFENCES = 100
_PLACE = ("country", "asn", "as_name")


def explain(settings: Settings, client: str, period: Period) -> dict[str, Any]:
    """The document of `explain --format json`. The period bounds the requests alone."""
    in_force, engine = open_in_force(settings), open_engine(settings)
    first = pa.array([client.partition("/")[0]])
    with contextlib.closing(in_force.snapshot.lookup) as lookup:
        ledger = Ledger(settings, engine)
        decider = ledger.decider(lookup)
        (decision,) = decisions(decider, [client])
        lists = _lists(in_force.each_list(), lookup, first)
        offences = _offences(engine, decider, client)
    overrides = ledger.overrides.drop_columns(["received_at", "batch_id"])
    overrides = overrides.filter(overlap(overrides["client"].to_pylist(), client))
    requests, history = _requests(settings, engine, client, period)
    place = requests.select(_PLACE).slice(0, 1).to_pylist() or [_located(settings, first)]
    return {
        **asdict(decision),
        "summary": str(decision),
        "lists": lists,
        "offences": offences,
        "overrides": overrides.to_pylist()[::-1],
        **place[0],
        **history,
    }


def _lists(each: list[SingleList], lookup: Lookup, client: pa.StringArray) -> list[dict[str, Any]]:
    """A user's own lookup names only the list that decides."""
    asked = [(None, lookup), *((one.action, one.lookup) for one in each)]
    found = {
        verdict.list_name: {
            "name": verdict.list_name,
            "action": action or verdict.action,
            "entry": verdict.list_entry,
        }
        for action, one in asked
        for verdict in one.match(client).to_list()
        if verdict.action
    }
    return list(found.values())


def _offences(engine: Engine, decider: Decider, client: str) -> list[dict[str, Any]]:
    """The newest first."""
    address = client.partition("/")[0]
    test = f"client = {hql.quote(widened(pa.array([address]))[0].as_py())}"
    if "/" in client:
        test = f"{test} OR client LIKE '{_prefix(client)}%'"
    rows = engine.table(
        f"SELECT {', '.join(OFFENCE_COLUMNS)} FROM {engine.source(layout.OFFENDERS)}"
        f" WHERE {test} ORDER BY event_time DESC, rule, client"
    ).cast(decider.offences.schema)
    if "/" in client:
        rows = rows.filter(overlap(rows["client"].to_pylist(), client))
    rows = rows[:_MOST_OFFENCES]
    own = rows if "/" in client else rows.set_column(1, "client", pa.repeat(client, len(rows)))
    listed = zip(
        rows.drop_columns("batch_id").to_pylist(), offence_states(decider, own), strict=True
    )
    return [row | {"action": row["action"] or "block", "state": state} for row, state in listed]


def _requests(
    settings: Settings, engine: Engine, client: str, period: Period
) -> tuple[pa.Table, dict[str, Any]]:
    """The newest requests, the newest first, and their summary."""
    columns = ", ".join(f"`{name}`" for name in (*COLUMNS, *_PLACE))
    if "/" in client:
        lookup = lookup_of(settings, entries=[client])
        rows = blocked_rows(engine, lookup, period, layout.REQUESTS, columns, _prefix(client))
    else:
        rows = f"{engine.source(layout.REQUESTS, period)} WHERE client = {hql.quote(client)}"
    newest = f"SELECT {columns} FROM {rows} ORDER BY `time` DESC, source_offset DESC"
    requests = engine.table(f"{newest} LIMIT {MOST_REQUESTS}", period)
    history = summarise(requests[::-1])
    if len(requests) == MOST_REQUESTS:
        whole = f"SELECT count(*) AS requests, min(`time`) AS first_seen FROM {rows}"
        history |= engine.table(whole, period).to_pylist()[0]
    return requests, history


def _located(settings: Settings, client: pa.StringArray) -> dict[str, Any]:
    return {name: found[0].as_py() for name, found in GeoWatch(settings).geo.locate(client).items()}


def _prefix(network: str) -> str:
    """How the spelling of every address in a network starts."""
    found = ip_network(network)
    mark = "." if found.version == 4 else ":"
    ends = (address.exploded.split(mark) for address in (found[0], found[-1]))
    shared = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(*ends, strict=True))
    groups = [group for group, _ in shared]
    if found.version == 6:  # only up to the first zero, which may be left out
        groups = list(itertools.takewhile(bool, (group.lstrip("0") for group in groups)))
    return "".join(group + mark for group in groups)
