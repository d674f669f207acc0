"""Bytes as text. Each sequence that is not UTF-8 becomes U+FFFD, as in `bytes.decode`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Integers, Spans, as_mask

_MORE = r"[\x80-\xbf]"
_WELL_FORMED = (
    rf"^(?:[\x00-\x7f]|[\xc2-\xdf]{_MORE}"
    rf"|(?:\xe0[\xa0-\xbf]|[\xe1-\xec\xee\xef]{_MORE}|\xed[\x80-\x9f]){_MORE}"
    rf"|(?:\xf0[\x90-\xbf]|[\xf1-\xf3]{_MORE}|\xf4[\x80-\x8f]){_MORE}{_MORE})*$"
)
_NEWLINE = ord("\n")


def decode(values: pa.Array) -> tuple[pa.StringArray, Integers]:
    """The values as valid text, and the rows that were not. Valid input is not copied."""
    binary = values.view(pa.binary())
    damaged = _damaged_rows(binary)
    if len(damaged):
        mask = np.zeros(len(binary), np.bool_)
        mask[damaged] = True
        binary = pc.replace_with_mask(binary, mask, _repaired(binary.take(damaged)))
    return binary.view(pa.string()), damaged


def _damaged_rows(binary: pa.BinaryArray) -> Integers:
    spans = Spans.of(binary).packed()
    if spans.data.max(initial=0) < 0x80:
        return np.empty(0, np.intp)
    try:
        binary.cast(pa.string())
    except pa.ArrowInvalid:
        high = np.flatnonzero(spans.data >= 0x80)
        rows = np.flatnonzero(high.searchsorted(spans.starts) < high.searchsorted(spans.ends))
        return rows[~as_mask(pc.match_substring_regex(binary.take(rows), _WELL_FORMED))]
    return np.empty(0, np.intp)


def _repaired(binary: pa.BinaryArray) -> pa.BinaryArray:
    """Decode all rows in one call. A newline ends each, and survives to show where."""
    before = Spans.of(pc.binary_join_element_wise(binary, b"", b"\n")).packed()
    last_newlines = np.flatnonzero(before.data == _NEWLINE).searchsorted(before.ends) - 1
    data = np.frombuffer(before.data.tobytes().decode(errors="replace").encode(), np.uint8)
    ends = np.flatnonzero(data == _NEWLINE)[last_newlines]
    return Spans(data, np.append(0, ends[:-1] + 1), ends).text().view(pa.binary())
