"""Ranges of addresses, with the same code for IPv4 and IPv6.

An address is a *key* that numpy can sort and search: a uint32, or 16 big-endian bytes. A single
address and a network are both just ranges.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fraud_ip.addresses import format_ipv4, format_ipv6, parse_ipv4, parse_ipv6
from fraud_ip.base.arrays import Integers, Mask

Keys = NDArray[Any]
Words = NDArray[np.unsignedinteger[Any]]


class Family(ABC):
    """One kind of address. Arithmetic is done on *words*: a row of machine integers for each."""

    name: str
    bits: int
    dtype: np.dtype[Any]
    #: For each prefix length, the words of its host bits.
    _host_bits: Words

    @abstractmethod
    def parse(self, text: pa.StringArray) -> tuple[Keys, Mask]:
        """Each address, and whether it was one."""

    @abstractmethod
    def format(self, keys: Keys) -> pa.StringArray:
        """Each address in canonical form."""

    @abstractmethod
    def words(self, keys: Keys) -> Words: ...

    @abstractmethod
    def keys(self, words: Words) -> Keys: ...

    @abstractmethod
    def minus(self, left: Keys, right: Keys) -> Keys:
        """The differences, wrapping around."""

    def successors(self, keys: Keys) -> Keys:
        """Each address plus one. The highest wraps around to zero."""
        return self.minus(keys, self.keys(self._host_bits[:1]))

    def networks(self, keys: Keys, lengths: Integers | int) -> "Ranges":
        """The network of each prefix length that holds each address."""
        words, host = self.words(keys), self._host_bits[lengths]
        return Ranges(self, self.keys(words & ~host), self.keys(words | host))

    def __reduce__(self) -> str:
        return self.name


class _Ipv4(Family):
    name, bits, dtype = "IPV4", 32, np.dtype(np.uint32)
    _host_bits = np.array([[2 ** (32 - length) - 1] for length in range(33)], np.uint32)

    def parse(self, text: pa.StringArray) -> tuple[Keys, Mask]:
        return parse_ipv4(text)

    def format(self, keys: Keys) -> pa.StringArray:
        return format_ipv4(keys)

    def words(self, keys: Keys) -> Words:
        return keys[:, None]

    def keys(self, words: Words) -> Keys:
        return words[:, 0]

    def minus(self, left: Keys, right: Keys) -> Keys:
        differences: Keys = left - right
        return differences


class _Ipv6(Family):
    name, bits, dtype = "IPV6", 128, np.dtype("S16")
    _host_bits = np.array([divmod(2 ** (128 - n) - 1, 2**64) for n in range(129)], np.uint64)

    def parse(self, text: pa.StringArray) -> tuple[Keys, Mask]:
        words, valid = parse_ipv6(text)
        return self.keys(words), valid

    def format(self, keys: Keys) -> pa.StringArray:
        return format_ipv6(self.words(keys))

    def words(self, keys: Keys) -> Words:
        return np.ascontiguousarray(keys).view(">u8").reshape(-1, 2).astype(np.uint64)

    def keys(self, words: Words) -> Keys:
        return np.ascontiguousarray(words, ">u8").view(self.dtype).ravel()

    def minus(self, left: Keys, right: Keys) -> Keys:
        left_words, right_words = self.words(left), self.words(right)
        differences = left_words - right_words
        differences[:, 0] -= left_words[:, 1] < right_words[:, 1]
        return self.keys(differences)


IPV4 = _Ipv4()
IPV6 = _Ipv6()


@dataclass(frozen=True, eq=False)
class Ranges:
    """Range `i` runs from `first[i]` to `last[i]`, both included."""

    family: Family
    first: Keys
    last: Keys

    @classmethod
    def join(cls, family: Family, parts: list["Ranges"]) -> "Ranges":
        none = np.empty(0, family.dtype)
        return cls(
            family,
            np.concatenate([none, *(part.first for part in parts)]),
            np.concatenate([none, *(part.last for part in parts)]),
        )

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, rows: Integers | Mask | slice) -> "Ranges":
        return Ranges(self.family, self.first[rows], self.last[rows])

    def distinct(self) -> "Ranges":
        """Each range once, in order."""
        if self.family is IPV4:  # sorting one number a range is many times faster
            packed = np.sort(self.first.astype(np.uint64) << 32 | self.last)
            ranges = Ranges(IPV4, (packed >> 32).astype(np.uint32), packed.astype(np.uint32))
        else:
            ranges = self[np.lexsort((self.last, self.first))]
        return ranges[changes(ranges.first) | changes(ranges.last)]

    def merged(self) -> "Ranges":
        """The same addresses in order, with ranges that overlap as one. Neighbours stay apart."""
        first, last = np.sort(self.first), np.sort(self.last)
        opens = np.ones(len(first), bool)
        opens[1:] = first[1:] > last[:-1]
        return Ranges(self.family, first[opens], last[np.roll(opens, -1)])

    def edges(self) -> Keys:
        """In order, each address at which a range begins or has just ended."""
        return np.unique(np.concatenate([self.first, self.family.successors(self.last)]))

    def spans(self) -> Keys:
        """Each range's size less one, which always fits a key."""
        return self.family.minus(self.last, self.first)

    def prefix_lengths(self) -> Integers:
        """The prefix length of each range that is a network, and -1 for the others."""
        differing = self.family.words(self.first) ^ self.family.words(self.last)
        lengths = self.family.bits - np.bitwise_count(differing).sum(axis=1, dtype=np.intp)
        networks = self.family.networks(self.first, lengths)
        return np.where((networks.first == self.first) & (networks.last == self.last), lengths, -1)

    def text(self) -> pa.StringArray:
        """Each range in canonical form: `address`, `address/length` or `first-last`."""
        first = self.family.format(self.first)
        lengths = self.prefix_lengths()
        if (lengths == self.family.bits).all():
            return first
        suffixes = pa.array([*(f"/{n}" for n in range(self.family.bits)), "", "-"])
        suffix = suffixes.take(lengths % len(suffixes))
        last = pc.if_else(lengths < 0, self.family.format(self.last), "")
        return pc.binary_join_element_wise(first, suffix, last, "")

    def overlapping(self, other: "Ranges") -> Mask:
        """Which ranges share an address with any of the others."""
        begun = np.searchsorted(np.sort(other.first), self.last, "right")
        return begun > np.searchsorted(np.sort(other.last), self.first, "left")

    def numbers(self) -> list[tuple[int, int]]:
        """The ends of each range as integers."""
        first, last = (
            [row[0] << 64 | row[1] if len(row) > 1 else row[0] for row in words.tolist()]
            for words in map(self.family.words, (self.first, self.last))
        )
        return list(zip(first, last, strict=True))

    @classmethod
    def of_numbers(cls, family: Family, ends: list[tuple[int, int]]) -> "Ranges":
        """The reverse of `numbers`."""
        packed = b"".join(end.to_bytes(family.bits // 8, "big") for pair in ends for end in pair)
        keys = np.frombuffer(packed, family.dtype.newbyteorder(">")).astype(family.dtype)
        return cls(family, keys[::2], keys[1::2])


def changes(ordered: Keys) -> Mask:
    """Where each run of equal values starts."""
    starts = np.ones(len(ordered), bool)
    starts[1:] = ordered[1:] != ordered[:-1]
    return starts
