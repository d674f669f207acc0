"""The `forms:` section: where the site's forms post to, and how each answers a failure."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import unquote_plus

from fraud_ip.base import values
from fraud_ip.rules.filters import EVERY_REQUEST, Filter, Not, Number, Text, all_of, any_of
from fraud_ip.rules.language.filter_keys import FILTER_KEYS, FilterContext, read_filter
from fraud_ip.rules.language.named_filters import NamedFilters
from fraud_ip.rules.language.yaml_values import Value
from fraud_ip.rules.seen import Seen

KINDS = ("login", "signup", "payment", "comment")
#: Seconds in which a client that got in is served its next page.
NEXT_PAGE = 3.0
_KEYS = tuple(key for key in FILTER_KEYS if key not in ("form", "failed"))
_PAGE = "web.page"


class _Form(NamedTuple):
    keys: Mapping[str, Value]
    fails: Mapping[str, Value] | None


class Forms:
    """The user's `own` come first, and the pack's apply to the requests that are left.

    `moved` are keys for the pack's first form of each kind, in place of its own.
    """

    def __init__(
        self,
        filters: NamedFilters,
        packed: Mapping[str, Value],
        own: Mapping[str, Value],
        moved: Mapping[str, Value] | None = None,
    ) -> None:
        self._packed, self._own = (
            {kind: _forms(section.get(kind)) for kind in KINDS} for section in (packed, own)
        )
        for forms in filter(None, self._packed.values()):
            forms[0] = forms[0]._replace(keys={**forms[0].keys, **(moved or {})})
        self._named = filters.named
        self._read: dict[str, tuple[Filter, Filter]] = {}

    def form(self, value: Value, scope: FilterContext) -> Filter:
        return self.of_kind(value.read(values.one_of(*KINDS)), value, scope)[0]

    def failed(self, value: Value, scope: FilterContext) -> Filter:
        return self.of_kind(value.read(values.one_of(*KINDS)), value, scope)[1]

    def of_kind(self, kind: str, place: Value, scope: FilterContext) -> tuple[Filter, Filter]:
        """Its submissions, and those of them that failed."""
        if "forms" in scope.within:
            raise place.error("a form's own filters cannot name a form")
        if not self._own[kind] and not self._packed[kind]:
            raise place.error(f"`forms:` has no {kind}; add one, or `packs: [web]`")
        if kind not in self._read:
            inside = replace(scope, normalize=True, source="requests", depth=0, within=("forms",))
            self._read[kind] = self._filters(kind, place, inside)
        return self._read[kind]

    def _filters(self, kind: str, place: Value, scope: FilterContext) -> tuple[Filter, Filter]:
        own, packed = self._own[kind], self._packed[kind]
        named = [_submissions(form, scope) for forms in self._own.values() for form in forms]
        unnamed = Not(any_of(named)) if named else EVERY_REQUEST
        sent = [_submissions(form, scope) for form in own]
        sent += [all_of([_submissions(form, scope), unnamed]) for form in packed]
        failures = [form.fails or (packed[0].fails if packed else None) for form in own + packed]
        pages = [keys["stays_on"] for keys in failures if keys and "stays_on" in keys]
        failed = []
        for submissions, keys in zip(sent, failures, strict=True):
            if not keys:
                raise place.error("needs `fails`, as in {path: /login, fails: {status: 401}}")
            stays = self._stays_on(pages, scope) if "stays_on" in keys else EVERY_REQUEST
            failed.append(all_of([submissions, read_filter(keys, scope), stays]))
        return any_of(sent), any_of(failed)

    def _stays_on(self, pages: list[Value], scope: FilterContext) -> Filter:
        """The forms of a kind share this question, so that a rule can have any number of them."""
        back = any_of(read_filter({"path": page}, scope) for page in pages)
        others = all_of([self._named(_PAGE, pages[0], scope), Not(back)])
        moves_on = Seen(others, 0.0, NEXT_PAGE, other="path", normalize=True)
        return any_of([Number("status", frozenset([(400, 499)])), Not(moves_on)])


def _forms(section: Value | None) -> list[_Form]:
    forms = []
    for value in () if section is None or section.is_empty else section.items():
        keys = value.mapping((*_KEYS, "parameters", "fails"))
        if not keys.keys() - {"fails", "method", "normalize"}:
            raise value.error("names no form; give its path, as in {path: /login}")
        fails = keys["fails"].mapping((*_KEYS, "stays_on")) if "fails" in keys else None
        if fails is not None and not fails.keys() - {"normalize"}:
            raise keys["fails"].error("names no field; give one, as in {status: 401}")
        forms.append(_Form(keys, fails))
    return forms


def _submissions(form: _Form, scope: FilterContext) -> Filter:
    method = EVERY_REQUEST if "method" in form.keys else Text("method", frozenset(["POST"]))
    given = form.keys["parameters"].items() if "parameters" in form.keys else ()
    queries = (
        Text("query", regexes=frozenset([p.read(_parameter)]), normalize=True) for p in given
    )
    return all_of([method, read_filter(form.keys, scope), *queries])


def _parameter(written: str) -> str:
    """A pattern for it, wherever it is in a query."""
    if not re.fullmatch(r"[^&=?]+=[^&]*", written):
        raise ValueError("expected a name and its value, such as action=login, or a list of them")
    return f"(^|&){re.escape(unquote_plus(written).lower())}(&|$)"
