"""Lines to named fields of text, whatever their format.

Formats are tried in order, and the first that claims a line has it. A wrapper (syslog, a shipper's
JSON) gives the field `inner`, which then is read as a line in its own right.

| Field | Holds |
|---|---|
| `client` | the peer, or a chain of hops that ends with it |
| `forwarded` | the X-Forwarded-For header, and only if it is there whole |
| `time`, `zone` | the time as written, and a wrapper's zone for a time that has none |
| `request`, or `method`, `path`, `query`, `protocol` | the request line, whole or in parts |
| `status`, `bytes_sent`, `referrer`, `user_agent` | as written, with escapes undone |
"""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Integers, Mask, Spans, as_mask, take_rows
from fraud_ip.logs.patterns import Columns

Wanted = frozenset[str]
# Gives the lines that it claims and, for those alone, such wanted fields as the format has.
Format = Callable[[pa.StringArray, Wanted], tuple[Mask, Columns]]

ORIGIN = frozenset({"client", "time", "zone"})
FORWARDED = frozenset({"forwarded"})
REQUEST_LINE = frozenset({"request", "method", "path", "query", "protocol"})
REQUEST = REQUEST_LINE | {"status", "bytes_sent", "referrer", "user_agent"}

_MOST_WRAPPERS = 4
_BYTES_AT_ONCE = 4 << 20  # Bounds the work arrays, which can take tens of bytes for each one.
_BLANKS = " \t\r\n\v\f\0"
_BYTE_ORDER_MARK = "\ufeff"

_Part = tuple[Integers, Columns]


def read_fields(formats: Sequence[Format], lines: pa.StringArray, wanted: Wanted) -> Columns:
    """The wanted fields of every line. A field that no line has is left out."""
    shares = np.cumsum(Spans.of(lines).lengths) // _BYTES_AT_ONCE
    parts: list[_Part] = []
    for rows in np.split(np.arange(len(lines)), np.flatnonzero(np.diff(shares)) + 1):
        if len(rows):
            parts += _claim(formats, lines.slice(rows[0], len(rows)), rows, wanted, _MOST_WRAPPERS)
    names = {name for _, columns in parts for name in columns}
    return {name: _gathered(name, parts, len(lines)) for name in names & wanted}


def trimmed(lines: pa.StringArray) -> pa.StringArray:
    """The lines without blanks around them or a byte order mark before them."""
    lines = pc.ascii_trim(lines, _BLANKS)
    if pc.any(pc.starts_with(lines, _BYTE_ORDER_MARK)).as_py():
        return pc.utf8_ltrim(lines, _BYTE_ORDER_MARK + _BLANKS)
    return lines


def _claim(
    formats: Sequence[Format], lines: pa.StringArray, rows: Integers, wanted: Wanted, depth: int
) -> list[_Part]:
    """Each format's rows and their fields. What is inside a wrapper comes after it."""
    parts: list[_Part] = []
    lines = trimmed(lines)
    for parse in formats:
        claimed, columns = parse(lines, wanted)
        if not claimed.any():
            continue
        inner = columns.pop("inner", None)
        parts.append((rows[claimed], columns))
        if inner is not None and depth and inner.null_count < len(inner):
            held = np.flatnonzero(as_mask(inner.is_valid()))
            parts += _claim(formats, take_rows(inner, held), rows[claimed][held], wanted, depth - 1)
        if claimed.all():
            break
        lines, rows = lines.filter(~claimed), rows[~claimed]
    return parts


def _gathered(name: str, parts: Sequence[_Part], count: int) -> pa.StringArray:
    pieces = [(rows, columns[name]) for rows, columns in parts if name in columns]
    if len(pieces) == 1 and len(pieces[0][0]) == count:
        return pieces[0][1]
    order = np.full(count, -1)
    start = 0
    for rows, _ in pieces:
        order[rows] = np.arange(start, start + len(rows))
        start += len(rows)
    return pa.concat_arrays([text for _, text in pieces]).take(pa.array(order, mask=order < 0))
