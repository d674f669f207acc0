"""The parts of request targets, as logged or as a server would understand them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Integers, Mask, Spans, as_mask, find, replace_rows
from fraud_ip.parsing.text.escapes import unescape_hex


def paths(targets: pa.StringArray) -> pa.StringArray:
    """Without scheme, host, query and fragment."""
    spans = Spans.of(targets)
    ends = np.minimum(_first(spans, "?"), _first(spans, "#"))
    found = Spans(spans.data, spans.starts, ends).text(spans.lengths > 0)
    return _replaced(found, spans.first_bytes() != ord("/"), r"^(?i:https?)://[^/]*", "")


def queries(targets: pa.StringArray) -> pa.StringArray:
    """What follows the first `?`, or null if nothing does."""
    spans = Spans.of(targets)
    starts = np.minimum(_first(spans, "?") + 1, spans.ends)
    return Spans(spans.data, starts, spans.ends).text(starts < spans.ends)


def normalized(field: str, text: pa.StringArray) -> pa.StringArray:
    """Decoded once and in lower case. A path's `//` and `/./` fold; a query's + is a space."""
    if field == "query":
        text = pc.replace_substring(text, "+", " ")
    rows = np.flatnonzero(_first(spans := Spans.of(text), "%") < spans.ends)
    text = replace_rows(text, rows, unescape_hex(text.take(rows), "%"))
    is_ascii = Spans.of(text).packed().data.max(initial=0) < 0x80
    text = pc.ascii_lower(text) if is_ascii else pc.utf8_lower(text)
    if field == "path":
        text = _replaced(text, as_mask(pc.match_substring_regex(text, r"/\.?/")), r"/(\.?/)+", "/")
    return text


def _first(spans: Spans, character: str) -> Integers:
    """Where each row has it first, or else the row's end."""
    places = np.append(find(spans.data, ord(character)), len(spans.data))
    first: Integers = places[places.searchsorted(spans.starts)]
    return np.minimum(first, spans.ends)


def _replaced(text: pa.StringArray, among: Mask, pattern: str, by: str) -> pa.StringArray:
    rows = np.flatnonzero(among)
    return replace_rows(text, rows, pc.replace_substring_regex(text.take(rows), pattern, by))
