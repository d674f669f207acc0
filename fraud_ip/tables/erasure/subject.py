"""Who is erased, and how they are known in a row's fields and in its texts."""

import functools
import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from ipaddress import IPv6Address, ip_address
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Mask, as_mask
from fraud_ip.rules.fields import widened

MOST_NAMES, LONGEST_ACCOUNT = 100, 1000
#: It takes a name's place in a text that stays.
MASK = "(erased)"
#: A separator as a URL, nginx or JSON escapes it, which ends like the start of a name.
_ESCAPE = r"%(?:25)?(?:2[026CF]|3[ACDF]|5B)|\\x[0-9a-f]{2}|\\u00[0-9a-f]{2}|\\[nt]"


class Mention(NamedTuple):
    """Patterns for a name, and for what must stand on each side of it."""

    before: str
    name: str
    after: str
    #: For a part of every spelling, if the name's own pattern is a large one.
    part: str | None = None

    @property
    def hint(self) -> str:
        return self.name if self.part is None else self.part

    def __str__(self) -> str:
        return f"(?i)({self.before})(?:{self.name})({self.after})"


@dataclass(frozen=True)
class Subject:
    #: Canonical addresses or host names, and accounts in lower case.
    clients: Sequence[str] = ()
    accounts: Sequence[str] = ()

    @functools.cached_property
    def offenders(self) -> list[str]:
        """Its clients, and the /64 of each IPv6 one."""
        return [*self.clients, *widened(pa.array(self.clients, pa.string())).to_pylist()]

    @property
    def plain_accounts(self) -> list[str]:
        """A word or a number in a line may be anything else, such as a page or a size."""
        return [name for name in self.accounts if re.fullmatch(r"[^\W\d_]+|[\d.]+|.{1,4}", name)]

    @functools.cached_property
    def anywhere(self) -> list[Mention]:
        """What can only mean the subject, wherever it stands."""
        plain = self.plain_accounts
        return [
            *map(_of_client, self.clients),
            *(_word(name) for name in self.accounts if name not in plain),
            *(Mention('"account": ?"', _spelled(name), '"') for name in plain),
        ]

    @functools.cached_property
    def as_words(self) -> list[Mention]:
        return [*self.anywhere, *map(_word, self.plain_accounts)]

    @functools.cached_property
    def in_rules_texts(self) -> list[Mention]:
        """Also in the places where a group's key, a sample and an offence's reason have one."""
        places = (
            (r"^|\| ", r"$| \|"),
            (r"account |user_name |\| ", "[ ,]"),
            (" ", r" \(\S+\)| \|"),
        )
        names = map(_spelled, self.plain_accounts)
        return [*self.anywhere, *(Mention(a, name, b) for name in names for a, b in places)]

    def named_in(self, texts: Sequence[str]) -> list[str]:
        """Those of some texts that name it, or end with its /64."""
        own = pa.array(texts, pa.string())
        ends = pc.replace_substring_regex(own, "^.* ", "")
        return list(
            own.filter(mentioning(own, self.anywhere) | among(ends, self.offenders)).tolist()
        )

    def has_account(self, accounts: pa.Array) -> Mask:
        return among(pc.utf8_lower(accounts), self.accounts)


def among(texts: pa.Array, wanted: Sequence[str]) -> Mask:
    return as_mask(pc.is_in(_whole(texts), pa.array(wanted, pa.string())))


def mentioning(texts: pa.Array, mentions: Sequence[Mention]) -> Mask:
    """A whole pattern takes a millisecond to compile, so cheaper ones pick its rows."""
    texts, found = _whole(texts), np.zeros(len(texts), np.bool_)
    if not mentions or texts.null_count == len(texts):
        return found
    near = np.flatnonzero(_matching(texts, "(?i)" + "|".join(each.hint for each in mentions)))
    texts = texts.take(near)
    for mention in mentions if len(near) else ():
        rows = np.flatnonzero(_matching(texts, f"(?i){mention.hint}"))
        if len(rows):
            found[near[rows]] |= _matching(texts.take(rows), str(mention))
    return found


def masked(texts: pa.Array, mentions: Iterable[Mention]) -> pa.Array:
    for mention in mentions:
        for _ in range(2):  # two that follow each other share a separator
            texts = pc.replace_substring_regex(texts, str(mention), rf"\1{MASK}\2")
    return texts


def _whole(texts: pa.Array) -> pa.StringArray:
    return (texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts).cast("string")


def _matching(texts: pa.StringArray, pattern: str) -> Mask:
    return as_mask(pc.match_substring_regex(texts, pattern).fill_null(False))


def _of_client(client: str) -> Mention:
    try:
        address = ip_address(client)
    except ValueError:
        return _word(client)
    if isinstance(address, IPv6Address):
        before = rf"^|[^\w:]|(?:[g-z][a-z]*|\W):|{_ESCAPE}"
        after = r"$|[^\w:.%]|[:.](?:$|[^\w:])|%(?:[^3]|3[^A])"
        return Mention(before, _ipv6(address), after, max(client.split(":")[::-1], key=len))
    slash = "/" * client.endswith(".0")  # as in Chrome/120.0.0.0, or a network
    before = rf"^|[^\w.{slash}]|[^\d]\.|_|{_ESCAPE}"
    return Mention(before, _spelled(client), rf"$|[^\da-z.{slash}]|\.(?:$|\D)")


def _ipv6(address: IPv6Address) -> str:
    """With or without leading zeros, and with any run of zeros left out."""
    numbers = [int(group, 16) for group in address.exploded.split(":")]
    groups, colon = [f"0{{0,3}}{number:x}" for number in numbers], _spelled(":")
    forms = [
        colon.join(groups[:start]) + 2 * colon + colon.join(groups[end:])
        for start, end in itertools.combinations(range(9), 2)
        if not any(numbers[start:end])
    ]
    return "|".join([colon.join(groups), *forms])


def _word(name: str) -> Mention:
    return Mention(rf"^|[^\pL\pN_.+@-]|{_ESCAPE}", _spelled(name), r"$|[^\pL\pN_.@+-]|\.(?:$|\W)")


def _spelled(name: str) -> str:
    """Each character as it is, or as a URL or a log escapes it."""

    def either(character: str) -> str:
        escaped = "".join(rf"(?:%(?:25)?|\\x){byte:02x}" for byte in character.encode())
        return rf"(?:\\?\x{{{ord(character):x}}}|{escaped})"

    return "".join(c if c.isascii() and c.isalnum() else either(c) for c in name)
