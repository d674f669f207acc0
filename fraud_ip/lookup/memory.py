"""The lookup that holds its lists in every worker, as sorted arrays."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from datetime import datetime, timezone
from typing import Any

import numpy as np
import pyarrow as pa

from fraud_ip.base.arrays import replace_rows
from fraud_ip.lists.entries import Entries
from fraud_ip.lists.feeds.loading import LoadedList, load_lists
from fraud_ip.lists.ranges import IPV4, IPV6, Family, Ranges
from fraud_ip.lists.spec import Action, ListSpec, distinctly_named, file_specs
from fraud_ip.lookup.domain_index import DomainIndex
from fraud_ip.lookup.interface import Details, ListInfo, Lookup, Rows, Verdicts
from fraud_ip.lookup.kinds import group_clients
from fraud_ip.lookup.range_index import NOWHERE, RangeIndex
from fraud_ip.settings import Settings


class _Side:
    """All the block lists, or all the allow lists. Of equal entries, the first name wins."""

    def __init__(self, lists: Sequence[LoadedList], action: Action) -> None:
        own = sorted((one for one in lists if one.spec.action == action), key=_name)
        self.names = pa.array([_name(one) for one in own], pa.string())
        self.indexes: dict[Family | None, RangeIndex | DomainIndex] = {
            IPV4: RangeIndex(IPV4, [one.entries.ipv4 for one in own]),
            IPV6: RangeIndex(IPV6, [one.entries.ipv6 for one in own]),
            None: DomainIndex([one.entries.domains for one in own]),
        }


class MemoryLookup(Lookup):
    """Immutable, so threads share it. A pickle holds the arrays alone, and cannot refresh."""

    def __init__(
        self, lists: Sequence[LoadedList], newest: Callable[[], Sequence[LoadedList]] | None = None
    ) -> None:
        self._newest = newest
        self._version = _version(lists)
        self._lists = [list_info(one) for one in lists]
        self._allow, self._block = _Side(lists, "allow"), _Side(lists, "block")
        self._loaded = lists

    @functools.cached_property
    def allowed(self) -> Entries:
        """The entries of all allow lists. A pickle has none."""
        return Entries.union([one.entries for one in self._loaded if one.spec.action == "allow"])

    def entries_in(self, networks: Ranges) -> Ranges:
        """Those of any list that share an address with some networks. A pickle has none."""
        lists = (one.entries.of(networks.family) for one in self._loaded)
        return Ranges.join(networks.family, [own[own.overlapping(networks)] for own in lists])

    def match(self, clients: pa.StringArray) -> Verdicts:
        allowed = np.zeros(len(clients), bool)
        hits = np.full(len(clients), NOWHERE)
        kinds = np.zeros(len(clients), np.int8)
        groups = group_clients(clients)
        for kind, group in enumerate(groups):
            rows = group.rows if len(groups) > 1 else slice(None)
            found = self._block.indexes[group.family].find(group.clients)
            if len(exempt := self._allow.indexes[group.family]):
                exemptions = exempt.find(group.clients)
                allowed[rows] = exemptions != NOWHERE
                found = np.where(exemptions != NOWHERE, exemptions, found)
            hits[rows], kinds[rows] = found, kind
        blocked = (hits != NOWHERE) & ~allowed

        def details(rows: Rows) -> Details:
            rows = np.asarray(rows, np.intp)
            names = entries = pa.nulls(len(rows), pa.string())
            for side, flagged in ((self._block, blocked), (self._allow, allowed)):
                for kind, group in enumerate(groups):
                    if len(places := np.flatnonzero(flagged[rows] & (kinds[rows] == kind))):
                        owners, texts = side.indexes[group.family].describe(hits[rows[places]])
                        names = replace_rows(names, places, side.names.take(owners))
                        entries = replace_rows(entries, places, texts)
            return names, entries

        return Verdicts(blocked, allowed, details)

    def version(self) -> str:
        return self._version

    def refresh(self) -> Lookup:
        return self.with_lists(self._newest()) if self._newest else self

    def with_lists(self, lists: Sequence[LoadedList]) -> "MemoryLookup":
        """The lookup of these lists: this one, if their entries are the same."""
        if _version(lists) != self._version:
            return MemoryLookup(lists, self._newest)
        self._lists = [list_info(one) for one in lists]
        return self

    def lists(self) -> list[ListInfo]:
        return self._lists

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_newest": None, "_loaded": None, "allowed": None}


def list_info(loaded: LoadedList) -> ListInfo:
    """What `lists()` tells of a loaded list."""
    spec, entries = loaded.spec, loaded.entries
    return ListInfo(
        spec.name,
        spec.action,
        len(entries),
        datetime.fromtimestamp(loaded.updated, timezone.utc),
        entries.version,
        loaded.warning,
        spec.source,
        entries.ipv4_coverage,
        loaded.skipped,
    )


def _name(loaded: LoadedList) -> str:
    return loaded.spec.name


def _version(lists: Sequence[LoadedList]) -> str:
    parts = sorted((one.spec.name, one.spec.action, one.entries.version) for one in lists)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def lookup_of(
    settings: Settings,
    block_files: Sequence[str] = (),
    entries: Sequence[str] = (),
    allow_files: Sequence[str] = (),
) -> Lookup:
    """A memory lookup of just these lists, whatever the rules say. The `entries` are blocked."""
    specs = file_specs(block_files, allow_files)
    if entries:
        specs.append(ListSpec("entries", "block", entries=tuple(entries)))
    return MemoryLookup(load_lists(distinctly_named(specs), settings))
