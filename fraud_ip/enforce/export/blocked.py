"""The block list, with the reason and the end of each entry."""

import hashlib
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.enforce.decisions.networks import of_networks, overlap
from fraud_ip.enforce.export.formats import BlockList, render
from fraud_ip.enforce.export.selection import Selected
from fraud_ip.lists.overlay import Networks


@dataclass(frozen=True)
class Blocked:
    """The block list, with the fields of `Decision` for each of its entries."""

    listed: BlockList
    entries: pa.Table
    _files: dict[str, tuple[bytes, str]] = field(default_factory=dict, init=False, compare=False)

    @classmethod
    def of(cls, selected: Selected) -> "Blocked":
        listed, decider = selected.blocked, selected.decider
        names = pa.array(
            [*listed.ipv4, *listed.ipv6, *listed.others, *listed.challenged], pa.string()
        )
        is_network = pc.match_substring(names, "/")
        wide = of_networks(decider, names.filter(is_network), by_block_lists=False)
        singles = decider.decide(names.filter(pc.invert(is_network)))
        return cls(
            listed, pa.concat_tables([singles, *(t.drop_columns("is_partial") for t in wide)])
        )

    @cached_property
    def without_challenges(self) -> "Blocked":
        if not self.listed.challenged:
            return self
        is_challenged = pc.is_in(self.entries["client"], pa.array(self.listed.challenged))
        return Blocked(
            replace(self.listed, challenged=[]), self.entries.filter(pc.invert(is_challenged))
        )

    def file(self, file_format: str) -> tuple[bytes, str]:
        """What `export` would write, and its ETag."""
        if file_format not in self._files:
            data = render(self.listed, file_format).encode()
            self._files[file_format] = data, f'"{hashlib.sha256(data).hexdigest()[:32]}"'
        return self._files[file_format]

    def covering(self, clients: pa.StringArray) -> pa.StringArray:
        """For each client, the network on the list that holds it, or else itself."""
        return pc.coalesce(self._networks.holding(clients), clients)

    def touches(self, target: str) -> bool:
        """Whether it has an address of a canonical client or network."""
        if "/" in target:
            return bool(overlap(self.entries["client"].to_pylist(), target).any())
        return bool(
            pc.index(self.entries["client"], self.covering(pa.array([target]))[0]).as_py() >= 0
        )

    def unexpired(self) -> "Blocked":
        is_over = pc.less_equal(self.entries["until"], datetime.now(timezone.utc)).fill_null(False)
        if not (over := set(self.entries["client"].filter(is_over).to_pylist())):
            return self
        return Blocked(self.listed.without(over), self.entries.filter(pc.invert(is_over)))

    @cached_property
    def _networks(self) -> Networks:
        return Networks(self.entries["client"])
