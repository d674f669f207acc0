"""Requests as rules see them. Text is worked on on demand, once for each distinct value."""

from collections.abc import Callable, Hashable, Mapping
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fraud_ip.addresses import format_ipv4, format_ipv6, parse_ipv4, parse_ipv6
from fraud_ip.base.arrays import Integers, Mask, Spans, as_mask, find, replace_rows
from fraud_ip.base.hashing import Hashes, hash_text
from fraud_ip.parsing.parser import EVENT_FIELDS
from fraud_ip.rules import targets

#: Says which of some clients a list covers.
Membership = Callable[[pa.StringArray], Mask]
#: Some row numbers, or the slice of all rows.
Rows = Integers | slice

#: In the order of what it costs to match them.
NUMBERS = ("status", "asn", "bytes_sent")
TEXTS = (
    *("method", "protocol", "country", "host", "as_name", "user_name", "user_agent", "referrer"),
    *EVENT_FIELDS,
)
TARGETS = ("path", "query", "target")
ADDRESSES = ("client", "network")
FIELDS = (*ADDRESSES, *NUMBERS, *TEXTS, *TARGETS)
#: The table whose rows a rule reads, and the fields that each has.
Source = Literal["requests", "events"]
FIELDS_OF: dict[Source, set[str]] = {
    "requests": {*FIELDS} - {*EVENT_FIELDS},
    "events": {*ADDRESSES, *EVENT_FIELDS, "asn", "country", "host", "as_name", "user_agent"},
}
_CASES = {"method": pc.ascii_upper, "event": pc.utf8_lower, "account": pc.utf8_lower}
_FEW = 4


class Dictionary(NamedTuple):
    values: pa.StringArray
    indices: Integers


class Fields:
    """Rows of `requests`, with the column `has_user_agent`. Those with `is_event` are events."""

    def __init__(self, requests: pa.Table, lists: Mapping[str, Membership]) -> None:
        agents, is_whole = requests["user_agent"], requests["has_user_agent"]
        if not pc.all(pc.or_(is_whole, agents.is_null())).as_py():  # a part of one says nothing
            place = requests.column_names.index("user_agent")
            requests = requests.set_column(place, "user_agent", pc.if_else(is_whole, agents, None))
        self._requests, self._lists = requests, lists
        self._columns: dict[str, pa.Array] = {}
        self._numbers: dict[str, Integers] = {}
        self._dictionaries: dict[tuple[str, bool], Dictionary] = {}
        self._answers: dict[Hashable, NDArray[np.int8]] = {}
        self._hashes: dict[tuple[str, bool], tuple[Hashes, Mask]] = {}
        #: For the filters, to keep their results in.
        self.masks: dict[Hashable, Mask] = {}

    def __len__(self) -> int:
        return len(self._requests)

    def numbers(self, field: str, rows: Rows) -> Integers:
        """-1 stands for null."""
        if field not in self._numbers:
            self._numbers[field] = self._column(field).fill_null(-1).to_numpy()
        return self._numbers[field][rows]

    def text(self, field: str, normalize: bool, rows: Integers) -> pa.StringArray:
        """Any field. An IPv6 client is its /64, since one host can use all of it."""
        if field in ADDRESSES:
            clients = self._column("client").take(rows)
            return widened(clients) if field == "client" else networks_of(clients)
        if field in NUMBERS:
            return self._column(field).take(rows).cast(pa.string())
        values, indices = self.dictionary(field, normalize)
        return values.take(indices[rows])

    def hashes(self, field: str, normalize: bool, rows: Integers) -> tuple[Hashes, Mask]:
        """The hash of each `text`, and whether there is one. Many rows share their work."""
        key = field, normalize and field in TARGETS
        if key not in self._hashes:
            is_few = len(rows) * _FEW < len(self)
            text = self.text(*key, rows if is_few else np.arange(len(self)))
            if is_few:
                return hash_text(text), as_mask(text.is_valid())
            self._hashes[key] = hash_text(text), as_mask(text.is_valid())
        hashes, is_there = self._hashes[key]
        return hashes[rows], is_there[rows]

    def matching(
        self, field: str, normalize: bool, test: Callable[[pa.StringArray], Mask], rows: Rows
    ) -> Mask:
        """Whose value passes a test. Equal tests share their answers."""
        values, indices = self.dictionary(field, normalize)
        if isinstance(rows, slice):
            return test(values).take(indices)
        if (answers := self._answers.get(test)) is None:
            answers = self._answers[test] = np.full(len(values), -1, np.int8)
        asked = indices[rows]
        found = answers.take(asked)
        if found.min(initial=0) < 0:
            is_new = np.zeros(len(values), np.bool_)
            is_new[asked[found < 0]] = True
            new = np.flatnonzero(is_new)
            answers[new] = test(values.take(new))
            found = answers.take(asked)
        return found.view(np.bool_)

    def is_null(self, field: str) -> Mask:
        return as_mask(self._requests[field].is_null().combine_chunks())

    def has_user_agent(self) -> Mask:
        """Whose line has the field whole, be it empty or not."""
        return as_mask(self._column("has_user_agent"))

    def are_from(self, source: Source) -> Mask:
        if "is_event" not in self._requests.column_names:
            return np.full(len(self), source == "requests")
        are_own: Mask = as_mask(self._column("is_event")) == (source == "events")
        return are_own

    def listed(self, name: str, rows: Rows) -> Mask:
        return self._lists[name](self._column("client").take(np.arange(len(self))[rows]))

    def _column(self, name: str) -> pa.Array:
        if name not in self._columns:
            self._columns[name] = self._requests[name].combine_chunks()
        return self._columns[name]

    def dictionary(self, field: str, normalize: bool) -> Dictionary:
        key = field, normalize and field in TARGETS
        if key not in self._dictionaries:
            self._dictionaries[key] = self._derive(*key)
        return self._dictionaries[key]

    def _derive(self, field: str, normalize: bool) -> Dictionary:
        if normalize:
            values, indices = self.dictionary(field, False)
            return Dictionary(targets.normalized(field, values), indices)
        if field in ("path", "query"):
            values, indices = self.dictionary("target", False)
            part = targets.paths if field == "path" else targets.queries
            return Dictionary(part(values), indices)
        column = self._requests["path" if field == "target" else field].cast(pa.string())
        chunks = pc.dictionary_encode(column, "encode").chunks
        values = chunks[-1].dictionary
        indices = np.concatenate([chunk.indices.to_numpy() for chunk in chunks], dtype=np.intp)
        return Dictionary(_CASES[field](values) if field in _CASES else values, indices)


def widened(clients: pa.StringArray, prefix: int = 64) -> pa.StringArray:
    """Clients with each IPv6 address as its network."""
    if not len(find(Spans.of(clients).packed().data, ord(":"))):  # far quicker than row by row
        return clients
    rows = np.flatnonzero(as_mask(pc.match_substring(clients, ":")))
    halves, _ = parse_ipv6(clients.take(rows))
    halves[:, 0] &= np.uint64(2**64 - 2 ** (64 - prefix))
    halves[:, 1] = 0
    networks = pc.binary_join_element_wise(format_ipv6(halves), str(prefix), "/")
    return replace_rows(clients, rows, networks)


def networks_of(clients: pa.StringArray) -> pa.StringArray:
    """Each /24 or /48. A host name is a network of its own."""
    numbers, is_ipv4 = parse_ipv4(clients)
    firsts = format_ipv4(numbers[is_ipv4] & np.uint32(0xFFFFFF00))
    networks = pc.binary_join_element_wise(firsts, "24", "/")
    return replace_rows(widened(clients, 48), np.flatnonzero(is_ipv4), networks)
