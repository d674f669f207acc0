"""Accounts at risk: the query, `explain`, `mark`, `/v1/check` and the pages."""

from datetime import datetime, timedelta, timezone

import pytest
from playwright.sync_api import expect

from fraud_ip.errors import UsageError
from fraud_ip.query import accounts
from fraud_ip.tables.hql import named_query
from producer.shop import BROWSERS
from tests.support.product import rows, wait_until
from tests.support.scans import ENGINES
from tests.support.served import served
from tests.support.traffic import DAY, RULES, Traffic, event, recent

TODAY = 3 * DAY
HOME, GUESSER, STRANGER = "203.0.113.1", "192.0.2.7", "2001:db8::1"
ODD = '<b id="odd">Ann</b>+&/?\''


@pytest.fixture
def stuffed(shop):
    """Customers log in during the wave, some for the first time."""
    shop.file(RULES, "rules.yaml")
    traffic = Traffic(recent()).days(3, 150).stuffing(TODAY - 9, 7).visits(TODAY - 9, 5, 60)
    traffic.scan(shop, 0, TODAY)
    return traffic


@pytest.fixture
def attacked(shop):
    """One account is guessed from many addresses, and another by one, which gets in."""
    shop.file(RULES, "rules.yaml")
    now = datetime.now(timezone.utc) - timedelta(minutes=1)
    lines = [event(now - timedelta(days=2), HOME, "payment", "success", "bob", card="fp-1")]
    lines += [event(now, f"198.18.{n}.7", account="Bob") for n in range(9)]
    lines += [event(now, GUESSER, account=f"user{n}") for n in range(30)]
    lines += [event(now, GUESSER, outcome="success", account=ODD, user_agent="<i>ua</i>")]
    lines += [event(now, HOME, outcome="success", account="bob")]
    shop.run("scan", shop.file("".join(f"{line}\n" for line in lines)))
    return shop


@pytest.mark.parametrize("name", ENGINES)
def test_the_taken_are_named_and_the_customers_beside_them_are_not(shop, stuffed, name):
    engine = shop.engine(name)
    named = engine.table(named_query("accounts-at-risk"))["account"].to_pylist()
    assert sorted(named) == sorted(stuffed.taken) and len(named) == 4
    risks = accounts.at_risk(engine)
    assert [row["account"] for row in risks] == named
    networks = accounts.own_networks(engine, [*named, "user1@example.com"], risks)
    assert {len(own) for own in networks.values()} <= {0, 1} and any(networks.values())


def test_a_challenge_of_a_carriers_address_puts_no_account_at_risk(shop):
    shop.file(RULES + "thresholds: {web.probe: {action: challenge}}", "rules.yaml")
    traffic = Traffic(recent())
    traffic.login(0, (HOME, BROWSERS[0]), "ann", True)
    for client in (HOME, GUESSER):
        traffic.hit(TODAY - 9, (client, "curl/8"), "GET /.env", 404)
        traffic.login(TODAY - 5, (client, BROWSERS[0]), f"at {client}", True)
    traffic.scan(shop)
    stopped = {(row["client"], row["action"]) for row in rows(shop.output, "offenders")}
    assert stopped == {(HOME, "challenge"), (GUESSER, "challenge")}
    assert [row["account"] for row in accounts.at_risk(shop.engine())] == [f"at {GUESSER}"]


def test_a_mark_settles_the_logins_so_far_and_can_be_taken_back(attacked):
    def at_risk():
        return [
            (row["account"], row["client"]) for row in attacked.json("query", "accounts-at-risk")
        ]

    assert at_risk() == [(ODD, GUESSER)]
    for mark, left in (("reset", []), ("open", [(ODD, GUESSER)]), ("safe", [])):
        attacked.run("mark", ODD.upper(), mark)
        assert at_risk() == left
    later = event(datetime.now(timezone.utc), "198.19.0.1", outcome="success", account="bob")
    attacked.run("scan", attacked.file(f"{later}\n"))
    assert at_risk() == [("bob", "198.19.0.1")]
    with pytest.raises(UsageError, match="no stored event has the account 'nobody'"):
        attacked.run("mark", "nobody", "safe")


def test_explain_takes_an_account(attacked):
    shown = attacked.run("explain", "BOB")
    assert shown.startswith("BOB is under attack: 9 clients have offended against events.one-acc")
    assert HOME in shown and "fp-1" in shown
    (found,) = attacked.json("explain", ODD)
    assert found["state"] == "at risk" and found["addresses"][0]["client"] == GUESSER
    assert "never" in attacked.run("explain", "nobody@example.com")
    assert attacked.run("explain", "example.com").startswith("example.com is not blocked")
    assert attacked.run("explain", "--account", GUESSER).startswith(f"{GUESSER} is not at risk")


def test_the_check_challenges_strangers_to_an_account_in_doubt_and_never_its_owner(attacked):
    with served(attacked) as web:

        def check(client, account):
            answer = web.json("/v1/check", client=client, account=account)
            return answer["action"], len(answer["reasons"])

        asked = [(HOME, "bob"), ("203.0.113.99", "Bob "), (STRANGER, "bob"), (STRANGER, "user1")]
        assert [check(*each) for each in asked] == [("allow", 1)] * 2 + [
            ("challenge", 1),
            ("allow", 0),
        ]
        asked = [(GUESSER, ODD), ("192.0.2.8", ODD), ("10.1.2.3", ODD)]
        assert [check(*each)[0] for each in asked] == ["block", "challenge", "allow"]
        assert web.post("/api/reviews", json={"account": ODD, "mark": "reset"}).status_code == 200
        wait_until(lambda: check("192.0.2.8", ODD) == ("allow", 0), 30)


def test_the_queue_is_reviewed_in_a_browser(attacked, page):
    with served(attacked) as web:
        page.goto(web.link)
        page.get_by_role("link", name="Accounts").click()
        expect(page.locator("#attacks")).to_contain_text("bob")
        page.get_by_role("link", name=ODD).click()
        expect(page.locator("#devices")).to_contain_text("<i>ua</i>")
        assert page.locator("#odd").count() == 0
        page.get_by_label("Note").fill("phoned")
        page.get_by_role("button", name="I have reset it").click()
        expect(page.locator("#reviews")).to_contain_text("phoned")
        page.get_by_role("button", name="Take the mark back").click()
        expect(page.locator(".verdict h2")).to_have_text("At risk")
        page.set_viewport_size({"width": 320, "height": 600})
        for path in (page.url, f"{web.url}/accounts"):
            page.goto(path)
            assert page.evaluate("document.documentElement.scrollWidth") == 320
        page.get_by_role("button", name="Safe").click()
        expect(page.locator("#queue h2")).to_have_text("0 accounts to review")


def test_an_open_incident_has_its_chart_and_a_button_that_challenges(shop, stuffed, page):
    with served(shop) as web:
        page.goto(web.link)
        page.get_by_role("link", name="Open the incident").click()
        expect(page.locator(".incident h2")).to_have_text("Credential stuffing open")
        assert (
            page.locator(".bar:not(.calm)").count() >= 7 and page.locator("path.usual").count() == 1
        )
        page.set_viewport_size({"width": 320, "height": 600})
        assert page.evaluate("document.documentElement.scrollWidth") == 320
        requests = page.get_by_role("link", name="Its requests").get_attribute("href")
        assert web.text(requests).count("POST /session") >= 50
        page.get_by_role("button", name="Challenge everyone").click()
        expect(page.locator("#challenged")).to_contain_text("Everyone is challenged on /session")
        answers = [
            web.json("/v1/check", client=STRANGER, path=p)["action"] for p in ("/session", "/")
        ]
        assert answers == ["challenge", "allow"]
        assert "Everyone is challenged" in web.text("/incidents")
        assert web.json("/api/incidents", until="1d")["incidents"] == []
