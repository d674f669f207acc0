"""The incidents' part of a batch: take in the samples, judge the minutes that are over, and stage
the figures and the rows that have changed.
"""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from fraud_ip.base.arrays import Integers
from fraud_ip.incidents import figures, samples
from fraud_ip.incidents.figures import DAY
from fraud_ip.incidents.history import History
from fraud_ip.incidents.incident import Incident
from fraud_ip.incidents.kinds import KINDS
from fraud_ip.incidents.samples import MINUTE
from fraud_ip.incidents.sampling import Sampled
from fraud_ip.incidents.usual import DAYS
from fraud_ip.pipeline.staging import BatchContext, Staged
from fraud_ip.pipeline.watch import challenges, rows
from fraud_ip.rules.engine.clocks import Clocks, SourcePartition
from fraud_ip.tables.figure_store import Draft, Index, SampleFile, Store
from fraud_ip.tables.log.commit import Move, State
from fraud_ip.tables.log.writer import Committer, with_rows

log = logging.getLogger(__name__)

#: A minute is over so long after its end, by when the gauges have settled it.
_LATENESS = 10 * 10**6
_ALL = 2**31
#: Samples that wait for their minute's end, those of one file, and those kept for late lines.
_MOST_FRESH, _SMALL_FILE, MOST_KEPT = 20_000, 5000, 200_000
#: The newest days are kept, and as many that changed last, which may be those of an old log.
KEPT_DAYS = DAYS + 7
_LEAST_FLOOR = min(min(kind.floors.values()) for kind in KINDS.values())


@dataclass(frozen=True)
class Watched:
    staged: Staged = field(default_factory=dict)
    moves: Sequence[Move] = ()
    deletes: Sequence[str] = ()
    amend: Callable[[State], State] = lambda state: state


class Watch:
    def __init__(self) -> None:
        self._store = Store()

    def is_due(self, writer: Committer, live_at: int | None) -> bool:
        """Whether a batch with no lines could open or close an incident."""
        index, fresh = self._store.load(writer)
        if live_at is None or index.news:
            return bool(index.news or len(fresh))
        now = (live_at - _LATENESS) // MINUTE
        over = fresh["count"].to_numpy()[fresh["minute"].to_numpy() < now]
        return over.sum() >= _LEAST_FLOOR or any(
            _awaits(each, now, index) for each in index.incidents
        )

    def watch(
        self,
        writer: Committer,
        batch: BatchContext,
        parts: Sequence[Sampled],
        clocks: Clocks,
        behind: Collection[SourcePartition],
        is_live: bool,
    ) -> Watched:
        before, waiting = self._store.load(writer)
        if not (parts or writer.state.figures):
            return Watched()
        fresh = samples.merged([waiting, *(part.samples for part in parts)])
        minutes, draft = fresh["minute"].to_numpy(), Draft(writer, batch.folder)
        now = _now(minutes, clocks, behind, batch.detector.now if is_live else None)
        is_over = minutes < (now or 0)
        is_over |= (~is_over).sum() > _MOST_FRESH
        history = self._store.history(writer.storage, before)
        index, settled = self._settled(writer, draft, before, fresh.filter(is_over))
        history.add(samples.joined([*settled, *(part.figures for part in parts)], figures.FIGURES))
        index = replace(index, news=sorted({*index.news, *history.changed}))

        if now is not None or len(index.news) > KEPT_DAYS - DAYS:
            index = _judged(index, history, batch, now)
        found, staged = challenges.renewed(writer, batch, index.incidents)
        index = _with_days(replace(index, incidents=found), history, draft)
        changes = rows.replaced(writer, batch, history, before.incidents, found)
        if index == before and not parts:
            return Watched()
        path, deletes = self._store.save(writer, draft, index, fresh.filter(~is_over))
        opened = Counter(each.kind for each in found[len(before.incidents) :])
        for each in found[len(before.incidents) :]:
            log.warning("incident %r: %r", each.id, each.reason)

        def amend(state: State) -> State:
            return replace(
                state,
                figures=path,
                incidents=dict(opened + Counter(state.incidents)),
                open_incidents=dict(Counter(each.kind for each in found if not each.is_over)),
                rows=with_rows(state.rows, changes.gone),
            )

        return Watched(
            {**staged, **changes.staged}, draft.moves, [*deletes, *changes.deletes], amend
        )

    def _settled(
        self, writer: Committer, draft: Draft, index: Index, over: pa.Table
    ) -> tuple[Index, list[pa.Table]]:
        """What some samples add to the figures, given what is still kept of their minutes."""
        if not len(over):
            return index, []
        minutes, files = np.unique(over["minute"].to_numpy()), list(index.samples)
        kept = samples.merged(
            own.filter(np.isin(own["minute"].to_numpy(), minutes))
            for file in files
            if minutes.searchsorted(file.first) < minutes.searchsorted(file.last, "right")
            for own in [self._store.samples(writer.storage, file.name)]
        )
        both = samples.merged([kept, over]) if len(kept) else over
        settled = [figures.of_samples(both), figures.negated(figures.of_samples(kept))]
        if len(over) > MOST_KEPT:
            own = over["minute"].to_numpy()
            over = over.filter(own > np.sort(own)[-MOST_KEPT - 1])
        if files and files[-1].rows < _SMALL_FILE:
            over = samples.merged([self._store.samples(writer.storage, files.pop().name), over])
        if len(own := over["minute"].to_numpy()):
            files.append(SampleFile(draft.add(over), int(own.min()), int(own.max()), len(own)))
        while sum(file.rows for file in files) > MOST_KEPT and len(files) > 1:
            del files[0]
        return replace(index, samples=files), settled


def _now(
    minutes: Integers, clocks: Clocks, behind: Collection[SourcePartition], live_at: int | None
) -> int | None:
    """The first minute that is not over. None if unread lines could be of any age."""
    if behind:
        slowest = clocks.of(behind).slowest(behind)
        return None if slowest is None else (slowest - _LATENESS) // MINUTE
    if live_at is None:
        return _ALL
    by_the_log = int(np.median(minutes)) if len(minutes) else 0  # its clock may be ahead
    return max((live_at - _LATENESS) // MINUTE, by_the_log)


def _judged(index: Index, history: History, batch: BatchContext, now: int | None) -> Index:
    detector = batch.detector
    found = history.judged(
        {*index.news}, detector.watching.kinds, index.incidents, detector.batch_id
    )
    if now is None or now == _ALL:
        newest = history.day(history.days[-1]).rows["minute"].to_numpy() if history.days else ()
        now = int(max(newest, default=0)) + 1
    found = [each.as_of(now) for each in found]
    return replace(index, news=[], incidents=found, judged=now if found else 0)


def _awaits(incident: Incident, now: int, index: Index) -> bool:
    return now > index.judged and (not incident.is_over or incident.charted < incident.chart.stop)


def _with_days(index: Index, history: History, draft: Draft) -> Index:
    """With the changed days, and without those that are too many and their incidents."""
    by_change = [*(day for day in index.days if day not in history.changed), *history.changed]
    kept = {*history.days[-KEPT_DAYS:], *by_change[-KEPT_DAYS:]}
    days = {
        day: draft.add(history.changed[day].rows) if day in history.changed else index.days[day]
        for day in by_change
        if day in kept
    }
    incidents = [
        each
        for each in index.incidents
        if not each.is_over or each.end // DAY in kept or each.start // DAY in kept
    ]
    return replace(index, days=days, incidents=incidents)
