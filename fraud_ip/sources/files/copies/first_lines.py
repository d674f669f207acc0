"""Finds the sources that have a given line, or its start, under a given number."""

import bisect
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple


class FirstLine(NamedTuple):
    source_id: str
    number: int
    text: bytes


class FirstLines:
    def __init__(self) -> None:
        self._sorted: dict[int, list[tuple[bytes, str]]] = defaultdict(list)

    def add(self, line: FirstLine) -> None:
        bisect.insort(self._sorted[line.number], (line.text, line.source_id))

    def sources(self, number: int, text: bytes, is_cut: bool) -> Iterator[str]:
        lines = self._sorted[number]
        for index in range(bisect.bisect_left(lines, (text, "")), len(lines)):
            stored, source_id = lines[index]
            if not (stored.startswith(text) if is_cut else stored == text):
                return
            yield source_id
