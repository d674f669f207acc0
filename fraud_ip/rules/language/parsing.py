"""The language of the rules file. docs/lists.md and docs/rules.md describe it for users.

packs: [web]
forms:
  login: {path: /account/login, fails: {status: 200}}
filters:
  search: {path: /search}
block:
  drop: {feed: spamhaus-drop}
allow:
  private: {builtin: private}
thresholds:
  web.login: {count: 40}
  search: {count: 200, within: 5m, all: search, expires: 4h}
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import get_args

from fraud_ip.base import values
from fraud_ip.lists.spec import ListSpec, Section
from fraud_ip.rules.language.filter_keys import FilterContext, UnknownListError, request_path
from fraud_ip.rules.language.forms import KINDS, Forms
from fraud_ip.rules.language.incident_keys import read_incidents
from fraud_ip.rules.language.list_keys import read_list
from fraud_ip.rules.language.named_filters import NamedFilters
from fraud_ip.rules.language.names import slip_in
from fraud_ip.rules.language.threshold_keys import THRESHOLD_KEYS, read_threshold
from fraud_ip.rules.language.yaml_values import Value, optional, suggestion
from fraud_ip.rules.packs import PACKS, Pack, load_pack
from fraud_ip.rules.threshold import Threshold
from fraud_ip.rules.watching import Watching

#: Each rule stores a row for every request that it counts.
MAX_RULES = 2000
_SECTIONS: tuple[Section, ...] = get_args(Section)


@dataclass(frozen=True)
class Rules:
    """The lists and thresholds in force."""

    lists: tuple[ListSpec, ...] = ()
    thresholds: tuple[Threshold, ...] = ()
    #: The text that they were read from, and when its file was changed, in epoch seconds.
    content: str = field(default="", compare=False, repr=False)
    modified: float = field(default=0, compare=False)
    watching: Watching = field(default_factory=Watching)

    @property
    def per_account(self) -> list[str]:
        """The names of the thresholds whose offences are attacks on one account."""
        return [rule.name for rule in self.thresholds if rule.per == ("account",)]

    @functools.cached_property
    def named_lists(self) -> tuple[ListSpec, ...]:
        """Those that a threshold names."""
        names = {name for rule in (*self.thresholds, *self.watching.gauges) for name in rule.lists}
        return tuple(spec for spec in self.lists if spec.name in names)


def parse_rules(content: str, location: str, edits: Mapping[str, Value] | None = None) -> Rules:
    """The rules in a file's text. Relative paths start at the folder of its `location`.

    `edits` are thresholds that join the file's, or take the place of those with their names.
    """
    root = Value.parse(content, location)
    sections = root.mapping(
        (*_SECTIONS, "thresholds", "packs", "paths", "filters", "forms", "incidents")
    )
    chosen, incidents = sections.pop("packs", None), sections.pop("incidents", None)
    names = () if chosen is None or chosen.is_empty else chosen.items()
    packs = [
        load_pack(name) for name in dict.fromkeys(v.read(values.one_of(*PACKS)) for v in names)
    ]
    named = {
        name: value.mapping(KINDS if name == "forms" else None) for name, value in sections.items()
    }
    paths, own_filters, own_forms = (named.pop(name, {}) for name in ("paths", "filters", "forms"))
    if not packs and not incidents and not any(named.values()):
        raise root.error(
            "names no list and no threshold; put one under `block:` or `thresholds:`, or write"
            " `packs: [web]`"
        )
    lists = _lists(named)
    used: set[str] = set()
    filters = NamedFilters({k: v for pack in packs for k, v in pack.filters.items()}, own_filters)
    forms_with = functools.partial(
        Forms, filters, {kind: v for pack in packs for kind, v in pack.forms.items()}, own_forms
    )
    forms, list_names = forms_with(), {spec.name: spec.name for spec in lists}
    scope = FilterContext(list_names, _paths(packs, paths), used, filters, forms.form, forms.failed)
    try:  # also those that no rule uses
        for name, value in own_filters.items():
            filters.named(name, value, scope)
        for kind, value in own_forms.items():
            if not value.is_empty:
                forms.of_kind(kind, value, scope)
        is_watching = packs or incidents
        watching = (
            read_incidents(root, incidents, filters, forms, scope) if is_watching else Watching()
        )
    except UnknownListError as error:
        raise error.at(error.value) from None
    own = named.get("thresholds", {}) | dict(edits or {})
    thresholds = tuple(_thresholds(own, packs, lists, scope, forms_with))
    if len(thresholds) > MAX_RULES:
        raise root.error(f"has {len(thresholds):,} thresholds, and the limit is {MAX_RULES:,}")
    known = used.union(*(pack.paths for pack in packs))
    for name in () if edits else paths.keys() - known:
        hint = suggestion(name, sorted(known)) if known else f"use it as `path: ${name}`"
        raise paths[name].error(f"no rule uses these paths; {hint}")
    return Rules(lists, thresholds, content, watching=watching)


def _lists(named: Mapping[str, Mapping[str, Value]]) -> tuple[ListSpec, ...]:
    lists: dict[str, ListSpec] = {}
    for section in _SECTIONS:
        for name, value in named.get(section, {}).items():
            if name in lists:
                raise value.error(f"a {lists[name].action} list has this name too; rename one")
            lists[name] = read_list(name, section, value)
    return tuple(lists.values())


def _paths(packs: Sequence[Pack], own: Mapping[str, Value]) -> dict[str, list[Value]]:
    given = {name: value for pack in packs for name, value in pack.paths.items()} | dict(own)
    for value in own.values():
        for item in value.items():
            if not item.is_mapping:
                item.read(request_path)
    return {name: value.items() for name, value in given.items()}


def _thresholds(
    own: Mapping[str, Value],
    packs: Sequence[Pack],
    lists: Sequence[ListSpec],
    scope: FilterContext,
    forms_with: Callable[[Mapping[str, Value]], Forms],
) -> Iterator[Threshold]:
    """A pack's rule knows a list by its feed too, and is left out while there is no such list.

    If it is about a form, a `path` or `method` that it is given says where that form is.
    """
    packed = {name: rule for pack in packs for name, rule in pack.thresholds.items()}
    feeds = {spec.feed: spec.name for spec in lists if spec.feed}
    in_pack = replace(scope, lists=feeds | dict(scope.lists))
    for name in packed | dict(own):
        value, keys = packed.get(name) or (own[name], {})
        value = own.get(name, value)
        given = own[name].mapping(THRESHOLD_KEYS) if name in own else {}
        its_scope = in_pack if name in packed else scope
        moved = {key: each for key, each in given.items() if key in ("path", "method")}
        if moved and "form" in keys:
            forms = forms_with(moved)
            its_scope = replace(its_scope, form=forms.form, failed=forms.failed)
        keys = keys | given
        if name not in packed and (slip := slip_in(name, keys, packed)):
            raise value.error(slip)
        is_enabled = optional(keys, "enabled", values.boolean, True)
        try:
            rule = read_threshold(name, value, keys, its_scope)
        except UnknownListError as error:
            if is_enabled and name in own:
                place = error.value if error.value.file == own[name].file else own[name]
                raise error.at(place) from None
            continue
        if is_enabled:
            yield rule
