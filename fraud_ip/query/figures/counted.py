"""The figures on a period's requests, counted in an extract. They equal those of the queries."""

import ipaddress
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fraud_ip.base.arrays import Mask
from fraud_ip.query.engine import Engine
from fraud_ip.query.figures.rankings import TOP, Ranked, Ranking
from fraud_ip.query.figures.requests import MOST_HOSTS, RequestFigures
from fraud_ip.query.figures.timeline import Count, Timeline
from fraud_ip.query.figures.traffic import over_time
from fraud_ip.query.warm.extract import Coded, Columns
from fraud_ip.tables.period import Period, micros

_MICROS = 1_000_000
Numbers = NDArray[np.integer[Any]]


class CountedFigures(RequestFigures):
    def __init__(self, engine: Engine, period: Period, host: str, columns: Columns) -> None:
        super().__init__(engine, period, host)
        self._columns, self._in_period = columns, np.ones(len(columns.time), np.bool_)
        if period.since:
            self._in_period &= columns.time >= micros(period.since)
        if period.until:
            self._in_period &= columns.time < micros(period.until)
        self._chosen = self._in_period
        if host:
            code = pc.index(columns.host.names, host).as_py()
            self._chosen = self._in_period & (columns.host.codes == code)

    def over_time(self) -> tuple[list[Count], Timeline | None]:
        return self._over_time(self._chosen, self._is_suspect)

    def timeline(self, target: str) -> tuple[list[Count], Timeline | None]:
        rows = self._rows_of(self._columns.clients_in(target))
        return self._over_time(rows, self._columns.is_fraud)

    def busiest(self, network: str, but: str) -> Ranking:
        column = self._columns.client
        codes = self._columns.clients_in(network)
        codes = codes.compress(pc.not_equal(column.named(codes), but))
        seen, hits = np.unique(_of(column.codes, self._rows_of(codes)), return_counts=True)
        top = [Ranked(name, n, 1) for _, name, n in _busiest(column, seen, hits, TOP)]
        return Ranking(top, len(seen), int(hits.sum()))

    def top(self, of_suspects: bool) -> dict[str, Sequence[Ranked]]:
        columns = self._columns
        rows = self._chosen & self._is_suspect if of_suspects else self._chosen
        clients = _of(columns.client.codes, rows)
        seen, hits = _hits(columns.client, clients)
        networks = columns.network.codes[seen]
        in_networks = _hits(columns.network, networks, hits)
        return {
            "client": [
                Ranked(name, n, 1) for _, name, n in _busiest(columns.client, seen, hits, TOP)
            ],
            "network": [
                Ranked(str(ipaddress.ip_network(name)), n, int(np.count_nonzero(networks == code)))
                for code, name, n in _busiest(columns.network, *in_networks, TOP)
            ],
            "country": _ranked(columns.country, rows, clients),
            "path": _ranked(columns.path, rows, clients),
        }

    def hosts(self) -> list[str]:
        hosts = self._columns.host
        counted = _hits(hosts, _of(hosts.codes, self._in_period))
        return [name for _, name, _ in _busiest(hosts, *counted, MOST_HOSTS)]

    def _rows_of(self, clients: Numbers) -> Mask:
        column = self._columns.client
        return self._chosen & column.mask(clients)[column.codes]

    def _over_time(self, rows: Mask, is_suspect: Mask) -> tuple[list[Count], Timeline | None]:
        """Rows come mostly in the order of time, so each run of one second is counted first."""
        seconds, is_fraud = _of(self._columns.time, rows) // _MICROS, self._columns.is_fraud
        if not len(seconds):
            return [], None
        ends = np.flatnonzero(np.concatenate([[True], seconds[1:] != seconds[:-1], [True]]))
        runs = {"second": seconds[ends[:-1]], "records": np.diff(ends)}
        for name, marks in (("fraud", is_fraud), ("offending", is_suspect & ~is_fraud)):
            runs[name] = np.diff(np.searchsorted(np.flatnonzero(_of(marks, rows)), ends))
        return over_time(self._period, partial(_counts, pa.table(runs)))

    @cached_property
    def _is_suspect(self) -> Mask:
        """An offender in IPv6 is its clients' network."""
        columns = self._columns
        offenders = self._engine.table(self._offenders, self._period)[0].cast(pa.large_string())
        if not len(offenders := offenders.drop_null()):
            return columns.is_fraud
        is_offender: Mask = pc.is_in(columns.client.names, offenders).to_numpy()
        if len(wide := offenders.filter(pc.ends_with(offenders, "/64"))):
            is_offender |= pc.is_in(columns.network.names, wide).to_numpy()[columns.network.codes]
        return columns.is_fraud | is_offender[columns.client.codes]


def _counts(runs: pa.Table, period: Period, step: int) -> list[Count]:
    if period.since:
        runs = runs.filter(pc.field("second") >= micros(period.since) // _MICROS)
    if period.until:
        runs = runs.filter(pc.field("second") <= (micros(period.until) - 1) // _MICROS)
    sums = [("second", "min"), ("second", "max"), *((n, "sum") for n in runs.column_names[1:])]
    buckets = runs.append_column("bucket", pc.divide(runs["second"], step)).group_by("bucket")
    rows = zip(*buckets.aggregate(sums).drop_columns("bucket").to_pydict().values(), strict=True)
    return [Count(first, last, None, *numbers) for first, last, *numbers in rows]


def _of(values: NDArray[Any], rows: Mask) -> NDArray[Any]:
    return values if rows.all() else values.compress(rows)


def _hits(column: Coded, codes: Numbers, weights: Numbers | None = None) -> tuple[Numbers, Numbers]:
    """The codes that occur, but for null's, and how often each does."""
    if len(column.names) == 1:
        return codes[:0], codes[:0]
    hits = np.bincount(codes, weights, minlength=1)
    hits[0] = 0
    seen = np.flatnonzero(hits > 0)
    return seen, hits[seen].astype(np.int64, copy=False)


def _busiest(column: Coded, codes: Numbers, hits: Numbers, most: int) -> list[tuple[int, str, int]]:
    """The code, name and hits of each. Ties go by name."""
    if not len(codes):
        return []
    kept = np.flatnonzero(hits >= hits[pc.top_k_unstable(pa.array(hits), most)].min())
    rows = pa.table({"code": codes[kept], "name": column.named(codes[kept]), "hits": hits[kept]})
    best = rows.take(
        pc.select_k_unstable(rows, most, [("hits", "descending"), ("name", "ascending")])
    )
    return [(row["code"], row["name"], row["hits"]) for row in best.to_pylist()]


def _ranked(column: Coded, rows: Mask, clients: Numbers) -> list[Ranked]:
    codes, ranked = _of(column.codes, rows), []
    for code, name, hits in _busiest(column, *_hits(column, codes), TOP):
        own = np.sort(clients.compress(codes == code))
        ranked.append(Ranked(name, hits, 1 + int(np.count_nonzero(own[1:] != own[:-1]))))
    return ranked
