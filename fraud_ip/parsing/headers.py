"""W3C `#Fields` lines, each of which gives the format of the lines below it in a file."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Integers, Spans, as_mask, constant
from fraud_ip.parsing.events import EVENTS

_MARK = b"#Fields:"
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_LONGEST = 8192


def last_header(lines: bytes) -> str | None:
    """The last one in a run of whole lines."""
    end = len(lines) if b"#" in lines else 0
    while (start := lines.rfind(_MARK, 0, end)) >= 0:
        before = lines[max(start - 4, 0) : start].removesuffix(_BYTE_ORDER_MARK)
        if before.endswith(b"\n") or not before:
            return _text(lines[start : start + _LONGEST].partition(b"\n")[0])
        end = start
    return None


def find_headers(lines: pa.Array) -> tuple[Integers, list[str]]:
    """Which of these lines are headers, and their texts."""
    first = Spans.of(lines).first_bytes()
    rows = np.flatnonzero((first == _MARK[0]) | (first == _BYTE_ORDER_MARK[0]))
    found = pc.replace_substring(lines.take(rows).cast(pa.binary()), _BYTE_ORDER_MARK, b"")
    is_header = as_mask(pc.starts_with(found, _MARK))
    distinct = found.filter(is_header).dictionary_encode()
    texts = np.array([_text(line) for line in distinct.dictionary.to_pylist()], object)
    return rows[is_header], texts[distinct.indices.to_numpy()].tolist()


def contexts_of(lines: pa.Array, above: str) -> pa.DictionaryArray:
    """Of consecutive lines of a file, given the context above them."""
    if above == EVENTS:
        return constant(EVENTS, len(lines))
    rows, texts = find_headers(lines)
    return in_force(np.arange(len(lines)), rows, [above, *texts])


def in_force(numbers: Integers, headers: Integers, texts: list[str]) -> pa.DictionaryArray:
    """The header above each numbered line. `texts` has one more, for the lines above all."""
    distinct = pa.array(texts, pa.string()).dictionary_encode()
    return distinct.take(headers.searchsorted(numbers))


def _text(line: bytes) -> str:
    return line[:_LONGEST].decode(errors="replace").strip()
