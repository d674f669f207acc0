"""Walks parsed JSON for its entries. What an object or a key says holds for all under it."""

import functools
import math
from collections.abc import Generator, Iterable, Iterator
from typing import Any

from fraud_ip.lists.readers.context import Context, Group
from fraud_ip.lists.readers.headings import VALUE_HEADINGS
from fraud_ip.lists.readers.items import Item
from fraud_ip.lists.readers.json import stix
from fraud_ip.lists.readers.json.keys import MOST_KEYS, CandidateKeys, Keys, has_role
from fraud_ip.lists.readers.json.pieces import Large
from fraud_ip.lists.readers.lines import looks_like_address, looks_like_domain
from fraud_ip.lists.readers.meaning import name_says
from fraud_ip.lists.readers.records import OTHER_KIND, Marking, typed_entries
from fraud_ip.lists.readers.scores import parse_score

_MOST_CACHED_CHARACTERS = 4096
_NESTED = (dict, list, Large)
_NESTED_TYPES = frozenset(_NESTED)
_CONDITIONAL = Group("left out", "a pattern that asks more than an address")
_OBSERVABLE = Group("left out", "a STIX observable's type, such as ipv4-addr")

_Object = dict[str, Any]
_Pending = list[tuple[Any, Marking]]


class Finder:
    """One pass. The first surveys the file, and a second reads only the keys that were `chosen`."""

    def __init__(self, context: Context, chosen: set[str] | None = None) -> None:
        self.chosen = chosen or set()
        self.candidates = CandidateKeys()
        self._context = context
        self._start = Marking(unmet=frozenset(context.where))
        self._new_keys = functools.partial(Keys, context=context, chosen=self.chosen)
        self._keys = functools.lru_cache(maxsize=256)(self._new_keys)
        self._last: tuple[tuple[str, ...], Keys] = (), self._keys(())
        self._line = 1

    def find(self, document: Any, line: int) -> Iterator[Item]:
        """The entries of a document, or of one line."""
        self._line = line
        if _is_array(document) and not self.chosen:
            group = self._start.group(self._context)
            yield from self._items(_strings(document), math.nan, group)
        yield from self._within([(document, self._start)])

    def _within(self, pending: _Pending) -> Iterator[Item]:
        """The entries of the outermost objects that have any."""
        while pending:
            value, marking = pending.pop()
            if isinstance(value, dict):
                if value:
                    yield from self._in_object(value, [value], marking, pending)
            elif isinstance(value, list):
                pending += [(item, marking) for item in value if item and isinstance(item, _NESTED)]
            elif isinstance(value, Large) and value.is_array:
                for piece in value:
                    yield from self._within([(piece, marking)])
            elif isinstance(value, Large):
                yield from self._in_object(self._outline(value), value, marking, None)

    def _in_object(
        self, record: _Object, pieces: Iterable[_Object], outer: Marking, pending: _Pending | None
    ) -> Iterator[Item]:
        """An object's own entries. What is in it goes to `pending`, or else is walked now."""
        if (names := tuple(record)) != self._last[0]:
            is_short = sum(map(len, names)) <= _MOST_CACHED_CHARACTERS
            self._last = names, self._keys(names) if is_short else self._new_keys(names)
        keys = self._last[1]
        marking = keys.fields.marking(record, outer)
        score = parse_score(str(record[keys.score])) if keys.score else math.nan
        entries, group = self._own_entries(record, keys)
        if entries and not self.chosen:
            yield from self._items(entries, score, group or marking.group(self._context))
        has_own = bool(entries)
        if pending is None or not _NESTED_TYPES.isdisjoint(map(type, record.values())):
            has_own = yield from self._in_members(pieces, keys, marking, score, has_own, pending)
        if keys.domains and (has_own or keys.has_address):
            self._note(self.candidates.describing, keys.domains)
        if has_own:
            return
        if self.chosen:
            texts = keys.entries(record, keys.chosen) if keys.chosen else []
            yield from self._items(texts, score, marking.group(self._context))
        elif not self._context.selection.column:
            self._survey(record, keys)

    def _own_entries(self, record: _Object, keys: Keys) -> tuple[list[str], Group | None]:
        """The entries in an object's strings, and their group if their type decides it."""
        kind, pattern = record.get("type"), record.get("pattern")
        if kind == "indicator" and isinstance(pattern, str) and not self._context.selection.column:
            is_stix = record.get("pattern_type", "stix") == "stix"
            entries = stix.pattern_entries(pattern) if is_stix else []
            return (
                (entries, None)
                if entries
                else (["-"], OTHER_KIND if entries == [] else _CONDITIONAL)
            )
        if keys.value and isinstance(value := record[keys.value], str) and value:
            is_asked_for = self._context.selection.column or "type" in self._context.where
            if kind in stix.OBSERVABLES and not is_asked_for:
                return ["-"], _OBSERVABLE
            if is_client := keys.fields.names_a_client(record):
                return typed_entries(value), None
            is_value = VALUE_HEADINGS.fullmatch(keys.names[keys.value])
            if is_client is False and (is_value or not looks_like_address(value)):
                others = keys.entries(record, [key for key in keys.addresses if key != keys.value])
                return (others, None) if others else (["-"], OTHER_KIND)
        return keys.entries(record, keys.addresses), None

    def _in_members(
        self,
        pieces: Iterable[_Object],
        keys: Keys,
        marking: Marking,
        score: float,
        has_own: bool,
        pending: _Pending | None,
    ) -> Generator[Item, None, bool]:
        """The entries in an object's arrays and objects. Returns whether it has any of its own."""
        context = self._context
        arrays = (piece.get(key) for piece in pieces for key in keys.addresses)
        has_arrays = any(text for array in arrays for text in _strings(array))
        is_complete = has_own or has_arrays
        has_any = is_complete
        # A CrowdSec alert names its source whatever was decided of it.
        only = "decisions" if "decisions" in keys.names and "source" in keys.names else None
        for piece in pieces:
            inner: _Pending = []
            for key, value in piece.items():
                if not isinstance(value, _NESTED) or key != (only or key):
                    continue
                under = self._under(key, marking)
                is_exception = context.effect(under.said) == "exception" and under is not marking
                is_list = key in keys.addresses or (has_arrays and not has_own and key == "domains")
                texts: Iterable[str] = ()
                if self.chosen:
                    texts = _strings(value) if key in keys.chosen and not is_complete else ()
                elif is_list:
                    texts = filter(None, _strings(value))
                elif is_exception or not (is_complete or context.selection.column):
                    has_domains = is_exception or name_says(key) == context.action
                    texts = filter(
                        _is_entry if has_domains else looks_like_address, _strings(value)
                    )
                for item in self._items(texts, score, under.group(context)):
                    has_any |= not is_exception and not self.chosen
                    yield item
                if is_exception or not is_complete:
                    inner.append((value, under))
            if pending is None:
                yield from self._within(inner)
            else:
                pending += inner
        return has_any

    def _under(self, key: str, marking: Marking) -> Marking:
        """The marking of what is under a key, which is a `set` for `where`."""
        if key.casefold() in self._context.where.get("set", ()):
            return Marking(unmet=marking.unmet - {"set"})
        said = name_says(key) if marking.said != "nothing" else None
        return Marking(said, f"set: {key}", marking.unmet) if said else marking

    def _items(self, texts: Iterable[str], score: float, group: Group) -> Iterator[Item]:
        for text in texts:
            self.candidates.has_entries |= group.effect != "exception"
            # JSON can spell half a surrogate pair.
            yield (
                text if text.isascii() else text.encode(errors="replace").decode(),
                self._line,
                score,
                group,
            )

    def _survey(self, record: _Object, keys: Keys) -> None:
        candidates = self.candidates
        texts = {key: text for key, text in record.items() if isinstance(text, str)}
        addresses = [key for key, text in texts.items() if looks_like_address(text)]
        domains = [key for key in keys.domains if record[key]]
        self._note(candidates.addresses, addresses)
        self._note(candidates.domains, domains)
        if addresses:
            self._note(candidates.describing, domains)
        elif domains and any(map(_has_objects, record.values())):
            self._note(candidates.enclosing, domains)
        candidates.has_asn |= keys.has_asn and (bool(domains) or not candidates.has_entries)

    def _note(self, known: set[str], keys: list[str]) -> None:
        if len(known) < MOST_KEYS:
            known.update(keys)

    def _outline(self, record: Large) -> _Object:
        """The members of a large object that can have a role, without what is nested in them."""
        outline: _Object = {}
        for piece in record:
            for key, value in piece.items():
                is_address = isinstance(value, str) and looks_like_address(value)
                if has_role(key, self._context) or (is_address and len(outline) < MOST_KEYS):
                    is_short = isinstance(value, list) and len(value) < MOST_KEYS
                    is_kept = not isinstance(value, _NESTED) or (
                        is_short and not _has_objects(value)
                    )
                    outline[key] = value if is_kept else [{}]
            if len(outline) > 2 * MOST_KEYS:
                raise ValueError("too many keys")
        return outline


def _is_array(value: Any) -> bool:
    return isinstance(value, list) or (isinstance(value, Large) and value.is_array)


def _has_objects(value: Any) -> bool:
    if isinstance(value, list):
        return any(isinstance(item, _NESTED) for item in value)
    return isinstance(value, _NESTED)


def _is_entry(text: str) -> bool:
    return looks_like_address(text) or looks_like_domain(text)


def _strings(value: Any) -> Iterator[str]:
    """The strings in an array. Any other value has none."""
    if _is_array(value):
        for piece in value if isinstance(value, Large) else [value]:
            yield from (item for item in piece if isinstance(item, str))
