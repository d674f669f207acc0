"""Which requests a rule counts. Every pattern runs in RE2, so in time linear in the text.

A filter's `str` is the same however it was written. It is shown in reasons, and its hash is stored:
another wording, or another order of FIELDS, starts every count again. test_state.py says when.
"""

import functools
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fraud_ip.base.arrays import Integers, Mask, as_mask
from fraud_ip.rules.fields import FIELDS, TEXTS, Fields, Rows

#: As a glob, it stands for a field that is empty.
ABSENT = "-"


#: A filter that costs less is worked out for all requests at once, and shared by all rules.
_COSTLY = FIELDS.index("path")
#: The cost of a filter that asks about other requests, which is the highest.
ASKS = len(FIELDS) + 1

#: Truth tables, one for each request. Bit n is for the case where just those of a rule's questions
#: (see `evidence`) are true whose bits n has.
Tables = NDArray[np.uint64]
ALWAYS = np.uint64(2**64 - 1)


class Filter(ABC):
    def passes(self, fields: Fields, rows: Integers) -> Mask:
        """Which of these rows pass."""
        return self.mask(fields)[rows] if self.cost < _COSTLY else self._passes(fields, rows)

    def mask(self, fields: Fields) -> Mask:
        """Which of all rows pass. The result must not be changed."""
        if (mask := fields.masks.get(self)) is None:
            mask = fields.masks[self] = self._mask(fields)
        return mask

    @abstractmethod
    def _passes(self, fields: Fields, rows: Rows) -> Mask: ...

    def _mask(self, fields: Fields) -> Mask:
        return self._passes(fields, slice(None))

    @property
    @abstractmethod
    def cost(self) -> int:
        """Cheap filters go first, so that the costly ones see only what is left."""

    def leaves(self, is_negated: bool = False) -> Iterator[tuple["Filter", bool]]:
        """The filters on one field that it is made of, and whether each is under a `not`."""
        yield self, is_negated

    def bound(self, is_upper: bool) -> "Filter":
        """What passes if its questions turn out for the best, or else for the worst."""
        return self

    def tables(self, fields: Fields, rows: Integers, asked: Mapping["Filter", np.uint64]) -> Tables:
        """When each row passes, given the table of each question."""
        return self.passes(fields, rows) * ALWAYS


@dataclass(frozen=True)
class Number(Filter):
    field: str
    #: Each from its first to its last value.
    ranges: frozenset[tuple[int, int]]

    def _passes(self, fields: Fields, rows: Rows) -> Mask:
        numbers = fields.numbers(self.field, rows)
        firsts, lasts = self._bounds
        if len(firsts) > 4:
            passing: Mask = firsts.searchsorted(numbers, "right") > lasts.searchsorted(numbers)
            return passing
        each = [(numbers >= first) & (numbers <= last) for first, last in self.ranges]
        return functools.reduce(np.logical_or, each)

    @functools.cached_property
    def _bounds(self) -> Integers:
        return np.sort(np.array(list(self.ranges)).T)

    @property
    def cost(self) -> int:
        return 0

    def __str__(self) -> str:
        spans = (str(a) if a == b else f"{a}-{b}" for a, b in sorted(self.ranges))
        return f"{self.field} {' or '.join(spans)}"


@dataclass(frozen=True)
class Text(Filter):
    """A glob matches the whole text, and a regular expression anywhere in it."""

    field: str
    globs: frozenset[str] = frozenset()
    regexes: frozenset[str] = frozenset()
    normalize: bool = False

    def _passes(self, fields: Fields, rows: Rows) -> Mask:
        if self.globs == {ABSENT} and not self.regexes and self.field in TEXTS:
            passing = fields.is_null(self.field)[rows]
        else:
            passing = fields.matching(self.field, self.normalize, self, rows)
        if self.field == "user_agent" and ABSENT in self.globs:
            return passing & fields.has_user_agent()[rows]
        return passing

    def __call__(self, values: pa.StringArray) -> Mask:
        """Raises ArrowInvalid for a pattern that RE2 refuses."""
        matches = np.zeros(len(values), np.bool_)
        if literals := [glob for glob in self.globs if "*" not in glob]:
            matches |= as_mask(pc.is_in(values, pa.array(literals)))
        if ABSENT in self.globs:
            matches |= as_mask(values.is_null())
        if wild := sorted(glob for glob in self.globs if "*" in glob):
            choices = (".*".join(map(re.escape, glob.split("*"))) for glob in wild)
            matches |= as_mask(pc.match_substring_regex(values, f"(?s)^(?:{'|'.join(choices)})$"))
        if self.regexes:
            pattern = "|".join(f"(?:{regex})" for regex in sorted(self.regexes))
            flags = "(?i)" if self.normalize and re.search(r"(?<!\\)[A-Z]", pattern) else ""
            matches |= as_mask(pc.match_substring_regex(values, flags + pattern))
        return matches

    @property
    def cost(self) -> int:
        return FIELDS.index(self.field)

    def __str__(self) -> str:
        globs = (_quoted(glob) for glob in sorted(self.globs))
        regexes = (f"like {_quoted(regex)}" for regex in sorted(self.regexes))
        return f"{'normalized ' * self.normalize}{self.field} {' or '.join([*globs, *regexes])}"


@dataclass(frozen=True)
class Listed(Filter):
    names: frozenset[str]

    def _passes(self, fields: Fields, rows: Rows) -> Mask:
        return functools.reduce(np.logical_or, (fields.listed(name, rows) for name in self.names))

    @property
    def cost(self) -> int:
        return len(FIELDS)

    def __str__(self) -> str:
        return f"list {' or '.join(map(_quoted, sorted(self.names)))}"


@dataclass(frozen=True)
class Not(Filter):
    inner: Filter

    def _passes(self, fields: Fields, rows: Rows) -> Mask:
        return ~(
            self.inner.mask(fields) if isinstance(rows, slice) else self.inner.passes(fields, rows)
        )

    @property
    def cost(self) -> int:
        return self.inner.cost

    def leaves(self, is_negated: bool = False) -> Iterator[tuple[Filter, bool]]:
        return self.inner.leaves(not is_negated)

    def bound(self, is_upper: bool) -> Filter:
        inner = self.inner.bound(not is_upper)
        return {EVERY_REQUEST: NO_REQUEST, NO_REQUEST: EVERY_REQUEST}.get(inner, Not(inner))

    def tables(self, fields: Fields, rows: Integers, asked: Mapping[Filter, np.uint64]) -> Tables:
        return ~self.inner.tables(fields, rows, asked)

    def __str__(self) -> str:
        return f"not ({self.inner})"


@dataclass(frozen=True)
class _Several(Filter):
    """All of some filters, or any of them."""

    needs_all: bool
    parts: tuple[Filter, ...]

    def _passes(self, fields: Fields, rows: Rows) -> Mask:
        masks = (part.mask(fields) for part in self.parts if part.cost < _COSTLY)
        join = np.logical_and if self.needs_all else np.logical_or
        passing: Mask = functools.reduce(join, masks, np.full(len(fields), self.needs_all))[rows]
        if costly := [part for part in self.parts if part.cost >= _COSTLY]:
            places = np.flatnonzero(passing == self.needs_all)
            undecided = places if isinstance(rows, slice) else rows[places]
            for part in costly:
                if len(places):
                    passing[places] = found = part.passes(fields, undecided)
                    places, undecided = (
                        each[found == self.needs_all] for each in (places, undecided)
                    )
        return passing

    @property
    def cost(self) -> int:
        return self.parts[-1].cost if self.parts else 0

    def leaves(self, is_negated: bool = False) -> Iterator[tuple[Filter, bool]]:
        for part in self.parts:
            yield from part.leaves(is_negated)

    def bound(self, is_upper: bool) -> Filter:
        if self.cost < ASKS:
            return self
        return _several(self.needs_all, (part.bound(is_upper) for part in self.parts))

    def tables(self, fields: Fields, rows: Integers, asked: Mapping[Filter, np.uint64]) -> Tables:
        if self.cost < ASKS:
            return super().tables(fields, rows, asked)
        plain = _Several(self.needs_all, tuple(part for part in self.parts if part.cost < ASKS))
        tables = plain.tables(fields, rows, asked)
        places = np.flatnonzero(tables == ALWAYS * self.needs_all)
        each = (part.tables(fields, rows[places], asked) for part in self.parts[len(plain.parts) :])
        tables[places] = functools.reduce(np.bitwise_and if self.needs_all else np.bitwise_or, each)
        return tables

    def __hash__(self) -> int:
        return hash(self._text)

    def __str__(self) -> str:
        return self._text

    @functools.cached_property
    def _text(self) -> str:
        texts = [str(part) for part in self.parts]
        return ", ".join(texts) if self.needs_all else f"any of ({'; '.join(texts)})"


EVERY_REQUEST: Filter = _Several(True, ())
NO_REQUEST: Filter = _Several(False, ())


def all_of(filters: Iterable[Filter]) -> Filter:
    return _several(True, filters)


def any_of(filters: Iterable[Filter]) -> Filter:
    return _several(False, filters)


def _several(needs_all: bool, filters: Iterable[Filter]) -> Filter:
    parts: set[Filter] = set()
    for each in filters:
        if isinstance(each, _Several) and each.needs_all == needs_all:
            parts.update(each.parts)
        else:
            parts.add(each)
    if (decisive := _Several(not needs_all, ())) in parts:
        return decisive
    if len(parts) == 1:
        return parts.pop()
    return _Several(needs_all, tuple(sorted(parts, key=lambda part: (part.cost, str(part)))))


def _quoted(text: str) -> str:
    return text if re.fullmatch(r"[\w/.*-]+", text) else json.dumps(text, ensure_ascii=False)
