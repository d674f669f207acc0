"""The lists that thresholds name. Each is asked on its own, whatever it does to its clients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from fraud_ip.base.arrays import Mask
from fraud_ip.lists.feeds.loading import LoadedList
from fraud_ip.lookup.memory import MemoryLookup


def membership(loaded: LoadedList) -> MemoryLookup:
    """A lookup that blocks whom a list covers, whatever the list's own action."""
    return MemoryLookup([replace(loaded, spec=replace(loaded.spec, action="block"))])


class _Tag:
    def __init__(self, loaded: LoadedList) -> None:
        self.version = loaded.entries.version
        self._lookup = membership(loaded)

    def __call__(self, clients: pa.StringArray) -> Mask:
        return self._lookup.match(clients).blocked


@dataclass(frozen=True)
class Tags:
    #: By name, a function that says which of some clients the list covers.
    lists: Mapping[str, _Tag] = field(default_factory=dict)

    def with_lists(self, lists: Sequence[LoadedList]) -> "Tags":
        """The tags of these lists: this very object, if their entries are the same."""
        tags = {}
        for loaded in lists:
            held = self.lists.get(loaded.spec.name)
            is_current = held and held.version == loaded.entries.version
            tags[loaded.spec.name] = held if held and is_current else _Tag(loaded)
        return self if tags == self.lists else Tags(tags)
