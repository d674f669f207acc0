"""Lines to named fields of text, whatever their format.

Formats are tried in order, and the first that claims a line has it. A wrapper (syslog, a shipper's
JSON) gives the field `inner`, which then is read as a line in its own right.

| Field | Holds |
|---|---|
| `client` | the peer, or a chain of hops that ends with it |
| `forwarded` | the X-Forwarded-For header, and only if it is there whole |
| `time`, `header` | the time as written, and a syslog header, whose zone serves if it has none |
| `is_utc` | anything, if the format's times are in UTC without saying so |
| `request`, or `method`, `path`, `query`, `protocol` | the request line, whole or in parts |
| `url` | the path, where the server puts its own scheme and host before it |
| `host`, `user_name`, `status`, `bytes_sent`, `referrer`, `user_agent` | as written, unescaped |
| `forgeable` | why a visitor could have chosen the client (see `parsing.forgery`) |
| `guessed` | anything, if only its place says that `forwarded` is that header |
| `spill`, `stream` | why the line may go on in the next of its stream, and that stream's name |
| `stored`, `flaw` | of an event: the line to store, and why it has no client if it has none |
| `line` | what is left of a wrapped line without its wrappers |

A field is null if the line's format does not have it, and empty if it should be there but is not.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Integers, Mask, Spans, as_mask, only
from fraud_ip.parsing.text.patterns import Columns

#: Gives the lines that it claims, and the fields of those alone.
Format = Callable[[pa.StringArray], tuple[Mask, Columns]]
#: Some ascending rows, and their fields.
Part = tuple[Integers, Columns]

ORIGIN = frozenset({"client", "forwarded", "time"})
REQUEST = frozenset(
    {"request", "method", "path", "url", "query", "protocol", "host", "user_name"}
    | {"status", "bytes_sent", "referrer", "user_agent"}
)

_MOST_WRAPPERS = 4
_BYTES_AT_ONCE = 8 << 20  # Bounds the work arrays, which can take tens of bytes for each one.
_BLANKS = " \t\r\n\v\f\0"
_BYTE_ORDER_MARK = "\ufeff"


def read_fields(formats: Sequence[Format], lines: pa.StringArray) -> Columns:
    """The fields of every line. A field that no line has is left out."""
    shares = np.cumsum(Spans.of(lines).lengths) // _BYTES_AT_ONCE
    parts = [
        (rows, _read(formats, lines.slice(rows[0], len(rows)), _MOST_WRAPPERS))
        for rows in np.split(np.arange(len(lines)), np.flatnonzero(np.diff(shares)) + 1)
        if len(rows)
    ]
    return gathered(parts, len(lines))


def first_of(formats: Sequence[Format], lines: pa.StringArray) -> tuple[Mask, Columns]:
    """Several formats as one."""
    parts = _claims(formats, lines)
    claimed = np.zeros(len(lines), np.bool_)
    for rows, _ in parts:
        claimed[rows] = True
    numbers = np.cumsum(claimed) - 1
    return claimed, gathered([(numbers[rows], found) for rows, found in parts], int(claimed.sum()))


def gathered(parts: Sequence[Part], count: int) -> Columns:
    """The fields of `count` rows, from parts that have no row in common."""
    if len(parts) == 1 and len(parts[0][0]) == count:
        return parts[0][1]
    columns = {}
    for name in {name for _, found in parts for name in found}:
        rows = np.concatenate([rows for rows, found in parts if name in found])
        columns[name] = pa.concat_arrays([found[name] for _, found in parts if name in found])
        if len(rows) < count or (rows[1:] < rows[:-1]).any():
            order = np.full(count, -1)
            order[rows] = np.arange(len(rows))
            columns[name] = columns[name].take(pa.array(order, mask=order < 0))
    return columns


def trimmed(lines: pa.StringArray) -> pa.StringArray:
    """The lines without blanks around them or a byte order mark before them."""
    spans = Spans.of(lines)
    first, last = spans.first_bytes(), spans.last_bytes()
    if ((first > ord(" ")) & (first < 0x80) & (last > ord(" ")) | (spans.lengths == 0)).all():
        return lines
    lines = pc.ascii_trim(lines, _BLANKS)
    if pc.any(pc.starts_with(lines, _BYTE_ORDER_MARK)).as_py():
        return pc.utf8_ltrim(lines, _BYTE_ORDER_MARK + _BLANKS)
    return lines


def _claims(formats: Sequence[Format], lines: pa.StringArray) -> list[Part]:
    parts: list[Part] = []
    rows = np.flatnonzero(Spans.of(lines).lengths)
    lines = lines.take(rows) if len(rows) < len(lines) else lines
    for parse in formats:
        if len(rows) == 0:
            break
        claimed, columns = parse(lines)
        if claimed.any():
            parts.append((rows[claimed], columns))
            lines, rows = lines.filter(~claimed), rows[~claimed]
    return parts


def _read(formats: Sequence[Format], lines: pa.StringArray, depth: int) -> Columns:
    columns = gathered(_claims(formats, trimmed(lines)), len(lines))
    inner = columns.pop("inner", None)
    if inner is None or depth == 0:
        return columns
    within = _read(formats, inner, depth - 1)
    within["line"] = pc.coalesce(within["line"], inner) if "line" in within else inner
    carried = {}
    for name in ("spill", "stream"):  # the outermost counts: a visitor may have written the others
        if found := [each.pop(name) for each in (columns, within) if name in each]:
            carried[name] = pc.coalesce(*found)
    return _unwrapped(columns, within) | carried


def _unwrapped(outer: Columns, inner: Columns) -> Columns:
    """The inner line's fields, and the wrapper's for those that it lacks.

    A wrapper with an address of its own may instead be a record whose message is free text. It is
    taken as one unless that message is a log line, with a client and a time.
    """
    if "client" in outer:
        is_line = np.zeros(len(outer["client"]), np.bool_)
        if "client" in inner and "time" in inner:
            is_line = (Spans.of(inner["client"]).lengths > 0) & (
                Spans.of(inner["time"]).lengths > 0
            )
        has_address = as_mask(outer["client"].is_valid())
        outer = {name: only(~(has_address & is_line), text) for name, text in outer.items()}
        inner = {name: only(~has_address | is_line, text) for name, text in inner.items()}
    both = {name: pc.coalesce(inner[name], outer[name]) for name in inner.keys() & outer.keys()}
    return outer | inner | both
