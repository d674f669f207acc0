"""Sorts a batch of canonical clients into IPv4 addresses, IPv6 addresses and host names."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fraud_ip.base.arrays import Integers
from fraud_ip.lists.ranges import IPV4, IPV6, Family


@dataclass(frozen=True, eq=False)
class ClientGroup:
    """The clients of one kind: keys of a `family`, or with none an Arrow array of host names."""

    family: Family | None
    rows: Integers
    clients: Any


def group_clients(clients: pa.StringArray) -> list[ClientGroup]:
    """A group for each kind that occurs."""
    if isinstance(clients, pa.ChunkedArray):
        clients = clients.combine_chunks()
    groups: list[ClientGroup] = []
    rows = np.arange(len(clients))
    for family in (IPV4, IPV6):
        if not len(rows):
            break
        keys, valid = family.parse(clients)
        if valid.all():
            return [*groups, ClientGroup(family, rows, keys)]
        if valid.any():
            groups.append(ClientGroup(family, rows[valid], keys[valid]))
            rows, clients = rows[~valid], clients.filter(~valid)
    return [*groups, ClientGroup(None, rows, clients)] if len(rows) else groups
