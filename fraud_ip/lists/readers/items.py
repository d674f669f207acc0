"""The pieces of a list's file that should hold entries: lines, cells or JSON values."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fraud_ip.base.arrays import Integers
from fraud_ip.lists import limits
from fraud_ip.lists.readers.context import PLAIN, Group

BYTES_AT_ONCE = 2**20
_ITEMS_AT_ONCE = 2**16
#: Stands in for a line that fills a whole block, which is then never copied.
HUGE_LINE = "(a huge line)".ljust(limits.MAX_LINE_BYTES + 1, ".")

#: One item's text, line number, score and group.
Item = tuple[str, int, float, Group]


@dataclass(frozen=True)
class Items:
    """A run of items. With no `scores`, each has its score in its own text, if anywhere."""

    text: pa.StringArray
    line_numbers: Integers
    scores: NDArray[np.float64] | None = None
    #: None where all are `PLAIN`.
    groups: list[Group] | None = None


def block_spans(content: bytes) -> Iterator[tuple[int, int]]:
    """Runs of whole lines, without the last line end. One beyond `BYTES_AT_ONCE` is one line."""
    start = 0
    while start < len(content):
        end = content.rfind(b"\n", start, start + BYTES_AT_ONCE)
        if end < 0 and (end := content.find(b"\n", start)) < 0:
            end = len(content)
        yield start, end
        start = end + 1


def blocks(content: bytes) -> Iterator[str]:
    """Text in pieces of whole lines, so that a huge list is never held twice."""
    for start, end in block_spans(content):
        yield content[start:end].decode() if end - start <= BYTES_AT_ONCE else HUGE_LINE


def line_items(content: bytes) -> Iterator[Items]:
    """Every line."""
    number = 1
    for block in blocks(content):
        lines = pc.split_pattern(pa.array([block], pa.string()), "\n").values
        yield Items(lines, np.arange(number, number + len(lines)))
        number += len(lines)


def batched(items: Iterable[Item], has_scores: bool = True) -> Iterator[Items]:
    """Single items, gathered into runs."""
    batch: list[Item] = []
    size = 0
    for item in items:
        batch.append(item)
        size += len(item[0])
        if len(batch) == _ITEMS_AT_ONCE or size > BYTES_AT_ONCE:
            yield _gathered(batch, has_scores)
            batch, size = [], 0
    if batch:
        yield _gathered(batch, has_scores)


def _gathered(batch: list[Item], has_scores: bool) -> Items:
    text, numbers, scores, groups = zip(*batch, strict=True)
    return Items(
        pa.array(text, pa.string()),
        np.array(numbers),
        np.array(scores) if has_scores else None,
        None if groups.count(PLAIN) == len(groups) else list(groups),
    )
