"""What the pages and the API say of known traffic, on both engines."""

import csv
import html
import io
import re
from datetime import datetime, timedelta, timezone

import pytest

from fraud_ip.web.pages import client, requests
from tests.support.mmdb import write_mmdb
from tests.support.scans import Scan, line_at
from tests.support.served import served
from tests.support.shop import ATTACKER, LISTED, RULES, SHOPPER

START = datetime.now(timezone.utc).replace(microsecond=0) - timedelta(minutes=90)
NEIGHBOUR, SIX, OLD = "203.0.113.8", "2001:db8:0:1::5", "198.51.100.99"
GANG = [f"198.18.0.{n}" for n in (1, 2, 3)]
HOSTILE = "/<script>alert(1)</script>'--%_=cmd"
CAMPAIGN = "  cards: {path: /pay, per: network, distinct: client, count: 3, within: 1m}\n"


def line(second, client, host="shop.example", **request):
    return f"{host}:443 {line_at(START + timedelta(seconds=second), client, **request)}"


LINES = [
    line(-3 * 86400, OLD),
    *(line(n, SHOPPER, path=f"/item?n={n}") for n in range(20)),
    *(line(30, ATTACKER, method="POST", path="/login", status=401) for _ in range(6)),
    line(31, ATTACKER, method="POST", path="/login", status=302),
    line(40, NEIGHBOUR, path=HOSTILE, status=404).replace('"agent"', '"=1+1 <img src=x>"'),
    *(line(50, SIX, "blog.example", status=401) for _ in range(3)),
    *(line(60, each, path="/pay") for each in GANG),
    *(line(4000, LISTED, "blog.example") for _ in range(2)),
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    geo = write_mmdb(folder / "geo.mmdb", {"203.0.113.0/24": {"country": {"iso_code": "NZ"}}})
    return Scan(folder, LINES, RULES + CAMPAIGN, {"geo.databases": geo})


@pytest.fixture(scope="module", params=["duckdb", pytest.param("spark", marks=pytest.mark.release)])
def web(request, site):
    with served(site, {"query.engine": request.param}) as visitor:
        yield visitor


def top(overview, kind):
    return [(row["name"], row["requests"], row["clients"]) for row in overview["top"][kind]]


def test_the_overview_counts_the_last_day_and_ranks_its_suspects(web):
    found = web.json("/api/overview")
    totals = [found[name] for name in ("requests", "flagged", "offending", "offenders")]
    assert totals == [36, 2, 13, 5]
    assert sum(bucket["records"] for bucket in found["timeline"]["buckets"]) == 36
    assert top(found, "client")[:3] == [(ATTACKER, 7, 1), (SIX, 3, 1), (LISTED, 2, 1)]
    assert top(found, "network")[1:3] == [("198.18.0.0/24", 3, 3), ("2001:db8:0:1::/64", 3, 1)]
    assert top(found, "path") == [("/login", 7, 1), ("/", 5, 2), ("/pay", 3, 3)]
    assert top(found, "country") == [("NZ", 7, 1)]
    assert [(rule["name"], rule["clients"]) for rule in found["rules"]] == [
        ("cards", 3),
        ("login", 2),
    ]
    assert [each["client"] for each in found["offences"]] == [
        GANG[0],
        "2001:db8:0:1::/64",
        ATTACKER,
    ]
    assert found["offences"][0]["campaign"]["clients"] == 3
    assert found["hosts"] == ["shop.example", "blog.example"]
    assert found["decisions"][LISTED]["name"] == "bad"


def test_the_period_and_the_host_narrow_it(web):
    everybody = web.json("/api/overview", since="all", among="all")
    assert (everybody["requests"], top(everybody, "client")[0]) == (37, (SHOPPER, 20, 1))
    blog = web.json("/api/overview", host="Blog.Example")
    assert (blog["requests"], blog["offenders"]) == (5, 1)
    since, until = ((START + timedelta(seconds=n)).isoformat() for n in (5, 30))
    quiet = web.json("/api/overview", since=since, until=until)
    assert (quiet["requests"], quiet["offenders"], quiet["among"]) == (15, 0, "all")


def test_a_client_has_its_reason_its_requests_and_its_neighbours(web):
    found = web.json(f"/api/clients/{ATTACKER}")
    assert (found["blocked"], found["name"], found["country"]) == (True, "login", "NZ")
    assert found["notable"][0]["why"] == "succeeded after 6 failures"
    assert [each["status"] for each in found["behind"]["requests"]] == [401] * 6
    assert [each["status"] for each in found["newest_requests"]] == [302, *[401] * 6]
    assert [(each["client"], each["count"]) for each in found["network"]["clients"]] == [
        (NEIGHBOUR, 1)
    ]
    assert sum(bucket["records"] for bucket in found["timeline"]["buckets"]) == 7
    campaign = web.json(f"/api/clients/{GANG[0]}")["campaign"]
    assert [each["client"] for each in campaign["clients"]] == GANG[1:]
    network = web.json("/api/clients/2001:DB8:0:1::/64")
    assert (network["blocked"], network["requests"]) == (True, 3)
    unknown = web.json("/api/clients/192.0.2.1")
    assert (unknown["blocked"], unknown["requests"], unknown["timeline"]) == (False, 0, None)


def test_a_busy_client_is_counted_whole_and_broken_down_in_part(web, monkeypatch):
    monkeypatch.setattr(client, "MOST_REQUESTS", 5)
    found = web.json(f"/api/clients/{SHOPPER}")
    assert (found["requests"], found["by_path"][0]["requests"]) == (20, 5)
    assert found["first_seen"] == f"{START:%Y-%m-%dT%H:%M:%SZ}"


@pytest.mark.parametrize(
    ("filters", "total"),
    [
        ({"status": "4XX"}, 10),
        ({"status": "302-401", "method": "post"}, 7),
        ({"client": "203.0.113.0/29"}, 7),
        ({"client": "2001:db8::/48"}, 3),
        ({"path": "/ITEM"}, 20),
        ({"path": "/item?n=1*"}, 11),
        ({"path": "*%_*"}, 1),
        ({"path": HOSTILE}, 1),
        ({"path": "*N=1*"}, 11),
        ({"path": '"/item"'}, 20),
        ({"path": '"/ITEM"'}, 0),
        ({"path": '"/i*"'}, 0),
        ({"path": '"/it…"'}, 20),
        ({"client": "203.0.113.*"}, 8),
        ({"client": "2001:DB8:*, 198.18.*.*"}, 6),
        ({"client": f"{LISTED},{NEIGHBOUR}"}, 3),
        ({"status": "40*"}, 10),
        ({"status": "404, 302"}, 2),
        ({"status": "3*,404-402", "method": "get,post"}, 2),
        ({"host": "*LOG.example"}, 5),
        ({"among": "suspects"}, 15),
        ({"path": "' OR 1=1 --"}, 0),
        ({"country": "-"}, 28),
        ({"is_fraud": "true", "list_name": "bad"}, 2),
    ],
    ids=str,
)
def test_filters(web, filters, total):
    found = web.json("/api/requests", **filters)
    assert (found["total"], len(found["requests"])) == (total, total)


def test_pages_of_requests_join_up_and_equal_the_download(web):
    paged, before = [], ""
    while before is not None:
        page = web.json("/api/requests", since="all", limit=9, before=before)
        paged, before = [*paged, *page["requests"]], page["next"]
    back = page["requests"]
    while page["previous"]:
        page = web.json("/api/requests", since="all", limit=9, after=page["previous"])
        back = page["requests"] + back
    assert back == paged
    assert [(row["client"], row["path"]) for row in paged] == [
        (each.split()[1], each.split()[7]) for each in reversed(LINES)
    ]
    rows = list(csv.DictReader(io.StringIO(web.text("/api/requests.csv", since="all"))))
    assert [row["path"] for row in rows] == [row["path"] for row in paged]
    assert "'=1+1 <img src=x>" in {row["user_agent"] for row in rows}


def test_too_large_a_download_is_refused_and_not_cut(web, monkeypatch):
    monkeypatch.setattr(requests, "MOST_CSV_ROWS", 10)
    response = web.get("/api/requests.csv")
    assert response.status_code == 400 and "36 requests match" in response.text


def test_blocked_now_can_be_searched(web):
    def clients(**params):
        return {row["client"] for row in web.json("/api/blocked", **params)["blocked"]}

    assert clients(q="login") == {ATTACKER, "2001:db8:0:1::/64"}
    assert clients(q=SIX) == {"2001:db8:0:1::/64"}
    assert clients(q="192.0.2.0/24") == {LISTED}
    assert clients(host="blog.example") == {LISTED, "2001:db8:0:1::/64"}


def test_rules_and_lists_say_what_they_caught(web):
    found = web.json("/api/rules")
    assert [(each["name"], each["entries"], each["requests"]) for each in found["lists"]] == [
        ("bad", 1, 2)
    ]
    assert [(each["name"], each["clients"]) for each in found["rules"]] == [
        ("cards", 3),
        ("login", 2),
    ]
    assert len(web.json("/api/offences", rule="cards")["offences"]) == 3


def test_a_backtest_compares_with_the_stored_offences_and_saves_nothing(web, site):
    files = sorted(site.folder.rglob("*"))
    draft = "login: {status: [401, 404], count: 1, within: 1m, host: shop.example}"
    found = web.post("/api/backtest", json={"rules": draft}).json()
    assert (found["requests"], found["offenders"], found["new"], found["lost"]) == (36, 2, 1, 1)
    assert [each["client"] for each in found["offences"] if each["is_new"]] == [NEIGHBOUR]
    assert [each["client"] for each in found["offences"]] == [NEIGHBOUR, ATTACKER]
    assert [each["client"] for each in found["lost_offences"]] == ["2001:db8:0:1::/64"]
    assert sorted(site.folder.rglob("*")) == files


def test_a_link_on_another_site_runs_no_backtest(web):
    draft = {"draft": "a: {count: 1}"}
    assert "would have caught" in web.text("/rules", **draft)
    text = web.get("/rules", params=draft, headers={"Sec-Fetch-Site": "cross-site"}).text
    assert "a: {count: 1}</textarea>" in text and "would have caught" not in text


@pytest.mark.parametrize(
    ("draft", "cause"),
    [
        ("a: {stauts: 404, count: 2, within: 1m}", "stauts"),
        ("block: {x: {path: /nowhere}}", "only thresholds"),
        ("a: [", "the draft"),
    ],
)
def test_a_bad_draft_stays_in_its_box_with_the_cause(web, draft, cause):
    response = web.get("/rules", params={"draft": draft})
    assert response.status_code == 400 and f">{html.escape(draft)}</textarea>" in response.text
    assert cause in re.search(r'role="alert">(.*)', response.text)[1].lower()


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/?since=lately", "since is a time such as"),
        ("/?since=1h&until=2h", "must come before"),
        ("/requests?status=abc", "status is a number"),
        ("/requests?path=a*b*c*d*e", "at most 3 stars"),
        ("/requests?limit=5000", "limit"),
        ("/clients/not an address", "not an address"),
    ],
)
def test_a_bad_parameter_is_named_on_the_page_and_in_the_api(web, path, cause):
    for response in map(web.get, (path, "/api" + path.replace("/?", "/overview?"))):
        assert response.status_code == 400 and cause in response.text.lower()


@pytest.mark.parametrize("web", ["duckdb"], indirect=True)
def test_every_kind_of_link_leads_somewhere_and_log_text_stays_text(web):
    waiting, kinds, pages = ["/?among=all", f"/clients/{NEIGHBOUR}"], set(), []
    while waiting:
        response = web.get(link := waiting.pop())
        assert response.status_code == 200, link
        if "text/html" not in response.headers["content-type"]:
            continue
        pages.append(response.text)
        for each in map(html.unescape, re.findall(r'(?:href|src)="([^"#]+)', response.text)):
            assert each.startswith("/") and not each.startswith("//")
            kind = re.match(r"/[a-z]*", each)[0], each.rpartition("=")[0].rpartition("&")[2]
            if kind not in kinds:
                kinds.add(kind)
                waiting.append(each)
    text = "".join(pages)
    assert len(pages) > 20 and "&lt;script&gt;alert" in text and "&lt;img src=x" in text
    assert "<script>" not in text and "<img src=x" not in text


def test_the_description_has_the_routes(web):
    paths = web.json("/api/openapi.json")["paths"]
    assert {"/api/overview", "/api/clients/{client}", "/blocklist", "/v1/decisions"} <= set(paths)
