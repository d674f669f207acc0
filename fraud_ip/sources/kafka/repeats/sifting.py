"""The driver's part: which records of a batch to drop, and the state that says what was kept."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fraud_ip.base.arrays import Integers
from fraud_ip.base.hashing import Hashes
from fraud_ip.infra.runners import Batches, Runner, Splits
from fraud_ip.parsing.parser import LogParser
from fraud_ip.sources.files.copies.stored_lines import newest_raw_files, raw_files_of
from fraud_ip.sources.files.lines import NO_HOUR
from fraud_ip.sources.kafka.repeats import ranges, tasks
from fraud_ip.sources.kafka.repeats.ranges import Sent, Stored
from fraud_ip.sources.kafka.repeats.tasks import Survey
from fraud_ip.sources.kafka.repeats.verdict import Arrived, repeats
from fraud_ip.sources.kafka.worker import Dropped
from fraud_ip.tables.layout import RAW
from fraud_ip.tables.log.commit import FilePosition, LineRange
from fraud_ip.tables.log.writer import Committer
from fraud_ip.tables.reader import TableRows


class Sifted(NamedTuple):
    #: By file key.
    kept: Mapping[str, Sequence[LineRange]]
    dropped: Dropped

    @property
    def repeats(self) -> int:
        return sum(last - first + 1 for runs in self.dropped.values() for first, last in runs)


class Sieve:
    def __init__(self, writer: Committer, parser: LogParser) -> None:
        self._writer, self._parser = writer, parser
        #: The scanned sources by key or, if an earlier release read them last, by head.
        self._scanned: dict[str | int, list[str]] = defaultdict(list)
        self._scans = -1

    def sift(self, sent: Iterable[Sent], messages: Splits[Batches], runner: Runner) -> Sifted:
        """`sent` is what the messages hold. They are read only if any of that is in doubt."""
        kept: dict[str, list[LineRange]] = defaultdict(list)
        for (key, _), own in itertools.groupby(sorted(sent), lambda each: each[:2]):
            kept[key] += ranges.joined(each.lines for each in own)
        positions = {key: self._positions(key, own) for key, own in kept.items()}
        stored = {key: self._stored(key, positions[key]) for key in kept}
        if not (doubted := [key for key, own in kept.items() if not stored[key].lacks_all(own)]):
            return Sifted(kept, {})
        task = partial(tasks.survey, doubted, self._parser, self._writer.clock())
        parts = runner.collect(task, messages)
        found = Survey._make(map(np.concatenate, zip(*parts, strict=True)))
        is_repeat = np.zeros(len(found.offsets), np.bool_)
        for key in doubted:
            places = np.flatnonzero(found.origins["key"] == int(key, 16))
            own_survey = Survey._make(each[places] for each in found)
            before = len(stored[key].shipped)
            rows = partial(self._rows, runner, [key, *positions[key]], own_survey)
            is_repeat[places] = repeats(self._arrived(own_survey, stored[key]), stored[key], rows)
            kept[key] = stored[key].shipped[before:]
        dropped = _runs(
            found.topics[is_repeat], found.partitions[is_repeat], found.offsets[is_repeat]
        )
        return Sifted({key: own for key, own in kept.items() if own}, dropped)

    def _positions(self, key: str, new: Sequence[LineRange]) -> dict[str, FilePosition]:
        state = self._writer.state
        if self._scans != state.scans:
            self._scanned, self._scans = defaultdict(list), state.scans
            for source_id, at in state.files.items():
                if name := at.key or ranges.scanned(at).head:
                    self._scanned[name].append(source_id)
        names: set[str | int] = {key, *(each.head for each in new)}
        return {each: state.files[each] for name in names for each in self._scanned.get(name, ())}

    def _stored(self, key: str, positions: Mapping[str, FilePosition]) -> Stored:
        shipped = self._writer.state.shipped.get(key)
        return Stored(shipped.ranges if shipped else (), list(positions.values()))

    def _arrived(self, found: Survey, stored: Stored) -> Arrived:
        has_hour = found.hours != NO_HOUR
        is_expired = has_hour & ((found.hours + 1) * 3600 <= self._writer.state.expired.get(RAW, 0))
        is_gone = is_expired | stored.were_trimmed_to(found.origins["line"])
        return Arrived(found.origins, found.digests, has_hour, is_gone)

    def _rows(self, runner: Runner, ids: Sequence[str], found: Survey, places: Integers) -> Hashes:
        writer, numbers = self._writer, found.origins["line"][places]
        hours = set(np.unique(found.hours[places]).tolist())
        guessed = newest_raw_files(writer) if NO_HOUR in hours else ()
        paths = sorted({*raw_files_of(writer, hours - {NO_HOUR}), *guessed})
        task = partial(tasks.stored_digests, ids, range(numbers.min(), numbers.max() + 1))
        rows = TableRows(writer.storage, RAW, paths, tasks.ROW_COLUMNS)
        stored = np.concatenate(
            [np.empty(0, np.uint64), *(runner.collect(task, rows) if paths else ())]
        )
        return np.append(stored, found.digests[places[np.isin(found.erased[places], stored)]])


def _runs(topics: Integers, partitions: Integers, offsets: Integers) -> Dropped:
    found = {}
    for topic, partition in np.unique(np.stack([topics, partitions], axis=1), axis=0).tolist():
        own = np.sort(offsets[(topics == topic) & (partitions == partition)])
        is_first = np.append(True, np.diff(own) != 1)
        ends = own[is_first].tolist(), own[np.roll(is_first, -1)].tolist()
        found[topic, partition] = list(zip(*ends, strict=True))
    return found
