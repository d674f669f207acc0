"""For each series, host and minute: the clients with the smallest hashes, or the busiest routes.

That is a bottom-k sketch. A client that is in the sample of a whole minute is in that of each part
that saw it, so its counts are exact.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Integers, Mask, columns_of, starts_of
from fraud_ip.base.hashing import Hashes
from fraud_ip.incidents.kinds import ROUTES

MINUTE = 60 * 10**6
CLIENTS_A_MINUTE, ROUTES_A_MINUTE = 256, 16
TEXT = pa.dictionary(pa.int32(), pa.string())
KEY = {"series": pa.int8(), "host": TEXT, "minute": pa.int64()}
SAMPLES = pa.schema(
    {
        **KEY,
        #: Of the client or the route. A route of 0 stands for all requests.
        "hash": pa.uint64(),
        #: Its requests, and those that failed or were for a page.
        "count": pa.int64(),
        "hits": pa.int64(),
        #: Of the request with the least `value`, which is a hash of what it asked for.
        "value": pa.uint64(),
        "path": TEXT,
        "agent": TEXT,
    }
)


def joined(tables: Iterable[pa.Table], schema: pa.Schema = SAMPLES) -> pa.Table:
    """With one dictionary for each text."""
    filled = [each for each in tables if len(each)] or [schema.empty_table()]
    return pa.concat_tables(filled).unify_dictionaries().combine_chunks()


def texts_in(schema: pa.Schema) -> list[str]:
    return [field.name for field in schema if field.type == TEXT]


def codes(rows: pa.Table, name: str) -> Integers:
    """Of a table from `joined`, in which equal texts have equal codes."""
    return np.asarray(rows[name].combine_chunks().indices, np.int64)


def groups_of(rows: pa.Table) -> Integers:
    """A number for each series, host and minute."""
    series, minutes = (rows[name].to_numpy().astype(np.int64) for name in ("series", "minute"))
    return series << 59 | codes(rows, "host") << 32 | minutes


def places_in(groups: Integers) -> Integers:
    """Each row's in its run."""
    starts = starts_of(groups)
    places: Integers = np.arange(len(groups)) - np.repeat(
        starts, np.diff(starts, append=len(groups))
    )
    return places


def ordered(groups: Integers, hashes: Hashes) -> Integers:
    """By group and hash. One sort of mixed keys is several times as quick as one by two keys."""
    ranks = np.unique(groups, return_inverse=True)[1].astype(np.uint64)
    bits = np.uint64(max(int(ranks.max(initial=0)).bit_length(), 1))
    return np.argsort(ranks << (np.uint64(64) - bits) | hashes >> bits)


def merged(tables: Iterable[pa.Table]) -> pa.Table:
    """Samples as one, in the order of their groups."""
    if not len(rows := joined(tables)):
        return rows
    groups, hashes = groups_of(rows), rows["hash"].to_numpy()
    order = ordered(groups, hashes)
    starts = starts_of(groups[order], hashes[order])
    sums = {n: np.add.reduceat(rows[n].to_numpy()[order], starts) for n in ("count", "hits")}
    values = rows["value"].to_numpy()[order]
    least = np.repeat(np.minimum.reduceat(values, starts), np.diff(starts, append=len(order)))
    candidates = np.flatnonzero(values == least)
    chosen = order[candidates[candidates.searchsorted(starts)]]
    rows = pa.table(columns_of(rows.take(chosen)) | sums, SAMPLES)
    return rows.filter(_is_kept(groups[chosen], rows))


def rows_of(count: int, columns: Mapping[str, Any]) -> pa.Table:
    """A column that is left out is 0 or empty, and a number stands for all rows."""
    arrays = []
    for name, kind in zip(SAMPLES.names, SAMPLES.types, strict=True):
        given = columns.get(name, 0)
        own = np.full(count, given) if isinstance(given, int) else given
        if kind == TEXT and name not in columns:
            own = coded(pa.array([""]), own)
        arrays.append(own if kind == TEXT else pa.array(own).cast(kind))
    return pa.table(arrays, schema=SAMPLES)


def coded(values: pa.StringArray, indices: Integers, longest: int = 200) -> pa.DictionaryArray:
    """Of just the values in use. Null is empty."""
    used = np.flatnonzero(np.bincount(indices, minlength=len(values)))
    texts = pc.utf8_slice_codeunits(values.take(used).fill_null(""), 0, longest).dictionary_encode()
    places = np.zeros(len(values), np.int32)
    places[used] = texts.indices
    return pa.DictionaryArray.from_arrays(places[indices], texts.dictionary)


def compacted(rows: pa.Table) -> pa.Table:
    """Without the texts that no row has any more."""
    own = columns_of(joined([rows], rows.schema))
    for name in texts_in(rows.schema):
        text = own[name].combine_chunks()
        own[name] = coded(text.dictionary, np.asarray(text.indices))
    return pa.table(own, rows.schema)


def _is_kept(groups: Integers, rows: pa.Table) -> Mask:
    is_kept: Mask = places_in(groups) < CLIENTS_A_MINUTE
    routes = np.flatnonzero(rows["series"].to_numpy() == ROUTES)
    routes = routes[np.lexsort((-rows["count"].to_numpy()[routes], groups[routes]))]
    is_kept[routes] = places_in(groups[routes]) <= ROUTES_A_MINUTE
    return is_kept
