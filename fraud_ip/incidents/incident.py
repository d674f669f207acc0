"""Incidents as they grow out of spells. One is never shortened or taken back."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone

import numpy as np

from fraud_ip.base.arrays import Mask
from fraud_ip.incidents.figures import DAY, Key
from fraud_ip.incidents.kinds import SERIES
from fraud_ip.incidents.spells import PAUSE, Spell

#: Minutes without a sign of it, after which it is over. It opens again within `PAUSE`.
QUIET = 10
#: Its chart has so many minutes before and after it, and so many in all at most.
MARGIN, LONGEST_CHART = 30, 720


@dataclass(frozen=True)
class Incident:
    """Times are minutes since 1970. The reason is that of the spell which was detected first."""

    id: str
    #: The commit that opened it, and the hour that its row is filed under.
    batch_id: int
    hour: int
    series: int
    series_host: str
    host: str
    start: int
    detected: int
    end: int
    reason: str
    path: str | None
    is_over: bool = False
    #: The minute up to which its row has the chart.
    charted: int = 0
    #: When each challenge for it was given, in seconds since 1970.
    challenges: Sequence[float] = ()

    @property
    def kind(self) -> str:
        return SERIES[self.series][1]

    @property
    def key(self) -> Key:
        return Key(self.series, self.series_host)

    @property
    def chart(self) -> range:
        first = self.start - MARGIN
        return range(first, min(self.end + MARGIN, first + LONGEST_CHART))

    def is_about(self, key: Key) -> bool:
        """Events often name no host, while the log does."""
        is_same_site = self.host == key.host or not (self.host and key.host)
        return self.kind == SERIES[key.series][1] and is_same_site

    def with_spell(self, spell: Spell) -> "Incident":
        own = self
        if (spell.detected, spell.key.series) <= (self.detected, self.series):
            own = replace(own, series=spell.key.series, series_host=spell.key.host)
            own = replace(own, detected=spell.detected, reason=spell.reason)
        return replace(
            own,
            host=self.host or spell.key.host,
            start=min(self.start, spell.start),
            end=max(self.end, spell.end),
            path=self.path or spell.path,
            is_over=self.is_over and spell.end <= self.end,
        )

    def as_of(self, minute: int) -> "Incident":
        charted = max(self.charted, min(minute, self.chart.stop))
        return replace(self, is_over=self.is_over or minute >= self.end + QUIET, charted=charted)


def with_spells(
    incidents: Sequence[Incident], spells: Iterable[Spell], commit: int
) -> list[Incident]:
    found = list(incidents)
    for spell in sorted(spells, key=lambda each: (each.detected, each.key)):
        for place, each in enumerate(found):
            is_near = spell.start <= each.end + PAUSE and each.start <= spell.end + PAUSE
            if is_near and each.is_about(spell.key):
                found[place] = each.with_spell(spell)
                break
        else:
            key, moment = spell.key, datetime.fromtimestamp(spell.detected * 60, timezone.utc)
            name = ":".join(
                filter(None, [SERIES[key.series][1], key.host, f"{moment:%Y%m%dT%H%M}"])
            )
            times = spell.start, spell.detected, spell.end
            origin = name, commit, spell.detected // 60, key.series, key.host, key.host
            found.append(Incident(*origin, *times, spell.reason, spell.path))
    return found


def attacked_hours(incidents: Iterable[Incident], key: Key, day: int) -> Mask:
    starts, found = day * DAY + 60 * np.arange(24), np.zeros(24, np.bool_)
    for each in incidents:
        if each.start < (day + 1) * DAY and each.end + QUIET > day * DAY and each.is_about(key):
            found |= (each.start < starts + 60) & (each.end + QUIET > starts)
    return found
