r"""Backslash escapes, and the quotes that they leave standing.

Apache writes `\"`, `\\`, `\n` and `\xhh`; nginx writes `\xHH`; JSON adds `\/` and `\uHHHH`. All
of them escape the backslash itself, so one reading serves for all. Anything else stays as it is.
"""

import numpy as np
import pyarrow as pa

from fraud_ip.base.arrays import Bytes, Integers, Mask, Spans, as_mask, windows
from fraud_ip.logs import utf8

QUOTE = ord('"')
_BACKSLASH = ord("\\")
_MEANINGS = np.zeros(256, np.uint8)
_MEANINGS[list(b'"\\/bfnrtv')] = list(b'"\\/\b\f\n\r\t\v')
_NOT_HEX = -(1 << 16)  # Keeps any number of up to four digits negative.
_HEX = np.full(256, _NOT_HEX, np.int64)
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_UTF8_LEADS = np.array([0, 0, 0xC0, 0xE0, 0xF0])


def unescaped_quotes(spans: Spans) -> Mask:
    """For each byte of packed spans, whether it is a double quote that no backslash escapes."""
    quotes: Mask = spans.data == QUOTE
    quotes[_escapes(spans)[0] + 1] = False
    return quotes


def _escapes(spans: Spans) -> tuple[Integers, Integers]:
    """Where each escape begins, and how many bytes its row has from there on (two or more)."""
    places = np.flatnonzero(spans.data == _BACKSLASH)
    rows = spans.starts.searchsorted(places, side="right") - 1
    begins_run = (np.diff(places, prepend=-2) > 1) | (places == spans.starts[rows])
    run_starts = np.maximum.accumulate(np.where(begins_run, places, 0))
    room = spans.ends[rows] - places
    escaping = ((places - run_starts) & 1 == 0) & (room > 1)
    return places[escaping], room[escaping]


def unescape(text: pa.StringArray) -> pa.StringArray:
    """Undo the escapes. Bytes that then are not UTF-8 become U+FFFD."""
    spans = Spans.of(text).packed()
    places, room = _escapes(spans)
    if len(places) == 0:
        return text
    heads = windows(spans.data, places, 6)
    values, widths = _values_and_widths(heads, places, room)
    # A `\x` escape is one byte; a `\u` escape is a character, which takes up to four.
    sizes = 1 + (widths > 4) * np.searchsorted([0x80, 0x800, 0x10000], values, side="right")
    known = widths > 0
    places, values, widths, sizes = places[known], values[known], widths[known], sizes[known]

    data = spans.data.copy()
    data[places] = _UTF8_LEADS[sizes] | values >> 6 * (sizes - 1)
    for index in (1, 2, 3):
        has = sizes > index
        data[places[has] + index] = 0x80 | values[has] >> 6 * (sizes[has] - 1 - index) & 0x3F

    spare = widths - sizes
    dropped = np.repeat(places + widths - np.cumsum(spare), spare) + np.arange(spare.sum())
    shorter = Spans(
        np.delete(data, dropped),
        spans.starts - dropped.searchsorted(spans.starts),
        spans.ends - dropped.searchsorted(spans.ends),
    )
    return utf8.decode(shorter.text(as_mask(text.is_valid())))[0]


def _values_and_widths(heads: Bytes, places: Integers, room: Integers) -> tuple[Integers, Integers]:
    """What each escape stands for and how many bytes it takes: 0 for one to be left alone."""
    kinds, digits = heads[:, 1], _HEX.take(heads[:, 2:])
    byte = digits[:, 0] * 16 + digits[:, 1]
    unit = byte * 256 + digits[:, 2] * 16 + digits[:, 3]
    cases = [
        _MEANINGS[kinds] > 0,
        (kinds == ord("x")) & (byte >= 0) & (room >= 4),
        (kinds == ord("u")) & (unit >= 0) & (room >= 6),
    ]
    values = np.select(cases, [_MEANINGS[kinds], byte, unit])
    widths = np.select(cases, [2, 4, 6])

    is_high, is_low = values >> 10 == 0xD800 >> 10, values >> 10 == 0xDC00 >> 10
    pairs = np.flatnonzero(is_high[:-1] & is_low[1:] & (np.diff(places) == 6) & (room[:-1] >= 12))
    joined = 0x10000 + ((values[pairs] & 0x3FF) << 10 | values[pairs + 1] & 0x3FF)
    values[is_high | is_low] = 0xFFFD
    values[pairs], widths[pairs], widths[pairs + 1] = joined, 12, 0
    return values, widths
