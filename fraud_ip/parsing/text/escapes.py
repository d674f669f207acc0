r"""Backslash escapes, and the quotes that they do not escape.

Apache writes `\"`, `\\`, `\n` and `\xhh`; nginx writes `\xHH`; JSON adds `\/` and `\uHHHH`. All
of them escape the backslash itself, so one reading serves for all. Anything else stays as it is.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import (
    Bytes,
    Integers,
    Spans,
    as_mask,
    find,
    only,
    runs_of,
    text_from,
    windows,
)
from fraud_ip.parsing.text import utf8

QUOTE = ord('"')
BACKSLASH = ord("\\")
_MEANINGS = np.zeros(256, np.uint8)
_MEANINGS[list(b'"\\/bfnrtv')] = list(b'"\\/\b\f\n\r\t\v')
_NOT_HEX = -(1 << 16)  # Keeps any number of up to four digits negative.
_HEX = np.full(256, _NOT_HEX, np.int64)
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_UTF8_LEADS = np.array([0, 0, 0xC0, 0xE0, 0xF0])


def bare_quotes(spans: Spans) -> Integers:
    """Where packed spans have a double quote that no backslash escapes."""
    quotes = spans.data == QUOTE
    quotes[escaped_bytes(spans)] = False
    return np.flatnonzero(quotes)


def escaped_bytes(spans: Spans) -> Integers:
    """Where packed spans have a byte that a backslash escapes."""
    return _escapes(spans)[0] + 1


def _escapes(spans: Spans) -> tuple[Integers, Integers]:
    """Where each escape begins, and how many bytes its row has from there on (two or more)."""
    places = find(spans.data, BACKSLASH)
    if len(places) == 0:
        return places, places
    counts = np.diff(places.searchsorted(spans.starts), append=len(places))
    room = np.repeat(spans.ends, counts) - places
    escaping = room > 1
    follows_one = np.diff(places, prepend=-2) == 1
    if follows_one.any():  # in a run of backslashes, every other one is itself escaped
        follows_one &= places > np.repeat(spans.starts, counts)
        escaping &= (places - np.maximum.accumulate(np.where(follows_one, 0, places))) & 1 == 0
    return (places, room) if escaping.all() else (places[escaping], room[escaping])


def unescape(text: pa.StringArray) -> pa.StringArray:
    """Undo the escapes. Bytes that then are not UTF-8 become U+FFFD."""
    spans = Spans.of(text).packed()
    places, room = _escapes(spans)
    if len(places) == 0:
        return text
    data = spans.data.copy()
    meanings = _MEANINGS.take(data[places + 1])
    is_letter = meanings > 0
    dropped = places[is_letter]
    data[dropped + 1] = meanings[is_letter]
    if not is_letter.all():
        spare = _decode_numbers(data, places[~is_letter], room[~is_letter])
        dropped = np.sort(np.concatenate([dropped, spare]), kind="stable")
    shorter = text_from(np.delete(data, dropped), spans.starts - dropped.searchsorted(spans.starts))
    shorter = only(as_mask(text.is_valid()), shorter)
    return shorter if is_letter.all() else utf8.decode(shorter)[0]


def unescape_hex(text: pa.StringArray, mark: str) -> pa.StringArray:
    """Undo escapes such as `%20`, in a text whose backslashes stand for themselves."""
    literal = pc.replace_substring(text, "\\", "\\\\")
    escaped = pc.replace_substring_regex(literal, f"{mark}([0-9A-Fa-f]{{2}})", r"\\x\1")
    return unescape(escaped)


def unquoted(text: pa.StringArray) -> pa.StringArray:
    """The text without the double quotes that some rows have around them."""
    spans = Spans.of(text)
    is_quoted = (spans.first_bytes() == QUOTE) & (spans.last_bytes() == QUOTE) & (spans.lengths > 1)
    if not is_quoted.any():
        return text
    inside = Spans(spans.data, spans.starts + is_quoted, spans.ends - is_quoted)
    return inside.text(as_mask(text.is_valid()))


def _decode_numbers(data: Bytes, places: Integers, room: Integers) -> Integers:
    """Write what each escape stands for over its start, and tell which bytes that leaves over."""
    values, widths = _values_and_widths(windows(data, places, 6), places, room)
    # A `\x` escape is one byte; a `\u` escape is a character, which takes up to four.
    sizes = 1 + (widths > 4) * np.searchsorted([0x80, 0x800, 0x10000], values, side="right")
    known = widths > 0
    places, values, widths, sizes = places[known], values[known], widths[known], sizes[known]
    data[places] = _UTF8_LEADS[sizes] | values >> 6 * (sizes - 1)
    for index in (1, 2, 3):
        has = sizes > index
        data[places[has] + index] = 0x80 | values[has] >> 6 * (sizes[has] - 1 - index) & 0x3F
    return runs_of(places + sizes, widths - sizes)


def _values_and_widths(heads: Bytes, places: Integers, room: Integers) -> tuple[Integers, Integers]:
    """What each escape stands for and how many bytes it takes: 0 for one to be left alone."""
    kinds, digits = heads[:, 1], _HEX.take(heads[:, 2:])
    byte = digits[:, 0] * 16 + digits[:, 1]
    unit = byte * 256 + digits[:, 2] * 16 + digits[:, 3]
    cases = [
        (kinds == ord("x")) & (byte >= 0) & (room >= 4),
        (kinds == ord("u")) & (unit >= 0) & (room >= 6),
    ]
    values = np.select(cases, [byte, unit])
    widths = np.select(cases, [4, 6])

    is_high, is_low = values >> 10 == 0xD800 >> 10, values >> 10 == 0xDC00 >> 10
    pairs = np.flatnonzero(is_high[:-1] & is_low[1:] & (np.diff(places) == 6) & (room[:-1] >= 12))
    joined = 0x10000 + ((values[pairs] & 0x3FF) << 10 | values[pairs + 1] & 0x3FF)
    values[is_high | is_low] = 0xFFFD
    values[pairs], widths[pairs], widths[pairs + 1] = joined, 12, 0
    return values, widths
