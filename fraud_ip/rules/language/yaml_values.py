"""A YAML document read strictly: every scalar is text, and every complaint names its line.

YAML's own typing is never applied, as it reads `1:2:3:4:5:6:7:8` as a number and `no` as false.
"""

import difflib
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeVar

import yaml

from fraud_ip.errors import UsageError

T = TypeVar("T")

#: An alias counts as all the values that it stands for.
MAX_VALUES = 1_000_000

_HINTS = {
    "'\\t'": "; use spaces, not tabs",
    "'`'": "; remove the Markdown fence",
    "alias": "; put a value that starts with * in quotes",
    "escape": "; put a value with backslashes in single quotes",
}
_NO_COLON = "this key lacks its colon, or the space after it"
_NO_QUOTE = "this quote is not closed"
_CLOSERS = {"[": "]", "{": "}"}


class _TooManyValuesError(Exception):
    pass


class _Loader(yaml.SafeLoader):
    """Counts the values, and for an alias all that it stands for. It also places a fault."""

    def __init__(self, content: str) -> None:
        super().__init__(content)
        self._values = 0
        self._anchored: dict[str, int] = {}
        self._content = content
        #: The last one that ran over a line's end.
        self._scalar: yaml.ScalarToken | None = None

    def scan_plain(self) -> yaml.ScalarToken:
        return self._noted(super().scan_plain())

    def scan_flow_scalar(self, style: str) -> yaml.ScalarToken:
        return self._noted(super().scan_flow_scalar(style))

    def _noted(self, token: yaml.ScalarToken) -> yaml.ScalarToken:
        if token.start_mark.line < token.end_mark.line:
            self._scalar = token
        return token

    def fault(self, error: yaml.MarkedYAMLError) -> tuple[Any, str | None]:
        """Where to mend it, and what. YAML notices only on a later line that one has not ended."""
        found, context, text = error.problem_mark, error.context or "", self._scalar
        if "simple key" in context:
            return error.context_mark, _NO_COLON
        if "quoted scalar" in context and "unexpected" in (error.problem or ""):
            return error.context_mark, _NO_QUOTE
        if "parsing a flow" in context and (opening := error.context_mark):
            rest = self._content[opening.index :]
            if rest[:1] in _CLOSERS and rest.count(rest[0]) > rest.count(_CLOSERS[rest[0]]):
                return opening, f"this {rest[0]} is not closed"
        if found and text and found.line == text.end_mark.line:
            start = text.start_mark
            if not text.plain:
                return start, _NO_QUOTE
            if not self._content[start.index - start.column : start.index].strip():
                return start, _NO_COLON
        return found, error.problem

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        before, event = self._values, self.peek_event()
        is_alias = isinstance(event, yaml.AliasEvent)
        self._values += self._anchored.get(event.anchor, 1) if is_alias else 1
        if self._values > MAX_VALUES:
            raise _TooManyValuesError
        node = super().compose_node(parent, index)
        if event.anchor and not is_alias:
            self._anchored[event.anchor] = self._values - before
        return node


@dataclass(frozen=True)
class Value:
    """One node of the document. `label` is its path of keys, such as `block.drop.url`."""

    node: yaml.Node
    file: str
    label: str = ""
    #: An error names its line, since an indented value begins below it.
    key: yaml.Node | None = None

    @classmethod
    def parse(cls, content: str, file: str) -> "Value":
        """The root of a document."""
        content = content.replace("\xa0", " ")  # as pasted from a web page
        try:
            root = (loader := _Loader(content)).get_single_node()
        except _TooManyValuesError:
            raise UsageError(
                f"{file} has more than the limit of {MAX_VALUES:,} values; move long"
                " lists to files of their own"
            ) from None
        except yaml.MarkedYAMLError as error:
            mark, problem = loader.fault(error)
            line, told = f", line {mark.line + 1}" if mark else "", f"{error.context} {problem}"
            hint = "".join(hint for sign, hint in _HINTS.items() if sign in told)
            raise UsageError(f"{file}{line}: not valid YAML: {problem}{hint}") from None
        except (yaml.YAMLError, RecursionError):
            raise UsageError(f"{file} is not YAML text; save it as UTF-8") from None
        if root is None:
            raise UsageError(
                f"{file} is empty; name a list, as in `block: {{ours: {{path: ours.txt}}}}`"
            )
        return cls(root, file)

    @property
    def line(self) -> int:
        return (self.key or self.node).start_mark.line + 1

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    @property
    def is_scalar(self) -> bool:
        return isinstance(self.node, yaml.ScalarNode) and not self._is_null()

    @property
    def is_empty(self) -> bool:
        return self._is_null() or not self.node.value

    def error(self, problem: str) -> UsageError:
        """An error that points here."""
        subject = f"{self.label}: " if self.label else ""
        return UsageError(f"{self.file}, line {self.line}: {subject}{problem}")

    def mapping(self, known: Collection[str] | None = None) -> dict[str, "Value"]:
        """The values by key. No key may repeat, nor be other than the `known` ones."""
        if self._is_null():
            return {}
        if not isinstance(self.node, yaml.MappingNode):
            keys = f", with the keys {', '.join(known)}" if known else ""
            raise self.error(f"expected `key: value` pairs{keys}")
        found: dict[str, Value] = {}
        for key_node, node in self.node.value:
            key = Value(key_node, self.file, self.label)
            name = key.read(str)
            if name in found:
                raise key.error(f"{name!r} is given twice; join the two, or rename one")
            if known is not None and name not in known:
                raise key.error(f"unknown key {name[:80]!r}; {suggestion(name, known)}")
            found[name] = Value(node, self.file, f"{self.label}.{name}".removeprefix("."), key_node)
        return found

    def items(self) -> list["Value"]:
        """The items of a sequence. A lone value is a sequence of one."""
        if not isinstance(self.node, yaml.SequenceNode):
            return [self]
        if not self.node.value:
            raise self.error("has no entries; give one, or leave the key out")
        return [Value(node, self.file, self.label) for node in self.node.value]

    def read(self, parse: Callable[[str], T]) -> T:
        """A scalar, through a parser that raises ValueError."""
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.error("expected a single value; put it in quotes if it has : [ or {")
        written = self.node.value.strip()
        if self._is_null() or not written:
            raise self.error("has no value")
        if written.startswith(("\u201c", "\u2018", "\u201e")):
            raise self.error('has typographic quotes; use plain ones (")')
        try:
            return parse(written)
        except ValueError as error:
            raise self.error(str(error)) from None

    def _is_null(self) -> bool:
        return self.node.tag == "tag:yaml.org,2002:null"


def optional(keys: Mapping[str, Value], key: str, parse: Callable[[str], T], default: T) -> T:
    return keys[key].read(parse) if key in keys else default


def suggestion(name: str, known: Collection[str]) -> str:
    nearest = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.5)
    return f"did you mean {nearest[0]}?" if nearest else f"use {', '.join(known)}"


def percentage(written: str) -> Fraction:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?%", written, re.ASCII)
    if not found or float(found[1]) > 100:
        raise ValueError("expected a percentage from 0% to 100%")
    return Fraction(round(float(found[1]) * 1000), 100_000)
