"""Regular expressions over whole arrays, and the pieces that several formats share.

RE2 runs them, so matching takes time linear in a line's length. They match bytes, not characters.
"""

import itertools
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Mask, Spans, as_mask, only

Columns = dict[str, pa.StringArray]

PORT = r"(?::\d+)?"
# These two only tell a client from its neighbours. `canonical` judges whether it is a valid one.
BARE_ADDRESS = r"(?:\d+\.\d+\.\d+\.\d+|[[:xdigit:]]*:[[:xdigit:]]*:[\w:.]*(?:%[\w.-]+)?)"
ADDRESS = rf"(?:\[?{BARE_ADDRESS}\]?{PORT})"
DOTTED_NAME = rf"(?:[\w-]+(?:\.[\w-]+)+\.?{PORT})"
# One byte or escape of a text in which the server has escaped every double quote.
ESCAPED = r'(?:[^"\\]|\\.)'
ISO_TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:[.,]\d+)?"

_GROUP = re.compile(r"\(\?P<(\w+)>")


def matches(pattern: str, text: pa.StringArray) -> Mask:
    """Which rows start with a match."""
    return as_mask(pc.match_substring_regex(text.view(pa.binary()), f"(?s)^(?:{pattern})"))


def matches_repeated(pattern: str, text: pa.StringArray) -> Mask:
    """`matches`, for a column that has few distinct values."""
    distinct = text.fill_null("").dictionary_encode()
    matched: Mask = matches(pattern, distinct.dictionary)[distinct.indices.to_numpy()]
    return matched


def consists_of(allowed: Mask, text: pa.StringArray) -> Mask:
    """Which rows have only bytes that a table of 256 flags allows."""
    spans = Spans.of(text).packed()
    others = np.flatnonzero(~allowed.take(spans.data))
    is_clean: Mask = others.searchsorted(spans.starts) == others.searchsorted(spans.ends)
    return is_clean


def extract(pattern: str, text: pa.StringArray) -> tuple[Mask, Columns]:
    """Which rows start with a match, and the named groups of those rows alone.

    Alternatives may use the same group name. A group that took no part in a match is empty.
    """
    # Matching alone is many times faster than capturing, so it goes first.
    matched = matches(_GROUP.sub("(?:", pattern), text)
    names = _GROUP.findall(pattern)
    if not names or not matched.any():
        return matched, {}
    numbers = itertools.count()
    pattern = _GROUP.sub(lambda _: f"(?P<g{next(numbers)}>", pattern)
    found = pc.extract_regex(kept(matched, text).view(pa.binary()), f"(?s)^(?:{pattern})")
    groups: dict[str, list[pa.StringArray]] = {}
    for name, group in zip(names, found.flatten(), strict=True):
        groups.setdefault(name, []).append(group.view(pa.string()))
    return matched, {name: joined(*parts) for name, parts in groups.items()}


def literal(text: bytes) -> str:
    """A pattern for just these bytes."""
    return "".join(chr(byte) if bytes([byte]).isalnum() else f"\\x{byte:02x}" for byte in text)


def joined(*parts: pa.StringArray | str) -> pa.StringArray:
    """The parts of each row, end to end."""
    return parts[0] if len(parts) == 1 else pc.binary_join_element_wise(*parts, "")


def kept(keep: Mask, text: pa.StringArray) -> pa.StringArray:
    """Just the rows that are to be kept."""
    return text if keep.all() else text.filter(keep)


def filled(text: pa.StringArray) -> pa.StringArray:
    """The text, with null for each empty row."""
    return only(Spans.of(text).lengths > 0, text)
