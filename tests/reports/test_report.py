import json
import os
import re
import shutil
import subprocess
from datetime import datetime, timedelta, timezone
from html.parser import HTMLParser

import pytest

from fraud_ip.cli.query.report import command
from fraud_ip.reports.page import write_report
from fraud_ip.tables.log.commit import Counts
from fraud_ip.tables.period import Period
from tests.support.scans import ENGINES, Scan, line_at, tool

START = datetime(2024, 3, 5, 10, tzinfo=timezone.utc)
RULES = """
block:
  ours: {entries: [203.0.113.0/24, "2001:db8::/32", bad.example]}
  demonstration: {entries: [192.0.2.99]}
thresholds:
  login: {count: 3, within: 1m, status: [401]}
"""
HOSTILE_PATH = "/</code><script>alert(1)</script><img/src=x>{{7*7}}"
HOSTILE_LINE = "</code><iframe src=x>\x1b[31m\u202e" + "W" * 5000
MINUTE = [
    *(line_at(START + timedelta(seconds=n), "203.0.113.7", path=f"/pay?n={n}") for n in range(4)),
    line_at(START, "203.0.113.8", path=HOSTILE_PATH),
    *(line_at(START, client) for client in ("2001:db8::1", "2001:db8:0:0:1::", "a.bad.example")),
    line_at(START, "2001:db8::5:1:2:3:4", path="/" + "W" * 5000),
    *[line_at(START + timedelta(seconds=40), "198.51.100.1", status=401)] * 3,
]
LATER = [line_at(START + timedelta(days=29), "192.0.2.99")] * 2 + [
    line_at(START + timedelta(days=29), "192.0.2.1")
] * 30


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.path, self.tags, self.attributes, self.text = path, set(), set(), ""
        self.feed(path.read_text())
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += f" {data}"


@pytest.fixture(scope="module", params=ENGINES)
def stored(tmp_path_factory, request):
    lines, engine = [*MINUTE, *LATER, HOSTILE_LINE], {"query.engine": request.param}
    return Scan(tmp_path_factory.mktemp("report"), lines, RULES, engine)


@pytest.fixture(scope="module")
def month(stored):
    out = stored.folder / "month.html"
    return write_report(stored.settings(), out), Page(out)


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    nothing = Scan(tmp_path_factory.mktemp("empty"))
    nothing.call(command, "--out", nothing.folder / "empty.html", "--since", "7d")
    return Page(nothing.folder / "empty.html")


def top(summary, kind):
    return [(row.name, row.hits, row.clients) for row in summary.rankings[kind].top]


def test_the_figures_are_those_of_the_log(month):
    summary, page = month
    assert summary.totals == Counts(records=45, fraud=11, rejected=1, offenders=1)
    assert top(summary, "client")[:2] == [("203.0.113.7", 4, 1), ("192.0.2.99", 2, 1)]
    assert top(summary, "network") == [
        ("203.0.113.0/24", 5, 2),
        ("192.0.2.0/24", 2, 1),
        ("2001:db8::/64", 2, 2),
        ("2001:db8:0:5::/64", 1, 1),
    ]
    assert top(summary, "path")[:2] == [("/", 5, 4), ("/pay", 4, 1)]
    assert top(summary, "list") == [("ours", 9, 6), ("demonstration", 2, 1)]
    for shown in (
        "Records 45 1 rejected Flagged 11 24.44% of all records Flagged clients 7 by 2 lists",
        "2024-03-05 06:00:00: 9 of 12 flagged (75%)",
        "198.51.100.1 login 3 2024-03-05 10:00:40 2024-03-05 11:00:40",
        "3 requests with status 401",
        "unreadable line: 1",
        "Not charted: 1 of the records",
        "Demonstration rules. They account for 2 of the hits",
    ):
        assert shown in page.text


def test_log_text_stays_text_and_nothing_is_fetched(month):
    _, page = month
    assert HOSTILE_PATH in page.text and r"</code><iframe src=x>\x1b[31m\u202eWWW" in page.text
    assert not page.tags & {"script", "img", "iframe", "link"}
    assert not page.attributes & {"src", "href"}
    assert not re.search(r"url\(|@import|W{200}", page.text)


def test_less_than_a_minute_is_charted_by_the_second(stored, tmp_path):
    period = Period(START + timedelta(seconds=1), START + timedelta(days=1))
    summary = write_report(stored.settings(), tmp_path / "minute.html", period)
    assert summary.totals == Counts(records=6, fraud=3, rejected=0, offenders=1)
    assert [bucket.records for bucket in summary.timeline.buckets] == [1, 1, 1, *[0] * 36, 3]
    text = Page(tmp_path / "minute.html").text
    assert "per second" in text and "10:00:20" in text and "Demonstration" not in text


def test_hits_that_outlive_their_records_are_still_shown(tmp_path):
    own = Scan(tmp_path, MINUTE[:4], RULES)
    shutil.rmtree(own.output / "iprecords/dt=2024-03-05")
    write_report(own.settings(), tmp_path / "report.html")
    text = Page(tmp_path / "report.html").text
    assert "count 4 hits, not 0" in text and "203.0.113.7 ours 4" in text


def test_no_data_gives_a_page_that_says_so(empty):
    assert "Records 0" in empty.text and "No records in this period" in empty.text


def test_a_browser_shows_each_page_without_sideways_scrolling(month, empty, tmp_path):
    frames = (
        f'<iframe src="{page.path.as_uri()}" width={width} height=4000></iframe>'
        for page in (month[1], empty)
        for width in (340, 1280)
    )
    (tmp_path / "frames.html").write_text(
        "".join(frames)
        + """<script>onload = () => document.body.textContent = JSON.stringify(
          [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => [
            page.documentElement.scrollWidth,
            page.querySelectorAll(".card").length,
            [...page.querySelectorAll(".bar")].filter(bar => bar.getBBox().height).length,
          ]))</script>"""
    )
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--no-proxy-server",
        "--allow-file-access-from-files",
        "--dump-dom",
    ] + ["--no-sandbox"] * (os.geteuid() == 0)
    offline = "--host-resolver-rules=MAP * ~NOTFOUND"
    browser = [tool("chromium"), *flags, offline, f"--user-data-dir={tmp_path / 'profile'}"]
    shown = subprocess.check_output([*browser, (tmp_path / "frames.html").as_uri()], text=True)
    measured = json.loads(re.search(r"<body>(.*)</body>", shown)[1])
    assert measured == [[340, 12, 4], [1280, 12, 4], [340, 5, 0], [1280, 5, 0]]
