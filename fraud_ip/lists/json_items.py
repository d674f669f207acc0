"""Lists in JSON: one object a line, as in Spamhaus DROP, or one document, as APIs give them.

An entry is the value of the key that `column` names, or else of a key such as `cidr` or
`ipAddress`, at any depth. A bare array of strings is a list too. Other objects are metadata.
"""

import functools
import json
import math
import re
from collections.abc import Generator, Iterable, Iterator
from typing import Any

from fraud_ip.errors import UsageError
from fraud_ip.lists import limits
from fraud_ip.lists.items import (
    ADDRESS_HEADINGS,
    BYTES_AT_ONCE,
    DOMAIN_HEADINGS,
    SCORE_HEADINGS,
    Item,
    Items,
    batched,
    block_spans,
    heading,
)
from fraud_ip.lists.json_pieces import BadJsonError, ExtraDataError, Large, parse
from fraud_ip.lists.lines import COMMENT_MARKS, looks_like_address
from fraud_ip.lists.scores import parse_score
from fraud_ip.lists.spec import Selection

_START = re.compile(rb'\s*(\{|\[\s*[{"\]])')
_Scored = tuple[str, float]
_Roles = tuple[list[str], str | None]
_MOST_ENTRY_KEYS = 256
_MOST_CACHED_CHARACTERS = 4096


def is_json(content: bytes) -> bool:
    return bool(_START.match(content))


def json_items(content: bytes, selection: Selection, source: str) -> Iterator[Items]:
    """The items of JSON lines, or of a document. All of a document counts as its first line."""
    limits.check_records(content.count(b"{") + content.count(b"["), "arrays and objects", source)
    return batched(_items(content, _Finder(selection), source))


def _items(content: bytes, finder: "_Finder", source: str) -> Iterator[Item]:
    try:
        document = parse(content, 0, len(content))
        yield from ((text, 1, score) for text, score in finder.find(document))
    except ExtraDataError:
        limits.check_records(content.count(b"\n"), "lines", source)
        yield from _line_items(content, finder)
    except BadJsonError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise UsageError(f"{source}, line {line}: {error}") from None
    except (RecursionError, ValueError):
        raise UsageError(f"{source} is not JSON of any list's shape") from None


def _line_items(content: bytes, finder: "_Finder") -> Iterator[Item]:
    for number, line in enumerate(_lines(content), 1):
        if isinstance(line, str) and (not line or line.startswith(COMMENT_MARKS)):
            continue
        try:
            value = json.loads(line) if isinstance(line, str) else parse(content, *line)
            for text, score in finder.find(value):
                yield text, number, score
        except (RecursionError, ValueError):
            yield "(not JSON)", number, math.nan


def _lines(content: bytes) -> Iterator[str | tuple[int, int]]:
    """Each line, or the span of one that is too long to copy."""
    for start, end in block_spans(content):
        if end - start > BYTES_AT_ONCE:
            yield start, end
        else:
            yield from map(str.strip, content[start:end].decode().split("\n"))


class _Finder:
    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._roles = functools.lru_cache(maxsize=64)(functools.partial(_roles, selection))

    def find(self, document: Any) -> Iterator[_Scored]:
        """The entries of a document, or of one line."""
        if not _is_array(document):
            yield from self._within([document])
            return
        for piece in document if isinstance(document, Large) else [document]:
            yield from ((_text(item), math.nan) for item in piece if isinstance(item, str))
            yield from self._within(piece)

    def _within(self, values: Iterable[Any]) -> Iterator[_Scored]:
        """The entries of the outermost objects that have any."""
        pending = list(values)
        while pending:
            value = pending.pop()
            if isinstance(value, list):
                pending += value
            elif isinstance(value, dict) and value:
                keys = tuple(value)
                is_short = sum(map(len, keys)) <= _MOST_CACHED_CHARACTERS
                roles = self._roles(keys) if is_short else _roles(self._selection, keys)
                if not (yield from self._in_object([value], roles)):
                    pending += value.values()
            elif isinstance(value, Large) and (
                value.is_array or not (yield from self._in_object(value, self._large_roles(value)))
            ):
                for piece in value:
                    yield from self._within(piece if value.is_array else piece.values())

    def _in_object(
        self, pieces: Iterable[dict[str, Any]], roles: _Roles
    ) -> Generator[_Scored, None, bool]:
        """An object's own entries. Returns whether it has any."""
        (entry_keys, score_key), score, has_any = roles, math.nan, False
        for piece in pieces if score_key else ():
            if score_key in piece:
                score = parse_score(str(piece[score_key]))
        for piece in pieces if entry_keys else ():
            for value in map(piece.get, entry_keys):
                for text in filter(None, (value,) if isinstance(value, str) else _strings(value)):
                    has_any = True
                    yield _text(text), score
        for piece in () if has_any or self._selection.column else pieces:
            for array in filter(_is_array, piece.values()):
                for text in filter(looks_like_address, _strings(array)):
                    has_any = True
                    yield _text(text), score
        return has_any

    def _large_roles(self, record: Large) -> _Roles:
        """The roles among all of its keys, of which only those in the running are held."""
        entry_keys: list[str] = []
        score_key = None
        for piece in record:
            keys = dict.fromkeys([*entry_keys, *filter(None, [score_key]), *piece])
            entry_keys, score_key = _roles(self._selection, tuple(keys))
            if len(entry_keys) > _MOST_ENTRY_KEYS:
                raise ValueError("too many keys")
        return entry_keys, score_key


def _is_array(value: Any) -> bool:
    return isinstance(value, list) or (isinstance(value, Large) and value.is_array)


def _strings(value: Any) -> Iterator[str]:
    """The strings in an array. Any other value has none."""
    if _is_array(value):
        for piece in value if isinstance(value, Large) else [value]:
            yield from (item for item in piece if isinstance(item, str))


def _roles(selection: Selection, keys: tuple[str, ...]) -> _Roles:
    """The keys that hold an object's entries, and the one that holds its score."""
    names = [(key, heading(key)) for key in keys]

    def matching(chosen: str | None, known: re.Pattern[str]) -> list[str]:
        if chosen:
            wanted = heading(chosen)
            return [key for key, name in names if name == wanted]
        return [key for key, name in names if known.fullmatch(name)]

    entries = matching(selection.column, ADDRESS_HEADINGS)
    # An address beside the network or the name that it belongs to: only the address is listed.
    if exact := [key for key in entries if re.fullmatch("ip(addr(ess)?)?", heading(key))]:
        entries = exact
    scores = matching(selection.score_column, SCORE_HEADINGS)
    named = [key for key in scores if "score" in heading(key)] or scores
    return entries or matching(selection.column, DOMAIN_HEADINGS), next(iter(named), None)


def _text(value: str) -> str:
    return value.encode(errors="replace").decode()  # JSON can spell half a surrogate pair
