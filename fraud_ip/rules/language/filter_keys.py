"""The filters of a threshold, as the rules file writes them."""

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base import values
from fraud_ip.errors import UsageError
from fraud_ip.rules import targets
from fraud_ip.rules.fields import FIELDS, FIELDS_OF, NUMBERS, TARGETS, TEXTS, Source
from fraud_ip.rules.filters import ABSENT, ASKS, Filter, Listed, Not, Number, Text, all_of, any_of
from fraud_ip.rules.language.yaml_values import Value, optional, suggestion
from fraud_ip.rules.seen import Seen

FILTER_KEYS = (
    *(*NUMBERS, *TEXTS, *TARGETS),
    *("list", "form", "failed", "seen", "not", "any", "all", "normalize"),
)
MAX_DEPTH = 16
_FURTHEST_BACK, _FURTHEST_AHEAD = 366 * 86_400, 3600
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")


class UnknownListError(Exception):
    def __init__(self, value: Value, name: str) -> None:
        self.value, self.name = value, name

    def at(self, place: Value) -> UsageError:
        return place.error(f"no list is named {self.name[:80]!r}; put it under `tag:`")


#: Gives the filter that a value names.
Names = Callable[[Value, "FilterContext"], Filter]


@dataclass(frozen=True)
class FilterContext:
    """What a filter can refer to, and what it inherits from those around it."""

    #: Each list's name, by every name that it goes by.
    lists: Mapping[str, str]
    #: The items that `$login` and the like stand for.
    paths: Mapping[str, Sequence[Value]]
    #: Gathers the names of the paths that were used.
    used: set[str]
    #: The named filters; and for a kind of form, its submissions and those that failed.
    filters: Names
    form: Names
    failed: Names
    normalize: bool = False
    source: Source = "requests"
    depth: int = 0
    #: The definitions that are being read, from the outside in.
    within: tuple[str, ...] = ()

    def inside(self, keys: Mapping[str, Value]) -> "FilterContext":
        normalize = optional(keys, "normalize", values.boolean, self.normalize)
        source = cast(Source, optional(keys, "from", values.one_of(*FIELDS_OF), str(self.source)))
        return replace(self, normalize=normalize, source=source, depth=self.depth + 1)


def read_filter(keys: Mapping[str, Value], scope: FilterContext) -> Filter:
    """The filter that needs all of these keys. Other keys are passed over."""
    scope = scope.inside(keys)
    filtering = (key for key in FILTER_KEYS if key in keys and key != "normalize")
    return all_of(_filter(key, keys[key], scope) for key in filtering)


def request_path(written: str) -> str:
    if not written.startswith(("/", "*")) and written != ABSENT:
        raise ValueError("expected a path that starts with / or *, such as /login")
    if re.search("[?#]", written):
        raise ValueError("a path is matched without its query string; put that under `query`")
    return written


def field_name(written: str) -> str:
    if written.lower() not in FIELDS:
        hint = "write several as [a, b]" if "," in written else suggestion(written, FIELDS)
        raise ValueError(f"{written[:80]!r} is not a field; {hint}")
    return written.lower()


def field_names(value: Value) -> tuple[str, ...]:
    return tuple(sorted({item.read(field_name) for item in value.items()}, key=FIELDS.index))


def check_fields(value: Value, source: Source, chosen: Filter, names: Iterable[str | None]) -> None:
    """A field that is always null would match nobody or, under `not`, everybody."""
    used, leaves = {*names}, (leaf for leaf, _ in chosen.leaves())
    for leaf in leaves:
        if isinstance(leaf, Seen):  # its own leaves follow, and have been checked
            used |= {*leaf.same, leaf.other}
            list(itertools.islice(leaves, len(list(leaf.inner.leaves()))))
        elif isinstance(leaf, Text | Number):
            used.add(leaf.field)
    if lacking := sorted(name for name in used if name and name not in FIELDS_OF[source]):
        hint = "add `from: events`" if source == "requests" else "filter by `event` and `outcome`"
        raise value.error(f"{source} have no {lacking[0]}; {hint}")


def _filter(key: str, value: Value, scope: FilterContext) -> Filter:
    if key in NUMBERS:
        return Number(key, frozenset(item.read(_RANGES[key]) for item in value.items()))
    if key == "list":
        return Listed(frozenset(_list_name(item, scope) for item in value.items()))
    if key in ("form", "failed"):
        names = scope.form if key == "form" else scope.failed
        return any_of(names(item, scope) for item in value.items())
    if key == "seen":
        return _seen(value, scope)
    if key in ("not", "any", "all"):
        parts = [nested_filter(item, scope) for item in value.items()]
        return (
            all_of(parts) if key == "all" else any_of(parts) if key == "any" else Not(any_of(parts))
        )
    return _text(key, value, scope)


def nested_filter(value: Value, scope: FilterContext) -> Filter:
    """A filter's keys, or its name."""
    if scope.depth > MAX_DEPTH:
        raise replace(value, label="").error(f"filters nest deeper than the limit of {MAX_DEPTH}")
    if value.is_scalar:
        return scope.filters(value, scope)
    keys = value.mapping(FILTER_KEYS)
    if not keys.keys() - {"normalize"}:
        raise value.error("names no field; give one, as in {status: 404}")
    return read_filter(keys, scope)


def _seen(value: Value, scope: FilterContext) -> Seen:
    keys = value.mapping(("from", "same", "other", "before", "after", "until", *FILTER_KEYS))
    before, after, until = (
        optional(keys, key, values.duration, 0.0) for key in ("before", "after", "until")
    )
    if not before and not after:
        raise value.error("needs `before` or `after`, as in {status: 2xx, before: 1d}")
    if before > _FURTHEST_BACK or after > _FURTHEST_AHEAD:
        raise value.error("can look 366d before a request, and 1h after it, at most")
    if until and (after or until >= before):
        raise keys["until"].error(
            "ends the span early, so it needs a longer `before` and no `after`"
        )
    same = field_names(keys["same"]) if "same" in keys else Seen.same
    if (other := optional(keys, "other", field_name, None)) in same:
        raise keys["other"].error(f"the {other} cannot be the same and another; change `same`")
    if (inner := read_filter(keys, replace(scope, depth=scope.depth + 1))).cost >= ASKS:
        raise value.error("cannot hold another `seen`, nor a filter or form that has one")
    inside = scope.inside(keys)
    check_fields(value, inside.source, inner, [*same, other])
    normalize = inside.normalize and bool({*same, other} & {*TARGETS})
    return Seen(inner, -before, after - until, same, other, normalize, inside.source)


def _list_name(value: Value, scope: FilterContext) -> str:
    if (name := value.read(str)) not in scope.lists:
        raise UnknownListError(value, name)
    return scope.lists[name]


def _text(field: str, value: Value, scope: FilterContext) -> Text:
    items = value.items()
    if field == "path":
        items = [each for item in items for each in _paths(item, scope)]
    for item in (item for item in items if not item.is_mapping):
        if (name := item.read(str)).startswith("$") and name[1:] in scope.paths:
            raise item.error(f"{name} stands for paths only under `path`")
    normalize = scope.normalize and field in TARGETS
    globs = [item.read(_GLOBS.get(field, str)) for item in items if not item.is_mapping]
    if normalize:
        globs = targets.normalized(field, pa.array(globs, pa.string())).to_pylist()
    regexes = [regex for item in items if item.is_mapping for regex in _regexes(item)]
    text = Text(field, frozenset(globs), frozenset(regexes), normalize)
    if problem := _refusal(text):
        raise value.error(f"these patterns do not compile together: {problem}")
    return text


def _paths(item: Value, scope: FilterContext) -> Sequence[Value]:
    if item.is_mapping or not (name := item.read(str)).startswith("$"):
        return [item]
    if name[1:] not in scope.paths:
        known = [f"${name}" for name in scope.paths]
        hint = suggestion(name, known) if known else f"add `paths: {{{name[1:80]}: /your/path}}`"
        raise item.error(f"`paths:` does not have {name[:80]}; {hint}")
    scope.used.add(name[1:])
    return scope.paths[name[1:]]


def _regexes(value: Value) -> list[str]:
    keys = value.mapping(("regex",))
    if not keys:
        raise value.error("expected a glob, or {regex: ...}")
    for item in keys["regex"].items():
        if problem := _refusal(Text("target", regexes=frozenset([item.read(str)]))):
            raise item.error(
                f"{problem}. This is RE2, which has no look-around and no back-references;"
                " `not:` may do instead"
            )
    return [item.read(str) for item in keys["regex"].items()]


@functools.lru_cache(1024)
def _refusal(text: Text) -> str | None:
    """Why RE2 refuses the patterns, if it does. A pack has the same ones in many rules."""
    try:
        for regex in text.regexes if len(text.regexes) == 1 else ():  # `a)(b` is fine in a group
            pc.match_substring_regex(pa.array([""]), regex)
        text(pa.array([""]))
    except pa.ArrowInvalid as error:
        return str(error).removeprefix("Invalid regular expression: ")[:200]
    return None


def _status(written: str) -> tuple[int, int]:
    if found := re.fullmatch(r"([1-9])(\d?)[xX]{1,2}", written, re.ASCII):
        digits = found[1] + found[2]
        if len(written) == 3:
            return int(digits.ljust(3, "0")), int(digits.ljust(3, "9"))
    return _range(written, r"[1-9]\d\d", "an HTTP status such as 401 or 4xx, or a list of them")


def _range(written: str, number: str, expected: str) -> tuple[int, int]:
    found = re.fullmatch(rf"({number})(?: ?- ?({number}))?", written, re.ASCII)
    if not found or int(found[1]) > int(found[2] or found[1]):
        raise ValueError(f"expected {expected}")
    return int(found[1]), int(found[2] or found[1])


def _method(written: str) -> str:
    if not re.fullmatch(r"[A-Za-z_*-]+", written):
        raise ValueError("expected a method such as POST, or a list such as [GET, POST]")
    for method in _METHODS:
        if sorted(method) == sorted(written.upper()) and method != written.upper():
            raise ValueError(f"there is no such method; did you mean {method}?")
    return written.upper()


def _country(written: str) -> str:
    if not re.fullmatch(r"[A-Za-z]{2}|[A-Za-z]?\*|-", written) or written.upper() == "UK":
        raise ValueError("expected a two-letter ISO code such as DE or GB, or a list of them")
    return written.upper()


def _host(written: str) -> str:
    if re.search(r"[/ ,]|^[^:]*:\d+$", written):
        raise ValueError("expected a host name with no scheme, port or path, such as shop.example")
    return written.lower().removesuffix(".")


_RANGES: dict[str, Callable[[str], tuple[int, int]]] = {
    "status": _status,
    "asn": lambda written: _range(
        re.sub("(?i)AS ?", "", written), r"\d{1,10}", "a number, as 64500"
    ),
    "bytes_sent": lambda written: _range(written, r"\d{1,18}", "a number, or a range as 0-500"),
}
_GLOBS: dict[str, Callable[[str], str]] = {
    "method": _method,
    "path": request_path,
    "query": lambda written: written.removeprefix("?"),
    "protocol": str.upper,
    "country": _country,
    "host": _host,
    **dict.fromkeys(("event", "outcome", "account"), str.lower),
}
