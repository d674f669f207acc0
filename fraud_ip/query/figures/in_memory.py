"""Counts in the console's extract of `requests`."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fraud_ip.base.arrays import Mask
from fraud_ip.query.engine import Engine
from fraud_ip.query.figures.counting import ChosenRequests, RequestCounter
from fraud_ip.query.figures.offences import spans
from fraud_ip.query.figures.rankings import TOP, Kind, Ranked, Ranking, with_canonical_names
from fraud_ip.query.figures.timeline import Count
from fraud_ip.query.figures.traffic import Counting
from fraud_ip.query.warm.extract import Coded, Columns
from fraud_ip.tables.period import Period, micros

_MICROS = 1_000_000
Numbers = NDArray[np.integer[Any]]


class ExtractCounter(RequestCounter):
    def __init__(self, engine: Engine, period: Period, columns: Columns) -> None:
        super().__init__(engine, period)
        self._columns, self._in_period = columns, np.ones(len(columns.time), np.bool_)
        if period.since:
            self._in_period &= columns.time >= micros(period.since)
        if period.until:
            self._in_period &= columns.time < micros(period.until)

    def traffic(self, rows: ChosenRequests, marks_offenders: bool) -> Counting:
        """Rows come mostly in the order of time, so each run of one second is counted first."""
        chosen, is_fraud = self._mask(rows), self._columns.is_fraud
        if not len(seconds := _of(self._columns.time, chosen) // _MICROS):
            return lambda period, step: []
        is_offending = self._is_offending() if marks_offenders else is_fraud
        ends = np.flatnonzero(np.concatenate([[True], seconds[1:] != seconds[:-1], [True]]))
        runs = {"second": seconds[ends[:-1]], "records": np.diff(ends)}
        for name, marks in (("fraud", is_fraud), ("offending", is_offending & ~is_fraud)):
            runs[name] = np.diff(np.searchsorted(np.flatnonzero(_of(marks, chosen)), ends))
        return partial(_counts, pa.table(runs))

    def rank(self, rows: ChosenRequests, kinds: Sequence[Kind]) -> dict[str, Ranking]:
        chosen = self._mask(rows)
        clients = _of(self._columns.client.codes, chosen)
        seen, hits = _hits(self._columns.client, clients)
        found: dict[Kind, Ranking] = {}
        for kind in kinds:
            column: Coded = getattr(self._columns, kind)
            if kind == "client":
                found[kind] = _ranking(column, seen, seen, (seen, hits))
            elif kind == "network":
                codes = column.codes[seen]
                found[kind] = _ranking(column, codes, seen, _hits(column, codes, hits))
            else:
                codes = _of(column.codes, chosen)
                found[kind] = _ranking(column, codes, clients, _hits(column, codes))
        return {kind: with_canonical_names(kind, ranking) for kind, ranking in found.items()}

    def hosts(self, most: int) -> list[str]:
        hosts = self._columns.host
        counted = _hits(hosts, _of(hosts.codes, self._in_period))
        return [name for _, name, _ in _busiest(hosts, *counted, most)]

    def clients(self, rows: ChosenRequests) -> Iterator[pa.StringArray]:
        column = self._columns.client
        seen = column.named(_of(column.codes, self._mask(rows)))
        return (part.cast(pa.string()) for part in seen.chunks)

    def _mask(self, rows: ChosenRequests) -> Mask:
        columns, mask = self._columns, self._in_period
        if rows.host:
            mask = mask & columns.hosts_like(rows.host)[columns.host.codes]
        if rows.target:
            codes = columns.clients_in(rows.target)
            codes = codes.compress(pc.not_equal(columns.client.named(codes), rows.but))
            mask = mask & columns.client.mask(codes)[columns.client.codes]
        return mask & self._is_suspect if rows.only_suspects else mask

    @cached_property
    def _spans(self) -> pa.Table:
        sql = f"{spans(self._engine, self.period)} ORDER BY offender, starts"
        return self._engine.table(sql, self.period)

    @cached_property
    def _offenders(self) -> NDArray[np.int32]:
        """For each client, its first span or -1. An offender in IPv6 is its clients' network."""
        columns, names = self._columns, self._spans["offender"].cast(pa.large_string())
        found: NDArray[np.int32] = pc.index_in(columns.client.names, names).fill_null(-1).to_numpy()
        if pc.any(pc.ends_with(names, "/64")).as_py():
            wide = pc.index_in(columns.network.names, names).fill_null(-1).to_numpy()
            found = np.maximum(found, wide[columns.network.codes])
        return found

    @cached_property
    def _is_offenders(self) -> Mask:
        return (self._offenders >= 0)[self._columns.client.codes]

    @cached_property
    def _is_suspect(self) -> Mask:
        return self._columns.is_fraud | self._is_offenders

    def _is_offending(self) -> Mask:
        """An offender and a time make one number, so a request is in a span after odd many ends."""
        names, ends = self._spans["offender"], self._spans.select(["starts", "ends"])
        edges = np.column_stack([column.to_numpy() for column in ends.columns]).ravel()
        times, found = np.unique(edges), self._is_offenders.copy()

        def joined(offenders: Numbers, moments: Numbers) -> Numbers:
            return offenders.astype(np.int64) << 32 | times.searchsorted(moments, "right")

        edges = joined(pc.index_in(names, names).to_numpy().repeat(2), edges)
        rows = np.flatnonzero(found)
        asked = joined(self._offenders[self._columns.client.codes[rows]], self._columns.time[rows])
        found[rows] = edges.searchsorted(asked, "right") % 2
        return found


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


def _ranking(
    column: Coded, codes: Numbers, clients: Numbers, counted: tuple[Numbers, Numbers]
) -> Ranking:
    """`codes` and `clients` go together."""
    top = []
    for code, name, hits in _busiest(column, *counted, TOP):
        own = np.sort(clients.compress(codes == code))
        top.append(Ranked(name, hits, 1 + int(np.count_nonzero(own[1:] != own[:-1]))))
    return Ranking(top, len(counted[0]), int(counted[1].sum()))
