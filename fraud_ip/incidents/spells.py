"""The minutes of a day in which a series is far above what is expected, and the words for that."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fraud_ip.base.arrays import Mask
from fraud_ip.incidents.figures import DAY, Day, Key, Numbers
from fraud_ip.incidents.kinds import KINDS, SERIES, VISITS, Kind
from fraud_ip.incidents.usual import Usual, window_sums
from fraud_ip.rules.watching import FLOOD, SWARM

#: The longest window, in minutes. So much of the day before is looked at too.
LEAD = 30
#: A pause of so many minutes does not end a spell.
PAUSE = 30
_DEVIATIONS = 6
#: People who all want one page ask for it once or twice, and some go on.
_FLOODERS_REQUESTS, _ONE_OFF_FLOOD = 3, 50
_LONGEST_AGENT = 80


class Spell(NamedTuple):
    """Times are minutes since 1970. Each of the last two follows the minute that decided it."""

    key: Key
    start: int
    detected: int
    end: int
    reason: str
    path: str | None


class Days(NamedTuple):
    number: int
    before: Day
    own: Day

    def numbers(self, key: Key) -> Numbers:
        return np.hstack([self.before.numbers(key)[:, -LEAD:], self.own.numbers(key)])


def may_have_spells(days: Days, key: Key) -> bool:
    figure, floors = days.numbers(key)[0], KINDS[SERIES[key.series][1]].floors
    return any(window_sums(figure, size).max() >= floor for size, floor in floors.items())


def spells_of(days: Days, key: Key, usual: Usual) -> Iterator[Spell]:
    name, first = SERIES[key.series][1], days.number * DAY - LEAD
    kind, numbers = KINDS[name], days.numbers(key)
    hours = np.maximum(np.arange(-LEAD, DAY), 0) // 60
    clients = days.numbers(key._replace(series=VISITS))[:2].sum(axis=0)
    typical = np.stack([usual.figure[hours], usual.whole[hours]])
    while_up = numbers[0] * (numbers[1] > usual.rest[hours] / 4)
    expected = np.maximum(typical[0], numbers[1] * usual.odds)
    excess = numbers[0] - 1.5 * expected - 0.25
    goes_on = (numbers[0] > expected + 1) & (window_sums(excess, 5) > 1)
    is_hot = np.zeros(LEAD + DAY, np.bool_)
    for size, floor in kind.floors.items():
        series = (*numbers, clients, *typical, while_up)
        sums = np.stack([window_sums(each, size) for each in series])
        is_hot |= (sums[0] >= floor) & _is_attack(name, sums, usual.odds)
    hot = np.flatnonzero((is_hot & goes_on)[LEAD:]) + LEAD
    for run in np.split(hot, np.flatnonzero(np.diff(hot) > PAUSE) + 1) if len(hot) else ():
        at = int(run[0])
        # It began where the excess since then is the greatest.
        start = at - int(np.cumsum(excess[at - LEAD + 1 : at + 1][::-1]).argmax())
        minutes = range(first + start, first + at + 1)
        rows = pa.concat_tables([each.rows_in(key, minutes) for each in (days.before, days.own)])
        path, agent = (_shared(rows, trait) for trait in ("path", "agent"))
        means = (each[start : at + 1].mean() for each in (*numbers[:3], clients, typical[0]))
        reason = _reason(kind, usual.odds, path, agent, *means)
        yield Spell(key, minutes.start, minutes.stop, first + int(run[-1]) + 1, reason, path)


def _is_attack(name: str, sums: Numbers, odds: float) -> Mask:
    """`while_up` is the figure of the minutes in which some got through the form."""
    figure, rest, _, spread, clients, usual, usual_whole, while_up = sums
    expected, factor = np.maximum(usual, rest * odds), KINDS[name].factor
    high = np.maximum(factor * expected, expected + _DEVIATIONS * expected**0.5)
    if name == SWARM:
        fits = spread >= figure / 2
    elif name == FLOOD:
        fits = (figure >= _FLOODERS_REQUESTS * clients) | (figure >= _ONE_OFF_FLOOD * expected)
    else:  # while the form is down, only the usual crowd fails, for a few minutes each
        fits = (while_up >= high) | (figure >= factor * usual_whole)
    return np.asarray(fits & (figure >= high))


def _shared(rows: pa.Table, trait: str) -> str | None:
    """What most of the figure has."""
    counts = Counter[str]()
    for text, count in zip(rows[trait].to_pylist(), rows[f"with_{trait}"].to_pylist(), strict=True):
        counts[text] += count
    ((text, count),) = counts.most_common(1)
    return text if text and 2 * count > rows["figure"].to_numpy().sum() else None


def _reason(kind: Kind, odds: float, path: str | None, agent: str | None, *means: float) -> str:
    figure, rest, tries, clients, usual = means
    usually = f"up to {_number(usual)}" if usual else "none"
    browsers = f"most are {agent[:_LONGEST_AGENT]}" if agent else "their User-Agents differ"
    if kind is KINDS[FLOOD]:
        common = f"They come from at most {_number(clients)} addresses a minute"
    elif kind is KINDS[SWARM]:
        common = f"They want many different pages, and {browsers}"
    else:
        often = "once" if tries < 1.05 * figure else f"{_number(tries / figure)} times"
        common = f"Each tries {often}, and {browsers}"
    return (
        f"{kind.title}: {_number(figure)} {kind.counts}, where {usually} is usual at this hour."
        f" That is {_percent(figure / (figure + rest))} of {kind.among}, and usually"
        f" {_percent(odds / (1 + odds))}. {f'Most go to {path}. ' if path else ''}{common}."
    )


def _percent(share: float) -> str:
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{round(value, 1):g}"
