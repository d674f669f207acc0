"""The pieces of a list's file that should hold entries: lines, cells or JSON values."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fraud_ip.base.arrays import Integers
from fraud_ip.lists import limits

BYTES_AT_ONCE = 2**20
_ITEMS_AT_ONCE = 2**16
#: Stands in for a line that fills a whole block, which is then never copied.
HUGE_LINE = "(a huge line)".ljust(limits.MAX_LINE_BYTES + 1, ".")

#: Headings and JSON keys, as `heading` spells them, by what they hold.
ADDRESS_HEADINGS = re.compile(
    r"(client|source|src|remote|bad|blocked|attacker)?"
    r"(ip(v?[46])?(add?r(ess(es|e)?)?|prefix|range|network|cidr|s)?|add?ress(es)?|addr)"
    r"|cidrs?|networks?|subnets?|netblocks?|prefix(es)?|ranges?|client|entry|entries|indicator|ioc"
)
DOMAIN_HEADINGS = re.compile(r"domain(s|name)?|host(s|names?)?|fqdn")
SCORE_HEADINGS = re.compile(r".*(score|confidence)|risk|count|hits|reports|attacks")

#: One item's text, line number and score.
Item = tuple[str, int, float]


@dataclass(frozen=True)
class Items:
    """A run of items. With no `scores`, each has its score in its own text, if anywhere."""

    text: pa.StringArray
    line_numbers: Integers
    scores: NDArray[np.float64] | None = None


def heading(name: str) -> str:
    """A heading without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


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


def batched(items: Iterable[Item]) -> Iterator[Items]:
    """Single items, gathered into runs."""
    batch: list[Item] = []
    size = 0
    for item in items:
        batch.append(item)
        size += len(item[0])
        if len(batch) == _ITEMS_AT_ONCE or size > BYTES_AT_ONCE:
            yield _gathered(batch)
            batch, size = [], 0
    if batch:
        yield _gathered(batch)


def _gathered(batch: list[Item]) -> Items:
    text, numbers, scores = zip(*batch, strict=True)
    return Items(pa.array(text, pa.string()), np.array(numbers), np.array(scores))
