"""The days that are known, and what follows from them."""

import functools
import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from fraud_ip.base.arrays import starts_of
from fraud_ip.incidents import figures
from fraud_ip.incidents.figures import DAY, FIGURES, Day, Key
from fraud_ip.incidents.incident import Incident, attacked_hours, with_spells
from fraud_ip.incidents.kinds import SERIES
from fraud_ip.incidents.spells import Days, may_have_spells, spells_of
from fraud_ip.incidents.usual import DAYS, Hours, Usual, usual_on


class History:
    """Days are numbered from 1970. `stored` has the name of each, for the two readers."""

    def __init__(
        self, stored: Mapping[int, str], day: Callable[[str], Day], hours: Callable[[str], Hours]
    ) -> None:
        self._stored, self._day, self._hours = stored, day, hours
        #: The days that have been added to.
        self.changed: dict[int, Day] = {}
        self._changed_hours = functools.cache(lambda number: Hours.of(self.changed[number]))

    @property
    def days(self) -> list[int]:
        return sorted({*self._stored, *self.changed})

    def add(self, rows: pa.Table) -> None:
        """Once, before any question."""
        days = rows["minute"].to_numpy() // DAY
        order = np.argsort(days, kind="stable")
        for own in np.split(order, starts_of(days[order]))[1:]:
            number = int(days[own[0]])
            self.changed[number] = Day(figures.added([self.day(number).rows, rows.take(own)]))

    def day(self, number: int) -> Day:
        if number in self.changed:
            return self.changed[number]
        return self._day(self._stored[number]) if number in self._stored else _NO_DAY

    def judged(
        self, news: Collection[int], kinds: Collection[str], known: Sequence[Incident], commit: int
    ) -> list[Incident]:
        """The incidents, once some days have changed, and so the usual of those that follow."""
        incidents = list(known)
        for number in self.days:
            if any(number - age in news for age in range(DAYS + 1)):
                days = Days(number, self.day(number - 1), self.day(number))
                keys = (key for key in days.own if SERIES[key.series][1] in kinds)
                spells = [
                    spell
                    for key in keys
                    if may_have_spells(days, key) and (usual := self._usual(number, key, incidents))
                    for spell in spells_of(days, key, usual)
                ]
                incidents = with_spells(incidents, spells, commit)
        return incidents

    def chart(self, incident: Incident, incidents: Iterable[Incident]) -> str:
        minutes, key = range(incident.chart.start, incident.charted), incident.key
        now, usually = list[int](), list[float]()
        usual = self._usual(incident.detected // DAY, key, list(incidents))
        for number in range(minutes.start // DAY, (minutes.stop - 1) // DAY + 1):
            own = np.arange(
                max(minutes.start - number * DAY, 0), min(minutes.stop - number * DAY, DAY)
            )
            now += self.day(number).numbers(key)[0, own].astype(int).tolist()
            usually += usual.figure[own // 60].round(1).tolist() if usual else [0] * len(own)
        chart = {"start": minutes.start * 60, "now": now, "usual": usually}
        return json.dumps(chart, separators=(",", ":"))

    def _usual(self, number: int, key: Key, incidents: Sequence[Incident]) -> Usual | None:
        earlier = {
            day: self._changed_hours(day) if day in self.changed else self._hours(self._stored[day])
            for day in range(number - DAYS, number)
            if day in self.changed or day in self._stored
        }
        return usual_on(number, key, earlier, functools.partial(attacked_hours, incidents, key))


_NO_DAY = Day(FIGURES.empty_table())
