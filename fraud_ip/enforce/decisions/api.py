"""`fraud_ip.decide`."""

import contextlib

from fraud_ip.enforce.decisions.decider import Decision
from fraud_ip.enforce.decisions.ledger import Ledger, require_tables
from fraud_ip.enforce.decisions.networks import decisions
from fraud_ip.enforce.decisions.overriding import canonical_target
from fraud_ip.rules.in_force import open_lookup
from fraud_ip.settings import Settings


def decide(settings: Settings, client: str) -> Decision:
    """The decision on an address, a network or a host name. Each call reads lists and tables."""
    target = canonical_target(client)
    require_tables(settings)
    with contextlib.closing(open_lookup(settings)) as lookup:
        return decisions(Ledger(settings).decider(lookup), [target])[0]
