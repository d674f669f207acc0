"""The clients that are never blocked, since one of them may stand for every visitor."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.addresses.cdn import EDGES
from fraud_ip.lists.overlay import Overlay
from fraud_ip.lists.spec import PRIVATE

_GROUPS = {
    # An offence of ::1 is one of ::/64, and a server that looks names up logs it as localhost.
    "private": {"private": (*PRIVATE, "::/64", "localhost")},
    "cdn": EDGES,
}


class Protected:
    """From the items of the key `protect`: groups and networks."""

    def __init__(self, items: Sequence[str] = ()) -> None:
        groups = (_GROUPS.get(item, {item: [item]}) for item in items)
        owners = {entry: name for group in groups for name, own in group.items() for entry in own}
        self.entries = list(owners)
        self._overlay = Overlay(self.entries)
        self._names = pa.array([*owners.values(), None], pa.string())

    def names(self, clients: pa.StringArray) -> pa.StringArray:
        """For each canonical client, what protects it, or null."""
        return self._names.take(np.mod(self._overlay.find(clients), len(self._names)))

    def watched(self, offenders: pa.Table) -> pa.Table:
        """Rows of `offenders`, with `watch` as the action of the protected."""
        firsts = pc.replace_substring(offenders["client"].combine_chunks(), "/64", "")
        actions = pc.if_else(self.names(firsts).is_valid(), "watch", offenders["action"])
        return offenders.set_column(offenders.column_names.index("action"), "action", actions)
