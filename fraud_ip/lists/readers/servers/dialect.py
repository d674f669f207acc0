"""What the readers of the servers' languages have in common."""

import re
from abc import ABC, abstractmethod
from typing import ClassVar

from fraud_ip.lists.readers.context import Context, Group
from fraud_ip.lists.readers.servers.sets import Sets

#: The text of each entry on a line, and its group.
Found = list[tuple[str, Group]]

#: For `Dialect.SIGN`: the ends of a line, a space, the start of an address, and a domain.
START = r'^[ \t\x{a0}\x{feff}"]*'
END = r'[ \t\x{a0}"]*(#|$)'
GAP = r"[ \t\x{a0}]+"
ADDRESS = r"(\d+\.\d|[\da-f]*:[\da-f]*:)"
DOMAIN = r"[^\s:]+\.[\w-]+([\s,;\]\x22]|$)"

UNREAD = Group("bad", "is no rule that can be read as a list")

_EVERYONE = {"all": "0.0.0.0/0 ::/0", "0.0.0.0/0": "0.0.0.0/0", "0/0": "0.0.0.0/0", "::/0": "::/0"}
_CATCH_ALL = Group("left out", "a rule for everyone")
_HAS_ADDRESS = re.compile(r"\d\.\d+\.\d+\.\d|[\da-f]::", re.IGNORECASE)


class Dialect(ABC):
    #: An RE2 pattern, found without regard to case in every file that has such rules.
    SIGN: ClassVar[str]

    def __init__(self, context: Context, sets: Sets) -> None:
        self._context = context
        self._sets = sets

    @abstractmethod
    def read(self, line: str) -> Found | None:
        """The entries of a tidy line without its comment, or None if it is not of this dialect."""

    def read_other(self, line: str) -> Found:
        """What becomes of a line of words that no dialect knows."""
        return [(line, UNREAD)]


def rule(entry: str, group: Group) -> tuple[str, Group]:
    """A rule for everyone lists no one, but as an exception it hides the rules after it."""
    if (everyone := _EVERYONE.get(entry.lower())) is None:
        return entry, group
    return everyone, group if group.effect == "exception" else _CATCH_ALL


def other_directive(text: str, is_nested: bool) -> Found:
    """Nothing, unless it stands among the rules with an address, and may be a misspelt one."""
    return [(text, UNREAD)] if not is_nested and _HAS_ADDRESS.search(text) else []
