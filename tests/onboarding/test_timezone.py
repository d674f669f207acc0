"""`log.timezone`: how it reads times, how `init` sets it, and how `doctor` misses it."""

import json
import os
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

from fraud_ip.onboarding.checks import check_sample
from fraud_ip.onboarding.sample import sample_of_file
from fraud_ip.parsing.formats.presets import presets
from fraud_ip.parsing.parser import LogParser
from fraud_ip.settings import load_settings
from tests.parsing.reading import VISITOR, WHEN
from tests.parsing.samples import HAPROXY
from tests.support.product import run

NEW_YORK = "America/New_York"


def haproxy(when):
    line = f'{VISITOR}:5000 {HAPROXY} "GET / HTTP/1.1"'
    return line.replace("05/Mar/2024:10:00:00", f"{when:%d/%b/%Y:%H:%M:%S}")


def times(lines, zone=NEW_YORK, log_format="auto"):
    parser = LogParser.of(load_settings(None, {"log.timezone": zone, "log.format": log_format}))
    return parser.read(pa.array(lines, pa.binary()))["event_time"].to_pylist()


def test_only_the_formats_that_write_local_time_are_moved():
    samples = [(name, each) for name, entry in presets().items() for each in entry["formats"]]
    found = times([each["sample"] for _, each in samples])
    moved = {name: time for (name, _), time in zip(samples, found, strict=True) if time != WHEN}
    local = ("haproxy", "nginx-error", "apache-error", "lighttpd-error")
    assert moved == dict.fromkeys(local, WHEN + timedelta(hours=5))


def test_own_formats_are_local_too_and_a_syslog_offset_wins():
    later, iis = WHEN + timedelta(hours=5), presets()["iis"]["formats"][0]["sample"]
    assert times([f"{VISITOR} 2024-03-05 10:00:00"], log_format="%h %{%F %T}t") == [later]
    assert times([json.dumps({"ip": VISITOR, "time": "2024-03-05T10:00:00"})]) == [later]
    headers = ("Mar  5 10:00:01", "2024-03-05T10:00:01+02:00", "2024-03-05T10:00:01Z")
    lines = [f"{header} lb app[7]: {line}" for line in (haproxy(WHEN), iis) for header in headers]
    assert times(lines) == [later, WHEN - timedelta(hours=2), *[WHEN] * 4]


@pytest.mark.parametrize("zone", [NEW_YORK, "Europe/Dublin", "Australia/Lord_Howe"])
def test_every_time_of_a_year_is_read_also_where_the_clocks_change(zone):
    local = [datetime(2026, 1, 1) + timedelta(minutes=25 * n) for n in range(21024)]
    readings = ((time.replace(tzinfo=ZoneInfo(zone), fold=n) for n in (0, 1)) for time in local)
    expected = [max(time.astimezone(timezone.utc) for time in both) for both in readings]
    assert times(list(map(haproxy, local)), zone) == expected


@pytest.mark.parametrize(
    ("machine", "keys", "expected"),
    [(NEW_YORK, {}, NEW_YORK), (NEW_YORK, {"log.timezone": "Asia/Tokyo"}, "Asia/Tokyo")],
)
def test_init_writes_the_machines_zone_and_where_the_tables_are(tmp_path, machine, keys, expected):
    run("init", "--dir", tmp_path, settings=keys, env={"TZ": machine})
    settings = load_settings(tmp_path / "streaming.properties")
    assert settings.log_timezone == expected
    assert settings.given["output.path"] == str(tmp_path / "fraud-ip-data")


@pytest.mark.parametrize(
    ("zone", "age", "expected"),
    [("UTC", 0, ["5.5h ahead"]), ("Asia/Kolkata", 0, []), ("UTC", 7200, [])],
)
def test_doctor_notices_a_live_log_in_another_zone(tmp_path, zone, age, expected):
    now, log = datetime.now(ZoneInfo("Asia/Kolkata")), tmp_path / "haproxy.log"
    log.write_text(f"{haproxy(WHEN)}\n" * 6000 + f"{haproxy(now)}\n")
    os.utime(log, (now.timestamp() - age,) * 2)
    sample = sample_of_file(load_settings(None, {"log.timezone": zone}), log)
    found = [each.detail for each in check_sample(sample) if each[:2] == ("clock", "FAILED")]
    assert len(found) == len(expected)
    assert all(text in said and "log.timezone" in said for text in expected for said in found)
