"""The `requests` table, W3C headers, and the counts of half-read lines."""

import gzip
import threading

import pytest

from fraud_ip.jobs.scan import scan_files
from fraud_ip.jobs.status import read_status
from fraud_ip.pipeline.rebuild import rebuild
from fraud_ip.tables.log.commit import Counts
from fraud_ip.tables.upkeep.retention_keys import retention_of
from tests.support.mmdb import write_mmdb
from tests.support.product import log_line
from tests.support.scanning import LISTED, lines

SERVER = "192.0.2.9"
ORDERS = ("date time s-ip c-ip cs-uri-stem", "date time c-ip s-ip cs-uri-stem")


def w3c(order, start, end, has_header=True):
    values = {"date": "2024-03-05", "time": "10:00:00", "s-ip": SERVER, "c-ip": LISTED}
    text = f"#Software: x\r\n#Fields: {order}\r\n" * has_header
    for n in range(start, end):
        text += " ".join(values.get(name, f"/{n}") for name in order.split()) + "\r\n"
    return text


def visits(site):
    return [(row["client"], row["path"]) for row in site.rows("requests")]


def test_each_readable_line_is_a_row_with_its_verdict_origin_and_place(site):
    record = {"country": "NZ", "asn": 64500, "as_name": "Kiwi"}
    site.settings["geo.databases"] = write_mmdb(site.folder / "a.mmdb", {"203.0.113.0/24": record})
    site.scan(f"shop.example {log_line(LISTED).replace('- -', '- ann')}\njunk\n{lines(1, 2)}")
    flagged, other = site.rows("requests")
    [fraud], raw = site.rows("fraudips"), site.rows()
    assert flagged == {
        name: fraud[name] for name in fraud.keys() - {"record", "list_entry"}
    } | record | {
        "host": "shop.example",
        "user_name": "ann",
        "is_fraud": True,
        "is_forgeable": False,
    }
    shared = other.keys() & raw[0].keys()
    assert {name: other[name] for name in shared} in [{n: row[n] for n in shared} for row in raw]
    assert (other["source_offset"], other["list_name"], other["country"]) == (3, None, None)


def test_it_can_be_left_out_and_then_those_hours_are_known(site):
    site.scan(log_line(LISTED, "05/Mar/2024:09:00:00 +0000"), "first")
    site.settings["requests.enabled"] = "false"
    site.scan("\n".join(log_line(LISTED, f"05/Mar/2024:{h}:00:00 +0000") for h in (10, 11, 13)))
    assert (len(site.rows()), len(site.rows("requests"))) == (4, 1)
    del site.settings["requests.enabled"]
    hours = read_status(site.loaded())["hours_without_requests"]
    assert hours == ["2024-03-05T10 to 2024-03-05T11", "2024-03-05T13"]


def test_its_retention_is_that_of_the_raw_rows_unless_it_is_set(site):
    site.settings["retention.iprecords"] = "60s"
    assert retention_of(site.loaded())["requests"] == 60
    site.settings["retention.requests"] = "5s"
    assert retention_of(site.loaded()).items() >= {"iprecords": 60, "requests": 5}.items()


@pytest.mark.parametrize("log_format", ["auto", "iis"])
def test_a_header_holds_until_the_next_across_blocks_scans_and_a_rebuild(
    site, small_blocks, log_format, caplog
):
    site.settings["log.format"] = log_format
    text = "\ufeff" + w3c(ORDERS[0], 0, 40) + w3c(ORDERS[1], 40, 80)
    site.scan(text)
    text += w3c(ORDERS[1], 80, 90, has_header=False)
    site.scan(text)
    text += w3c(ORDERS[1], 90, 95, has_header=False) + w3c(ORDERS[0], 95, 100)
    site.scan(gzip.compress(text.encode()), "access.log.1.gz")
    assert visits(site) == [(LISTED, f"/{n}") for n in range(100)]
    assert {row["error"] for row in site.rows()} == {None, "header line"}
    assert "log.format" not in caplog.text

    before = site.rows("requests")
    rebuild(site.loaded(), None, None, threading.Event())
    assert site.rows("requests") == before


def test_a_header_does_not_reach_into_the_next_file_and_beats_the_usual_orders(site):
    usual = f"2024-03-05 10:00:00 {SERVER} GET /a - 443 - {LISTED} ua - 200 0 0 1\n"
    swapped = "date time c-ip cs-method cs-uri-stem a b c s-ip d e sc-status f g h"
    for name, header in (("a", f"#Fields: {swapped}\n"), ("b", ""), ("c", "#Fields: date time\n")):
        (site.folder / name).write_text(header + usual)
    site.scan_files(*(site.folder / name for name in "abc"))
    assert sorted(visits(site)) == [(SERVER, "/a"), (LISTED, "/a")]


@pytest.mark.parametrize(("good", "is_warned"), [(5, True), (50, False)])
def test_half_read_lines_are_counted_and_many_are_warned_of(site, caplog, good, is_warned):
    no_time, no_path = log_line(LISTED, "31/Feb/2024:10:00:00 +0000"), log_line(LISTED)[:46]
    (site.folder / "log").write_text(f"{lines(1, good)}{no_time}\n{no_path}\n{no_path}\n")
    counts = scan_files(site.loaded(), [site.folder / "log"])
    assert counts == Counts(good + 2, counts.fraud, unreadable_requests=2, unreadable_times=1)
    assert read_status(site.loaded())["unreadable"] == {"requests": 2, "times": 1}
    warnings = (
        f"no time could be read in 1 of 7 records, such as {no_time!r}",
        "no path or status could",
    )
    assert [text in caplog.text for text in warnings] == [is_warned] * 2
