"""A part of a batch as events: a row for each request and rule that counts it."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from typing_extensions import TypedDict  # pydantic refuses typing's before Python 3.12

from fraud_ip.base.arrays import Integers, Mask, as_mask
from fraud_ip.base.hashing import Hashes, combine, hash_text
from fraud_ip.errors import UsageError
from fraud_ip.rules.engine import evidence
from fraud_ip.rules.engine.arrivals import MOST_AHEAD, arrivals, bounds
from fraud_ip.rules.engine.clocks import TAIL_LINES, Line
from fraud_ip.rules.engine.evidence import Facts, Memory
from fraud_ip.rules.fields import FIELDS_OF, Fields, Membership, Source
from fraud_ip.rules.filters import ALWAYS, Filter
from fraud_ip.rules.state import pieces
from fraud_ip.rules.threshold import Gauge, Threshold

#: Events are compressed whenever there are so many, which bounds the memory of many rules.
_MOST_UNPACKED = 500_000
#: Beyond so many rows in a part, a request may make so many on average.
_FREE_ROWS, _ROWS_A_REQUEST = 1_000_000, 100
_MAX_AHEAD = pa.scalar(MOST_AHEAD, pa.duration("us"))
_LONGEST_KEY, _LONGEST_SAMPLE = 200, 120
_SAMPLED = {"requests": ("method", "target", "status"), "events": ("event", "account", "outcome")}
#: What parts the host, the path and the user agent in the key of a gauge's row.
TRAITS, TRAIT_MARK = ("host", "path", "user_agent"), "\x1f"


class EventSummary(TypedDict):
    """What the driver needs to know of some events."""

    #: For each rule and memory: its rows, and the requests that it would count if they had a time.
    counted: list[int]
    untimed: list[int]
    #: How many of the rows are questions.
    asked: int
    #: The last lines of each source partition, whether or not a rule counts them.
    tails: list[Line]


class Events(NamedTuple):
    #: As `pieces`.
    packed: pa.RecordBatch
    summary: EventSummary
    #: What they were made of.
    part: "Part"


def select_events(
    rules: Sequence[Threshold],
    requests: pa.Table,
    allowed: Mask,
    lists: Mapping[str, Membership],
    lines: pa.Table | None = None,
    now: int | None = None,
    ours: Mask | None = None,
) -> Events:
    """The events of some `requests`. Those that are `allowed` only tell what the site serves, and
    those that got one of our own answers tell nothing.

    `lines` are the records that they were read from, in offset order in each source partition.
    None of them arrived after `now`, whatever its sender's clock said.
    """
    part, everything = Part(requests, lists, now), evidence.with_memories(rules)
    is_evidence = part.is_whole if ours is None else part.is_whole & ~ours
    eligible: dict[type, Mask] = {Memory: is_evidence, Gauge: part.is_whole & ~allowed}
    counting, sources = is_evidence & ~allowed, {s: part.fields.are_from(s) for s in FIELDS_OF}
    counted, untimed = [0] * len(everything), [0] * len(everything)
    asked, packed, held = 0, [], []
    for owner, rule in reversed(list(enumerate(everything))):  # the memories first
        among = eligible.get(type(rule), counting) & sources[rule.source]
        rows = np.flatnonzero(among & rule.candidates.mask(part.fields) if among.any() else among)
        timed = rows[part.is_timed[rows]]
        untimed[owner] = len(rows) - len(timed)
        if len(timed):
            if isinstance(rule, Memory):
                found = [part.facts(rule, timed).as_rows(owner=owner)]
            else:
                found = part.events(rule, owner, timed)
            counted[owner] = sum(map(len, found))
            asked += sum(map(len, found[1:]))
            held += found
            if sum(counted) > max(_FREE_ROWS, _ROWS_A_REQUEST * len(requests)):
                raise UsageError(
                    f"over {_ROWS_A_REQUEST} rules count the average request, which takes too much"
                    " memory. Narrow their filters, or join those that differ only in a value by"
                    " giving one rule a `per`. Nothing of this batch was stored."
                )
        if owner == 0 or sum(map(len, held)) > _MOST_UNPACKED:
            packed.append(pieces.pack(pieces.EVENTS, held))
            held = []
    tails = [] if lines is None else list(_tails(lines, now))
    summary = EventSummary(counted=counted, untimed=untimed, asked=asked, tails=tails)
    return Events(pa.concat_batches(packed), summary, part)


def group_hashes(name: str, parts: Sequence[Hashes]) -> Hashes:
    return functools.reduce(combine, parts, hash_text(pa.array([name])))


def keys_of(fields: Fields, rule: Threshold, rows: Integers) -> pa.StringArray:
    """What a rule counts together, as `group_key` has it."""
    parts = (fields.text(name, rule.normalize, rows) for name in rule.per)
    starts = [pc.utf8_slice_codeunits(part, 0, _LONGEST_KEY) for part in parts]
    return pc.binary_join_element_wise(*starts, " | ")


def samples_of(fields: Fields, source: Source, rows: Integers) -> pa.StringArray:
    """In a few words, such as `GET /.env (404)` or `login ann (failure)`."""
    method, target, status = (
        pc.utf8_slice_codeunits(fields.text(name, False, rows), 0, _LONGEST_SAMPLE).fill_null("-")
        for name in _SAMPLED[source]
    )
    return pc.binary_join_element_wise(method, " ", target, " (", status, ")", "")


class Part:
    """Some requests, and the facts among them."""

    def __init__(
        self, requests: pa.Table, lists: Mapping[str, Membership], now: int | None
    ) -> None:
        self.fields, times = Fields(requests, lists), _times(requests)
        self.is_timed, self.times = as_mask(times.is_valid()), times.fill_null(0).to_numpy()
        self._ahead, self._written = bounds(requests, self.times, now)
        self._is_forgeable = np.zeros(len(requests), np.bool_)
        if "is_forgeable" in requests.column_names:
            self._is_forgeable = as_mask(requests["is_forgeable"].combine_chunks())
        self.is_whole: Mask = np.ones(len(requests), np.bool_)
        if "is_cut" in requests.column_names:
            self.is_whole = ~as_mask(requests["is_cut"].combine_chunks())
        self._facts: dict[str, Facts] = {}

    def facts(self, memory: Memory, rows: Integers) -> Facts:
        """They are also kept, for `events`."""
        keys = memory.name, memory.per, memory.distinct, memory.normalize
        facts, is_whole = self._keyed(*keys, rows)
        facts = facts.only(is_whole).by_hash()
        self._facts[memory.name] = facts.only(evidence.needed(memory, facts))
        return self._facts[memory.name]

    def events(self, rule: Threshold, owner: int, rows: Integers) -> list[pa.RecordBatch]:
        """Then their questions. One that lacks a field of `per` or `distinct` does not count."""
        own, is_whole = self._keyed(rule.name, rule.per, rule.distinct, rule.normalize, rows)
        own, rows = own.only(is_whole), rows[is_whole]
        columns: dict[str, NDArray[Any]] = {}
        questions: list[pa.RecordBatch] = []
        if rule.questions:
            columns, questions = self._ask(rule, owner, rows, own.hashes)
            counts = np.flatnonzero(columns["unless"] != ALWAYS)
            own, rows = own.take(counts), rows[counts]
            columns = {name: values[counts] for name, values in columns.items()}
        elif rule.share:
            columns["passes"] = rule.share.filter.passes(self.fields, rows)
        texts = {"client": self.fields.text("client", False, rows)}
        if isinstance(rule, Gauge):
            traits = (self.fields.text(name, False, rows).fill_null("") for name in TRAITS)
            starts = (pc.utf8_slice_codeunits(each, 0, _LONGEST_KEY) for each in traits)
            texts["key"] = pc.binary_join_element_wise(*starts, TRAIT_MARK)
        elif rule.per != ("client",):
            texts["key"] = keys_of(self.fields, rule, rows)
        if rule.count == 1:
            texts["sample"] = samples_of(self.fields, rule.source, rows)
        columns |= {"ahead": self._ahead[rows], "written": self._written[rows]}
        columns["is_forgeable"] = self._is_forgeable[rows]
        return [own.as_rows(owner=owner, **columns, **texts), *questions]

    def _ask(
        self, rule: Threshold, owner: int, rows: Integers, groups: Hashes
    ) -> tuple[dict[str, NDArray[Any]], list[pa.RecordBatch]]:
        """The events' columns, and their questions. A yes that this part can give is final."""
        cases: dict[Filter, np.uint64] = dict(zip(rule.questions, evidence.TRUE_IN, strict=False))
        unless = ~rule.filter.tables(self.fields, rows, cases)
        passes = np.zeros_like(unless)
        if rule.share:
            passes = rule.share.filter.tables(self.fields, rows, cases)

        def open_ones(number: int) -> Integers:
            matters = evidence.depend_on(passes, number) & (unless != ALWAYS)
            return np.flatnonzero(matters | evidence.depend_on(unless, number))

        asked, names = [], combine(groups, self.times[rows].view(np.uint64))
        for number, seen in enumerate(rule.questions):
            places = open_ones(number)
            own, is_whole = self._keyed(
                seen.memory, seen.same, seen.other, seen.normalize, rows[places]
            )
            names[places] = combine(names[places], combine(own.hashes, own.values))
            is_known = ~is_whole
            if facts := self._facts.get(seen.memory):
                is_known |= evidence.are_true(seen, facts, own)
            known = places[is_known]
            for tables in (unless, passes):
                tables[known] = evidence.given(tables[known], number, is_whole[is_known])
            asked.append((places, own))

        names, is_open = evidence.tickets(groups, names), np.zeros(len(rows), np.bool_)
        questions = []
        for number, (places, own) in enumerate(asked):
            is_open[still := open_ones(number)] = True
            columns = {"ticket": names[still] | np.uint64(number)}
            own = own.take(places.searchsorted(still))
            questions.append(own.as_rows(owner=owner, ahead=self._ahead[rows[still]], **columns))
        does_pass = passes & 1 != 0
        flips = passes ^ does_pass * ALWAYS
        return {
            "ticket": names * is_open,
            "unless": unless,
            "passes": does_pass,
            "flips": flips,
        }, questions

    def _keyed(
        self, name: str, key: Sequence[str], value: str | None, normalize: bool, rows: Integers
    ) -> tuple[Facts, Mask]:
        """The hashes of some fields and of another, and which rows have them all."""
        found = [self.fields.hashes(field, normalize, rows) for field in (*key, value) if field]
        hashes = group_hashes(name, [hashes for hashes, _ in found[: len(key)]])
        hashes ^= self._is_forgeable[rows]
        values = found[-1][0] if value else np.zeros(len(rows), np.uint64)
        is_whole = np.logical_and.reduce([is_there for _, is_there in found])
        return Facts(hashes, self.times[rows], values), is_whole


def _times(lines: pa.Table) -> pa.Int64Array:
    """Event times, with null for one that is too far ahead to believe."""
    too_far_ahead = pc.greater(lines["event_time"], pc.add(lines["received_at"], _MAX_AHEAD))
    times = pc.if_else(too_far_ahead.fill_null(False), None, lines["event_time"])
    return times.cast(pa.int64()).combine_chunks()


def _tails(lines: pa.Table, now: int | None) -> Iterator[Line]:
    names = ["source_id", "source_partition", "source_offset", "event_time", "received_at"]
    lines = lines.select(names)
    sources = pc.dictionary_encode(lines["source_id"].combine_chunks()).indices
    partitions = sources.to_numpy().astype(np.int64) << 32 | lines["source_partition"].to_numpy()
    run_starts = np.flatnonzero(np.diff(partitions, prepend=-1))
    lasts = [
        np.flatnonzero(partitions == partition)[-TAIL_LINES:]
        for partition in np.unique(partitions[run_starts])
    ]
    tail = lines.take(np.concatenate(lasts))
    columns = [*tail.columns[:3], _times(tail), arrivals(tail, now)]
    return map(Line, *(column.to_pylist() for column in columns))
