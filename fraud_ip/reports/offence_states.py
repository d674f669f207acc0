"""Today's decision beside stored rows, for the commands that must answer without the lists too."""

import contextlib
import logging
from collections.abc import Iterator, Sequence

import pyarrow as pa

from fraud_ip.enforce.decisions.decider import (
    OFFENCE,
    OFFENCE_COLUMNS,
    PARDON,
    PROTECTED,
    Decider,
    Decision,
)
from fraud_ip.enforce.decisions.ledger import Ledger
from fraud_ip.enforce.decisions.networks import decisions
from fraud_ip.errors import FraudIpError
from fraud_ip.lookup.memory import MemoryLookup
from fraud_ip.query.engine import Engine
from fraud_ip.rules.in_force import open_lookup
from fraud_ip.settings import Settings
from fraud_ip.tables import layout, parquet

log = logging.getLogger(__name__)

#: The columns of `offenders` that are shown with a state.
SHOWN = pa.schema(map(parquet.schema(layout.OFFENDERS).field, (*OFFENCE_COLUMNS, "group_key")))


@contextlib.contextmanager
def open_decider(settings: Settings, engine: Engine | None = None) -> Iterator[Decider]:
    try:
        lookup = open_lookup(settings)
    except FraudIpError as error:
        log.warning("%s; so the decisions below leave out today's lists", error)
        lookup = MemoryLookup([])
    with contextlib.closing(lookup):
        yield Ledger(settings, engine).decider(lookup)


def offence_states(decider: Decider, offences: pa.Table) -> list[str]:
    """For each: expired, pardoned, allowed, protected, watched, challenged or active."""
    clients: Sequence[str] = offences["client"].to_pylist()
    firsts = pa.array([client.partition("/")[0] for client in clients], pa.string())
    rows = zip(
        decisions(decider, clients),
        decider.is_ended(firsts, offences),
        decider.is_unexpired(offences).to_pylist(),
        offences["action"].to_pylist(),
        strict=True,
    )
    return [_state(*row) for row in rows]


def _state(decision: Decision, is_ended: bool, is_unexpired: bool, action: str | None) -> str:
    if not is_unexpired:
        return "expired"
    if decision.is_spared:
        return {PARDON: "pardoned", PROTECTED: "protected"}.get(str(decision.basis), "allowed")
    if is_ended and (decision.basis != OFFENCE or "/" not in decision.client):
        return "pardoned"
    return {"watch": "watched", "challenge": "challenged"}.get(str(action), "active")
