"""A list's entries, and their spellings.

address   203.0.113.7, 203.000.113.007, 2001:db8::1, 203.0.113.7:8080
network   203.0.113.0/24, 203.0.113.0/255.255.255.0; bits past the prefix are dropped
range     203.0.113.10-203.0.113.20
domain    bad.example, *.bad.example or .bad.example; each covers itself and its subdomains

A lone word is no domain, or every error message would be a list. A whole top-level domain is
written `*.example`.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.addresses import canonical
from fraud_ip.base.arrays import Integers, Mask, as_mask
from fraud_ip.lists.ranges import IPV4, IPV6, Family, Ranges

_Found = tuple[Ranges, Mask]


@dataclass(frozen=True, eq=False)
class Entries:
    """Address ranges and domains."""

    ipv4: Ranges
    ipv6: Ranges
    domains: pa.StringArray

    @classmethod
    def union(cls, parts: list["Entries"]) -> "Entries":
        """Each entry once, in order."""
        domains = pa.chunked_array([part.domains for part in parts], pa.string())
        return cls(
            Ranges.join(IPV4, [part.ipv4 for part in parts]).distinct(),
            Ranges.join(IPV6, [part.ipv6 for part in parts]).distinct(),
            domains.unique().sort(),
        )

    def of(self, family: Family) -> Ranges:
        return self.ipv4 if family is IPV4 else self.ipv6

    def distinct(self) -> "Entries":
        """Each entry once."""
        return Entries(self.ipv4.distinct(), self.ipv6.distinct(), self.domains.unique())

    def __len__(self) -> int:
        return len(self.ipv4) + len(self.ipv6) + len(self.domains)

    @cached_property
    def version(self) -> str:
        """A digest of the entries. After `union`, it ignores how they were written."""
        digest = hashlib.sha256(f"{len(self.ipv4)} {len(self.ipv6)}".encode())
        for keys in (self.ipv4.first, self.ipv4.last, self.ipv6.first, self.ipv6.last):
            digest.update(keys.tobytes())
        digest.update(self.domain_lines())
        return digest.hexdigest()[:12]

    @cached_property
    def ipv4_coverage(self) -> int:
        """How many IPv4 addresses lie in at least one entry."""
        spans = self.ipv4.merged().spans()
        return int(spans.sum(dtype=np.uint64)) + len(spans)

    def domain_lines(self) -> pa.Buffer:
        """The domains in UTF-8, one a line."""
        as_one_list = pa.ListArray.from_arrays([0, len(self.domains)], self.domains)
        return pc.binary_join(as_one_list, "\n")[0].as_buffer()

    def text(self) -> pa.StringArray:
        """Each entry in canonical form."""
        return pa.concat_arrays([self.ipv4.text(), self.ipv6.text(), self.domains])


def parse_entries(words: pa.StringArray) -> tuple[Entries, Mask]:
    """The entries among some words, and which words those are."""
    entries, origins = trace_entries(words)
    valid = np.zeros(len(words), bool)
    for rows in origins:
        valid[rows] = True
    return entries, valid


def trace_entries(words: pa.StringArray) -> tuple[Entries, list[Integers]]:
    """The entries among some words, and the word of each IPv4, each IPv6 and each domain entry."""
    rows: Integers = np.arange(len(words))
    found: dict[Family, list[Ranges]] = {IPV4: [], IPV6: []}
    origins = {IPV4: [rows[:0]], IPV6: [rows[:0]]}

    def keep(ranges: Ranges, parsed: Mask) -> None:
        found[ranges.family].append(ranges[parsed])
        origins[ranges.family].append(rows[parsed])

    for family in (IPV4, IPV6):
        for parse in (_addresses, _networks, _ranges):
            if len(rows):
                ranges, parsed = parse(family, words.take(rows))
                keep(ranges, parsed)
                rows = rows[~parsed]

    domains, domain_rows = pa.array([], pa.string()), rows
    if len(rows):
        rest = words.take(rows)
        clients = canonical(pc.replace_substring_regex(rest, r"^\*?\.", ""))
        named = as_mask(pc.match_substring_regex(clients, r"(^|\.)[a-z][\w-]*$"))
        is_domain = named & as_mask(pc.match_substring(rest, "."))
        domains, domain_rows = clients.filter(is_domain), rows[is_domain]
        plain = ~as_mask(pc.match_substring_regex(rest, r"^\*?\."))
        for family in (IPV4, IPV6):  # addresses that had a port, brackets or a zone
            ranges, parsed = _addresses(family, clients)
            keep(ranges, parsed & plain)

    ipv6, ipv6_rows = Ranges.join(IPV6, found[IPV6]), np.concatenate(origins[IPV6])
    mapped, is_mapped = _unmap(ipv6)
    entries = Entries(Ranges.join(IPV4, [mapped, *found[IPV4]]), ipv6[~is_mapped], domains)
    ipv4_rows = np.concatenate([ipv6_rows[is_mapped], *origins[IPV4]])
    return entries, [ipv4_rows, ipv6_rows[~is_mapped], domain_rows]


def _addresses(family: Family, words: pa.StringArray) -> _Found:
    keys, valid = family.parse(words)
    return Ranges(family, keys, keys), valid


def _networks(family: Family, words: pa.StringArray) -> _Found:
    address, suffix = _halves(words, "/")
    keys, valid = family.parse(address)
    is_number = pc.and_(pc.ascii_is_decimal(suffix), pc.less(pc.binary_length(suffix), 4))
    lengths = pc.if_else(is_number, suffix, "-1").cast(pa.int64()).to_numpy().copy()
    if len(rows := np.flatnonzero(valid & (lengths < 0))):
        masks, is_address = family.parse(suffix.take(rows))
        everything = family.networks(masks, 0)
        # A netmask is the first address of the topmost network of its length.
        of_mask = Ranges(family, masks, everything.last).prefix_lengths()
        lengths[rows] = np.where(is_address & (of_mask > 0), of_mask, -1)
    valid &= (lengths >= 0) & (lengths <= family.bits)
    return family.networks(keys, lengths * valid), valid


def _ranges(family: Family, words: pa.StringArray) -> _Found:
    (first, has_first), (last, has_last) = map(family.parse, _halves(words, "-"))
    return Ranges(family, first, last), has_first & has_last & (first <= last)


def _halves(words: pa.StringArray, separator: str) -> tuple[pa.StringArray, pa.StringArray]:
    """What comes before and after the first separator. With none, both are the whole word."""
    parts = pc.split_pattern(words, separator, max_splits=1)
    bounds = parts.offsets.to_numpy()
    return parts.values.take(bounds[:-1]), parts.values.take(bounds[1:] - 1)


def _unmap(ranges: Ranges) -> _Found:
    """The IPv4-mapped ranges as IPv4, which is how such clients are looked up, and their rows."""
    first, last = IPV6.words(ranges.first), IPV6.words(ranges.last)
    mapped = (last[:, 0] == 0) & (first[:, 1] >> 32 == 0xFFFF) & (last[:, 1] >> 32 == 0xFFFF)
    ends = (words[mapped, 1].astype(np.uint32) for words in (first, last))
    return Ranges(IPV4, *ends), mapped
