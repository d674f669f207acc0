"""A site's usual figures for each hour of a day, from the days before it."""

import warnings
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from fraud_ip.base.arrays import Mask
from fraud_ip.incidents.figures import Day, Key, Numbers
from fraud_ip.incidents.kinds import SERIES

#: How far back it looks, and how many hours of that a site must have been seen in.
DAYS, LEAST_HOURS = 28, 40
_RECENT_DAYS, _WEEK, _BUSIEST = 7, 7, 5
#: An hour this far from any line may be a gap in the log, and says nothing.
_NEAR = np.ones(5)


class Hours(NamedTuple):
    """Of one day: its figures a minute in each hour's busiest five, and the hours' sums."""

    peaks: Mapping[Key, Numbers]
    #: By source and host.
    known: Mapping[tuple[str, str], Mask]

    @classmethod
    def of(cls, day: Day) -> "Hours":
        peaks, active = {}, dict[tuple[str, str], Numbers]()
        for key in day:
            figure, rest, *_ = day.numbers(key)
            busiest = (window_sums(each, _BUSIEST) / _BUSIEST for each in (figure, figure + rest))
            sums = [each.reshape(24, 60).sum(axis=1) for each in (figure, rest)]
            peaks[key] = np.stack([*(each.reshape(24, 60).max(axis=1) for each in busiest), *sums])
            site = SERIES[key.series][0], key.host
            active[site] = active.get(site, np.zeros(24)) + sum(sums)
        return cls(
            peaks, {site: np.convolve(own, _NEAR, "same") > 0 for site, own in active.items()}
        )

    def of_key(self, key: Key) -> Numbers:
        """NaN where nothing is known."""
        is_known = self.known.get((SERIES[key.series][0], key.host), False)
        return np.where(is_known, self.peaks.get(key, np.zeros((4, 24))), np.nan)


class Usual(NamedTuple):
    #: By the hour, and for a minute: the figure, the figure with the rest, and the rest on average.
    figure: Numbers
    whole: Numbers
    rest: Numbers
    #: The figure for each one of the rest.
    odds: float


def usual_on(
    day: int, key: Key, earlier: Mapping[int, Hours], attacked: Callable[[int], Mask]
) -> Usual | None:
    """Medians, of the last days and of the same weekday. None for a site that is too new.

    Hours that were `attacked` are left out, unless that hour is so once a week and only then.
    """
    if not (days := sorted(earlier, reverse=True)):
        return None
    seen, ages = np.stack([earlier[each].of_key(key) for each in days]), day - np.array(days)
    is_attacked = np.stack([attacked(each) for each in days])
    calm = np.where(is_attacked[:, None, :], np.nan, seen)
    if np.isfinite(calm[:, 0]).sum() < LEAST_HOURS:
        return None
    is_weekday = ages % _WEEK == 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # an hour may be known on no day
        is_recent = np.cumsum(np.isfinite(calm), axis=0) <= _RECENT_DAYS
        recent = np.where(is_recent, calm, np.nan)
        hourly = np.nanmedian(recent, axis=0)
        if is_weekday.any():
            hourly = np.fmax(hourly, np.nanmedian(calm[is_weekday], axis=0))
        if is_weekday.sum() > 1:
            is_weekly = ~is_attacked[ages < _WEEK].any(axis=0)
            hourly = np.fmax(hourly, np.where(is_weekly, seen[is_weekday][:2].min(axis=0), np.nan))
    hourly = np.where(np.isnan(hourly), np.nanmax(hourly, axis=1, keepdims=True), hourly)
    figure, whole = np.maximum.reduce([np.roll(hourly[:2], shift, 1) for shift in (-1, 0, 1)])
    sums = np.nansum(recent[np.isfinite(recent[:, 0]).any(axis=1), 2:], axis=2) + 1
    return Usual(figure, whole, hourly[3] / 60, float(np.median(sums[:, 0] / sums[:, 1])))


def window_sums(numbers: Numbers, minutes: int) -> Numbers:
    """Of the window that ends with each."""
    sums = np.cumsum(numbers)
    return sums - np.append(np.zeros(minutes), sums[:-minutes])
