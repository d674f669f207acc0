"""Named sets: those of ipset and nftables, nginx's `geo` and `map`, and a text's sections.

A set is what its name says, or a rule that uses it. This is settled when the whole file is read.
"""

from collections import defaultdict

from fraud_ip.lists.readers.context import Context, Group
from fraud_ip.lists.readers.headings import without_family
from fraud_ip.lists.readers.meaning import Said, name_says, truth, word_says

#: The values of a plain member, and of one that is taken out of its set.
MEMBER, NOMATCH = "1", "nomatch"


class Sets:
    def __init__(self, context: Context) -> None:
        #: By a set's name, the value of all other addresses.
        self.defaults: dict[str, str] = {}
        #: Sections, which are parts of one list rather than lists of their own.
        self.sections: set[str] = {""}
        self._context = context
        self._uses: dict[str, Said] = {}
        self._wanted = context.where.get("set")
        self._groups: dict[str, dict[str, Group]] = defaultdict(dict)

    def group(self, name: str, value: str = MEMBER) -> Group:
        """The group of a set's entries that have some value."""
        groups, value = self._groups[name], _value(value)
        if value not in groups:
            groups[value] = Group(scope=name or None)
        return groups[value]

    def use(self, name: str, said: Said) -> None:
        """Note what a rule does with a set. Allow beats block."""
        if self._uses.get(name) != "allow":
            self._uses[name] = said

    def settle(self) -> None:
        """Give each group its effect. A choice of sets that is in doubt is refused or warned of."""
        if self._wanted and self._wanted.isdisjoint(map(str.casefold, self._groups)):
            names = ", ".join(list(filter(None, self._groups))[:20]) or "none"
            raise self._context.error(f"has no set that `where` names; it has: {names}")
        for name, groups in self._groups.items():
            self._settle(name, groups)
        listed = [
            name
            for name, groups in self._groups.items()
            if name not in self.sections and any(g.effect == "listed" for g in groups.values())
        ]
        unnamed = [name for name in listed if not self._says(name)]
        if self._wanted or not unnamed or len(set(map(without_family, listed))) == 1:
            return
        doubt = (
            f"has several sets ({', '.join(listed[:20])}); name those to {self._context.action}"
            f" with `where: {{set: [...]}}` in the rules file"
        )
        if len(unnamed) < len(listed):
            raise self._context.error(doubt)
        self._context.warnings.append(f"read as one list, though it {doubt}")

    def _says(self, name: str) -> Said | None:
        return self._uses.get(name) or name_says(name)

    def _settle(self, name: str, groups: dict[str, Group]) -> None:
        context = self._context
        is_wanted = name.casefold() in (self._wanted or ())
        of_set = None if is_wanted else self._says(name)
        default = _value(self.defaults[name]) if name in self.defaults else None
        # With `default 1`, the zeros are the list: of the exempt, unless the name says otherwise.
        only_zeros = not set(groups) - {"0", default, NOMATCH}
        zeros_count = only_zeros and (is_wanted or (context.action == "allow" != of_set))
        for value, group in groups.items():
            said: Said | None
            if value == default or (value == "0" and not zeros_count):
                said, group.reason = "except", f"the value {value}"
            elif said := word_says(value):
                group.reason = value
            else:
                said, group.reason = None if value == "0" else of_set, f"set: {name}"
            group.effect = context.effect(said)
            if self._wanted and not is_wanted and (said == "except" or group.effect == "listed"):
                group.effect, group.reason = "left out", "no match for `where`"


def _value(written: str) -> str:
    return "0" if not written or truth(written) is False else written.lower()[:40]
