"""A server's own format, as regular expressions.

Servers escape quotes and control characters, so the format's own quotes and tabs are walls that no
text can cross. Between two walls, free text can imitate the fields beside it. An address there is
read from the side that has no free text. With free text on both sides it is read twice, with the
shortest and the longest reading of that text, and counts only if both agree.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Mask, as_mask
from fraud_ip.logs.escapes import unescape
from fraud_ip.logs.fields import REQUEST, Wanted
from fraud_ip.logs.formats.variables import ANY_IDENT, IDENT, Piece, Variable
from fraud_ip.logs.patterns import ADDRESS, Columns, extract, joined, kept, only

_FREE_TEXT = r'(?:[^"\\\t]|\\.)*'
_ADDRESS_FIELDS = frozenset({"client", "forwarded"})
_TIME_PARTS = frozenset(
    {"year", "short_year", "month", "day", "hour", "minute", "second", "fraction", "offset"}
)
_MOST_VARIABLES = 200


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

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self._start, steps = _steps(pieces)
        if len(steps) > _MOST_VARIABLES:
            raise ValueError(f"it has more than {_MOST_VARIABLES} variables")
        self._steps = _with_one_source_a_field(steps)
        self._places = {
            step.variable.field: place
            for place, step in enumerate(self._steps)
            if step.variable.field
        }
        if "client" not in self._places:
            raise ValueError("it has no client address, such as %h, %a or $remote_addr")
        self._is_json = self._start.startswith("{")
        sides = {
            name: _free_text_beside(steps, self._places[name])
            for name in _ADDRESS_FIELDS & self._places.keys()
        }
        self._exposed = {name for name, (before, _) in sides.items() if before}
        self._ambiguous = {name for name, both in sides.items() if all(both)}

    @property
    def starts_like_common(self) -> bool:
        """Whether a line that starts `CLIENT - - [TIME] "` means what it does in that format."""
        marks = {"client": "C", "time": "T", None: "-"}
        outline = self._start + "".join(
            marks.get(step.variable.field, "?") + step.after for step in self._steps
        )
        return outline.startswith('C - - [T] "')

    def whole(self, lines: pa.StringArray, wanted: Wanted) -> tuple[Mask, Columns]:
        """Lines that have every part of the format."""
        groups = _groups(wanted)
        claimed, columns = extract(self._whole_pattern(groups, f"{_FREE_TEXT}?"), lines, groups)
        if exposed := self._exposed & columns.keys():
            longest = self._whole_pattern(groups, _FREE_TEXT)
            _, others = extract(longest, kept(claimed, lines), exposed)
            for name in exposed & self._ambiguous:
                others[name] = only(as_mask(pc.equal(columns[name], others[name])), others[name])
            columns |= others
        return claimed, _finished(columns)

    def damaged(self, lines: pa.StringArray, wanted: Wanted) -> tuple[Mask, Columns]:
        """Lines that follow the format as far as the client, and are then cut short or differ."""
        if "client" in self._exposed:
            return np.zeros(len(lines), np.bool_), {}
        pattern = ""
        for place, step in reversed(list(enumerate(self._steps))):
            pattern = self._lenient_step(place, step) + pattern
            if place > self._places["client"]:
                pattern = f"(?:{pattern})?"
        groups = _groups(wanted) - self._exposed
        claimed, columns = extract(self._literal(self._start) + pattern, lines, groups)
        return claimed, _finished(columns)

    def _whole_pattern(self, groups: Wanted, free_text: str) -> str:
        """The format up to the first quote after the last wanted field, or to the line's end."""
        last = max(self._places.get(name, 0) for name in groups | {"client"})
        pattern = self._literal(self._start)
        for place, step in enumerate(self._steps):
            pattern += _capture(step.variable, free_text) + self._literal(step.after)
            if place >= last and '"' in step.after:
                return pattern
        return pattern + "$"

    def _lenient_step(self, place: int, step: _Step) -> str:
        """A variable and its text. A line may end within it, unless half of it would mislead."""
        variable = ANY_IDENT if step.variable == IDENT else step.variable
        after = self._literal(step.after)
        if not step.after and place == len(self._steps) - 1:
            after = r"(?:\s|$)" if variable.shape else "$"
        elif step.after and place > self._places["client"] and variable.field != "forwarded":
            after = f"(?:{after}|{self._literal(step.after[0])}?$)"
        return _capture(variable, f"{_FREE_TEXT}?") + after

    def _literal(self, text: str) -> str:
        """The text as a pattern. In JSON, blanks around punctuation do not matter."""
        if self._is_json:
            text = re.sub(r"\s*([{}:,])\s*", r"\1", text)
        escaped = (
            chr(byte) if bytes([byte]).isalnum() else f"\\x{byte:02x}" for byte in text.encode()
        )
        pattern = "".join(escaped)
        if self._is_json:
            pattern = re.sub(r"\\x(?:7b|7d|3a|2c)", r" *\g<0> *", pattern)
        return f"(?:{pattern})"


def _steps(pieces: Sequence[Piece]) -> tuple[str, list[_Step]]:
    literals, variables = [""], []
    for piece in pieces:
        if isinstance(piece, str):
            literals[-1] += piece
        else:
            variables.append(piece)
            literals.append("")
    return literals[0], list(map(_Step, variables, literals[1:]))


def _with_one_source_a_field(steps: list[_Step]) -> list[_Step]:
    """Keep each field's best variable. With no peer, a forwarded header is the client."""
    best: dict[str | None, int] = {}
    for place in sorted(range(len(steps)), key=lambda place: steps[place].variable.rank):
        best.setdefault(steps[place].variable.field, place)
    if "client" not in best and "forwarded" in best:
        best["client"] = best.pop("forwarded")
    has_year = best.keys() & {"year", "short_year"}
    has_parts = has_year and best.keys() >= {"month", "day", "hour", "minute"}
    unused = frozenset() if has_parts and "time" not in best else _TIME_PARTS
    fields = {place: field for field, place in best.items() if field not in unused}
    return [
        step
        if step.variable.field is None
        else replace(step, variable=replace(step.variable, field=fields.get(place)))
        for place, step in enumerate(steps)
    ]


def _free_text_beside(steps: list[_Step], place: int) -> tuple[bool, bool]:
    """Whether there is free text before and after a variable, within its walls."""
    walls = [number + 1 for number, step in enumerate(steps) if step.ends_at_wall]
    first = max((wall for wall in walls if wall <= place), default=0)
    end = min((wall for wall in walls if wall > place), default=len(steps))
    is_free = [step.variable.shape is None for step in steps]
    before, after = any(is_free[first:place]), any(is_free[place + 1 : end])
    # A forwarded header starts with free text of its own.
    return before or (is_free[place] and after), after


def _capture(variable: Variable, free_text: str) -> str:
    if variable.quotes_if_empty:
        return f'(?:""|{free_text})'
    if variable.field == "client" and variable.shape is None:
        return f"(?P<client>-|{free_text}{ADDRESS})"
    name = f"P<{variable.field}>" if variable.field else ":"
    return f"(?{name}{variable.shape or free_text})"


def _groups(wanted: Wanted) -> Wanted:
    return wanted | _TIME_PARTS if "time" in wanted else wanted


def _finished(columns: Columns) -> Columns:
    """Undo escapes, and put a time that came in parts together."""
    if "day" in columns:
        year = columns["year"] if "year" in columns else joined("20", columns["short_year"])
        date = joined(year, "-", columns["month"], "-", columns["day"])
        clock = joined(columns["hour"], ":", columns["minute"], ":", columns.get("second", "00"))
        rest = (".", columns.get("fraction", "0"), columns.get("offset", ""))
        columns["time"] = joined(date, "T", clock, *rest)
    return {name: unescape(text) if name in REQUEST else text for name, text in columns.items()}
