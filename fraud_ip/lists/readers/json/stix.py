"""The clients that a STIX 2 indicator's pattern names."""

import re

#: Things that were seen, which may be the victim's. Only an indicator accuses.
OBSERVABLES = ("ipv4-addr", "ipv6-addr", "domain-name")

_STRING = r"'(?:[^'\\]|\\.)*'?"
_TOKEN = re.compile(rf"{_STRING}|[\[\](),]|[^\s'\[\](),=!<>]+|[=!<>]+")
_CLIENT = re.compile(
    r"(ipv[46]-addr|domain-name):value|network-traffic:(src|dst)_ref\.value"
    r"|domain-name:resolves_to_refs\.value"
)
#: What MISP and others join to an address with AND, to describe it.
_DETAIL = re.compile(r"network-traffic:((src|dst)_(ref\.type|port)|protocols)")
_OPERATORS = ("=", "IN", "ISSUBSET")
_QUALIFIERS = ("NOT", "FOLLOWEDBY", "REPEATS", "WITHIN", "START")


def pattern_entries(pattern: str) -> list[str] | None:
    """The addresses and domains that match on their own. None if more must hold, as with NOT."""
    tokens = _TOKEN.findall(re.sub(r"\[(\*|\d+)\]", "", pattern))
    entries: list[str] = []
    paths: list[str] = []
    operator, is_plain = "", True
    for token in tokens:
        if token.startswith("'"):
            if paths and _CLIENT.fullmatch(paths[-1]):
                entries.append(token[1:-1])
                is_plain &= operator in _OPERATORS
        elif ":" in token:
            paths.append(token)
        elif token not in "[](),":
            operator = token
            is_plain &= token not in _QUALIFIERS
    if "AND" in tokens:
        conditions = [path for path in paths if not _DETAIL.fullmatch(path)]
        is_one_host = all(path.startswith("domain-name:") for path in conditions)
        is_plain &= is_one_host or len(conditions) <= tokens.count("OR") + 1
        is_plain &= all(map(_CLIENT.fullmatch, conditions))
    return entries if is_plain or not entries else None
