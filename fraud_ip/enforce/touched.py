"""Whom a pardon, a block or a challenge of a wide network touches, in a sentence."""

from collections.abc import Sequence
from datetime import datetime, timedelta, timezone

import numpy as np

from fraud_ip.enforce.decisions.networks import overlap
from fraud_ip.enforce.export.formats import BlockList
from fraud_ip.query.conditions import client_in
from fraud_ip.query.engine import Engine
from fraud_ip.tables import layout
from fraud_ip.tables.period import Period

_DAYS, _MOST_NAMED = 30, 10


def by_pardon(network: str, blocked: BlockList) -> str:
    entries = [*blocked.ipv4, *blocked.ipv6, *blocked.others]
    rows = np.flatnonzero(overlap(entries, network))
    named = _named([entries[row] for row in rows[:_MOST_NAMED]], len(rows))
    return f"A pardon of {network} lifts {len(rows):,} of {len(entries):,} bans{named}."


def by_action(action: str, network: str, engine: Engine) -> str:
    """The busiest come first."""
    where, period = client_in(network), Period(datetime.now(timezone.utc) - timedelta(_DAYS))
    rows = engine.table(
        f"SELECT client, count(*) AS n, count(*) OVER () AS total"
        f" FROM {engine.source(layout.REQUESTS, period)} WHERE {where.sql}"
        f" GROUP BY client ORDER BY n DESC, client LIMIT {_MOST_NAMED}",
        period,
        where.values,
    )
    total = rows["total"][0].as_py() if len(rows) else 0
    return (
        f"A {action} of {network} covers {total:,} client{'s' * (total != 1)} seen in the last"
        f" {_DAYS} days{_named(rows['client'].to_pylist(), total)}."
    )


def _named(first: Sequence[str], total: int) -> str:
    more = f" and {total - len(first):,} more" * (total > len(first))
    return f": {', '.join(first)}{more}" if first else ""
