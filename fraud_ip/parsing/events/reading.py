"""Events' fields, and the line that is stored for each: its known keys and nothing else."""

import difflib
import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Mask, Spans, as_mask, only
from fraud_ip.errors import UsageError
from fraud_ip.parsing.events.cards import masked
from fraud_ip.parsing.fields import read_fields
from fraud_ip.parsing.formats import wrappers
from fraud_ip.parsing.formats.directives import key_map_entries
from fraud_ip.parsing.formats.json_lines import INNER
from fraud_ip.parsing.formats.json_objects import Objects, Vocabulary
from fraud_ip.parsing.text.patterns import Columns, joined, kept, matches

#: Each field's keys: ours, and then the Elastic Common Schema's. In the order of a stored line.
KEYS = {
    "time": "time @timestamp timestamp",
    "client": "client client.ip source.ip client.address source.address",
    "event": "event event.action event.category",
    "outcome": "outcome event.outcome",
    "account": "account user.name user.email user.id",
    "user_agent": "user_agent user_agent.original",
    "card": "card card.fingerprint",
    "host": "host url.domain",
}
LONGEST_VALUE = 1000
_OUTCOMES = {
    "success": "succe(ss|ssful|eded)|ok|true|approved|paid",
    "failure": "fail(|ed|ure)|false|declined|denied",
}
_ESCAPES = {"\\": "\\\\", '"': '\\"'}


@functools.lru_cache(8)
def event_reader(key_map: str | None) -> "EventReader":
    """For the setting `events.keys`."""
    entries = key_map_entries(key_map) if key_map else {}
    if entries is None or not all(entries.values()):
        raise UsageError("events.keys: expected fields with their keys, as in {account: user.mail}")
    for name in entries.keys() - KEYS.keys():
        known = difflib.get_close_matches(name, KEYS, 1) or KEYS
        raise UsageError(f"events.keys: an event has no field {name!r}; try {', '.join(known)}")
    return EventReader({name: keys.split() for name, keys in (KEYS | entries).items()})


class EventReader:
    def __init__(self, keys: dict[str, list[str]]) -> None:
        self._keys = keys
        self._vocabulary = Vocabulary([*INNER, *(key for own in keys.values() for key in own)])

    def read(self, lines: pa.StringArray) -> Columns:
        """Every field of `KEYS`, also from inside a shipper's envelope or a syslog header."""
        formats = (self._objects, wrappers.syslog, wrappers.cri, wrappers.container)
        found, absent = read_fields(formats, lines), pa.nulls(len(lines), pa.string())
        fields = {name: _value(found.get(name, absent)) for name in KEYS}
        outcomes = pc.utf8_lower(fields["outcome"])
        for word, spellings in _OUTCOMES.items():
            outcomes = pc.replace_substring_regex(outcomes, f"^({spellings})$", word)
        return fields | {"outcome": outcomes, "card": masked(fields["card"])}

    def _objects(self, lines: pa.StringArray) -> tuple[Mask, Columns]:
        if not (claimed := matches(r'\{\s*"', lines)).any():
            return claimed, {}
        objects = Objects(kept(claimed, lines), self._vocabulary)
        found = {name: objects.text(keys, whole=True) for name, keys in self._keys.items()}
        columns = {name: text for name, text in found.items() if text is not None}
        if (inner := objects.lines(INNER)) is None:
            return claimed, columns
        is_own = objects.has(self._keys["client"]) & as_mask(
            columns.get("event", pa.nulls(len(objects))).is_valid()
        )
        own = {name: only(is_own, text) for name, text in columns.items()}
        return claimed, own | {"inner": only(~is_own, inner)}


def stored_lines(fields: Columns) -> pa.StringArray:
    members = (joined(f', "{name}": "', _escaped(fields[name]), '"').fill_null("") for name in KEYS)
    return joined("{", pc.utf8_slice_codeunits(joined(*members), 2), "}")


def _value(text: pa.StringArray) -> pa.StringArray:
    """A list of objects, which may have any keys, is none."""
    text = pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(text, 0, LONGEST_VALUE))
    text = pc.replace_substring_regex(text, r"[\x00-\x1f]", "\ufffd")
    spans = Spans.of(text)
    is_object = np.isin(spans.first_bytes(), list(b"{["))
    return only((spans.lengths > 0) & ~is_object & ~as_mask(pc.equal(text, "-")), text)


def _escaped(text: pa.StringArray) -> pa.StringArray:
    for character, escape in _ESCAPES.items():
        text = pc.replace_substring(text, character, escape)
    return text
