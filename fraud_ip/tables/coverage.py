"""Which hours of `iprecords` have rows that `requests` lacks.

They were stored by an earlier release, or with `requests.enabled=false`. The commit log keeps them
as runs of hours since the epoch, and `tables rebuild` clears them.
"""

import bisect
import logging
import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

from fraud_ip.infra.storage import Storage, open_storage
from fraud_ip.settings import Settings
from fraud_ip.tables import layout
from fraud_ip.tables.layout import RAW, REQUESTS, Partition
from fraud_ip.tables.log.commit import State
from fraud_ip.tables.log.commit_log import CommitLog
from fraud_ip.tables.upkeep.retention_keys import retention_of

log = logging.getLogger(__name__)
_MOST_RUNS_NAMED = 5


def uncovered_hours(storage: Storage, state: State) -> set[int]:
    if state.without_requests is None:
        return {partition.hour for partition in layout.partitions(storage, RAW)}
    return {hour for first, end in state.without_requests for hour in range(first, end)}


def uncovered_among(storage: Storage, state: State, hours: set[int]) -> set[int]:
    if (runs := state.without_requests) is None:
        return hours & uncovered_hours(storage, state)
    after = ((hour, bisect.bisect(runs, (hour, math.inf))) for hour in hours)
    return {hour for hour, index in after if index and hour < runs[index - 1][1]}


def with_coverage(
    storage: Storage, state: State, lost: Iterable[int] = (), gained: Iterable[int] = ()
) -> State:
    """The state in which some more hours lack requests, and some no longer do."""
    lost, gained = set(lost), set(gained)
    is_listed = state.without_requests is not None
    if is_listed and uncovered_among(storage, state, lost | gained) == lost - gained:
        return state
    return replace(state, without_requests=_runs((uncovered_hours(storage, state) | lost) - gained))


def rebuildable(settings: Settings, storage: Storage, state: State) -> list[Partition]:
    """The hours of `iprecords` for which `requests` may be derived.

    Not those that `requests` may no longer keep, nor those for which it has outlived raw rows.
    """
    keep = retention_of(settings).get(REQUESTS)
    oldest = time.time() - keep if keep else 0
    outliving = {
        partition.hour
        for partition in layout.partitions(storage, REQUESTS)
        if state.expired.get(REQUESTS, 0) < partition.end <= state.expired.get(RAW, 0)
    }
    stored = layout.partitions(storage, RAW)
    return [each for each in stored if each.end > oldest and each.hour not in outliving]


def lacking(settings: Settings, storage: Storage, state: State) -> list[str]:
    """The hours that wait for a rebuild, as runs such as `2024-03-05T10 to 2024-03-05T14`."""
    if not (uncovered := uncovered_hours(storage, state)):
        return []
    hours = uncovered.intersection(each.hour for each in rebuildable(settings, storage, state))
    return [" to ".join(map(_name, sorted({first, end - 1}))) for first, end in _runs(hours)]


def describe(runs: Sequence[str]) -> str:
    more = len(runs) - _MOST_RUNS_NAMED
    named = ", ".join(runs[:_MOST_RUNS_NAMED]) + (f" and {more} more" if more > 0 else "")
    return f"requests lacks rows for the UTC hours {named}; run `fraud-ip tables rebuild`"


def warn_if_lacking(settings: Settings) -> None:
    storage = open_storage(settings.output_path, settings.spark)
    if runs := lacking(settings, storage, CommitLog(storage).newest_state()):
        enable = "" if settings.requests_enabled else " with requests.enabled=true"
        log.warning("%s%s", describe(runs), enable)


def _name(hour: int) -> str:
    partition = Partition.at(RAW, hour * 3600)
    return f"{partition.dt}T{partition.hr}"


def _runs(hours: set[int]) -> tuple[tuple[int, int], ...]:
    firsts = sorted(hour for hour in hours if hour - 1 not in hours)
    ends = sorted(hour + 1 for hour in hours if hour + 1 not in hours)
    return tuple(zip(firsts, ends, strict=True))
