"""Counts in the console's extract of `requests`."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fraud_ip.base.arrays import Mask
from fraud_ip.query.engine import Engine
from fraud_ip.query.figures.counting import ChosenRequests, RequestCounter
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
        is_suspect = self._is_suspect if marks_offenders else is_fraud
        ends = np.flatnonzero(np.concatenate([[True], seconds[1:] != seconds[:-1], [True]]))
        runs = {"second": seconds[ends[:-1]], "records": np.diff(ends)}
        for name, marks in (("fraud", is_fraud), ("offending", is_suspect & ~is_fraud)):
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

    def _mask(self, rows: ChosenRequests) -> Mask:
        columns, mask = self._columns, self._in_period
        if rows.host:
            mask = mask & (columns.host.codes == pc.index(columns.host.names, rows.host).as_py())
        if rows.target:
            codes = columns.clients_in(rows.target)
            codes = codes.compress(pc.not_equal(columns.client.named(codes), rows.but))
            mask = mask & columns.client.mask(codes)[columns.client.codes]
        return mask & self._is_suspect if rows.only_suspects else mask

    @cached_property
    def _is_suspect(self) -> Mask:
        """An offender in IPv6 is its clients' network."""
        columns = self._columns
        offenders = self._engine.table(self._offenders, self.period)[0].cast(pa.large_string())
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


def _ranking(
    column: Coded, codes: Numbers, clients: Numbers, counted: tuple[Numbers, Numbers]
) -> Ranking:
    """`codes` and `clients` go together."""
    top = []
    for code, name, hits in _busiest(column, *counted, TOP):
        own = np.sort(clients.compress(codes == code))
        top.append(Ranked(name, hits, 1 + int(np.count_nonzero(own[1:] != own[:-1]))))
    return Ranking(top, len(counted[0]), int(counted[1].sum()))
