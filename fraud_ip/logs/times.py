"""Times as logs write them, as microseconds since 1970 in UTC.

The machine's zone and locale play no part. A time that is impossible, or outside the years 1970
to 2200, is `UNREADABLE`.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fraud_ip.base.arrays import Integers, as_mask
from fraud_ip.logs.months import month_numbers
from fraud_ip.logs.patterns import Columns, extract, matches

Microseconds = NDArray[np.int64]
UNREADABLE = -1

# A local date in 1969 or 2201 can still be a UTC date in range.
_FIRST_YEAR = 1969
_MONTH_STARTS = np.arange("1969-01", "2202-02", dtype="M8[M]").astype("M8[D]").astype(np.int64)
_END = int(np.datetime64("2201-01-01", "us").astype(np.int64))

_YEAR = r"(?P<year>\d{4})"
_MONTH_NAME = r"(?P<month>[^\d/ -]+| ?\d\d?[\x80-\xff]+)"
_DAY = r"(?P<day>\d\d?)"
_CLOCK = r"(?P<hour>\d\d?):(?P<minute>\d\d):(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?"
_ZONE = r"(?:,? ?(?P<zone>(?:UTC|GMT)?[+-]\d\d(?::?\d\d)?|[Zz]|UTC|GMT)(?: [A-Z]+)?)?"
_WEEKDAY = r"[^\d ]+ "
_CALENDAR_TIME = (
    rf"\[?(?:(?:{_WEEKDAY})?{_DAY}[/ -]{_MONTH_NAME}[/ -]{_YEAR}[: ]{_CLOCK}"
    rf"|{_YEAR}[/-](?P<month>[^/-]+)[/-] ?{_DAY}[Tt ]{_CLOCK}"
    rf"|{_WEEKDAY}{_MONTH_NAME} +{_DAY} {_CLOCK} {_YEAR}){_ZONE}\]?$"
)
_PARTS = ("year", "month", "day", "hour", "minute", "second", "fraction", "zone")
# Fewer digits would be a duration or a counter.
_EPOCH = r"(?:\d{9,19}(?:\.\d+)?|\d\.\d+[eE]\+?(?:0?9|1[0-8]))$"
_EPOCH_UNIT_LIMITS = np.array([1e11, 1e14, 1e17])
_EPOCH_UNITS = np.array([1e6, 1e3, 1, 1e-3])


def civil_seconds(
    year: Integers, month: Integers, day: Integers, clock: tuple[Integers, Integers, Integers]
) -> tuple[Integers, NDArray[np.bool_]]:
    """Seconds since 1970 on the writer's clock, and whether that date and time exist."""
    hour, minute, second = clock
    index = (year - _FIRST_YEAR) * 12 + month - 1
    days = _MONTH_STARTS.take(index, mode="clip") + day - 1
    # Past the table's end a month is clipped to no days at all.
    exists = (month > 0) & (index >= 0) & (day > 0)
    exists &= days < _MONTH_STARTS.take(index + 1, mode="clip")
    exists &= (hour < 24) & (minute < 60) & (second < 60)
    return days * 86400 + (hour * 3600 + minute * 60 + second), exists


def offset_seconds(
    is_west: NDArray[np.bool_], hours: Integers, minutes: Integers
) -> tuple[Integers, NDArray[np.bool_]]:
    """A zone's distance from UTC, and whether there can be such a zone."""
    seconds = hours * 3600 + minutes * 60
    return np.where(is_west, -seconds, seconds), (hours < 24) & (minutes < 60)


def in_range(times: Integers, valid: NDArray[np.bool_]) -> Microseconds:
    """The times, with `UNREADABLE` for each one that is not valid or is out of range."""
    return np.where(valid & (times >= 0) & (times < _END), times, UNREADABLE)


def as_timestamps(times: Microseconds) -> pa.TimestampArray:
    """The times as a column, in which `UNREADABLE` is null."""
    unreadable = times == UNREADABLE
    return pa.array(times, pa.timestamp("us", "UTC"), mask=unreadable if unreadable.any() else None)


def parse_times(text: pa.StringArray, default_zones: pa.StringArray | None = None) -> Microseconds:
    """Read each time. One that names no zone is in its row's default zone, or else in UTC."""
    distinct = text.fill_null("").dictionary_encode()
    times, lacks_zone = _parse_distinct(distinct.dictionary)
    rows = distinct.indices.to_numpy()
    times = times[rows]
    if default_zones is None or not lacks_zone.any():
        return times
    offsets, valid = _zone_offsets(pc.if_else(lacks_zone[rows], default_zones.fill_null(""), ""))
    return in_range(times - offsets * 1_000_000, valid & (times != UNREADABLE))


def _parse_distinct(text: pa.StringArray) -> tuple[Microseconds, NDArray[np.bool_]]:
    times = np.full(len(text), UNREADABLE, np.int64)
    lacks_zone = np.zeros(len(text), np.bool_)
    is_calendar, parts = extract(_CALENDAR_TIME, text, _PARTS)
    if parts:
        times[is_calendar] = _calendar_times(parts)
        lacks_zone[is_calendar] = as_mask(pc.equal(parts["zone"], ""))
    if not is_calendar.all():
        is_epoch = matches(_EPOCH, text)
        counts = text.filter(is_epoch).cast(pa.float64()).to_numpy()
        scaled = counts * _EPOCH_UNITS[_EPOCH_UNIT_LIMITS.searchsorted(counts, side="right")]
        times[is_epoch] = in_range(np.rint(scaled).astype(np.int64), scaled > 0)
    return times, lacks_zone


def _calendar_times(parts: Columns) -> Microseconds:
    year, day, hour, minute, second = (
        _numbers(parts[name]) for name in ("year", "day", "hour", "minute", "second")
    )
    month = month_numbers(parts["month"])
    seconds, exists = civil_seconds(year, month, day, (hour, minute, second))
    offsets, is_zone = _zone_offsets(parts["zone"])
    fractions = _leading_digits(parts["fraction"], 6)
    return in_range((seconds - offsets) * 1_000_000 + fractions, exists & is_zone)


def _zone_offsets(zones: pa.StringArray) -> tuple[Integers, NDArray[np.bool_]]:
    digits = pc.replace_substring(pc.ascii_ltrim(zones, "UTCGMZz+-"), ":", "")
    hours, minutes = np.divmod(_leading_digits(digits, 4), 100)
    return offset_seconds(as_mask(pc.match_substring(zones, "-")), hours, minutes)


def _leading_digits(digits: pa.StringArray, count: int) -> Integers:
    return _numbers(pc.utf8_slice_codeunits(pc.ascii_rpad(digits, count, "0"), 0, count))


def _numbers(digits: pa.StringArray) -> Integers:
    numbers: Integers = digits.cast(pa.int64()).to_numpy()
    return numbers
