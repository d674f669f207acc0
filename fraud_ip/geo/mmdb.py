"""Reads an MMDB file.

Its networks are the leaves of a binary tree, and millions of them share some thousands of records.
So numpy walks the tree, a level at a time, and `maxminddb` decodes each record once.
"""

import ipaddress
import re
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import maxminddb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fraud_ip.addresses.sorted_keys import SortedKeys
from fraud_ip.base.arrays import Integers
from fraud_ip.geo.index import GEO_SCHEMA, GeoDatabase, Intervals

MOST_NETWORKS = 50_000_000
_IPV4_DEPTH = 96
# GeoLite2, GeoIP2 and DB-IP first, then IPinfo.
_COUNTRY = ("country.iso_code", "country_code", "country", "geo.country_code")
_ASN = ("autonomous_system_number", "traits.autonomous_system_number", "asn")
_AS_NAME = ("autonomous_system_organization", "traits.autonomous_system_organization", "as_name")

_Record = tuple[str | None, int | None, str | None]


@dataclass(frozen=True)
class _Leaves:
    """A family's networks in order: the halves of each first address, and where its record is."""

    starts: NDArray[np.uint64]
    pointers: Integers


def read_database(data: bytes) -> GeoDatabase:
    """Raises ValueError for what is no MMDB file, or has neither countries nor networks' owners."""
    with tempfile.NamedTemporaryFile(suffix=".mmdb") as copy:  # its C decoder takes only a path
        copy.write(data)
        copy.flush()
        try:
            with maxminddb.open_database(copy.name) as reader:
                return _database(reader, data)
        except (maxminddb.InvalidDatabaseError, TypeError, KeyError):
            raise ValueError("is no MMDB file, or is damaged or cut short") from None


def _database(reader: maxminddb.Reader, data: bytes) -> GeoDatabase:
    about = reader.metadata()
    tree = _tree(data, about.node_count, about.record_size)
    nothing, ipv4_root = len(tree), 0
    for _ in range(_IPV4_DEPTH if about.ip_version == 6 else 0):
        ipv4_root = int(tree[ipv4_root, 0]) if ipv4_root < nothing else ipv4_root
    ipv6_root = 0 if about.ip_version == 6 else nothing
    if 0 < ipv4_root < nothing:  # several IPv6 networks lead to IPv4's part of the tree
        tree[tree == ipv4_root] = nothing

    numbers: dict[_Record, int] = {(None, None, None): 0}

    def intervals(leaves: _Leaves, starts: NDArray[Any], address: Any) -> Intervals:
        _, firsts, places = np.unique(leaves.pointers, return_index=True, return_inverse=True)
        found = (
            _record(reader.get(address(first)) if leaves.pointers[first] > nothing else None)
            for first in firsts
        )
        records = np.array([numbers.setdefault(r, len(numbers)) for r in found], np.int32)[places]
        changes = np.diff(records, prepend=-1) != 0
        return Intervals(SortedKeys(starts[changes]), records[changes])

    four, six = _walk(tree, ipv4_root, 32), _walk(tree, ipv6_root, 128)
    starts, keys = (four.starts[:, 0] >> 32).astype(np.uint32), six.starts.astype(">u8")
    ipv4 = intervals(four, starts, lambda row: ipaddress.IPv4Address(int(starts[row])))
    ipv6 = intervals(
        six, keys.view("S16").ravel(), lambda row: ipaddress.IPv6Address(keys[row].tobytes())
    )
    if len(numbers) == 1:
        raise ValueError(f"is of the type {about.database_type!r}, and has no country and no ASN")
    columns = [
        pa.array(c, f.type) for c, f in zip(zip(*numbers, strict=True), GEO_SCHEMA, strict=True)
    ]
    return GeoDatabase(ipv4, ipv6, pa.record_batch(columns, schema=GEO_SCHEMA))


def _tree(data: bytes, nodes: int, bits: int) -> NDArray[np.uint32]:
    """Each node's two children. A number past the last node is a leaf."""
    if bits not in (24, 28, 32) or not 0 < nodes * bits // 4 <= len(data):
        raise maxminddb.InvalidDatabaseError
    stored = np.frombuffer(data, np.uint8, nodes * bits // 4).reshape(nodes, -1)
    padded, whole = np.zeros((nodes, 2, 4), np.uint8), bits // 8
    padded[:, 0, -whole:], padded[:, 1, -whole:] = stored[:, :whole], stored[:, -whole:]
    if bits == 28:  # the middle byte has the four highest bits of both
        padded[:, 0, 0], padded[:, 1, 0] = stored[:, 3] >> 4, stored[:, 3] & 15
    return padded.view(">u4").reshape(nodes, 2).astype(np.uint32)


def _walk(tree: NDArray[np.uint32], root: int, bits: int) -> _Leaves:
    nodes, starts = np.array([root], np.uint32), np.zeros((1, 2), np.uint64)
    levels, count = [], 0
    for depth in range(bits + 1):
        is_leaf = nodes >= len(tree)
        levels.append((starts[is_leaf], nodes[is_leaf]))
        count += len(levels[-1][1])
        nodes, starts = tree[nodes[~is_leaf]].ravel(), starts[~is_leaf].repeat(2, axis=0)
        if len(nodes) == 0:
            break
        if depth == bits or len(nodes) > 16 * len(tree):  # the tree has a loop
            raise maxminddb.InvalidDatabaseError
        if count + len(nodes) > MOST_NETWORKS:
            raise ValueError(f"has more than the limit of {MOST_NETWORKS:,} networks")
        starts[1::2, depth // 64] |= np.uint64(1 << 63 - depth % 64)
    starts, pointers = (np.concatenate(parts) for parts in zip(*levels, strict=True))
    order = np.lexsort((starts[:, 1], starts[:, 0]))
    return _Leaves(starts[order], pointers[order])


def _record(data: Any) -> _Record:
    codes = (code for code in _values(data, _COUNTRY) if re.fullmatch("[A-Za-z]{2}", code))
    found = (re.fullmatch(r"(?i:AS)?(\d{1,10})", number) for number in _values(data, _ASN))
    country, asn = next(codes, None), next((int(number[1]) for number in found if number), 0)
    name = next(_values(data, (*_AS_NAME, "name") if asn else _AS_NAME), None)
    return country and country.upper(), asn or None, name


def _values(data: Any, paths: tuple[str, ...]) -> Iterator[str]:
    for path in paths:
        value = data
        for key in path.split("."):
            value = value.get(key) if isinstance(value, Mapping) else None
        if isinstance(value, str | int) and value != "":
            yield str(value)
