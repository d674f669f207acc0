from datetime import datetime, timedelta, timezone

import pytest

from fraud_ip.reports import explain
from tests.support.mmdb import write_mmdb
from tests.support.scans import ENGINES, line_at
from tests.support.shop import ATTACKER, RULES, SHOPPER

START = datetime.now(timezone.utc).replace(microsecond=0) - timedelta(minutes=5)
LISTS = """
  wide: {entries: [203.0.113.0/24]}
  narrow: {entries: [203.0.113.7]}
tag:
  tor: {entries: [203.0.113.4/30]}
thresholds:"""


def requests(shop, client, *kinds):
    """Each kind is (how many, method, path, status), a second after the one before."""
    expanded = [kind for count, *kind in kinds for _ in range(count)]
    shop.log(
        line_at(START + timedelta(seconds=n), client, method=method, path=path, status=status)
        for n, (method, path, status) in enumerate(expanded)
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_it_has_the_decision_every_list_the_offences_and_the_login_that_got_through(shop, engine):
    shop.file(RULES.replace("\nthresholds:", LISTS), "rules.yaml")
    place = {"country": "NZ", "autonomous_system_number": 64500}
    shop.options["geo.databases"] = write_mmdb(shop.folder / "a.mmdb", {"203.0.113.0/24": place})
    requests(
        shop,
        ATTACKER,
        (6, "POST", "/login?next=/", 401),
        (1, "POST", "/login", 302),
        (1, "GET", "/\x1b[31m", 200),
    )
    shop.visit(SHOPPER)
    shop.run(
        "block", "203.0.113.0/25", "--reason", "the whole rack", "--for", "1d", "--author", "me"
    )
    shop.options["query.engine"] = engine

    (found,) = shop.json("explain", f"::ffff:{ATTACKER}")
    assert (found["client"], found["blocked"], found["basis"]) == (ATTACKER, True, "manual block")
    assert found["until"] is None  # its lists outlast the manual block
    assert sorted(tuple(each.values()) for each in found["lists"]) == [
        ("narrow", "block", ATTACKER),
        ("tor", "tag", "203.0.113.4/30"),
        ("wide", "block", "203.0.113.0/24"),
    ]
    assert [(each["rule"], each["state"]) for each in found["offences"]] == [("login", "active")]
    assert (found["country"], found["asn"], found["requests"]) == ("NZ", 64500, 8)
    assert found["first_seen"] == START.replace(tzinfo=None).isoformat()
    assert list(found["by_path"][0].values()) == [None, "POST", "/login", 401, 6]
    assert [(n["status"], n["why"]) for n in found["notable"]] == [
        (302, "succeeded after 6 failures")
    ]

    text = shop.run("explain", ATTACKER)
    for part in ("manual block by me (the whole rack)", "3 requests with status 401", r"/\x1b[31m"):
        assert part in text
    assert "NZ, AS64500" in text and "\x1b" not in text and len(text.splitlines()) < 35
    assert shop.json("explain", "203.0.113.200")[0]["country"] == "NZ"


@pytest.mark.parametrize(
    ("kinds", "notable"),
    [
        ([(2, "POST", "/login", 401), (1, "POST", "/login", 200)], []),
        ([(4, "POST", "/login", 401), (1, "POST", "/login", 200)] * 2, ["/login"] * 2),
        ([(1, "POST", "/login", 302), (3, "POST", "/login", 401)], ["/login"]),
        ([(5, "POST", "/cart", 400), (1, "POST", "/cart", 200)][::-1] * 2, ["/cart"] * 2),
        ([(9, "POST", "/cart", 200), (5, "POST", "/cart", 400)], []),
        (
            [
                (3, "GET", "/", 401),
                (6, "POST", "/wp-login.php", 200),
                (9, "POST", "/wp-login.php", 403),
            ],
            [],
        ),
        ([(2, "GET", "/", 200), (9, "GET", "/", 403)], []),
        ([(5, "POST", "/wp-login.php", 200), (1, "POST", "/wp-login.php", 302)], ["/wp-login.php"]),
        (
            [*((1, "GET", f"/{n}.sql", 404) for n in range(9)), (1, "GET", "/a.sql", 200)],
            ["/a.sql"],
        ),
        ([(9, "GET", "/favicon.ico", 404), (1, "GET", "/shop", 200)], []),
    ],
)
def test_which_requests_matter(shop, kinds, notable):
    requests(shop, SHOPPER, *kinds)
    assert [each["path"] for each in shop.json("explain", SHOPPER)[0]["notable"]] == notable


def test_each_login_that_a_network_got_through_matters(shop):
    for n in range(30):
        requests(shop, f"198.18.0.{n}", (1, "POST", "/login", 302 if n % 10 < 3 else 401))
    (found,) = shop.json("explain", "198.18.0.0/24")
    assert len({each["client"] for each in found["notable"]}) == found["notable_total"] == 9


def test_a_network_names_the_lists_and_verdicts_of_its_parts(shop):
    shop.start()
    (found,) = shop.json("explain", "192.0.2.0/24")
    assert found["summary"].startswith("192.0.2.0/24 is partly blocked: block list bad")
    assert [each["name"] for each in found["lists"]] == ["bad"]
    assert [part["client"] for part in found["parts"]] == ["192.0.2.66"]


@pytest.mark.parametrize(
    ("network", "inside", "outside"),
    [
        ("203.0.112.0/23", "203.0.113.7", "203.0.114.7"),
        ("2001:db8::/64", "2001:db8::1", "2001:db8:0:1::1"),
        ("2001:0:0:5::/64", "2001:0:0:5:1::", "2001::1"),
    ],
)
def test_a_network_has_the_requests_and_offences_of_its_clients(shop, network, inside, outside):
    shop.attack(inside), shop.attack(outside)
    (found,) = shop.json("explain", network)
    assert (found["blocked"], found["requests"], len(found["offences"])) == (True, 3, 1)
    assert len(shop.json("explain", inside)[0]["offences"]) == 1


def test_past_the_limit_the_newest_requests_are_told_of_and_all_are_counted(shop, monkeypatch):
    monkeypatch.setattr(explain, "MOST_REQUESTS", 4)
    requests(shop, SHOPPER, (3, "GET", "/old", 200), (4, "GET", "/new", 200))
    (found,) = shop.json("explain", SHOPPER)
    assert (found["requests"], [row["path"] for row in found["by_path"]]) == (7, ["/new"])
    assert "of the newest 4" in shop.run("explain", SHOPPER)


def test_a_stranger_is_not_blocked(shop):
    shop.start()
    assert "is not blocked: nothing blocks it now" in shop.run("explain", "a.example")


def test_each_list_in_hbase_is_named_and_counted(shop, hbase_keys):
    shop.file(RULES.replace("\nthresholds:", LISTS), "rules.yaml")
    shop.visit(ATTACKER, 2)
    shop.options |= hbase_keys
    shop.run("lists", "load")
    assert {each["name"] for each in shop.json("explain", ATTACKER)[0]["lists"]} == {
        "wide",
        "narrow",
    }
    hits = {row["name"]: row["hits"] for row in shop.json("lists", "stats")}
    assert hits == {"wide": 2, "narrow": 2, "bad": 0}


@pytest.mark.parametrize("engine", ENGINES)
def test_list_stats_tell_what_each_list_adds(shop, engine):
    shop.file(RULES.replace("\nthresholds:", LISTS), "rules.yaml")
    shop.visit(ATTACKER, 2), shop.visit("203.0.113.5", 3), shop.visit(SHOPPER)
    shop.visit("203.0.113.99", when=START - timedelta(days=9))
    shop.options["query.engine"] = engine
    assert [list(row.values()) for row in shop.json("lists", "stats", "--since", "1d")] == [
        ["tor", "tag", 1, 2, 5, 5, "wide 5, narrow 2"],
        ["wide", "block", 1, 2, 5, 3, "tor 5, narrow 2"],
        ["narrow", "block", 1, 1, 2, 0, "wide 2, tor 2"],
        ["bad", "block", 1, 0, 0, 0, ""],
    ]
