"""The lookup that asks HBase.

The driver reads the catalog in `refresh`, and the lookup carries that reading into the workers, so
every part of a batch sees the same generation of each list. A process has one connection and one
cache, which outlive the lookups that are sent to it. A load empties the cache; an edit shows once
the cached verdict has expired.
"""

import ipaddress
import os
import threading
import time
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
import pyarrow as pa

from fraud_ip.errors import UnavailableError, UsageError
from fraud_ip.lists.ranges import Family, Keys
from fraud_ip.lists.spec import Action
from fraud_ip.lookup.hbase import layout
from fraud_ip.lookup.hbase.cache import Answers, VerdictCache
from fraud_ip.lookup.hbase.gateway import Address, Gateway
from fraud_ip.lookup.hbase.layout import EXPIRED, ListCatalog
from fraud_ip.lookup.interface import Details, ListInfo, Lookup, Rows, Verdict, Verdicts
from fraud_ip.lookup.kinds import group_clients
from fraud_ip.settings import Settings

_ROWS_A_GET = 5000
_UNLISTED = Verdict.unlisted()


@dataclass
class _Worker:
    """What one process holds for one table. `scope` names the lists that the caches are of."""

    gateway: Gateway
    scope: Hashable = None
    caches: dict[Family | None, VerdictCache] = field(default_factory=dict)


_workers: dict[tuple[int, Address], _Worker] = {}
_workers_lock = threading.Lock()


def _worker(address: Address) -> _Worker:
    key = os.getpid(), address  # Spark forks its workers, and a socket must not be shared
    with _workers_lock:
        if key not in _workers:
            _workers[key] = _Worker(Gateway(address))
        return _workers[key]


def open_hbase(settings: Settings) -> Lookup:
    """The lookup of every list that is loaded in HBase."""
    if settings.block_files or settings.allow_files:
        raise UsageError(
            "with lookup=hbase the lists in HBase apply, not --list or --allow; put those there"
            " with `fraud-ip lists load`, or add --set lookup=memory"
        )
    address = Address.of(settings)
    gateway = _worker(address).gateway
    catalog = layout.read_catalog(gateway) if layout.table_exists(gateway) else None
    if not catalog or not catalog.lists:
        raise UsageError(_no_lists(address))
    return HBaseLookup(address, catalog, settings.hbase_cache_size, settings.hbase_cache_ttl)


def _no_lists(address: Address) -> str:
    return f"{address} holds no lists; run `fraud-ip lists load`"


@dataclass(frozen=True)
class HBaseLookup(Lookup):
    address: Address
    catalog: ListCatalog
    cache_size: int
    cache_ttl: float

    def match(self, clients: pa.StringArray) -> Verdicts:
        answers = Answers.blank(len(clients))
        for group in group_clients(clients):
            keys = group.clients if group.family else group.clients.to_numpy(zero_copy_only=False)
            answers[group.rows] = self._answer(group.family, keys)

        def details(rows: Rows) -> Details:
            chosen = answers.verdicts[rows]
            return (
                pa.array([verdict.list_name for verdict in chosen], pa.string()),
                pa.array([verdict.list_entry for verdict in chosen], pa.string()),
            )

        return Verdicts(answers.blocked, answers.allowed, details)

    def version(self) -> str:
        return self.catalog.version()

    def refresh(self) -> Lookup:
        catalog = layout.read_catalog(_worker(self.address).gateway)
        if not catalog.lists:
            raise UnavailableError(_no_lists(self.address))
        return self if catalog.lists == self.catalog.lists else replace(self, catalog=catalog)

    def lists(self) -> list[ListInfo]:
        return [stored.info for stored in self.catalog.lists]

    def each_list(self) -> list[tuple[ListInfo, Lookup]]:
        """Each list, with a lookup of that one alone."""
        return [
            (stored.info, replace(self, catalog=replace(self.catalog, lists=(stored,))))
            for stored in self.catalog.lists
        ]

    def close(self) -> None:
        _worker(self.address).gateway.close()

    def _answer(self, family: Family | None, clients: Keys) -> Answers:
        cache, now = self._cache(family), time.monotonic()
        answers, missing = cache.get(clients, now)
        if len(missing):
            distinct, places = np.unique(clients[missing], return_inverse=True)
            fetched = self._fetch(family, distinct)
            cache.put(distinct, fetched, now)
            answers[missing] = fetched[places]
        return answers

    def _cache(self, family: Family | None) -> VerdictCache:
        worker = _worker(self.address)
        lists = [(stored.generation, stored.lengths) for stored in self.catalog.lists]
        scope = (self.cache_size, self.cache_ttl, *lists)
        with _workers_lock:
            if worker.scope != scope:
                worker.scope, worker.caches = scope, {}
            if family not in worker.caches:
                worker.caches[family] = VerdictCache(self.cache_size, self.cache_ttl)
            return worker.caches[family]

    def _fetch(self, family: Family | None, clients: Keys) -> Answers:
        gateway = _worker(self.address).gateway
        owners = {stored.generation: stored.info for stored in self.catalog.lists}
        askers = self._rows_to_get(family, clients)
        rows = list(askers)
        candidates: dict[int, list[Verdict]] = {}
        for start in range(0, len(rows), _ROWS_A_GET):
            for row, columns in layout.read_rows(gateway, rows[start : start + _ROWS_A_GET]):
                found = [
                    Verdict(cast(Action, owners[generation].action), owners[generation].name, entry)
                    for generation, entry in map(layout.split_entry_column, columns)
                    if generation in owners
                ]
                for client in askers[row] if found else ():
                    candidates.setdefault(client, []).extend(found)

        marks = layout.read_catalog(gateway).generations
        if any(marks.get(generation, EXPIRED) == EXPIRED for generation in owners):
            raise UnavailableError(f"{self.address}: a list was replaced while it was being read")

        answers = Answers.blank(len(clients))
        answers.verdicts[:] = _UNLISTED
        for client, found in candidates.items():
            best = found[0] if len(found) == 1 else min(found, key=lambda v: _rank(v, family))
            answers.verdicts[client] = best
            (answers.blocked if best.action == "block" else answers.allowed)[client] = True
        return answers

    def _rows_to_get(self, family: Family | None, clients: Keys) -> dict[bytes, list[int]]:
        """Each row that could list a client, and the clients that it would."""
        askers: dict[bytes, list[int]] = {}
        if family is None:
            for client, name in enumerate(clients):
                labels = name.encode().split(b".")
                for first in range(len(labels)):
                    askers.setdefault(b".".join(labels[first:]), []).append(client)
            return askers
        for length in self.catalog.lengths(family):
            rows = family.networks(clients, length).text().cast(pa.binary())
            for client, row in enumerate(rows.to_pylist()):
                askers.setdefault(row, []).append(client)
        return askers


def _rank(verdict: Verdict, family: Family | None) -> tuple[bool, int, str, int]:
    """Allow first, then the smallest entry, the first list by name, and the lowest range."""
    entry = verdict.list_entry or ""
    if family is None:
        size, first = -len(entry), 0
    else:
        ends = [ipaddress.ip_network(end) for end in entry.split("-")]
        first = int(ends[0].network_address)
        size = int(ends[-1].broadcast_address) - first
    return verdict.action == "block", size, verdict.list_name or "", first
