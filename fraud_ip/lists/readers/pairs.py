"""Entries that are written in two fields: an address and its mask, or the ends of a range."""

import ipaddress
import itertools
import re
from collections.abc import Iterable, Sequence

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address

_MASK = re.compile(r"/?(\d{1,3})(?:[.,]0+)?|255\.[\d.]+")
#: These may as well be the length of something else.
_VAGUE_MASKS = ("len", "length", "bits")
#: How many leading bits the ends of a likely range share, by IP version.
_NEAR = {4: 16, 6: 32}


def looks_like_mask(text: str) -> bool:
    return bool(_MASK.fullmatch(text))


def is_ipv6(entry: str) -> bool:
    return entry.count(":") > 1


def with_masks(addresses: list[str], masks: Iterable[tuple[str, str]]) -> list[str]:
    """Addresses with the masks beside them, each a heading and a value, and of one family."""
    entries = list(addresses)
    for name, written in masks:
        if not (mask := written.strip(" /")):
            continue
        if (found := _MASK.fullmatch(mask)) and found[1]:
            mask = found[1]
        is_long = mask.isdecimal() and len(mask) < 4 and int(mask) > 32
        is_for_ipv6 = "6" in name or ("4" not in name and is_long)
        is_for_any = not {"4", "6"} & set(name) and len(set(map(is_ipv6, addresses))) == 1
        for n, entry in enumerate(entries):
            fits = "/" not in entry and (is_for_any or is_ipv6(entry) == is_for_ipv6)
            is_doubtful = name in _VAGUE_MASKS or not mask.strip("0")
            if fits and (not is_doubtful or _is_network(f"{entry}/{mask}")):
                entries[n] = f"{entry}/{mask}"
    return entries


def as_range(first: str, last: str, name: str) -> str:
    """The range in two fields. `from` and `to` may be the two sides of a connection instead."""
    if not last:
        return first
    is_doubtful = name == "from" and not are_likely_ranges([(first, last)])
    return f"{first} {last} (a range?)" if is_doubtful else f"{first}-{last}"


def are_likely_ranges(pairs: Sequence[tuple[str, str]]) -> bool:
    """Whether each pair ascends, is close together or on round numbers, and overlaps no other."""
    try:
        ends = {(_address(first), _address(last)) for first, last in pairs}
    except ValueError:
        return False
    spans = sorted((first.version, int(first), int(last)) for first, last in ends)
    are_apart = all(a[0] != b[0] or a[2] < b[1] for a, b in itertools.pairwise(spans))
    return bool(ends) and are_apart and all(_is_likely_range(*pair) for pair in ends)


def are_network_ends(first: str, last: str) -> bool:
    """Whether two addresses begin and end one network of eight or more."""
    low, high = int(_address(first)), int(_address(last))
    size = high - low + 1
    return size >= 8 and size.bit_count() == 1 and low % size == 0


def _is_likely_range(first: _Address, last: _Address) -> bool:
    low, high = int(first), int(last)
    is_near = (low ^ high).bit_length() <= first.max_prefixlen - _NEAR[first.version]
    is_round = low % 256 == 0 and high % 256 == 255
    return first.version == last.version and low <= high and (is_near or is_round)


def _address(text: str) -> _Address:
    return ipaddress.ip_address(re.sub(r"\b0+(?=\d)", "", text))


def _is_network(text: str) -> bool:
    """Whether this has no bits past its prefix."""
    try:
        return bool(ipaddress.ip_network(text))
    except ValueError:
        return False
