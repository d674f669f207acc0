"""Each figure that is a link opens on that same figure, and no period hides an offence."""

import html
import random
import re
from datetime import datetime, timedelta, timezone

import pytest

from fraud_ip.query.warm import extract
from fraud_ip.web.pages import client
from tests.support.scans import Scan, line_at
from tests.support.served import served
from tests.support.shop import ATTACKER, LISTED, RULES, SHOPPER

NOW = datetime.now(timezone.utc).replace(microsecond=0)
CLIENTS = [ATTACKER, "203.0.113.8", "203.0.113.9", SHOPPER, LISTED, "2001:db8::1", "2001:db8::2"]
PATHS = ["/login", "/Login", "/login?a=*", "/*", "-", "?q", '/\\"', "/é" * 100, "/é" * 100 + "x"]


def traffic():
    """Two days, in which a few clients now and then offend for four hours."""
    chance = random.Random(3)
    for minutes in range(2880, 0, -12):
        who, host = chance.choice(CLIENTS), chance.choice(["a.example:443 ", "b.example:443 ", ""])
        offends = who != SHOPPER and chance.random() < 0.12
        for _ in range(3 if offends else 1):
            request = {"path": chance.choice(PATHS), "status": 401 if offends else 200}
            yield host + line_at(NOW - timedelta(minutes=minutes - 6), who, **request)


@pytest.fixture(scope="module", params=["duckdb", pytest.param("spark", marks=pytest.mark.release)])
def console(request, tmp_path_factory):
    site = Scan(tmp_path_factory.mktemp("site"), list(traffic()), RULES)
    with served(site, {"query.engine": request.param}) as visitor:
        visitor.stride = 4 if request.param == "duckdb" else 30
        yield visitor


def number(text):
    return int(text.replace(",", ""))


def headline(web, link):
    """The figure that a page opens on."""
    text = web.text(html.unescape(link))
    found = re.search(r"<h2>([\d,]+) (?:request|offender|address)", text)
    return number(found[1]) if found else 0


def linked_figures(text):
    return [(link, number(n)) for link, n in re.findall(r'<a href="([^"]+)">([\d,]+)</a>', text)]


@pytest.mark.parametrize(
    "page", ["/", "/?host=a.*&since=31h", "/?among=all&since=all&host=-", "/rules?since=5h"]
)
def test_a_number_that_is_a_link_opens_on_that_number(console, page):
    figures = opened = []
    # Again, if a line has left the period meanwhile, as one does every 12 minutes.
    while figures != (figures := linked_figures(console.text(page))):
        opened = [(link, headline(console, link)) for link, _ in figures]
    assert len(figures) > 1 and any(count for _, count in figures)
    assert opened == figures


def test_a_top_client_opens_on_its_number_of_requests(console):
    rows = re.search(r'id="top-client".*?</table>', console.text("/"), re.DOTALL)[0]
    pages = re.findall(r'href="(/clients/[^"]+)"', rows)
    opened = [linked_figures(console.text(html.unescape(link)))[0][1] for link in pages]
    assert opened == [count for _, count in linked_figures(rows)] != []


@pytest.mark.parametrize("most", [1000, 20])
def test_what_a_client_asked_for_opens_on_as_many_requests(console, monkeypatch, most):
    monkeypatch.setattr(client, "MOST_REQUESTS", most)
    text = re.search(
        r'id="paths".*?id="requests-of', console.text(f"/clients/{ATTACKER}"), re.DOTALL
    )[0]
    rows = re.findall(r'<tr><td><a href="([^"]+)".*?>(\d+)</td></tr>', text)
    assert len(rows) > 8
    assert [(link, str(headline(console, link))) for link, _ in rows] == rows


def test_a_bar_opens_on_its_figures_even_if_the_period_cuts_it(console):
    since, until = ((NOW - timedelta(minutes=m)).isoformat() for m in (2705, 127))
    bars = re.findall(
        r'<a href="/\?([^"]+)">\s*<g><title>.*?: (\d+) of (\d+) flagged.*?(?:and (\d+) from.*?)?</title>',
        console.text("/", since=since, until=until),
    )
    bars = [*bars[:: console.stride], bars[-1]]
    for query, flagged, requests, offending in bars:
        opened = console.get(f"/api/overview?{html.unescape(query)}").json()
        figures = [opened[name] for name in ("flagged", "requests", "offending")]
        assert figures == [int(flagged), int(requests), int(offending or 0)]
        assert opened["offenders"] or not offending
    assert any(offending for *_, offending in bars)


def test_a_period_has_the_offences_that_are_in_force_during_it(shop, web):
    shop.attack(when=NOW - timedelta(hours=9))
    shop.visit(ATTACKER, 2, when=NOW - timedelta(hours=6))
    shop.visit(ATTACKER, when=NOW - timedelta(hours=4))

    def figures(since, until=""):
        found = web.json("/api/overview", since=since, until=until)
        listed = web.json("/api/offences", since=since, until=until)["offences"]
        return found["offending"], found["offenders"], len(found["offences"]), len(listed)

    assert figures("7h", "330m") == (2, 1, 1, 1)
    assert figures("12h") == (5, 1, 1, 1)
    assert figures("270m") == figures("12h", "10h") == (0, 0, 0, 0)


def test_a_line_with_no_time_does_not_make_an_old_log_open_on_today(shop, web):
    shop.visit(SHOPPER, 3, when=NOW - timedelta(days=400))
    shop.log([f"{SHOPPER} - - [05/Ma"])
    assert web.json("/api/overview", since="24h")["requests"] == 1
    assert web.json("/api/overview")["requests"] == 4
    shop.visit(SHOPPER)
    assert web.json("/api/overview")["requests"] == 2


def test_many_clients_with_the_same_request_are_one_row_and_hide_nobody(shop, web):
    more = "  probe: {count: 1, status: 404}\n  secret: {count: 1, path: /.env}"
    shop.file(RULES + more, "rules.yaml")
    shop.attack(when=NOW - timedelta(minutes=9))
    clients = [ATTACKER, *(f"198.18.{n // 200}.{n % 200}" for n in range(300))]
    shop.log(line_at(NOW, each, path="/.env", status=404) for each in clients)
    rows = web.json("/api/overview")["offences"]
    assert [(row["client"], row["campaign"]) for row in rows] == [
        ("198.18.0.0", {"rule": "probe", "group_key": "GET /.env", "clients": 301}),
        (ATTACKER, None),
    ]
    assert headline(web, re.search(r'class="campaign" href="(.+?)"', web.text("/"))[1]) == 301


def test_while_memory_fills_the_overview_comes_without_the_rankings_of_everybody(shop, monkeypatch):
    for name in ("_ROWS_A_PAGE", "_ROWS_A_FILE"):
        monkeypatch.setattr(extract, name, 0)
    monkeypatch.setattr(extract.Extract, "warm_up", lambda self: False)
    shop.attack(), shop.visit(SHOPPER)
    with served(shop) as web:
        assert "Top clients" in web.text("/")
        assert "still being read" in web.text("/", among="all")
        assert len(web.json("/api/overview", among="all")["top"]["client"]) == 2
        assert "Top clients" in web.text("/", among="all")


def test_lists_tell_of_typos_former_names_and_each_other(shop):
    mine = shop.file(f"{LISTED}\n192.0.2.999\n192.0.2.1\n")
    shop.visit(LISTED, 2)
    shop.file(f"block: {{mine: {{path: {mine}}}, wide: {{entries: [192.0.2.0/24]}}}}", "rules.yaml")
    shop.visit(LISTED, 3)
    assert "skipped 1 bad line" in shop.json("lists", "show")[0]["warning"]
    with served(shop) as web:
        lists, text = web.json("/api/rules")["lists"], web.text("/rules")
    assert [
        (each["name"], each["action"], each["requests"], each["under_others"]) for each in lists
    ] == [
        ("mine", "block", 3, {"bad": 2}),
        ("wide", "block", 0, {"mine": 3, "bad": 2}),
        ("bad", "removed", 2, {}),
    ]
    assert "skipped 1 bad line (line 2" in text and "covers 3 requests flagged under mine" in text


def test_a_client_shows_the_requests_behind_each_offence(shop):
    shop.file(RULES + "  probe: {count: 1, status: 404}", "rules.yaml")
    shop.visit(ATTACKER, when=NOW - timedelta(days=3), path="/.env", status=404)
    shop.attack(when=NOW - timedelta(minutes=5))
    shop.visit(ATTACKER, when=NOW - timedelta(minutes=5))
    shop.visit(ATTACKER, 40, status=403)
    with served(shop) as web:
        page = f"/clients/{ATTACKER}?since=1m"
        links = re.findall(r'href="([^"]+)#behind"', web.text(page))
        found = [web.get(f"/api{html.unescape(each)}").json()["behind"] for each in (page, *links)]
    paths = [[row["path"] for row in each["requests"]] for each in found]
    assert paths == [["/login"] * 3, ["/login"] * 3, ["/.env"]]
