import random
from datetime import datetime, timedelta, timezone

import pytest

from tests.parsing.reading import VISITOR, WHEN, rows

MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]


def in_brackets(times, user="-"):
    return [
        row["event_time"]
        for row in rows([f'{VISITOR} - {user} [{time}] "GET /" 200 5' for time in times])
    ]


def in_json(times):
    return [
        row["event_time"]
        for row in rows([f'{{"remote_addr":"{VISITOR}","time":{time}}}' for time in times])
    ]


@pytest.mark.parametrize("user", ["-", "ann"])
def test_possible_and_impossible_times_agree_with_datetime(user):
    rng = random.Random(1)
    texts, expected = [], []
    for _ in range(6000):
        year = rng.choice([0, 1968, 1969, 1970, 2000, 2023, 2024, 2100, 2200, 2201, 2202, 9999])
        month, day = (
            rng.choice([1, 2, 12, rng.randint(1, 12)]),
            rng.choice([0, 1, 28, 29, 30, 31, 32]),
        )
        clock = rng.randrange(25), rng.randrange(61), rng.randrange(61)
        sign, hours, minutes = (
            rng.choice([1, -1]),
            rng.randrange(25),
            rng.choice([0, 0, 30, 45, 60]),
        )
        zone = f"{'+' if sign > 0 else '-'}{hours:02}{minutes:02}"
        try:
            time = datetime(
                year,
                month,
                day,
                *clock,
                tzinfo=timezone(sign * timedelta(hours=hours, minutes=minutes)),
            )
            time = time.astimezone(timezone.utc)
        except (ValueError, OverflowError):
            time = None
        repeats = rng.randint(1, 2)
        texts += [
            "{:02}/{}/{:04}:{:02}:{:02}:{:02} {}".format(day, MONTHS[month - 1], year, *clock, zone)
        ] * repeats
        expected += [
            time if time and 1970 <= time.year <= 2200 and minutes < 60 else None
        ] * repeats
    assert in_brackets(texts, user) == expected


def test_iso_times_agree_with_datetime():
    rng = random.Random(2)
    times = [
        (WHEN + timedelta(microseconds=rng.randrange(-(10**15), 10**15))).astimezone(
            timezone(timedelta(minutes=15 * rng.randint(-48, 56)))
        )
        for _ in range(2000)
    ]
    assert in_json([f'"{time.isoformat(rng.choice("T "))}"' for time in times]) == times


def test_each_way_of_writing_a_time_gives_the_same_instant():
    times = [
        *(
            "1709632800",
            "1709632800.000",
            '"1709632800000"',
            "1709632800000000",
            "1709632800000000000",
        ),
        *(
            '"2024-03-05T10:00:00"',
            '"2024-03-05 12:00:00,000 +02"',
            '"2024/03/05 10:00:00.000"',
            "2024-03-05T10:00:00Z",
        ),
        *(
            '"Tue, 05 Mar 2024 10:00:00 GMT"',
            '"[5/mar/2024:05:00:00 -05:00]"',
            '"2024-03-05 11:00:00 +0100 CET"',
        ),
    ]
    assert in_json(times) == [WHEN] * len(times)


def test_what_is_no_time_or_has_an_unknown_zone_is_null():
    times = [
        "0.003",
        "200",
        '""',
        '"-"',
        "null",
        "9" * 19,
        "1e400",
        '"2024-03-05"',
        '"2024-03-05 10:00:00 CST"',
        '"2024-13-05T10:00:00Z"',
    ]
    assert in_json(times) == [None] * len(times)


def test_month_names_are_read_in_other_languages():
    names = {
        "Mär": 3,
        "MRZ": 3,
        "Okt": 10,
        "févr.": 2,
        "juil.": 7,
        "août": 8,
        "ene": 1,
        "dic": 12,
        "out": 10,
        "mei": 5,
        "paź": 10,
        "Şub": 2,
        "окт": 10,
        " 3月": 3,
        "Sept": 9,
        "March": 3,
    }
    assert in_brackets([f"05/{name}/2024:10:00:00 +0000" for name in names]) == [
        WHEN.replace(month=month) for month in names.values()
    ]
    assert in_brackets([f"05/{name}/2024:10:00:00 +0000" for name in ("jui", "Foo")]) == [
        None,
        None,
    ]


def test_a_month_name_in_latin_1_is_read():
    [row] = rows([f'{VISITOR} - - [05/Mär/2024:10:00:00 +0000] "GET /" 200 5'.encode("latin-1")])
    assert row["event_time"] == WHEN
