"""Reads a list in any of its forms, and decides whether it is fit for use."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from fraud_ip.errors import UsageError
from fraud_ip.lists import limits
from fraud_ip.lists.entries import Entries, parse_entries
from fraud_ip.lists.items import Items, line_items
from fraud_ip.lists.json_items import is_json, json_items
from fraud_ip.lists.lines import find_words, is_one_word
from fraud_ip.lists.spec import Selection
from fraud_ip.lists.table_items import find_table, table_items
from fraud_ip.lists.unpacking import unpack

_EXAMPLES = 5
#: With this many bad lines, and more bad than good, the rest is not worth reading.
_HOPELESS = 50_000


@dataclass(frozen=True)
class Reading:
    """A list's entries, and a sentence on the lines that were skipped, if any were."""

    entries: Entries
    skipped: str | None = None


def read_list(data: bytes, source: str, selection: Selection | None = None) -> Reading:
    """The list in a file's bytes. One with no entries, or mostly bad lines, is a UsageError."""
    selection = selection or Selection()
    tally = _Tally(selection.min_score)
    for items in _items(unpack(data, source), selection, source):
        tally.add(items)
        if tally.bad > max(tally.good, _HOPELESS):
            break
        if tally.taken > limits.MAX_ENTRIES:
            raise UsageError(
                f"{source} has more than the limit of {limits.MAX_ENTRIES:,} entries; split it"
                " into several lists"
            )
    examples = "; ".join(f"line {number}: {problem}" for number, problem in tally.examples)
    if tally.bad > tally.good:
        raise UsageError(
            f"{source} is refused, as most of its lines are bad ({examples}); an entry is an"
            " address, network, range or domain, and `column:` picks it from a table"
        )
    entries = Entries.union(tally.parts)
    if not len(entries):
        reason = f" with a score of {selection.min_score:g} or more" if tally.good else ""
        raise UsageError(f"{source} has no entries{reason}")
    lines = "line" if tally.bad == 1 else "lines"
    skipped = f"{source}: skipped {tally.bad:,} bad {lines} ({examples})"
    return Reading(entries, skipped if tally.bad else None)


def read_entries(written: Sequence[str], source: str) -> Entries:
    """Entries typed one by one. A single bad one is a UsageError."""
    text = pa.array([entry.encode(errors="replace").decode() for entry in written], pa.string())
    words = find_words(text)
    entries, valid = parse_entries(words.text)
    good = set(words.rows[valid].tolist())
    for row, entry in enumerate(written):
        if row not in good or not is_one_word(entry):
            raise UsageError(
                f"{source}: {entry[:80]!r} is not one address, network, range or domain"
            )
    return Entries.union([entries])


def _items(content: bytes, selection: Selection, source: str) -> Iterator[Items]:
    if is_json(content):
        return json_items(content, selection, source)
    limits.check_records(content.count(b"\n"), "lines", source)
    if table := find_table(content, selection):
        return table_items(content, table, selection, source)
    return line_items(content)


@dataclass
class _Tally:
    min_score: float | None
    parts: list[Entries] = field(default_factory=list)
    good: int = 0
    bad: int = 0
    #: Entries that were kept, with their repeats.
    taken: int = 0
    examples: list[tuple[int, str]] = field(default_factory=list)

    def add(self, items: Items) -> None:
        words = find_words(items.text)
        entries, valid = parse_entries(words.text)
        sound = valid
        if self.min_score is not None:
            scores = words.scores if items.scores is None else items.scores[words.rows]
            sound = valid & ~np.isnan(scores)
            entries, _ = parse_entries(words.text.filter(scores >= self.min_score))
        self.parts.append(entries.distinct())
        self.taken += len(entries)

        rows, positions = np.unique(words.rows[~sound], return_index=True)
        self.good += int(sound.sum())
        self.bad += len(rows)
        room = _EXAMPLES - len(self.examples)
        for row, is_entry in zip(rows[:room], valid[~sound][positions], strict=False):
            written = items.text[row].as_py().strip()
            if len(written.encode()) > limits.MAX_LINE_BYTES:
                problem = f"is longer than the limit of {limits.MAX_LINE_BYTES >> 10} KiB"
            else:
                problem = "has no score that is plainly a number" if is_entry else "is no entry"
            self.examples.append((int(items.line_numbers[row]), f"{written[:60]!r} {problem}"))
