"""The console in Chromium."""

import signal

import pytest
from playwright.sync_api import expect

from tests.support.pipeline import Spawned
from tests.support.product import FRAUD_IP, QUICK_JVM, flags, rows
from tests.support.served import TOKEN, TOKENS, Visitor, address_in, served
from tests.support.shop import ATTACKER, LISTED, SHOPPER


def pardon_from_the_overview(page, client):
    page.locator("#offenders").get_by_role("link", name=client, exact=True).click()
    expect(page.locator("#decision")).to_contain_text("It broke the rule")
    why = page.locator("#decision").inner_text()
    page.locator("#pardon").get_by_label("Reason").fill("our own test")
    page.locator("#pardon select").select_option("1h")
    page.get_by_role("button", name="Pardon").click()
    expect(page.locator("#decision h2")).to_contain_text("Not blocked")
    page.get_by_role("link", name="Blocked now").click()
    expect(page.locator("#overrides")).to_contain_text("our own test")
    expect(page.locator("#blocked").get_by_role("link", name=client, exact=True)).to_have_count(0)
    return why


def test_from_signing_in_to_an_attacker_and_its_pardon(shop, page):
    shop.visit(LISTED)
    with served(shop, TOKENS, headers={"X-Api-Key": TOKEN}) as web:
        page.goto(web.url)
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.locator("#offenders")).to_contain_text("Nobody broke a rule")
        shop.attack()  # the overview shows it by itself
        web.wait_for_blocked(LISTED, ATTACKER)
        assert "3 requests" in pardon_from_the_overview(page, ATTACKER)
        expect(page.locator("#blocked")).to_contain_text(LISTED)
        assert web.blocked() == [LISTED]


def test_the_keyboard_finds_a_client_and_tries_a_rule(shop, web, page):
    shop.visit(SHOPPER, 2, status=404)
    page.goto(web.link)
    assert page.url == f"{web.url}/" and not page.evaluate("document.referrer")
    page.keyboard.type(f"/{SHOPPER}\n")
    expect(page.locator("h1")).to_have_text(SHOPPER)
    page.goto(f"{web.url}/rules")
    page.locator("textarea").fill("{status: 404, count: 2, within: 1m}")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#result")).to_contain_text("It would have caught 1 client")


def test_no_page_is_wider_than_a_phone_whatever_the_log_holds(shop, web, page):
    client = "2001:db8:aaaa:bbbb:cccc:dddd:eeee:ffff"
    shop.visit(client, 3, path="/<script>throw(1)</script>" + "w" * 3000, status=401)
    web.wait_for_blocked("2001:db8:aaaa:bbbb::/64")
    page.goto(web.link)
    page.set_viewport_size({"width": 360, "height": 700})
    for path in ("/", f"/clients/{client}", "/requests", "/blocked", "/rules", "/offences"):
        assert page.goto(web.url + path).ok
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path


@pytest.mark.slow
@pytest.mark.release
def test_the_demo_serves_live_attacks_and_the_job_stores_a_pardon(tmp_path, page):
    keys = QUICK_JVM | {"serve.port": 0, "output.path": tmp_path / "demo"}
    demo = Spawned([*FRAUD_IP, "demo", "--serve", *flags(keys)], tmp_path / "demo.log", {})
    try:
        page.goto(url := address_in(demo))
        attackers = page.locator("#offenders tr:has(.badge.blocked) .client", has_text="203.0.113.")
        expect(attackers.first).to_be_visible(timeout=200_000)
        expect(page.locator("#health")).to_contain_text("The job is running")
        page.locator("#updates").click()
        pardon_from_the_overview(page, client := attackers.first.inner_text())
        with Visitor(url) as web:
            assert client not in web.blocked()
        assert demo.end(signal.SIGINT) == 0
    finally:
        demo.kill()
    assert [row["client"] for row in rows(tmp_path / "demo", "overrides")] == [client]
