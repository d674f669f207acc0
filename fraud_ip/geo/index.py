"""Geo databases as sorted arrays, which are small to send and answer a whole batch at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fraud_ip.addresses import parse_ipv4, parse_ipv6
from fraud_ip.addresses.sorted_keys import SortedKeys
from fraud_ip.base.arrays import Integers

GEO_SCHEMA = pa.schema({"country": pa.string(), "asn": pa.int64(), "as_name": pa.string()})


@dataclass(frozen=True)
class Intervals:
    """All addresses of a family, cut into runs. Each has its first address and its record."""

    starts: SortedKeys
    records: Integers

    def find(self, addresses: NDArray[Any]) -> Integers:
        found: Integers = self.records.take(self.starts.floor(addresses))
        return found


@dataclass(frozen=True)
class GeoDatabase:
    """IPv4 addresses are numbers, and IPv6 addresses 16 bytes. Record 0 is all null."""

    ipv4: Intervals
    ipv6: Intervals
    records: pa.RecordBatch


@dataclass(frozen=True)
class Geo:
    databases: Sequence[GeoDatabase] = ()

    def locate(self, clients: pa.StringArray) -> dict[str, pa.Array]:
        """The columns of `GEO_SCHEMA`. Each value is from the first database that has one."""
        columns = {field.name: pa.nulls(len(clients), field.type) for field in GEO_SCHEMA}
        if not self.databases:
            return columns
        numbers, is_ipv4 = parse_ipv4(clients)
        others = np.flatnonzero(~is_ipv4)
        halves, is_ipv6 = parse_ipv6(clients.take(others))
        keys = halves[is_ipv6].astype(">u8").view("S16").ravel()
        for database in self.databases:
            found = database.ipv4.find(numbers) * is_ipv4
            found[others[is_ipv6]] = database.ipv6.find(keys)
            for name, known in columns.items():
                values = database.records[name]
                if values.null_count < len(values):
                    values = values.take(found)
                    is_first = known.null_count == len(known)
                    columns[name] = values if is_first else pc.coalesce(known, values)
        return columns
