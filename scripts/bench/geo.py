"""A seeded geo database, with its right answers worked out apart from the product."""

from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase

import numpy as np
from mmdb_writer import MMDBWriter
from netaddr import IPNetwork, IPSet

from bench.workload import Addresses, Log

NETWORKS = 500_000
_HOST_BITS = 12
_NETWORKS_AN_OWNER = 25


@dataclass(frozen=True)
class GeoDatabase:
    path: Path
    #: Each network's address, without its host bits.
    prefixes: Addresses

    def located(self, log: Log) -> int:
        return int(np.isin(log.clients >> _HOST_BITS, self.prefixes).sum())


def write_geo(path: Path, random: np.random.Generator, networks: int) -> GeoDatabase:
    """Networks of 4,096 addresses, each with a country and an owner."""
    public = np.arange(1 << 24 - _HOST_BITS, 224 << 24 - _HOST_BITS, dtype=np.uint32)
    prefixes = random.permutation(public)[:networks]
    writer = MMDBWriter(4, database_type="Benchmark")
    for asn, own in enumerate(np.array_split(prefixes, networks // _NETWORKS_AN_OWNER + 1), 1):
        record = {
            "country": {"iso_code": ascii_uppercase[asn % 26] + ascii_uppercase[asn // 26 % 8]},
            "autonomous_system_number": asn,
            "autonomous_system_organization": f"Example Networks {asn}",
        }
        owned = (IPNetwork((int(prefix) << _HOST_BITS, 32 - _HOST_BITS)) for prefix in own)
        writer.insert_network(IPSet(owned), record)
    writer.to_db_file(str(path))
    return GeoDatabase(path, prefixes)
