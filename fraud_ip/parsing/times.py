"""Times as logs write them, as microseconds since 1970 in UTC.

The machine's zone and locale play no part. A time that is impossible, or outside the years 1970
to 2200, is `UNREADABLE`.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fraud_ip.base.arrays import Bytes, Integers, Mask, Spans, as_mask, only, take_rows, windows
from fraud_ip.parsing.months import month_numbers
from fraud_ip.parsing.text.patterns import ISO_TIME, Columns, extract, joined, kept, matches

Microseconds = NDArray[np.int64]
UNREADABLE = -1
_A_DAY = 86_400_000_000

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
_USUAL_ISO_TIME = (
    r"(?:19|20|21)\d\d-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?$"
)
_WRAPPER_ZONE = rf"(?:(?:\d+ )?<\d+>(?:1 )?)?{ISO_TIME}(?P<zone>Z|[+-]\d\d:?\d\d)"
# Fewer digits would be a duration or a counter.
_EPOCH = r"(?:\d{9,19}(?:\.\d+)?|\d\.\d+[eE]\+?(?:0?9|1[0-8]))$"
_EPOCH_UNIT_LIMITS = np.array([1e11, 1e14, 1e17])
_EPOCH_UNITS = np.array([1e6, 1e3, 1, 1e-3])
# Each byte of a common log time lies between these two.
_LOW = np.frombuffer(b"00/Aaa/0000:00:00:00 +0000", np.uint8)
_RANGE = np.frombuffer(b"99/Zzz/9999:99:99:99 -9999", np.uint8) - _LOW

#: Which rows were read, their times, and which of those name no zone.
_Reading = tuple[Mask, Microseconds, Mask | bool]


def _month_table() -> Bytes:
    """Month numbers by the places in the alphabet of a name's letters, at five bits each."""
    table = np.zeros(1 << 15, np.uint8)
    names = np.frombuffer(b"JanFebMarAprMayJunJulAugSepOctNovDec", np.uint8).reshape(12, 3)
    table[(names - _LOW[3:6]) @ np.array([1 << 10, 1 << 5, 1])] = range(1, 13)
    return table


_MONTHS = _month_table()


def _civil_seconds(
    year: Integers, month: Integers, day: Integers, clock: tuple[Integers, Integers, Integers]
) -> tuple[Integers, Mask]:
    """Seconds since 1970 on the writer's clock, and whether that date and time exist."""
    hour, minute, second = clock
    index = (year - _FIRST_YEAR) * 12 + month - 1
    days = _MONTH_STARTS.take(index, mode="clip") + day - 1
    # Past the table's end a month is clipped to no days at all.
    exists = (month > 0) & (index >= 0) & (day > 0)
    exists &= days < _MONTH_STARTS.take(index + 1, mode="clip")
    exists &= (hour < 24) & (minute < 60) & (second < 60)
    return days * 86400 + (hour * 3600 + minute * 60 + second), exists


def _offset_seconds(is_west: Mask, hours: Integers, minutes: Integers) -> tuple[Integers, Mask]:
    """A zone's distance from UTC, and whether there can be such a zone."""
    seconds = hours * 3600 + minutes * 60
    return np.where(is_west, -seconds, seconds), (hours < 24) & (minutes < 60)


def _in_range(times: Integers, valid: Mask) -> Microseconds:
    """The times, with `UNREADABLE` for each one that is not valid or is out of range."""
    return np.where(valid & (times >= 0) & (times < _END), times, UNREADABLE)


def as_timestamps(times: Microseconds) -> pa.TimestampArray:
    """The times as a column, in which `UNREADABLE` is null."""
    unreadable = times == UNREADABLE
    return pa.array(times, pa.timestamp("us", "UTC"), mask=unreadable if unreadable.any() else None)


def parse_times(
    text: pa.StringArray,
    wrappers: pa.StringArray | None = None,
    zone: str = "UTC",
    is_utc: Mask | None = None,
) -> Microseconds:
    """Read each time. One that names no zone, unless it `is_utc`, is in that of its wrapper's time,
    or else in `zone`.
    """
    distinct = text.fill_null("").dictionary_encode()
    times, lacks_zone = _parse_distinct(distinct.dictionary)
    rows = distinct.indices.to_numpy()
    times = times[rows]
    if not lacks_zone.any():
        return times
    is_local = lacks_zone[rows] & (times != UNREADABLE)
    if is_utc is not None:
        is_local &= ~is_utc
    if wrappers is not None:
        has_zone, found = extract(_WRAPPER_ZONE, only(is_local, wrappers))
        if found:
            offsets, valid = _zone_offsets(found["zone"])
            times[has_zone] = _in_range(times[has_zone] - offsets * 1_000_000, valid)
            is_local &= ~has_zone
    if zone != "UTC":
        times[is_local] = _in_range(_from_zone(times[is_local], zone), is_local[is_local])
    return times


def _from_zone(local: Microseconds, zone: str) -> Microseconds:
    """A time that comes twice is the later, so that no offence has expired when it arrives.

    One that the clocks skipped keeps the offset of the day before: Arrow would put that whole hour
    into one instant.
    """

    def assumed(times: Microseconds, skipped: str = "latest") -> Microseconds:
        naive = pa.array(times, pa.timestamp("us"))
        zoned = pc.assume_timezone(naive, zone, ambiguous="latest", nonexistent=skipped)
        return np.array(zoned.cast(pa.int64()))

    seconds, rows = np.unique(local // 1_000_000 * 1_000_000, return_inverse=True)
    found = assumed(seconds)
    is_skipped = found != assumed(seconds, "earliest")
    found[is_skipped] = assumed(seconds[is_skipped] - _A_DAY) + _A_DAY
    times: Microseconds = local + (found - seconds)[rows]
    return times


def _parse_distinct(text: pa.StringArray) -> tuple[Microseconds, Mask]:
    """The times, and which of them name no zone. The quick ways read only the usual spellings."""
    times = np.full(len(text), UNREADABLE, np.int64)
    lacks_zone = np.zeros(len(text), np.bool_)
    rows = np.flatnonzero(Spans.of(text).lengths > 1)
    for read in (_common_times, _iso_times, _epoch_times, _any_times):
        if len(rows):
            is_read, found, is_local = read(take_rows(text, rows))
            times[rows[is_read]], lacks_zone[rows[is_read]] = found, is_local
            rows = rows[~is_read]
    return times, lacks_zone


def _common_times(text: pa.StringArray) -> _Reading:
    """`05/Mar/2024:10:00:00 +0000`, whose parts lie at fixed offsets."""
    spans = Spans.of(text)
    is_read = spans.lengths == len(_LOW)
    values = windows(spans.data, spans.starts[is_read], len(_LOW)) - _LOW

    def number(first: int, digits: int = 2, base: int = 10) -> Integers:
        total = values[:, first].astype(np.int64)
        for place in range(first + 1, first + digits):
            total = total * base + values[:, place]
        return total

    month, sign = _MONTHS.take(number(3, 3, base=32), mode="clip"), values[:, 21] + ord("+")
    clock = number(12), number(15), number(18)
    seconds, exists = _civil_seconds(number(7, 4), month, number(0), clock)
    offsets, is_zone = _offset_seconds(sign == ord("-"), number(22), number(24))
    in_place = (values <= _RANGE).all(axis=1) & (month > 0) & (sign != ord(","))
    is_read[is_read] = in_place
    return is_read, _in_range((seconds - offsets) * 1_000_000, exists & is_zone)[in_place], False


def _iso_times(text: pa.StringArray) -> _Reading:
    is_read = matches(_USUAL_ISO_TIME, text)
    text = kept(is_read, text)
    is_local = ~matches(r".{19}.*[Z+-]", text)
    try:
        zoned = joined(text, pc.if_else(is_local, "Z", ""))
        nanoseconds = zoned.cast(pa.timestamp("ns", "UTC")).cast(pa.int64()).to_numpy()
    except pa.ArrowInvalid:  # some date does not exist, and Arrow does not say which
        return np.zeros_like(is_read), np.empty(0, np.int64), False
    return is_read, _in_range(nanoseconds // 1000, nanoseconds >= 0), is_local


def _epoch_times(text: pa.StringArray) -> _Reading:
    is_read = matches(_EPOCH, text)
    counts = kept(is_read, text).cast(pa.float64()).to_numpy()
    scaled = counts * _EPOCH_UNITS[_EPOCH_UNIT_LIMITS.searchsorted(counts, side="right")]
    return is_read, _in_range(np.rint(scaled).astype(np.int64), scaled > 0), False


def _any_times(text: pa.StringArray) -> _Reading:
    is_read, parts = extract(_CALENDAR_TIME, text)
    if not parts:
        return is_read, np.empty(0, np.int64), False
    return is_read, _calendar_times(parts), as_mask(pc.equal(parts["zone"], ""))


def _calendar_times(parts: Columns) -> Microseconds:
    year, day, hour, minute, second = (
        _numbers(parts[name]) for name in ("year", "day", "hour", "minute", "second")
    )
    month = month_numbers(parts["month"])
    seconds, exists = _civil_seconds(year, month, day, (hour, minute, second))
    offsets, is_zone = _zone_offsets(parts["zone"])
    fractions = _leading_digits(parts["fraction"], 6)
    return _in_range((seconds - offsets) * 1_000_000 + fractions, exists & is_zone)


def _zone_offsets(zones: pa.StringArray) -> tuple[Integers, Mask]:
    digits = pc.replace_substring(pc.ascii_ltrim(zones, "UTCGMZz+-"), ":", "")
    hours, minutes = np.divmod(_leading_digits(digits, 4), 100)
    return _offset_seconds(as_mask(pc.match_substring(zones, "-")), hours, minutes)


def _leading_digits(digits: pa.StringArray, count: int) -> Integers:
    return _numbers(pc.utf8_slice_codeunits(pc.ascii_rpad(digits, count, "0"), 0, count))


def _numbers(digits: pa.StringArray) -> Integers:
    numbers: Integers = digits.cast(pa.int64()).to_numpy()
    return numbers
