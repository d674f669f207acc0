"""Answers to the questions of `seen` filters, which do not depend on batches.

A *memory* holds *facts*: the time of each request that a filter asks about, under the hash of its
`same` fields. It is stored and forgotten as a rule that nobody offends against.

An event whose fate is open carries truth tables, and each of its open questions is a row under the
hash that its facts have. Both wait until no unread record could matter. A step then has two rounds:
the facts' shards send each yes to the event's shard, which looks the outcome up in the tables.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fraud_ip.base.arrays import Integers, Mask, columns_of, runs_of
from fraud_ip.base.hashing import Hashes
from fraud_ip.rules.engine.windows import microseconds, pairs
from fraud_ip.rules.filters import Tables
from fraud_ip.rules.seen import MAX_QUESTIONS, Seen
from fraud_ip.rules.state import pieces
from fraud_ip.rules.threshold import Threshold

#: The truth table of each question by itself.
TRUE_IN = [
    np.uint64(sum(1 << case for case in range(2**MAX_QUESTIONS) if case >> number & 1))
    for number in range(MAX_QUESTIONS)
]
_NEVER_OVER = 2**40


@dataclass(frozen=True)
class Memory(Threshold):
    #: The shortest span that it is asked about.
    bucket: float = 0


class Facts(NamedTuple):
    """Requests under a hash. `values` are the hashes of the `other` field, or else 0."""

    hashes: Hashes
    times: Integers
    values: Hashes

    @classmethod
    def of(cls, rows: pa.RecordBatch) -> "Facts":
        return cls._make(pieces.numbers(rows, name) for name in ("hash", "time", "value"))

    def take(self, rows: Integers) -> "Facts":
        return Facts(self.hashes[rows], self.times[rows], self.values[rows])

    def only(self, keep: Mask) -> "Facts":
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def by_hash(self) -> "Facts":
        return self.take(np.argsort(self.hashes))

    def as_rows(self, **more: object) -> pa.RecordBatch:
        columns = {"hash": self.hashes, "time": self.times, "value": self.values}
        return pieces.rows_of(len(self.times), **columns, **more)


def with_memories(rules: Sequence[Threshold]) -> list[Threshold]:
    """The rules, and then the memories that they share. Each reaches as far back as a request
    that still waits can ask.
    """
    askers: dict[str, list[tuple[Threshold, Seen]]] = defaultdict(list)
    for rule in rules:
        for seen in rule.questions:
            askers[seen.memory].append((rule, seen))
    memories = [
        Memory(
            name,
            _NEVER_OVER,
            within=max(rule.foresight - seen.first for rule, seen in own) + 1,
            lateness=max(rule.lateness for rule, _ in own),
            filter=own[0][1].inner,
            per=own[0][1].same,
            distinct=own[0][1].other,
            normalize=own[0][1].normalize,
            source=own[0][1].source,
            bucket=min(seen.last - seen.first for _, seen in own),
        )
        for name, own in askers.items()
    ]
    return [*rules, *memories]


def needed(memory: Memory, facts: Facts) -> Mask:
    """Which of some facts, by hash, can decide an answer. A span that is asked about reaches the
    start or end of each bucket that it touches. So it needs its first two values and last two.
    """
    keep, rows = np.ones(len(facts.times), np.bool_), _crowded(facts.hashes)
    rows = rows[np.lexsort((facts.times[rows], facts.hashes[rows]))]
    hashes, times, values = facts.take(rows)
    buckets = times // max(microseconds(memory.bucket), 1)
    is_same_bucket = (hashes[1:] == hashes[:-1]) & (buckets[1:] == buckets[:-1])
    is_same_value = values[1:] == values[:-1]
    if len(rows):
        last = _first_two(is_same_bucket[::-1], is_same_value[::-1])[::-1]
        keep[rows] = _first_two(is_same_bucket, is_same_value) | last
    return keep


def are_true(seen: Seen, facts: Facts, asked: Facts) -> Mask:
    """For each request that asks, whether one of the facts, which are by hash, is what it wants."""
    answers, order = np.zeros(len(asked.hashes), np.bool_), np.argsort(asked.hashes)
    firsts = facts.hashes.searchsorted(asked.hashes[order])
    counts = facts.hashes.searchsorted(asked.hashes[order], "right") - firsts
    if not counts.any():
        return answers
    open_, keys, counts = (each[counts > 0] for each in (order, firsts, counts))
    is_new = np.append(True, keys[1:] != keys[:-1])
    rows, own = runs_of(keys[is_new], counts[is_new]), np.repeat(keys[is_new], counts[is_new])
    rows = rows[np.lexsort((facts.times[rows], own))]
    ordered, times = pairs(own, facts.times[rows]), asked.times[open_]
    starts = ordered.searchsorted(pairs(keys, times - microseconds(-seen.first)))
    ends = ordered.searchsorted(pairs(keys, times - microseconds(-seen.last)), "right")
    found = starts < ends
    if seen.other:
        values = facts.values[rows]
        changes = np.append(0, np.cumsum(values[1:] != values[:-1]))
        is_mixed = changes[ends - 1] > changes.take(starts, mode="clip")
        found &= is_mixed | (values.take(starts, mode="clip") != asked.values[open_])
    answers[open_] = found
    return answers


def given(tables: Tables, number: int, answers: Mask) -> Tables:
    """The tables, once a question's answers are known."""
    shift = np.uint64(2**number)
    cases = np.where(answers, tables >> shift, tables) & ~TRUE_IN[number]
    return cases | cases << shift


def depend_on(tables: Tables, number: int) -> Mask:
    differ: Mask = (tables >> np.uint64(2**number) ^ tables) & ~TRUE_IN[number] != 0
    return differ


def tickets(groups: Hashes, mixed: Hashes) -> Hashes:
    """A name for each event, in its group's slot. A question's number is added to it."""
    return pieces.in_slots_of(groups, mixed) & ~np.uint64(15) | np.uint64(8)


def numbers_of(questions: pa.RecordBatch) -> Integers:
    numbers: Integers = (pieces.numbers(questions, "ticket") & np.uint64(7)).astype(np.int64)
    return numbers


def settled(rows: pa.RecordBatch, answers: Hashes) -> pa.RecordBatch:
    """The events that count, given the tickets of the questions that are true."""
    held, unless, flips = (pieces.numbers(rows, name) for name in ("ticket", "unless", "flips"))
    cases, answers = np.zeros(len(rows), np.uint64), np.sort(answers)
    if len(answers):
        asked = np.argsort(held)
        firsts = answers.searchsorted(held[asked])
        counts = answers.searchsorted(held[asked] | np.uint64(7), "right") - firsts
        bits = np.uint64(1) << (answers[runs_of(firsts, counts)] & np.uint64(7))
        np.bitwise_or.at(cases, np.repeat(asked, counts), bits)
    passes = pieces.numbers(rows, "passes") ^ (flips >> cases & 1 != 0)
    closed = {"passes": passes, "ticket": 0, "unless": 0, "flips": 0}
    return pieces.rows_of(len(rows), **columns_of(rows) | closed).filter(unless >> cases & 1 == 0)


def _crowded(hashes: Hashes) -> Integers:
    """The rows whose hash comes more than twice."""
    is_crowded, firsts = np.zeros(len(hashes), np.bool_), np.flatnonzero(hashes[2:] == hashes[:-2])
    is_crowded[firsts] = is_crowded[firsts + 1] = is_crowded[firsts + 2] = True
    return np.flatnonzero(is_crowded)


def _first_two(is_same_bucket: Mask, is_same_value: Mask) -> Mask:
    """The first row of each bucket, and the first with another value."""
    starts, changes = (
        np.append(True, ~m) for m in (is_same_bucket, is_same_bucket & is_same_value)
    )
    runs = np.cumsum(changes)
    chosen: Mask = changes & (runs - np.maximum.accumulate(runs * starts) < 2)
    return chosen
