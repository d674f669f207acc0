"""Samples of a part of a batch, and of the rows that the engine's gauges have settled."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Integers, Mask, Spans, as_mask, find, only, starts_of
from fraud_ip.base.hashing import Hashes, combine, hash_text
from fraud_ip.incidents import figures, samples
from fraud_ip.incidents.kinds import ROUTES, SERIES, VISITS
from fraud_ip.incidents.samples import CLIENTS_A_MINUTE, MINUTE, coded, rows_of
from fraud_ip.rules.engine.events import TRAIT_MARK, TRAITS, Part
from fraud_ip.rules.fields import Fields
from fraud_ip.rules.filters import Filter, Text
from fraud_ip.rules.state import pieces
from fraud_ip.rules.watching import FLOOD, GAUGE, SWARM, Watching

#: Of a part of a file, beyond which its middle minutes go as figures.
MOST_SAMPLES = 20_000
#: A newsletter's links differ for each reader, and still lead to the same page.
_TRACKING = r"(^|&)(utm_|mc_|_hs|mkt_|\w*clid=)"
_GET = Text("method", frozenset(["GET"]))


class Sampled(NamedTuple):
    samples: pa.Table
    figures: pa.Table

    @classmethod
    def of(cls, rows: pa.Table, is_of_file: bool = False) -> "Sampled":
        """Other parts of a file share only the minutes at this one's ends."""
        if not is_of_file or len(rows) <= MOST_SAMPLES:
            return cls(samples.compacted(rows), figures.FIGURES.empty_table())
        minutes = rows["minute"].to_numpy()
        first, last = np.sort(minutes)[[MOST_SAMPLES // 2, -MOST_SAMPLES // 2]]
        is_inner = (minutes > first) & (minutes < last)
        inner = figures.of_samples(rows.filter(is_inner))
        return cls(samples.compacted(rows.filter(~is_inner)), samples.compacted(inner))


def of_requests(watching: Watching, part: Part, allowed: Mask) -> pa.Table:
    """Also those that got one of our own answers, since their attack goes on."""
    fields, assets, agents = part.fields, watching.assets, watching.agents
    is_counted = part.is_whole & part.is_timed & (part.times > 0) & ~allowed
    rows = np.flatnonzero(is_counted & fields.are_from("requests"))
    if not (assets and agents and len(rows) and {SWARM, FLOOD} & {*watching.kinds}):
        return samples.joined([])
    requests = _Requests(fields, rows, part.times[rows] // MINUTE, assets)
    return samples.merged([requests.visits(agents), *requests.routes()])


def of_gauges(gauged: Mapping[str, pa.RecordBatch]) -> pa.Table:
    found = []
    for name, rows in gauged.items():
        rows = rows.filter(rows["time"].to_numpy() > 0)
        keys = rows["key"].dictionary_encode()
        traits, indices = pc.split_pattern(keys.dictionary, TRAIT_MARK), keys.indices.to_numpy()
        host, path, agent = (pc.list_element(traits, n) for n in range(len(TRAITS)))
        source, kind = name.removeprefix(GAUGE).split()
        columns = {
            "series": SERIES.index((source, kind)),
            "host": coded(host, indices),
            "minute": rows["time"].to_numpy() // MINUTE,
            "hash": hash_text(rows["client"]),
            "count": 1,
            "hits": pieces.numbers(rows, "passes"),
            "value": hash_text(keys.dictionary)[indices],
            "path": coded(routes_of(path), indices),
            "agent": coded(agent, indices),
        }
        found.append(rows_of(len(rows), columns))
    return samples.merged(found)


def routes_of(paths: pa.StringArray) -> pa.StringArray:
    """Each up to the first segment that has a number, but for a version: `/api/v2/items/*`."""
    spans = Spans.of(paths).packed()
    data, end = spans.data, len(spans.data)
    digits = find(data, lambda block: block - np.uint8(ord("0")) < 10)
    digits = digits[np.diff(digits, prepend=-2) > 1]
    is_version = (data[digits - 1] == ord("v")) & (data.take(digits - 2, mode="clip") == ord("/"))
    digits, slashes = np.append(digits[~is_version], end), np.append(-1, find(data, ord("/")))
    firsts = digits[digits.searchsorted(spans.starts)]
    is_cut = firsts < spans.ends
    ends = np.maximum(slashes[slashes.searchsorted(firsts) - 1] + 1, spans.starts)
    starts = Spans(data, spans.starts, np.where(is_cut, ends, spans.ends)).text()
    return pc.binary_join_element_wise(starts, pc.if_else(is_cut, "*", ""), "")


class _Requests:
    """Text is worked on only for the rows that are sampled, or once for each distinct value."""

    def __init__(self, fields: Fields, rows: Integers, minutes: Integers, assets: Filter) -> None:
        self._fields, self._rows, self._minutes = fields, rows, minutes
        self._is_page = ~assets.mask(fields)[rows]
        hosts, indices = fields.dictionary("host", False)
        self._hosts = coded(hosts, indices[rows])
        groups = pa.array(np.asarray(self._hosts.indices, np.int64) << 32 | minutes)
        self._groups = groups.dictionary_encode().indices.to_numpy()
        paths, indices = fields.dictionary("path", False)
        routes = routes_of(paths).dictionary_encode()
        self._route_names, self._routes = (
            routes.dictionary,
            routes.indices.to_numpy()[indices[rows]],
        )

    def visits(self, agents: Filter) -> pa.Table:
        fields, hashes = self._fields, self._fields.hashes("client", False, self._rows)[0]
        order = self._near_the_least(hashes)
        order = order[samples.ordered(self._groups[order], hashes[order])]
        starts = starts_of(self._groups[order], hashes[order])
        is_kept = samples.places_in(self._groups[order[starts]]) < CLIENTS_A_MINUTE
        own, counts = order[starts[is_kept]], np.diff(starts, append=len(order))[is_kept]
        is_lone = (counts == 1) & self._is_page[own]  # of any other, only the count matters
        rows = self._rows[own[is_lone]]
        is_lone[is_lone] = _GET.passes(fields, rows) & ~agents.passes(fields, rows)
        values = np.zeros(len(own), np.uint64)
        values[is_lone] = self._pages(self._rows[own[is_lone]])
        routes = coded(self._route_names, self._routes[own])
        folders = pc.replace_substring_regex(routes.dictionary, r"^(/.+/)[^/*]+/?$", r"\1*")
        names, indices = fields.dictionary("user_agent", False)
        columns = {"hash": hashes[own], "count": counts, "hits": is_lone, "value": values}
        texts = {
            "path": coded(folders, routes.indices.to_numpy()),
            "agent": coded(names, indices[self._rows[own]]),
        }
        return rows_of(len(own), self._key(VISITS, own) | columns | texts)

    def routes(self) -> list[pa.Table]:
        """Those of pages, and the totals."""
        pages, routes = np.flatnonzero(self._is_page), self._routes
        own, counts = _counted(self._groups[pages].astype(np.int64) << 32 | routes[pages])
        own = pages[own]
        paths = coded(self._route_names, routes[own])
        hashes = hash_text(paths.dictionary)[paths.indices.to_numpy()]
        columns = {"hash": hashes, "count": counts, "path": paths}
        each, totals = _counted(self._groups)
        return [
            rows_of(len(own), self._key(ROUTES, own) | columns),
            rows_of(len(each), self._key(ROUTES, each) | {"count": totals}),
        ]

    def _pages(self, rows: Integers) -> Hashes:
        """A hash of the page that each asks for."""
        queries = self._fields.text("query", False, rows)
        is_tracked = as_mask(pc.match_substring_regex(queries, _TRACKING))
        paths = self._fields.hashes("path", False, rows)[0]
        return combine(paths, hash_text(only(~is_tracked, queries)))

    def _near_the_least(self, hashes: Hashes) -> Integers:
        """All rows of the sample and some more, which spares sorting those of a busy minute."""
        groups, sizes = self._groups, np.bincount(self._groups)
        if sizes.max() < 64 * CLIENTS_A_MINUTE:
            return np.arange(len(groups))
        is_near = hashes < 2**60
        near = np.flatnonzero(is_near)
        clients = near[_counted(combine(groups[near].astype(np.uint64), hashes[near]))[0]]
        has_enough = np.bincount(groups[clients], minlength=len(sizes)) >= CLIENTS_A_MINUTE
        return np.flatnonzero(is_near | ~has_enough[groups])

    def _key(self, series: int, own: Integers) -> dict[str, object]:
        return {"series": series, "host": self._hosts.take(own), "minute": self._minutes[own]}


def _counted(keys: Integers) -> tuple[Integers, Integers]:
    """A row of each distinct key, and how many it has."""
    numbers = pa.array(keys).dictionary_encode().indices.to_numpy()
    counts = np.bincount(numbers)
    rows = np.zeros(len(counts), np.intp)
    rows[numbers] = np.arange(len(numbers))
    return rows, counts
