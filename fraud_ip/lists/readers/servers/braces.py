"""nginx and nftables, whose statements stand in braces.

allow 192.0.2.5; deny all;          the first match of a block decides
geo $bad { default 0; NET 1; }      also `map`, and a file that they include; the narrowest decides
set bad { elements = { NET, ... } } also `add element`
ip saddr NET drop                   the first match of a chain decides
"""

import re
from dataclasses import dataclass

from fraud_ip.lists import limits
from fraud_ip.lists.readers.context import Context
from fraud_ip.lists.readers.lines import looks_like_address, starts_with_entry
from fraud_ip.lists.readers.meaning import word_says
from fraud_ip.lists.readers.servers.dialect import (
    ADDRESS,
    GAP,
    START,
    UNREAD,
    Dialect,
    Found,
    other_directive,
    rule,
)
from fraud_ip.lists.readers.servers.sets import NOMATCH, Sets

_STATEMENT = re.compile(r"([^;{}]*)([;{}]|$)")
_VALUES = re.compile(r"(geo|map)(?: \$(\S+))? \$(\S+)")
_SET = re.compile(r"(?:set|define|(?:nft )?add (?:element|set)(?: \S+){1,2}) (\S+?)(?: ?=)?")
_GEO_PARAMETERS = ("include", "proxy", "proxy_recursive", "ranges", "hostnames", "volatile")
_SOURCE = re.compile(r"(.*?)\bip6? saddr (!= )?(\{[^{}]*\}|[^{ ]+) ?(.*)")
_VERDICT = re.compile(r"\b(accept|drop|reject)\b")
_UNCONDITIONAL = re.compile(r"((nft )?add rule( \S+){2,3} )?(counter (packets \d+ bytes \d+ )?)?")


@dataclass(eq=False)
class _Block:
    #: `values` for geo and a map of addresses, `set`, or `ignored` for another map.
    kind: str = ""
    name: str = ""


class Braces(Dialect):
    SIGN = (
        rf"(^|[;{{]){START[1:]}((allow|deny)[\s\x{{a0}}]+[^\s;]+[ \t]*;|(geo|map){GAP}\$)"
        rf"|{START}({ADDRESS}[^\s;,]*{GAP}[^\s;#]+;[ \t]*(#|$)|table .*\{{|(nft )?add element )"
        rf"|\bip6? saddr |{START}(set|define) \S+ (= )?\{{"
    )

    def __init__(self, context: Context, sets: Sets) -> None:
        super().__init__(context, sets)
        self._blocks = [_Block()]
        #: The start of a statement that goes on in the next line.
        self._begun = ""

    def read(self, line: str) -> Found | None:
        if " saddr " in line and (source := _SOURCE.fullmatch(line)):
            return self._nftables_rule(line, *source.groups())
        if self._begun and (self._begun in ("allow", "deny") or line.startswith("{")):
            line = f"{self._begun} {line}"
        self._begun = ""
        if len(self._blocks) == 1 and not self._is_statement(line):
            self._begun = line
            return [] if line in ("allow", "deny") or _VALUES.fullmatch(line) else None
        found: Found = []
        for written, end in _STATEMENT.findall(line):
            text = written.strip()
            if end == "{":
                self._open(text)
            elif text and not end and not starts_with_entry(text) and " " not in text:
                self._begun = text
            elif text:
                self._begun = "" if end else text
                found += self._statement(text)
            if end == "}" and len(self._blocks) > 1:
                self._blocks.pop()
        return found

    def _is_statement(self, line: str) -> bool:
        """Whether a line outside all blocks is more than an entry and its note."""
        if starts_with_entry(line):
            return line.endswith(";") and line.count(" ") == 1 and " ;" not in line
        return ";" in line or "{" in line or line.startswith("flush ")

    def _open(self, head: str) -> None:
        outer, block = self._blocks[-1], _Block()
        if values := _VALUES.fullmatch(head):
            is_of_addresses = values[1] == "geo" or re.search("addr|ip|forwarded", values[2] or "")
            block = _Block("values" if is_of_addresses else "ignored", values[3])
            self._sets.defaults.setdefault(block.name, "")
        elif named := _SET.fullmatch(head):
            block = _Block("set", named[1])
        elif outer.kind == "set":
            block = outer
        limits.check_nesting(len(self._blocks), self._context.source)
        self._blocks.append(block)

    def _statement(self, text: str) -> Found:
        block, (first, _, rest) = self._blocks[-1], text.partition(" ")
        is_nested = len(self._blocks) > 1
        if block.kind == "ignored":
            return []
        if block.kind == "set":
            elements = (element.split()[0] for element in text.split(",") if element.strip())
            return [(e, self._sets.group(block.name)) for e in elements if looks_like_address(e)]
        if (word := first.lower()) in ("allow", "deny") and rest:
            group = self._context.group(word_says(word), word, block, "first")
            return [] if rest == "unix:" else [rule(rest, group)]
        if block.kind == "values" or (not is_nested and first == "default"):
            return self._value(block.name, first, rest)
        if starts_with_entry(text):
            return [(text, UNREAD)] if is_nested else self._value("", first, rest)
        return other_directive(text, is_nested)

    def _value(self, name: str, key: str, value: str) -> Found:
        if key in ("default", "0.0.0.0/0", "::/0"):
            self._sets.defaults[name] = value
            return []
        if key == "delete":
            return [(value, self._sets.group(name, NOMATCH))]
        text = f"{key} {value}" if value.isdecimal() else key  # the number may be a score
        return [] if key in _GEO_PARAMETERS else [(text, self._sets.group(name, value))]

    def _nftables_rule(self, line: str, before: str, is_not: str, source: str, after: str) -> Found:
        verdict = _VERDICT.search(after)
        if not verdict or not (said := word_says(verdict[1])):
            return []
        if is_not or line.count("{") != line.count("}"):
            return [(line, UNREAD)]
        if said == "block" and not _UNCONDITIONAL.fullmatch(before + after[: verdict.start()]):
            return [(source, self._context.group("nothing", "further conditions"))]
        if source.startswith(("@", "$")):
            self._sets.use(source[1:], said)
            return []
        group = self._context.group(said, verdict[1], self._blocks[-1], "first")
        return [rule(entry, group) for entry in re.findall(r"[^{}, ]+", source)]
