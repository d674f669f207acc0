"""The `filters:` section. A name means the same wherever it is used, so it inherits nothing."""

from collections.abc import Mapping
from dataclasses import replace

from fraud_ip.rules.filters import Filter
from fraud_ip.rules.language.filter_keys import FilterContext, nested_filter
from fraud_ip.rules.language.yaml_values import Value, suggestion
from fraud_ip.rules.packs import PACKS

#: Of all that names stand for, each time that one is used.
MAX_CHARACTERS = 50_000_000


class NamedFilters:
    """One of the user's `own` replaces the pack's. Inside it, its name still means the pack's."""

    def __init__(self, packed: Mapping[str, Value], own: Mapping[str, Value]) -> None:
        self._packed, self._own = packed, own
        self._read: dict[tuple[str, bool, int], Filter] = {}
        self._characters = 0
        for name in own.keys() - packed:
            if name.lower().partition(".")[0] in PACKS and "." in name:
                raise own[name].error(f"no pack in use has this filter; {self._hint(name, packed)}")

    def __call__(self, value: Value, scope: FilterContext) -> Filter:
        found = self.named(value.read(str), value, scope)
        self._characters += len(str(found))
        if self._characters > MAX_CHARACTERS:
            raise value.error(
                f"named filters stand for more than the limit of {MAX_CHARACTERS:,} characters"
            )
        return found

    def has(self, name: str) -> bool:
        """Whether a pack in use has it."""
        return name in self._packed

    def named(self, name: str, place: Value, scope: FilterContext) -> Filter:
        extends = name in self._packed and scope.within[-1:] == (name,)
        is_own = name in self._own and not extends
        if not is_own and name not in self._packed:
            hint = self._hint(name, {**self._packed, **self._own})
            raise place.error(f"no filter is named {name[:80]!r}; {hint}")
        if name in scope.within and not extends:
            raise place.error(f"filters go in a circle: {' > '.join((*scope.within, name))}")
        if (key := (name, is_own, scope.depth)) not in self._read:
            inside = replace(scope, normalize=False, source="requests")
            inside = replace(inside, depth=scope.depth + 1, within=(*scope.within, name))
            self._read[key] = nested_filter((self._own if is_own else self._packed)[name], inside)
        return self._read[key]

    def _hint(self, name: str, known: Mapping[str, Value]) -> str:
        pack = name.lower().partition(".")[0]
        if pack in PACKS and not any(each.startswith(f"{pack}.") for each in self._packed):
            return f"add `packs: [{pack}]`"
        if not known:
            return "define it under `filters:`, or give a field, as in {status: 404}"
        return suggestion(name, known)
