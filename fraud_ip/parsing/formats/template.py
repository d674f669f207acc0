"""A server's own format, as regular expressions, and where it can be as a `Cutter` too.

Servers escape quotes and control characters, so the format's own quotes and tabs are walls that no
text can cross. Between two walls, free text can imitate the fields beside it. An address there is
read from the side that has no free text. With free text on both sides it is read twice, with the
shortest and the longest reading of that text, and counts only if both find it in one place.
"""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Mask, as_mask, only
from fraud_ip.parsing.fields import ORIGIN, REQUEST, Format, first_of
from fraud_ip.parsing.forgery import NO_PEER, doubt
from fraud_ip.parsing.formats.cutting import Cut, Cutter
from fraud_ip.parsing.formats.variables import ANY_IDENT, IDENT, Piece, Variable
from fraud_ip.parsing.text.escapes import unescape, unquoted
from fraud_ip.parsing.text.patterns import ADDRESS, Columns, extract, joined, kept, literal, matches

_ADDRESS_FIELDS = frozenset({"client", "forwarded"})
_TIME_PARTS = frozenset(
    {"year", "short_year", "month", "day", "hour", "minute", "second", "fraction", "offset"}
    | {"date", "clock"}
)
_MOST_VARIABLES = 200
_OPENING_STEPS = 4
_TELLING_STEPS = 3


@dataclass(frozen=True)
class Escaping:
    """How a server writes a visitor's text, and how to undo that in a field."""

    free_text: str
    undo: Callable[[str, pa.StringArray], pa.StringArray] = lambda name, text: text
    has_backslashes: bool = False
    has_walls: bool = True
    is_utc: bool = False


BACKSLASHES = Escaping(
    r'(?:[^"\\\t]|\\.)*',
    lambda name, text: unescape(unquoted(text)) if name in REQUEST else text,
    has_backslashes=True,
)
#: For a server that escapes nothing: the lines to which no visitor has added a quote, and the rest.
NO_QUOTES, ANY_TEXT = Escaping(r'[^"]*'), Escaping(".*", has_walls=False)


@dataclass(frozen=True)
class _Step:
    """A variable, and the literal text between it and the next one."""

    variable: Variable
    after: str

    @property
    def ends_at_wall(self) -> bool:
        return '"' in self.after or "\t" in self.after


class Template:
    """Reads the lines of one format. Raises ValueError for a format that cannot be of use."""

    def __init__(self, pieces: Sequence[Piece], escaping: Escaping = BACKSLASHES) -> None:
        self._start, steps = _steps(pieces)
        if len(steps) > _MOST_VARIABLES:
            raise ValueError(f"it has more than {_MOST_VARIABLES} variables")
        steps = _with_unchecked_text_free(steps)
        self._steps, self._escaping = _with_one_source_a_field(steps), escaping
        self._places = {
            step.variable.field: place
            for place, step in enumerate(self._steps)
            if step.variable.field
        }
        if "client" not in self._places:
            raise ValueError("it has no client address, such as %h, %a, $remote_addr or c-ip")
        self._is_json = self._start.startswith("{")
        sides = {
            name: _free_text_beside(steps, self._places[name], escaping.has_walls)
            for name in _ADDRESS_FIELDS & self._places.keys()
        }
        self._exposed = {name for name, (before, _) in sides.items() if before}
        self._ambiguous = {name for name, both in sides.items() if all(both)}
        source = steps[self._places["client"]].variable
        self._lacks_peer = source.field != "client" and not source.ends_with_peer
        # An empty first value has been trimmed away, and the blank after it too.
        may_be_trimmed = self._exposed and not self._start and steps[0].variable.shape is None
        self._blank = steps[0].after if may_be_trimmed and steps[0].after.isspace() else ""
        self._has_free_host = any(s.variable.is_unchecked and not s.variable.shape for s in steps)
        self._opening = self._pattern(self._steps[:_OPENING_STEPS], ())
        # `damaged` takes no line whose client is exposed, so then its origin alone is enough here.
        wanted: list[Collection[str]] = [
            self._places,
            *[ORIGIN | _TIME_PARTS] * bool(self._exposed),
        ]
        steps, end = self._needed(wanted[-1])
        self._least = self._pattern(steps, ()) + end
        self._ways = self._cutters()
        self._ways += [partial(self._extracted, groups) for groups in wanted]

    def whole(self, lines: pa.StringArray) -> tuple[Mask, Columns]:
        """Lines that have every part of the format, or at least all as far as the client."""
        lines = joined(self._blank, lines) if self._blank else lines
        claimed = matches(self._opening, lines)  # which spares compiling the long patterns
        if claimed.any():
            claimed[claimed] = matches(self._least, kept(claimed, lines))
        if not claimed.any():
            return claimed, {}
        columns = first_of(self._ways, kept(claimed, lines))[1]
        if self._blank and (first := self._steps[0].variable.field) in columns:
            columns[first] = pc.ascii_ltrim(columns[first], self._blank)
        return claimed, self._finished(columns)

    def damaged(self, lines: pa.StringArray) -> tuple[Mask, Columns]:
        """Lines that follow the format as far as the client, and are then cut short or differ."""
        return self._leniently(lines, self._places["client"])

    def cut_short(self, lines: pa.StringArray) -> tuple[Mask, Columns]:
        """Those of them that no other format could have written.

        They end early, or differ only after a quote or a few variables have followed the client.
        """
        last = self._places["client"] + _TELLING_STEPS
        later = range(self._places["client"], min(last, len(self._steps)))
        walls = (place for place in later if self._steps[place].ends_at_wall)
        return self._leniently(lines, next(walls, last))

    def _extracted(self, groups: Collection[str], lines: pa.StringArray) -> tuple[Mask, Columns]:
        steps, end = self._needed(groups)
        claimed, columns = extract(self._pattern(steps, groups) + end, lines)
        if exposed := self._exposed & columns.keys():
            longest = self._pattern(steps, exposed, is_lazy=False) + end
            _, others = extract(longest, kept(claimed, lines))
            for name in exposed & self._ambiguous:
                is_one = self._has_one_place(name, steps, end, kept(claimed, lines))
                others[name] = only(is_one, others[name])
            columns |= others
        return claimed, columns

    def _has_one_place(
        self, name: str, steps: list[_Step], end: str, lines: pa.StringArray
    ) -> Mask:
        """Equal texts would not do: a visitor can put the same address on both sides."""
        place = self._places[name]
        readings = (
            f"(?P<start>{self._pattern(steps[:place], (), is_lazy)})"
            + self._steps_pattern(steps[place:], {name}, is_lazy)
            for is_lazy in (True, False)
        )
        shortest, longest = (extract(each + end, lines)[1] for each in readings)
        is_same = (pc.equal(shortest[group], longest[group]) for group in ("start", name))
        return as_mask(pc.and_(*is_same))

    def _needed(self, groups: Collection[str]) -> tuple[list[_Step], str]:
        """The steps up to the first wall after the last of these fields, and what ends them."""
        last = max(self._places.get(name, 0) for name in groups)
        for place, step in enumerate(self._steps):
            if place >= last and '"' in step.after and self._escaping.has_backslashes:
                return self._steps[: place + 1], ""
        return self._steps, "$"

    def _pattern(self, steps: list[_Step], groups: Collection[str], is_lazy: bool = True) -> str:
        return self._literal(self._start) + self._steps_pattern(steps, groups, is_lazy)

    def _steps_pattern(self, steps: list[_Step], groups: Collection[str], is_lazy: bool) -> str:
        return "".join(
            self._capture(step.variable, groups, is_lazy) + self._literal(step.after)
            for step in steps
        )

    def _cutters(self) -> list[Format]:
        steps, end = self._needed(self._places)
        has_delimiters = all(step.after for step in steps[:-1])
        if self._exposed or not has_delimiters:
            return []
        cuts = [Cut(s.variable.field, self._capture(s.variable, ()), s.after) for s in steps]
        return [Cutter(self._start, cuts, end, self._escaping.has_backslashes)]

    def _leniently(self, lines: pa.StringArray, last_sure: int) -> tuple[Mask, Columns]:
        """Up to the step `last_sure`, a line may end but not differ."""
        client = self._places["client"]
        opening = self._pattern(self._steps[: min(client, _OPENING_STEPS)], ())
        if "client" in self._exposed or not matches(opening, lines).any():
            return np.zeros(len(lines), np.bool_), {}
        pattern = ""
        for place, step in reversed(list(enumerate(self._steps))):
            pattern = self._lenient_step(place, step) + pattern
            if place > client:
                pattern = f"(?:{pattern})?" if place > last_sure else rf"(?:{pattern}|\S*$)"
        claimed, columns = extract(self._literal(self._start) + pattern, lines)
        return claimed, self._finished(columns)

    def _lenient_step(self, place: int, step: _Step) -> str:
        """A variable and its text. A line may end within it, unless half of it would mislead."""
        variable = ANY_IDENT if step.variable == IDENT else step.variable
        after = self._literal(step.after)
        if not step.after and place == len(self._steps) - 1:
            after = r"(?:\s|$)" if variable.shape else "$"
        elif step.after and place > self._places["client"] and variable.field != "forwarded":
            after = f"(?:{after}|{self._literal(step.after[0])}?$)"
        return self._capture(variable, self._places.keys() - self._exposed) + after

    def _capture(self, variable: Variable, groups: Collection[str], is_lazy: bool = True) -> str:
        free_text = self._escaping.free_text + "?" * is_lazy
        shape = variable.shape or free_text
        if variable.quotes_if_empty:
            shape = f'""|{shape}'
        elif variable.field == "client" and variable.shape is None:
            shape = f"-|{free_text}{ADDRESS}"
        return f"(?P<{variable.field}>{shape})" if variable.field in groups else f"(?:{shape})"

    def _literal(self, text: str) -> str:
        """The text as a pattern. In JSON, blanks around punctuation do not matter."""
        if not self._is_json:
            return f"(?:{literal(text.encode())})"
        pattern = literal(re.sub(r"\s*([{}:,])\s*", r"\1", text).encode())
        return "(?:" + re.sub(r"\\x(?:7b|7d|3a|2c)", r" *\g<0> *", pattern) + ")"

    def _finished(self, columns: Columns) -> Columns:
        """Undo escapes, and put a time that came in parts together."""
        parts = {name: columns.pop(name) for name in columns.keys() & _TIME_PARTS}
        if "date" in parts:
            columns["time"] = joined(parts["date"], " ", parts["clock"])
        elif parts:
            year = parts["year"] if "year" in parts else joined("20", parts["short_year"])
            date = joined(year, "-", parts["month"], "-", parts["day"])
            clock = joined(parts["hour"], ":", parts["minute"], ":", parts.get("second", "00"))
            rest = (".", parts.get("fraction", "0"), parts.get("offset", ""))
            columns["time"] = joined(date, "T", clock, *rest)
        columns = {name: self._escaping.undo(name, text) for name, text in columns.items()}
        if self._has_free_host and "host" in columns:  # it has taken in any wrapper before it
            columns["host"] = pc.replace_substring_regex(columns["host"], "^.* ", "")
        if self._escaping.is_utc and "time" in columns:
            columns["is_utc"] = columns["time"]
        if self._lacks_peer and columns:
            columns = doubt(columns, NO_PEER, as_mask(columns["client"].is_valid()))
        return columns


def _steps(pieces: Sequence[Piece]) -> tuple[str, list[_Step]]:
    literals = [""]
    variables: list[Variable] = []
    for piece in pieces:
        if isinstance(piece, str):
            literals[-1] += piece
        elif piece.field == "query" and not literals[-1] and _ends_with_path(variables):
            continue  # side by side they cannot be told apart, and need not be
        else:
            variables.append(piece)
            literals.append("")
    return literals[0], list(map(_Step, variables, literals[1:]))


def _ends_with_path(variables: Sequence[Variable]) -> bool:
    return bool(variables) and variables[-1].field == "path"


def _with_unchecked_text_free(steps: list[_Step]) -> list[_Step]:
    """A Host header with spaces in it is free text, which matters if the client comes next."""
    freed, is_before_client = [], False
    for step in reversed(steps):
        is_before_client &= not step.ends_at_wall
        is_free = is_before_client and step.variable.is_unchecked
        freed.append(
            replace(step, variable=replace(step.variable, shape=None)) if is_free else step
        )
        is_before_client |= step.variable.field == "client"
    return freed[::-1]


def _with_one_source_a_field(steps: list[_Step]) -> list[_Step]:
    """Keep each field's best variable. With no peer, a forwarded header is the client."""
    best: dict[str | None, int] = {}
    for place in sorted(range(len(steps)), key=lambda place: steps[place].variable.rank):
        best.setdefault(steps[place].variable.field, place)
    if "client" not in best and "forwarded" in best:
        best["client"] = best.pop("forwarded")
    has_year = best.keys() & {"year", "short_year"}
    has_parts = has_year and best.keys() >= {"month", "day", "hour", "minute"}
    has_parts = has_parts or best.keys() >= {"date", "clock"}
    unused = frozenset() if has_parts and "time" not in best else _TIME_PARTS
    fields = {place: field for field, place in best.items() if field not in unused}
    return [
        step
        if step.variable.field is None
        else replace(step, variable=replace(step.variable, field=fields.get(place)))
        for place, step in enumerate(steps)
    ]


def _free_text_beside(steps: list[_Step], place: int, has_walls: bool) -> tuple[bool, bool]:
    """Whether there is free text before and after a variable, within its walls."""
    walls = [number + 1 for number, step in enumerate(steps) if has_walls and step.ends_at_wall]
    first = max((wall for wall in walls if wall <= place), default=0)
    end = min((wall for wall in walls if wall > place), default=len(steps))
    is_free = [step.variable.shape is None for step in steps]
    before, after = any(is_free[first:place]), any(is_free[place + 1 : end])
    # A forwarded header starts with free text of its own.
    return before or (is_free[place] and after), after
