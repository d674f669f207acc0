"""Conditions and expressions. What a person typed is a bound value, never part of the SQL."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import ip_network

from fraud_ip.errors import UsageError

#: LIKE backtracks, so each star multiplies the time that a long text can take.
MOST_STARS = 3
_LONGEST_TEXT = 160
_markers = itertools.count()

_ZEROS = "repeat('0:', 8 - length(client) + length(replace(client, ':', '')))"
_SPELT_OUT = f"replace(regexp_replace(client, '^::', '0::'), '::', concat(':', {_ZEROS}))"
_WHEN_IPV6 = f"WHEN client LIKE '%:%' THEN concat(substring_index({_SPELT_OUT}, ':', 4), '::/64')"
#: SQL for a client's /24 or /64, with every zero group spelt out. A host name has none.
NETWORK = (
    f"CASE {_WHEN_IPV6}"
    " WHEN client RLIKE '^[0-9.]+$'"  # in DuckDB, substring_index takes thrice as long
    " THEN concat(left(client, length(client) - instr(reverse(client), '.')), '.0/24') END"
)
#: SQL that is equal for an offender and for its requests' clients, which in IPv6 differ.
OFFENDER = f"CASE {_WHEN_IPV6} ELSE client END"


@dataclass(frozen=True)
class Where:
    sql: str = "true"
    values: Mapping[str, str | int | bool] = field(default_factory=dict)

    @classmethod
    def of(cls, sql: str, *values: str | int | bool) -> "Where":
        """Each `?` in the SQL stands for the next value."""
        named = {f"v{next(_markers)}": value for value in values}
        first, *rest = sql.split("?")
        marked = (f":{name}{part}" for name, part in zip(named, rest, strict=True))
        return cls(first + "".join(marked), named)

    def __and__(self, other: "Where") -> "Where":
        return Where(f"({self.sql}) AND ({other.sql})", {**self.values, **other.values})

    def __or__(self, other: "Where") -> "Where":
        return Where(f"({self.sql}) OR ({other.sql})", {**self.values, **other.values})


EVERY_ROW = Where()


def text_is(column: str, typed: str) -> Where:
    """`-` is no value, and `*` any text. Letter case counts only in quotes, where nothing is
    special but a last `…`, which is the rest of a longer text.
    """
    if typed == "-":
        return Where(f"{column} IS NULL")
    if is_quoted(typed) and typed.endswith('…"'):
        return Where.of(f"{column} LIKE ? ESCAPE '!'", f"{_escaped(typed[1:-2])}_%")
    if is_quoted(typed):
        return Where.of(f"{column} = ?", typed[1:-1])
    parts = re.split(r"\*+", typed.lower())
    if len(parts) > MOST_STARS + 1:
        raise UsageError(f"a filter may have at most {MOST_STARS} stars")
    if len(parts) == 1:
        return Where.of(f"lower({column}) = ?", parts[0])
    return Where.of(f"lower({column}) LIKE ? ESCAPE '!'", "%".join(map(_escaped, parts)))


def is_quoted(typed: str) -> bool:
    return len(typed) > 1 and typed[0] == typed[-1] == '"'


def _escaped(text: str) -> str:
    return re.sub("[%_!]", r"!\g<0>", text)


def host_is(typed: str) -> Where:
    return text_is(HOST, typed) if typed else EVERY_ROW


def client_in(target: str) -> Where:
    """The client is this canonical one, or is an address in this network."""
    if "/" not in target:
        return Where.of("client = ?", target)
    network = ip_network(target)
    ends, prefix = (network[0], network[-1]), Where.of("client LIKE ?", f"{prefix_of(target)}%")
    if network.version == 4:
        place = min(network.prefixlen // 8, 3)
        octet = f"try_cast(split_part(client, '.', {place + 1}) AS INT)"
        sql = f"client RLIKE '^[0-9.]+$' AND {octet} BETWEEN ? AND ?"
        return prefix & Where.of(sql, *(end.packed[place] for end in ends))
    count = max(-(-network.prefixlen // 16), 1)
    groups = (f"lpad(split_part({_SPELT_OUT}, ':', {n + 1}), 4, '0')" for n in range(count))
    sql = f"client LIKE '%:%' AND concat({', '.join(groups)}) BETWEEN ? AND ?"
    return prefix & Where.of(sql, *(end.packed.hex()[: 4 * count] for end in ends))


def shortened(text: str) -> str:
    cut = f"concat(substring({text}, 1, {_LONGEST_TEXT}), '…')"
    return f"CASE WHEN length({text}) > {_LONGEST_TEXT} THEN {cut} ELSE {text} END"


#: SQL for a host as it is offered. A longer one is no name, but what a visitor sent.
HOST = "CASE WHEN length(host) < 256 THEN host END"
WITHOUT_QUERY = "split_part(path, chr(63), 1)"
#: SQL for a path as it is ranked.
PAGE = shortened(WITHOUT_QUERY)


def prefix_of(network: str) -> str:
    """How the spelling of every address in a network starts."""
    found = ip_network(network)
    mark = "." if found.version == 4 else ":"
    ends = (address.exploded.split(mark)[:-1] for address in (found[0], found[-1]))
    shared = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(*ends, strict=True))
    groups = [group for group, _ in shared]
    if found.version == 6:  # only up to the first zero, which may be left out
        groups = list(itertools.takewhile(bool, (group.lstrip("0") for group in groups)))
    return "".join(group + mark for group in groups)
