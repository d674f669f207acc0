"""ipset, as `ipset save`, `ipset list` or a script has it. The narrowest entry decides."""

import re

from fraud_ip.lists.readers.context import Context
from fraud_ip.lists.readers.servers.dialect import ADDRESS, DOMAIN, GAP, START, Dialect, Found
from fraud_ip.lists.readers.servers.sets import MEMBER, NOMATCH, Sets

_COMMAND = re.compile(
    r"(?:(?:sudo )?\S*ipset (?:-\S+ )*)?"
    r"(add|del|create|flush|swap|destroy|rename) (?:-\S+ )*(\S+) ?(.*)"
)
_HEADER = re.compile(
    r"(Name|Type|Revision|Header|Size in memory|References|Number of entries|Members): ?(.*)"
)
_NETMASK = re.compile(r"\bnetmask (\d+)")


class Ipset(Dialect):
    SIGN = (
        rf"{START}(?-i:(sudo )?\S*ipset{GAP}"
        rf"|(add|del){GAP}\S+{GAP}({ADDRESS}|{DOMAIN})|Members:)"
    )

    def __init__(self, context: Context, sets: Sets) -> None:
        super().__init__(context, sets)
        #: The set whose members `ipset list` is giving.
        self._listed: str | None = None
        #: The sets in which each address stands for its network.
        self._netmasks: dict[str | None, str] = {}

    def read(self, line: str) -> Found | None:
        if command := _COMMAND.fullmatch(line):
            verb, name, rest = command.groups()
            if verb in ("add", "del"):
                return self._member(name, rest, verb == "del")
        elif header := _HEADER.fullmatch(line):
            if header[1] == "Name":
                self._listed = header[2]
            name, rest = self._listed, header[2]
        else:
            return None if self._listed is None else self._member(self._listed, line, False)
        if netmask := _NETMASK.search(rest):
            self._netmasks[name] = netmask[1]
        return []

    def _member(self, name: str, text: str, is_deleted: bool) -> Found:
        element, *options = text.split(" ")
        entry = element.partition(",")[0] or "(no entry)"  # a port or a destination may follow
        if name in self._netmasks and not {"/", "-"} & set(entry):
            entry += f"/{self._netmasks[name]}"
        value = NOMATCH if is_deleted or NOMATCH in options else MEMBER
        return [(entry, self._sets.group(name, value))]
