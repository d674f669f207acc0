"""A few numbers for each series, host and minute. They add up, unlike the samples."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fraud_ip.base.arrays import Integers, Mask, columns_of, starts_of
from fraud_ip.incidents import samples
from fraud_ip.incidents.kinds import ROUTES, VISITS
from fraud_ip.incidents.samples import CLIENTS_A_MINUTE, KEY, TEXT, codes, groups_of

DAY = 1440
#: Of one day. Anybody can send any Host header.
MOST_HOSTS = 50
#: `figure` and `rest` are as the kind has them. Of the figure's clients, `tries` are their requests
#: and `spread` is how many asked for something that no earlier one did.
NUMBERS = ("figure", "rest", "tries", "spread")
#: The commonest among them, each with how many have it.
TRAITS = ("path", "agent")
FIGURES = pa.schema(
    {
        **KEY,
        **dict.fromkeys(NUMBERS, pa.int64()),
        **{n: kind for t in TRAITS for n, kind in ((t, TEXT), (f"with_{t}", pa.int64()))},
    }
)
Numbers = NDArray[np.float64]


class Key(NamedTuple):
    series: int
    #: Empty if the lines name none.
    host: str


def of_samples(rows: pa.Table) -> pa.Table:
    """They are as `samples.merged` gives them."""
    if not len(rows):
        return FIGURES.empty_table()
    starts = starts_of(groups_of(rows))
    sizes = np.diff(starts, append=len(rows))
    groups = np.repeat(np.arange(len(starts)), sizes)
    hashes, counts, hits = (rows[name].to_numpy() for name in ("hash", "count", "hits"))
    is_route = rows["series"].to_numpy() == ROUTES
    is_full = (sizes == CLIENTS_A_MINUTE) & ~is_route[starts]
    scale = np.where(is_full, (1 - 1 / sizes) * 2.0**64 / (hashes[starts + sizes - 1] + 1.0), 1)
    is_in = np.where(is_route, hashes != 0, hits == counts)
    is_in &= (counts == 1) | (rows["series"].to_numpy() != VISITS)
    weights = np.where(is_route, counts, 1)

    def total(values: Integers | Mask) -> Integers:
        return np.add.reduceat(values.astype(np.int64), starts)

    own = np.flatnonzero(is_in & ~is_route)
    values = rows["value"].to_numpy()[own]
    order = samples.ordered(groups[own], values)
    distinct = groups[own][order][starts_of(groups[own][order], values[order])]
    found = {"tries": total(counts * is_in), "spread": np.bincount(distinct, minlength=len(starts))}
    texts, own = {}, np.flatnonzero(is_in)
    for name in TRAITS:
        texts[name], found[f"with_{name}"] = _commonest(
            rows.select([name]).take(own), groups[own], weights[own], len(starts)
        )
    found["figure"] = np.where(is_route[starts], found["with_path"], total(is_in))
    found["rest"] = np.where(is_route[starts], counts[starts], sizes) - found["figure"]
    numbers = {name: np.rint(each * scale).astype(np.int64) for name, each in found.items()}
    columns = columns_of(rows.select(KEY).take(starts)) | numbers | texts
    return pa.table([columns[name] for name in FIGURES.names], schema=FIGURES)


def negated(rows: pa.Table) -> pa.Table:
    numbers = (*NUMBERS, *(f"with_{name}" for name in TRAITS))
    return pa.table(columns_of(rows) | {name: -rows[name].to_numpy() for name in numbers}, FIGURES)


def added(tables: Iterable[pa.Table]) -> pa.Table:
    """A row for each series, host and minute, in that order, for the busiest hosts."""
    if not len(rows := samples.joined(tables, FIGURES)):
        return rows
    hosts = codes(rows, "host")
    traffic = np.bincount(hosts, rows["figure"].to_numpy() + rows["rest"].to_numpy())
    own = np.flatnonzero(np.isin(hosts, np.argsort(-traffic, kind="stable")[:MOST_HOSTS]))
    rows = rows.take(own[np.argsort(groups_of(rows)[own], kind="stable")])
    starts = starts_of(groups_of(rows))
    groups = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(rows)))
    columns = columns_of(rows.select(KEY).take(starts))
    for name in NUMBERS:
        columns[name] = np.maximum(np.add.reduceat(rows[name].to_numpy(), starts), 0)
    for name in TRAITS:
        columns[name], columns[f"with_{name}"] = _commonest(
            rows.select([name]), groups, rows[f"with_{name}"].to_numpy(), len(starts)
        )
    return samples.compacted(pa.table(columns, FIGURES))


def _commonest(
    texts: pa.Table, groups: Integers, weights: Integers, count: int
) -> tuple[pa.DictionaryArray, Integers]:
    """For each of so many groups. Of texts that are as common, the first in the alphabet."""
    column = texts.column(0).combine_chunks()
    names = pa.concat_arrays([pa.array([""]), column.dictionary])
    by_name = np.asarray(pc.sort_indices(names), np.int64)
    ranks = np.argsort(by_name)[np.asarray(column.indices, np.int64) + 1]
    pairs, numbers = np.unique(groups.astype(np.int64) << 32 | ranks, return_inverse=True)
    sums = np.bincount(numbers, weights, len(pairs)).astype(np.int64)
    most = np.zeros(count, np.int64)
    np.maximum.at(most, pairs >> 32, sums)
    best = pairs[(sums == most[pairs >> 32]) & (sums > 0)][::-1]
    chosen = np.zeros(count, np.int64)
    chosen[best >> 32] = by_name[best & 0xFFFFFFFF]
    return samples.coded(names, chosen), most


class Day:
    """One day's rows, as `added` gives them."""

    def __init__(self, rows: pa.Table) -> None:
        self.rows = rows
        starts = starts_of(groups_of(rows) >> 32) if len(rows) else np.empty(0, np.intp)
        keys = map(Key, *(rows[name].take(starts).to_pylist() for name in Key._fields))
        self._spans = dict(zip(keys, map(slice, starts, [*starts[1:], len(rows)]), strict=False))
        self._minutes = rows["minute"].to_numpy() % DAY
        self._numbers = np.stack([rows[name].to_numpy() for name in NUMBERS])

    def __iter__(self) -> Iterator[Key]:
        return iter(self._spans)

    def numbers(self, key: Key) -> Numbers:
        """For each of `NUMBERS`, every minute's."""
        found, own = np.zeros((len(NUMBERS), DAY)), self._spans.get(key, slice(0))
        found[:, self._minutes[own]] = self._numbers[:, own]
        return found

    def rows_in(self, key: Key, minutes: range) -> pa.Table:
        rows = self.rows[self._spans.get(key, slice(0))]
        return rows[slice(*rows["minute"].to_numpy().searchsorted([minutes.start, minutes.stop]))]
