"""Where the strings of each row's outermost JSON object lie.

Most of an envelope's quotes are in objects that nobody asks for. So quotes are first held as one
bit for each byte, as simdjson does, and only those at the object's own depth become places.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fraud_ip.base.arrays import Bytes, Integers, Mask, Spans, find
from fraud_ip.parsing.text.escapes import BACKSLASH, QUOTE, escaped_bytes

_OPEN, _CLOSE = b"{}"
_SQUARE_TO_CURLY = np.uint8(0x20)

#: One bit for each byte, in 64-bit words.
_Bits = NDArray[Any]


@dataclass(frozen=True)
class Structure:
    """Each string's quotes and row. One that is cut short closes at its row's end."""

    opens: Integers
    closes: Integers
    rows: Integers
    #: For each row: the bracket that closes its object, or else its end.
    object_ends: Integers


def structure_of(spans: Spans) -> Structure:
    """For packed rows that each start with `{`, or are empty."""
    data, quotes = spans.data, _bare_quotes(spans)
    brackets = find(data, _is_bracket)
    in_string = _running_parity(quotes)
    counts = np.diff(brackets.searchsorted(spans.starts), append=len(brackets))
    # A row that is cut short within a string must not turn the next one inside out.
    outside = _bits_at(in_string, brackets) == np.repeat(_bits_at(in_string, spans.starts), counts)
    brackets = brackets[outside]

    firsts = brackets.searchsorted(spans.starts)
    counts = np.diff(firsts, append=len(brackets))
    totals = np.cumsum(np.where(data.take(brackets) | _SQUARE_TO_CURLY == _OPEN, 1, -1))
    depths = totals - np.repeat(np.append(0, totals)[firsts], counts)
    closers = np.append(brackets[depths == 0], len(data))
    object_ends = np.minimum(closers[closers.searchsorted(spans.starts)], spans.ends)

    leads_in = (depths == 1) & (brackets < np.repeat(object_ends, counts))
    own_depth = _running_parity(_with_bits(brackets[np.diff(leads_in, prepend=False)], len(data)))
    own = np.unpackbits((quotes & own_depth).view(np.uint8), bitorder="little")
    places = np.flatnonzero(own.view(np.bool_))
    ends = places.searchsorted(spans.ends)
    counts = np.diff(ends, prepend=0)
    if len(odd := np.flatnonzero(counts & 1)):
        places = np.insert(places, ends[odd], spans.ends[odd])
    rows = np.repeat(np.arange(len(counts)), counts + 1 >> 1)
    return Structure(places[::2], places[1::2], rows, object_ends)


def _is_bracket(data: Bytes) -> Mask:
    """`[`, `]`, `{` and `}`, of which the curly ones are two apart."""
    distances = data | _SQUARE_TO_CURLY
    distances -= _OPEN
    distances &= ~np.uint8(_CLOSE - _OPEN)
    found: Mask = distances == 0
    return found


def _bare_quotes(spans: Spans) -> _Bits:
    backslashes = _packed(spans.data == BACKSLASH)
    escaped = backslashes << 1
    escaped[1:] |= backslashes[:-1] >> 63
    if (escaped & backslashes).any():
        escaped = _with_bits(escaped_bytes(spans), len(spans.data))
    return _packed(spans.data == QUOTE) & ~escaped


def _packed(flags: Mask) -> _Bits:
    """With room for at least one more."""
    packed = np.packbits(flags, bitorder="little")
    return np.append(packed, np.zeros(8 - len(packed) % 8, np.uint8)).view("<u8")


def _with_bits(places: Integers, size: int) -> _Bits:
    flags = np.zeros(size, np.bool_)
    flags[places] = True
    return _packed(flags)


def _bits_at(bits: _Bits, places: Integers) -> Integers:
    found: Integers = bits.view(np.uint8).take(places >> 3) >> (places & 7).astype(np.uint8) & 1
    return found


def _running_parity(bits: _Bits) -> _Bits:
    """Each bit is set if an odd number are set up to and including it."""
    for shift in (1, 2, 4, 8, 16, 32):
        bits = bits ^ bits << shift
    bits[1:] ^= -(np.cumsum(bits[:-1] >> 63) & 1)
    return bits
