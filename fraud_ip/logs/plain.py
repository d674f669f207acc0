"""The short cut for the line that most logs consist of:

    CLIENT - - [05/Mar/2024:10:00:00 +0000] "...

All that follows the client lies at fixed offsets, so a few numpy operations read a whole batch and
never look past the quote. No user name can fake this shape, because servers escape its quotes.
Any other line is declined and left to the formats, which read these lines the same way.
"""

import numpy as np
import pyarrow as pa

from fraud_ip.addresses import canonical, ipv4
from fraud_ip.base.arrays import (
    Bytes,
    Integers,
    Mask,
    Spans,
    replace_rows,
    windows,
)
from fraud_ip.logs.times import Microseconds, civil_seconds, in_range, offset_seconds

_LONGEST_CLIENT = 64
_ROWS_IN_CACHE = 8192
_SPACE = ord(" ")

# Each byte after the client must lie between these two, which are padded to whole 64-bit words.
_LOWEST = b' - - [00/Aaa/0000:00:00:00 +0000] "'
_HIGHEST = b' - - [99/Zzz/9999:99:99:99 -9999] "'
_WIDTH = 40
_LOW = np.frombuffer(_LOWEST.ljust(_WIDTH, b"\0"), np.uint8)
_RANGE = np.frombuffer(_HIGHEST.ljust(_WIDTH, b"\0"), np.uint8) - _LOW
_LAST_WORD_MASK = np.uint64((1 << 8 * (len(_LOWEST) % 8)) - 1)
_DAY, _MONTH, _YEAR, _HOUR, _MINUTE, _SECOND, _SIGN = 6, 9, 13, 18, 21, 24, 27


def _month_table() -> Bytes:
    """Month numbers by the places in the alphabet of a name's letters, at five bits each."""
    table = np.zeros(1 << 15, np.uint8)
    names = np.frombuffer(b"JanFebMarAprMayJunJulAugSepOctNovDec", np.uint8).reshape(12, 3)
    table[(names - _LOW[_MONTH : _MONTH + 3]) @ np.array([1 << 10, 1 << 5, 1])] = range(1, 13)
    return table


_MONTHS = _month_table()


def read_plain(lines: pa.StringArray) -> tuple[pa.StringArray, Microseconds]:
    """Each line's canonical client and time. A declined line has a null client."""
    spans = Spans.of(lines)
    lengths = np.empty(len(lines), np.intp)
    times = np.empty(len(lines), np.int64)
    is_canonical, is_plain = np.empty((2, len(lines)), np.bool_)
    for first in range(0, len(lines), _ROWS_IN_CACHE):
        rows = slice(first, first + _ROWS_IN_CACHE)
        starts = spans.starts[rows]
        lengths[rows], is_canonical[rows] = _first_columns(spans.data, starts)
        times[rows], is_plain[rows] = _times(spans.data, starts + lengths[rows])
    is_plain &= lengths + len(_LOWEST) <= spans.lengths

    columns = Spans(spans.data, spans.starts, spans.starts + lengths * is_plain)
    clients = columns.text(None if is_plain.all() else is_plain)
    others = np.flatnonzero(is_plain & ~is_canonical)
    if len(others):
        clients = replace_rows(clients, others, canonical(clients.take(others)))
    return clients, times


def _first_columns(data: Bytes, starts: Integers) -> tuple[Integers, Mask]:
    """How long each first column is, and whether it is a canonical IPv4 address."""
    heads = windows(data, starts, ipv4.WINDOW)
    spaces = ipv4.bit_rows(heads == _SPACE)
    lengths = np.bitwise_count(~spaces & (spaces - np.uint16(1)))
    numbers, is_ipv4 = ipv4.parse_windows(heads, lengths)
    is_canonical = is_ipv4 & (ipv4.formatted_lengths(numbers) == lengths)
    long = np.flatnonzero(spaces == 0)
    if len(long):
        lengths[long] = (windows(data, starts[long], _LONGEST_CLIENT) == _SPACE).argmax(axis=1)
    return lengths, is_canonical


def _times(data: Bytes, starts: Integers) -> tuple[Microseconds, Mask]:
    """The time after each client, and whether all is in place. A run of equals is read once."""
    tails = windows(data, starts, _WIDTH)
    words = tails.view("<u8")
    words[:, -1] &= _LAST_WORD_MASK
    begins_run = np.append(True, _any_in_row(words[1:] ^ words[:-1]))
    times, is_plain = _decode(tails.compress(begins_run, axis=0))
    runs = np.cumsum(begins_run) - 1
    return times.take(runs), is_plain.take(runs)


def _decode(tails: Bytes) -> tuple[Microseconds, Mask]:
    values = tails - _LOW
    in_place = ~_any_in_row((values > _RANGE).view(np.uint64))

    def number(first: int, digits: int = 2, base: int = 10) -> Integers:
        total = values[:, first].astype(np.int32)
        for place in range(first + 1, first + digits):
            total = total * base + values[:, place]
        return total

    month = _MONTHS.take(number(_MONTH, 3, base=32), mode="clip")
    clock = number(_HOUR), number(_MINUTE), number(_SECOND)
    seconds, exists = civil_seconds(number(_YEAR, 4), month, number(_DAY), clock)
    sign = tails[:, _SIGN]
    offsets, is_zone = offset_seconds(sign == ord("-"), number(_SIGN + 1), number(_SIGN + 3))
    times = in_range((seconds - offsets) * 1_000_000, exists & is_zone)
    return times, in_place & (month > 0) & (sign != ord(","))


def _any_in_row(words: Integers) -> Mask:
    # Column by column: numpy reduces along a short axis many times slower.
    combined = words[:, 0].copy()
    for column in words.T[1:]:
        combined |= column
    found: Mask = combined != 0
    return found
