"""JSON lines: a server's record, read by a key map, or a shipper's envelope around a line.

Keys are matched exactly and at their own depth, because visitors name the keys of header objects.
Of a field's keys, the first that a line has counts.
"""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Mask, Spans, as_mask, only
from fraud_ip.parsing.fields import ORIGIN, REQUEST, gathered
from fraud_ip.parsing.forgery import NO_PEER, doubt, split_parts
from fraud_ip.parsing.formats.json_objects import Objects, Vocabulary
from fraud_ip.parsing.text.escapes import unquoted
from fraud_ip.parsing.text.patterns import ADDRESS, Columns, joined, kept, matches, matches_repeated

# Filebeat, Logstash and Vector; journald; Fluent Bit and Docker; Loki; Google Cloud.
_ORIGINAL = "event.original"
INNER = (_ORIGINAL, "message", "MESSAGE", "json", "log", "line", "textPayload", "jsonPayload")
_STREAM = ("stream", "log.file.path")
#: Keys that are named after a header which any visitor can send.
_HEADER = re.compile(r"(?i)forwarded|xff|(x.real|cf.connecting|true.client).ip")
_FIELDS = ORIGIN | REQUEST | {"when", "vague_client"}
_COLUMN_NAMES = {"event_time": "time", "referer": "referrer"}


@dataclass(frozen=True)
class KeyMap:
    """The keys of each field. Two more entries tell which lines it is for.

    A line must have one of the keys of `when`, if there are any. Those of `vague_client` may mean
    something else, so they count only if they hold an address and the line is no mere envelope.
    """

    keys: Mapping[str, Sequence[str]]
    #: The fields of which it is a loss if a line has none.
    expected: frozenset[str]
    #: Whether text may have a second pair of quotes, as grok leaves it.
    is_quoted: bool = False
    #: A pattern for the clients that the server has taken from a header.
    forgeable: str | None = None

    @classmethod
    def parse(cls, entries: Mapping[str, str], is_quoted: bool = False) -> "KeyMap":
        """From keys separated by spaces. Raises ValueError for a map that cannot be of use."""
        keys = {_COLUMN_NAMES.get(name, name): text.split() for name, text in entries.items()}
        for name in keys.keys() - _FIELDS:
            known = difflib.get_close_matches(name, _FIELDS, 1) or sorted(ORIGIN | REQUEST)
            raise ValueError(f"a key map has no field {name!r}; try {', '.join(known)}")
        if not keys.get("client") and not keys.get("vague_client"):
            raise ValueError("the key map has no client, as in {client: remote.ip, time: at}")
        expected = frozenset(keys.keys() & {"request", "path", "url", "status"})
        is_header = any(map(_HEADER.search, keys.get("client", ())))
        return cls(keys, expected, is_quoted, "." if is_header else None)

    def extended(self, other: "KeyMap") -> "KeyMap":
        """With the other's keys after its own, except for the host: a shipper's is its machine."""
        names = (ORIGIN | REQUEST) - {"client", "host"}
        more = {name: list(dict.fromkeys([*self[name], *other[name]])) for name in names}
        return replace(self, keys={**self.keys, **more})

    def __getitem__(self, name: str) -> Sequence[str]:
        return self.keys.get(name, ())


class JsonLines:
    """Reads each object by the first key map that finds a client in it, or as an envelope."""

    def __init__(self, maps: Sequence[KeyMap] = ()) -> None:
        self._maps = maps
        paths = (path for each in maps for keys in each.keys.values() for path in keys)
        self._vocabulary = Vocabulary([*INNER, *_STREAM, *paths])

    def __call__(self, lines: pa.StringArray) -> tuple[Mask, Columns]:
        claimed = Spans.of(lines).first_bytes() == ord("{")
        if claimed.any():  # a visitor's text at the start of another line has no bare quote
            claimed = matches(r'\{\s*"', lines)
        if not claimed.any():
            return claimed, {}
        objects = Objects(kept(claimed, lines), self._vocabulary)
        columns, inner = self._records(objects), objects.lines(INNER)
        if inner is not None:
            # The message of a whole record is free text, unless it is called the original.
            is_record = _is_whole_record(columns, len(objects)) & ~objects.has([_ORIGINAL])
            columns["inner"] = only(~is_record, inner)
            columns |= split_parts(columns["inner"])
            if (streams := objects.text(_STREAM)) is not None:
                columns["stream"] = streams
        is_known = np.zeros(len(objects), np.bool_)
        for name in columns.keys() & {"client", "inner"}:
            is_known |= as_mask(columns[name].is_valid())
        claimed[claimed] = is_known
        return claimed, {name: kept(is_known, text) for name, text in columns.items()}

    def _records(self, objects: Objects) -> Columns:
        parts, unread = [], np.ones(len(objects), np.bool_)
        for key_map in self._maps:
            clients = _clients(objects, key_map)
            if clients is not None and (own := unread & as_mask(clients.is_valid())).any():
                columns = _fields(objects, key_map) | {"client": clients}
                if key_map.forgeable:
                    columns = doubt(columns, NO_PEER, matches(key_map.forgeable, clients))
                parts.append((np.flatnonzero(own), {n: kept(own, t) for n, t in columns.items()}))
                unread &= ~own
                if not unread.any():
                    break
        return gathered(parts, len(objects))


def _fields(objects: Objects, key_map: KeyMap) -> Columns:
    columns: Columns = {}
    for name in (ORIGIN | REQUEST) - {"client"}:
        if (text := objects.text(key_map[name], whole=name in ORIGIN)) is not None:
            columns[name] = unquoted(text) if key_map.is_quoted else text
    if "request" in columns:  # some formats give that name to the path alone
        is_path = Spans.of(columns["request"]).first_bytes() == ord("/")
        if is_path.any():
            paths = only(is_path, columns["request"])
            columns["path"] = pc.coalesce(columns.get("path", paths), paths)
    if "protocol" in columns:  # and some leave out its name
        is_version = matches_repeated(r"\d", columns["protocol"])
        if is_version.any():
            columns["protocol"] = joined(pc.if_else(is_version, "HTTP/", ""), columns["protocol"])
    for name in key_map.expected:
        columns[name] = columns.get(name, pa.nulls(len(objects), pa.string())).fill_null("")
    return columns


def _clients(objects: Objects, key_map: KeyMap) -> pa.StringArray | None:
    clients = objects.text(key_map["client"], whole=True)
    if clients is None or clients.null_count:
        vague = objects.text(key_map["vague_client"], whole=True)
        if vague is not None:
            is_request = objects.has(key_map["status"]) | ~objects.has(INNER)
            vague = only(is_request & matches(f"{ADDRESS}$", vague), vague)
            clients = vague if clients is None else pc.coalesce(clients, vague)
    if clients is not None and key_map["when"]:
        return only(objects.has(key_map["when"]), clients)
    return clients


def _is_whole_record(columns: Columns, count: int) -> Mask:
    """Which objects have two of method, path and status. A shipper may add one of its own."""
    shapes = {"method": ".", "path": ".", "url": ".", "request": r"\S+ \S", "status": r"\d{3}$"}
    parts = np.zeros(count, np.int64)
    for name in shapes.keys() & columns.keys():
        parts += matches(shapes[name], columns[name]) * (2 if name == "request" else 1)
    return parts >= 2
