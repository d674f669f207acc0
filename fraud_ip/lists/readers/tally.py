"""Gathers a reader's items into entries, and counts those that are bad or not listed."""

from collections import Counter

import numpy as np
import pyarrow as pa

from fraud_ip.base.arrays import Integers, Mask
from fraud_ip.lists import limits
from fraud_ip.lists.entries import Entries, parse_entries, trace_entries
from fraud_ip.lists.ranges import IPV4, IPV6, Ranges
from fraud_ip.lists.readers.context import PLAIN, Context, Group
from fraud_ip.lists.readers.cutting import Marked, cut_domains, cut_ranges
from fraud_ip.lists.readers.items import Items
from fraud_ip.lists.readers.lines import find_words, looks_like_asn

_EXAMPLES = 5


class Gatherer:
    def __init__(self, context: Context) -> None:
        self.good = 0
        self.bad = 0
        #: Entries that were kept, with their repeats.
        self.taken = 0
        self.examples: list[tuple[int, str]] = []
        self._context = context
        self._plain: list[Entries] = []
        #: Other entries, with the group's number and the place of each IPv4, IPv6 and domain one.
        self._marked: list[tuple[Entries, list[Integers], list[Integers]]] = []
        self._numbers = {PLAIN: 0}
        self._sizes: Counter[Group] = Counter()

    def add(self, items: Items) -> None:
        words = find_words(items.text)
        entries, valid = parse_entries(words.text)
        is_idle, is_kept, sound = np.zeros(len(valid), bool), valid, valid
        if items.groups:
            effects = np.array([group.effect for group in items.groups])[words.rows]
            is_idle, valid = effects == "left out", valid & (effects != "bad")
            is_kept = sound = valid
        if (min_score := self._context.selection.min_score) is not None:
            scores = words.scores if items.scores is None else items.scores[words.rows]
            is_exempt = effects == "exception" if items.groups else False
            sound = valid & (~np.isnan(scores) | is_exempt)
            is_kept = valid & ((scores >= min_score) | is_exempt)
            entries, _ = parse_entries(words.text.filter(is_kept))
        if items.groups:
            is_kept = is_kept & ~is_idle
            self._mark(words.text.filter(is_kept), words.rows[is_kept], items.groups)
        else:
            self._plain.append(entries.distinct())
            self.taken += len(entries)
        self._count(items, words.rows, sound | is_idle, valid)

    def entries(self) -> Entries:
        """What is listed, once the reader has ended."""
        plain = Entries.union(self._plain)
        if not self._marked:
            return plain
        sizes = (len(plain.ipv4), len(plain.ipv6), len(plain.domains))
        zeros: list[Integers] = [np.zeros(size, np.intp) for size in sizes]
        parts, numbers, places = zip((plain, zeros, zeros), *self._marked, strict=True)
        groups, is_block_list = list(self._numbers), self._context.action == "block"

        def column(marks: tuple[list[Integers], ...], kind: int) -> Integers:
            return np.concatenate([mark[kind] for mark in marks])

        def cut(ranges: Ranges, kind: int) -> Ranges:
            marked = Marked(ranges, column(numbers, kind), column(places, kind))
            return cut_ranges(marked, groups, is_block_list)

        ipv4 = cut(Ranges.join(IPV4, [part.ipv4 for part in parts]), 0)
        ipv6 = cut(Ranges.join(IPV6, [part.ipv6 for part in parts]), 1)
        names = pa.concat_arrays([part.domains for part in parts])
        having = {
            effect: names.filter(np.array([g.effect == effect for g in groups])[column(numbers, 2)])
            for effect in ("listed", "exception")
        }
        domains, lost = cut_domains(having["listed"], having["exception"])
        if lost:
            self._context.warnings.append(
                f"left out {', '.join(lost[:3])}{', ...' * (len(lost) > 3)}, as an exception cannot"
                " be cut out of a domain; move the exception to a list of its own"
            )
        return Entries.union([Entries(ipv4, ipv6, domains)])

    def unlisted(self) -> Counter[str]:
        """How many items are not listed, by the reason."""
        reasons: Counter[str] = Counter()
        for group, size in self._sizes.items():
            if group.effect in ("exception", "left out"):
                reasons[group.reason] += size
        return reasons

    def _mark(self, words: pa.StringArray, rows: Integers, groups: list[Group]) -> None:
        numbers = np.array([self._numbers.setdefault(g, len(self._numbers)) for g in groups])
        entries, origins = trace_entries(words)
        # A later run's places lie beyond all of this one's.
        places = [rows[origin] + (len(self._marked) << 32) for origin in origins]
        self._marked.append((entries, [numbers[rows[origin]] for origin in origins], places))
        self._sizes.update(groups)
        self.taken += len(entries)

    def _count(self, items: Items, word_rows: Integers, sound: Mask, valid: Mask) -> None:
        rows, positions = np.unique(word_rows[~sound], return_index=True)
        self.good += int(sound.sum())
        self.bad += len(rows)
        room = _EXAMPLES - len(self.examples)
        for row, is_entry in zip(rows[:room], valid[~sound][positions], strict=False):
            written = items.text[row].as_py().strip()
            if len(written.encode()) > limits.MAX_LINE_BYTES:
                problem = f"is longer than the limit of {limits.MAX_LINE_BYTES >> 10} KiB"
            elif items.groups and items.groups[row].effect == "bad":
                problem = items.groups[row].reason
            elif looks_like_asn(written):
                problem = "is an AS number, not the networks that it announces"
            else:
                problem = "has no score that is plainly a number" if is_entry else "is no entry"
            self.examples.append((int(items.line_numbers[row]), f"{written[:60]!r} {problem}"))
