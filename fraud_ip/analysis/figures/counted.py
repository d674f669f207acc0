"""The figures on a period's requests, counted in an extract. They equal those of the queries."""

import ipaddress
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fraud_ip.analysis.figures.rankings import TOP, Ranked, Ranking
from fraud_ip.analysis.figures.requests import MOST_HOSTS, RequestFigures
from fraud_ip.analysis.figures.timeline import Count, Timeline
from fraud_ip.analysis.figures.traffic import over_time
from fraud_ip.base.arrays import Mask
from fraud_ip.query.conditions import Where
from fraud_ip.query.engine import Engine
from fraud_ip.query.period import Period, micros
from fraud_ip.query.warm.extract import Coded, Columns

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

    def timeline(self, clients: Where) -> tuple[list[Count], Timeline | None]:
        return self._over_time(self._rows_of(clients), self._columns.is_fraud)

    def busiest(self, clients: Where) -> Ranking:
        column = self._columns.client
        hits = np.bincount(_of(column.codes, self._rows_of(clients)))
        top = [Ranked(name, n, 1) for _, name, n in _busiest(column, hits, TOP)]
        return Ranking(top, int(np.count_nonzero(hits)), int(hits.sum()))

    def top(self, of_suspects: bool) -> dict[str, Sequence[Ranked]]:
        columns, rows = (
            self._columns,
            self._chosen & self._is_suspect if of_suspects else self._chosen,
        )
        clients = _of(columns.client.codes, rows)
        hits = np.bincount(clients, minlength=len(columns.client.names))
        seen = np.flatnonzero(hits)
        networks = columns.network.codes[seen]
        in_networks = np.bincount(networks, hits[seen]).astype(np.int64)
        return {
            "client": [Ranked(name, n, 1) for _, name, n in _busiest(columns.client, hits, TOP)],
            "network": [
                Ranked(str(ipaddress.ip_network(name)), n, int((networks == code).sum()))
                for code, name, n in _busiest(columns.network, in_networks, TOP)
            ],
            "country": _ranked(columns.country, rows, clients),
            "path": _ranked(columns.path, rows, clients),
        }

    def hosts(self) -> list[str]:
        hosts = self._columns.host
        hits = _hits(hosts, _of(hosts.codes, self._in_period))
        return [name for _, name, _ in _busiest(hosts, hits, MOST_HOSTS)]

    def _rows_of(self, clients: Where) -> Mask:
        return self._chosen & self._columns.clients(clients)[self._columns.client.codes]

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
        client, network = (
            pc.is_in(each.names, offenders).to_numpy() for each in (columns.client, columns.network)
        )
        is_offender: Mask = client | network[columns.network.codes]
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


def _hits(column: Coded, codes: Numbers) -> Numbers:
    return np.bincount(codes) if len(column.names) > 1 else codes[:0]


def _busiest(column: Coded, hits: Numbers, most: int) -> list[tuple[int, str, int]]:
    """The code, name and hits of each. Ties go by name, and null is left out."""
    named = hits[1:]
    least = np.sort(named)[-most] if len(named) > most else 0
    codes = np.flatnonzero(named >= max(least, 1)) + 1
    rows = pa.table({"code": codes, "name": column.names.take(codes), "hits": hits[codes]})
    order = [("hits", "descending"), ("name", "ascending")]
    best = rows.take(pc.select_k_unstable(rows, most, order)) if len(rows) else rows
    return [(row["code"], row["name"], row["hits"]) for row in best.to_pylist()]


def _ranked(column: Coded, rows: Mask, clients: Numbers) -> list[Ranked]:
    codes, ranked = _of(column.codes, rows), []
    for code, name, hits in _busiest(column, _hits(column, codes), TOP):
        distinct = pc.count_distinct(clients.compress(codes == code)).as_py()
        ranked.append(Ranked(name, hits, distinct))
    return ranked
