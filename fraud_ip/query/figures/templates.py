"""Jinja, for pages of figures. Every value is escaped, so log text stays text."""

import math
from datetime import datetime, timezone
from typing import Any

import jinja2

from fraud_ip.base.text import printable
from fraud_ip.query.figures.timeline import DAY, HOUR, MINUTE, Timeline

_UNITS = {"day": DAY, "hour": HOUR, "minute": MINUTE, "second": 1}
_MOST_TICKS = 7


def environment(package: str, folder: str = ".") -> jinja2.Environment:
    """For a package's templates, which may use `charts.html` and `base.css`."""
    own, shared = jinja2.PackageLoader(package, folder), jinja2.PackageLoader(__package__, ".")
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader([own, shared]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "number": "{:,}".format,
        "compact": _compact,
        "percent": _percent,
        "utc": _utc,
        "duration": _duration,
        "axis_top": _axis_top,
        "ticks": _ticks,
    }
    return templates


def _visible(value: Any) -> Any:
    is_text = isinstance(value, str) and not hasattr(value, "__html__")
    return printable(value) if is_text else "" if value is None else value


def _compact(number: float) -> str:
    thousands = min(int(math.log10(number)) // 3, 3)
    return f"{number / 1000**thousands:g}{('', 'k', 'M', 'G')[thousands]}"


def _percent(share: float) -> str:
    """Rounded, but never to 0% or 100% unless it is just that."""
    if 0 < share < 0.0001:
        return "<0.01%"
    return ">99.99%" if 0.9999 < share < 1 else f"{round(share * 100, 2):g}%"


def _utc(moment: float | datetime, layout: str = "%Y-%m-%d %H:%M:%S") -> str:
    if isinstance(moment, datetime):
        return moment.astimezone(timezone.utc).strftime(layout)
    return datetime.fromtimestamp(moment, timezone.utc).strftime(layout)


def _duration(seconds: int) -> str:
    unit, size = next((unit, size) for unit, size in _UNITS.items() if seconds % size == 0)
    return unit if seconds == size else f"{seconds // size} {unit}s"


def _axis_top(highest: float) -> float:
    """A round number from `highest` up, whose half is round too."""
    power = 10.0 ** math.floor(math.log10(highest))
    tops = (digits * power for digits in (1, 1.2, 1.6, 2, 3, 4, 6, 8, 10))
    return next(top for top in tops if top >= highest)


def _ticks(timeline: Timeline) -> list[tuple[float, str]]:
    """Labels for the time axis at round times, each with its place from 0 to 1."""
    start, length = timeline.buckets[0].start, timeline.step * len(timeline.buckets)
    rounds = [
        *(count * unit for unit in (1, MINUTE) for count in (1, 2, 5, 10, 15, 30)),
        *(count * HOUR for count in (1, 2, 3, 6, 12)),
        *(count * DAY for count in (1, 2, 5, 7, 14, 30, 61, 122, 365, 730, 1826, 3652, 18262)),
    ]
    gap = next(gap for gap in rounds if length <= gap * _MOST_TICKS)
    layouts = {MINUTE: "%H:%M:%S", 12 * HOUR: "%H:%M", DAY: "%d %b %Hh", 61 * DAY: "%d %b"}
    layout = next((layout for limit, layout in layouts.items() if gap < limit), "%b %Y")
    moments = range(start + -start % gap, start + length, gap)
    return [((moment - start) / length, _utc(moment, layout)) for moment in moments]
