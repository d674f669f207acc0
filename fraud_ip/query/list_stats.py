"""What each of today's lists would hit in the stored records, and what it adds to the others."""

import contextlib
from typing import NamedTuple

import numpy as np

from fraud_ip.errors import UsageError
from fraud_ip.query.engine import open_engine
from fraud_ip.rules.in_force import open_in_force
from fraud_ip.settings import Settings
from fraud_ip.tables import layout
from fraud_ip.tables.period import Period


class ListStats(NamedTuple):
    """A hit is a record of a client that the list covers, allowed or not."""

    name: str
    action: str
    entries: int
    clients: int
    hits: int
    #: Those that no other list of the same action has.
    unique_hits: int
    #: The other lists that share its hits, each with their number, the largest first.
    overlap: str


def list_stats(settings: Settings, period: Period) -> list[ListStats]:
    in_force = open_in_force(settings)
    with contextlib.closing(in_force.policy.lookup):
        if not (lists := in_force.each_list()):
            raise UsageError("there is no list to count; name some in the rules, or pass --list")
        engine, actions = open_engine(settings), np.array([each.action for each in lists])
        are_alike = (actions[:, None] == actions).astype(np.int64)
        shared, (clients, unique) = np.zeros_like(are_alike), np.zeros((2, len(lists)), np.int64)
        rows = f"{engine.source(layout.RAW, period)} WHERE client IS NOT NULL"
        sql = f"SELECT client, count(*) AS records FROM {rows} GROUP BY client"
        for batch in engine.stream(sql, period).batches:
            verdicts = (each.lookup.match(batch["client"]) for each in lists)
            covers = np.array([each.blocked | each.allowed for each in verdicts], np.int64)
            is_hit = covers.any(axis=0)
            covers, records = covers[:, is_hit], batch["records"].to_numpy()[is_hit]
            clients += covers.sum(axis=1)
            shared += (covers * records) @ covers.T
            unique += (covers * (are_alike @ covers == 1)) @ records
    found = []
    for own, each in enumerate(lists):
        others = [n for n in np.argsort(-shared[own], kind="stable") if n != own and shared[own, n]]
        overlap = ", ".join(f"{lists[n].name} {shared[own, n]}" for n in others)
        counts = int(clients[own]), int(shared[own, own]), int(unique[own])
        found.append(ListStats(each.name, each.action, each.entries, *counts, overlap))
    return sorted(found, key=lambda stats: (-stats.hits, stats.name))
