"""Apache httpd: `Require [not] ip` and `host`, and the older `Order`, `Allow from`, `Deny from`."""

import re
from dataclasses import dataclass, field

from fraud_ip.lists import limits
from fraud_ip.lists.readers.context import Context, Group
from fraud_ip.lists.readers.meaning import Said
from fraud_ip.lists.readers.servers.dialect import GAP, START, Dialect, Found, other_directive, rule
from fraud_ip.lists.readers.servers.sets import Sets

_SECTION = re.compile(r"<(/?)(\w+).*>")
_FROM = re.compile(r"(allow|deny) from (.+)")
_REQUIRE = re.compile(r"require (not )?(?:ip|host|forward-dns) (.+)")
_ORDER = re.compile(r"order (allow|deny|mutual-failure)\b.*")
_PARTIAL = re.compile(r"\d{1,3}(?:\.\d{1,3}){0,2}\.?")
#: Sections whose rules are weighed together with those around them.
_OPEN_SECTIONS = ("ifmodule", "ifversion", "ifdefine", "requirenone", "limit")


@dataclass(eq=False)
class _Ordering:
    """The groups of `Allow from` and `Deny from`. With no `Order`, Allow wins."""

    groups: dict[str, Group] = field(default_factory=dict)
    #: Whether Deny wins, or None if no `Order` has been given.
    denies_last: bool | None = None


class Apache(Dialect):
    SIGN = rf"{START}((allow|deny){GAP}from{GAP}|require{GAP}(not{GAP})?(ip|host|all){GAP})"

    def __init__(self, context: Context, sets: Sets) -> None:
        super().__init__(context, sets)
        #: For each open section: its scope, and whether `RequireNone` negates it.
        self._sections = [(_Ordering(), False)]

    def read(self, line: str) -> Found | None:
        text, (scope, is_negated) = line.lower(), self._sections[-1]
        if found := _FROM.fullmatch(text):
            hosts = _hosts(found[2])
            # The Order of a fragment may be set around it, so its `all` proves nothing.
            known = [host for host in hosts if host != "all" or scope.denies_last is not None]
            return [rule(host, self._group(scope, found[1])) for host in known]
        if found := _REQUIRE.fullmatch(text):
            said: Said = "block" if bool(found[1]) != is_negated else "allow"
            reason = "Require not" if said == "block" else "Require"
            group = self._context.group(said, reason, scope, priority=said == "allow")
            return [rule(host, group) for host in _hosts(found[2])]
        if found := _ORDER.fullmatch(text):
            scope.denies_last = found[1] != "deny"
            self._group(scope, "deny").priority = -1 if scope.denies_last else 1
        elif found := _SECTION.fullmatch(text):
            if not found[1]:
                limits.check_nesting(len(self._sections), self._context.source)
                inner = scope if found[2] in _OPEN_SECTIONS else _Ordering()
                self._sections.append((inner, is_negated != (found[2] == "requirenone")))
            elif len(self._sections) > 1:
                self._sections.pop()
        else:
            return None
        return []

    def read_other(self, line: str) -> Found:
        return other_directive(line, len(self._sections) > 1)

    def _group(self, scope: _Ordering, word: str) -> Group:
        if word not in scope.groups:
            effect = self._context.effect("allow" if word == "allow" else "block")
            reason = f"{word.title()} from"
            scope.groups[word] = Group(effect, reason, scope, priority=word == "deny")
        return scope.groups[word]


def _hosts(arguments: str) -> list[str]:
    """Each host, with a partial address such as `10.1` as its network."""
    hosts = [host for host in re.findall(r"[^ ,]+", arguments) if not host.startswith("env=")]
    return [
        _network(host) if _PARTIAL.fullmatch(host) else host
        for host in hosts
        if host != "localhost"
    ]


def _network(partial: str) -> str:
    octets = partial.rstrip(".").split(".")
    return f"{'.'.join([*octets, '0', '0', '0'][:4])}/{8 * len(octets)}"
