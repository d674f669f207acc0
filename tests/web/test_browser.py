"""The console in Chromium."""

import re
import signal
import threading
import time
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import pytest
from playwright.sync_api import expect

from fraud_ip.infra.storage import LocalStorage
from fraud_ip.jobs.progress import Progress
from fraud_ip.tables.log.commit import State
from fraud_ip.tables.log.lease import Lease
from fraud_ip.tables.opening import open_writer
from tests.support.pipeline import Spawned
from tests.support.product import FRAUD_IP, QUICK_JVM, flags, rows
from tests.support.scans import line_at
from tests.support.served import TOKEN, TOKENS, Visitor, address_in, served
from tests.support.shop import ATTACKER, LISTED, SHOPPER

NOW = datetime.now(timezone.utc)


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


def test_nothing_scrolls_sideways_on_a_phone_or_with_large_text(shop, web, page):
    client = "2001:db8:aaaa:bbbb:cccc:dddd:eeee:ffff"
    shop.visit(client, 3, path="/<script>throw(1)</script>" + "w" * 3000, status=401)
    shop.visit(client, method="POST", status=401), shop.visit(client, method="POST")
    shop.run("block", "192.0.2.0/23", "--reason", "w" * 200, "--for", "1h", "--author", "w" * 50)
    shop.visit(LISTED)
    page.goto(web.link)
    pages = ("/?since=2024-01-01", f"/clients/{client}", "/clients/192.0.0.0/16", "/blocked")
    pages += (
        "/requests?country=-",
        "/requests?status=x",
        "/offences",
        "/rules?draft=a:%20{count:%201}",
    )
    overflows = """[document.documentElement, ...document.querySelectorAll(".card, td")]
        .filter((box) => box.scrollWidth > box.clientWidth + 1 && box.clientWidth)
        .filter((box) => !box.matches(".agent")).map((box) => box.outerHTML.slice(0, 200))"""
    for path in pages:
        assert page.goto(web.url + path).status in (200, 400)
        page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
        for width, text in ((320, 100), (320, 200), (800, 100), (800, 200), (1280, 200)):
            page.set_viewport_size({"width": width, "height": 700})
            page.evaluate(f"document.documentElement.style.fontSize = '{text}%'")
            assert page.evaluate(overflows) == [], (path, width, text)


def test_a_bad_filter_is_named_beside_its_field_and_the_rest_is_kept(shop, web, page):
    shop.attack(), shop.visit(SHOPPER, 3)
    page.goto(web.link)
    page.goto(f"{web.url}/requests")
    page.get_by_label("Client").fill("203.0.113.*")
    page.get_by_label("Status").fill("forbidden")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Status")).to_have_accessible_description(re.compile("is a number"))
    assert page.url == f"{web.url}/requests?client=203.0.113.*&status=forbidden"
    page.get_by_label("Status").fill("40*,302")
    page.get_by_role("link", name="Week").click()
    expect(page.locator("#requests h2")).to_contain_text("3 requests")
    expect(page.get_by_label("Client")).to_have_value("203.0.113.*")

    page.goto(f"{web.url}/requests?limit=2")
    pages = [page.locator("#requests tbody").inner_text()]
    for name in ("Older", "Older", "Newer", "Newer"):
        page.get_by_role("link", name=name).click()
        pages.append(page.locator("#requests tbody").inner_text())
    assert pages == pages[::-1] and len(set(pages)) == 3
    expect(page.get_by_role("link", name="Newer")).to_have_count(0)


def test_a_draft_outlasts_a_new_period_the_way_back_and_a_second_click(shop, web, page):
    shop.attack()
    shop.log(line_at(NOW, f"198.18.0.{n}", status=404) for n in range(60))
    page.goto(web.link)
    page.goto(f"{web.url}/rules")
    for _ in range(2):
        page.get_by_role("link", name="Try a change to login").click()
    for _ in range(2):
        page.get_by_role("button", name="Backtest").click()
        expect(page.locator("#result")).to_contain_text("1 client")
        expect(page.locator("html.busy")).to_have_count(0)
    page.locator("textarea").fill(draft := "\nlogin:\n  status: 404\n  count: 1\n")
    page.get_by_role("link", name="Week").click()
    expect(page.locator("#result")).to_contain_text("60 more, 1 no longer")
    page.locator("#lost").get_by_role("link", name=ATTACKER).click()
    expect(page.locator("h1")).to_have_text(ATTACKER)
    page.go_back()
    page.locator("#caught").get_by_role("link", name="Next").click()
    expect(page.locator("#caught .badge.new")).to_have_count(10)
    page.get_by_label("Host").fill("*.example")
    page.keyboard.press("Enter")
    expect(page.locator("#result")).to_contain_text("nobody")
    expect(page.locator("textarea")).to_have_value(draft)


def test_bars_open_by_keyboard_and_by_touch(shop, web, page):
    for count in (1, 2, 3):
        shop.visit(SHOPPER, count, when=NOW - timedelta(hours=12 - 3 * count))
    page.goto(web.link)
    page.locator(".tiles a").last.focus()
    for key in ("Tab", "Tab", "Home", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator(".records .readout")).to_contain_text("0 of 2 flagged")
    page.keyboard.press("Enter")
    expect(page.locator("#requests h2")).to_contain_text("2 requests")

    phone = page.context.browser.new_page(has_touch=True, viewport={"width": 320, "height": 700})
    phone.goto(web.link)
    chart = phone.locator(".records svg")
    chart.tap(position=(beside := {"x": chart.bounding_box()["width"] - 20, "y": 20}))
    expect(phone.locator(".records .readout")).to_contain_text("0 of 3 flagged")
    chart.tap(position=beside)
    expect(phone.locator("#requests h2")).to_contain_text("3 requests")


def test_after_a_scan_the_headline_says_what_was_found_and_what_to_do(shop, web, page):
    shop.attack(when=NOW - timedelta(days=30)), shop.visit(LISTED, 2, NOW - timedelta(days=30))
    page.goto(web.link)
    expect(page.locator("#health")).to_contain_text("Found 1 offence and 2 flagged requests in 5")
    expect(page.locator("#next")).to_contain_text(
        re.compile("have run out.*fraud-ip init", re.DOTALL)
    )
    expect(page.locator("#updates")).to_have_text("Not live")


def test_it_is_live_only_while_the_page_the_server_and_the_job_all_are(shop, page):
    shop.attack()
    with open_writer(shop.settings(), "stream", threading.Event()) as writer:
        # Or it would have been idle since this process began.
        writer.commit("start", replace(writer.state, last_intake=time.time()))
    progress, keys = Progress(), flags(shop.options | {"serve.port": 0})
    server = Spawned([*FRAUD_IP, "serve", *keys], shop.folder / "serve.log", {})
    button, health = page.locator("#updates"), page.locator("#health")

    def says(label, told):
        expect(button).to_have_text(re.compile(label.replace("T", r"\d\d:\d\d:\d\d")))
        expect(health).to_contain_text(told)
        expect(health.locator(".good")).to_have_count(int(label == "Live"))
        assert (button.get_attribute("data-state") == "live") == (label == "Live")

    def status():
        if not is_stuck:
            progress.observed(State(), 0, (), None)
        return progress.status()

    try:
        is_stuck = False
        with Lease(LocalStorage(shop.output), "stream", threading.Event(), status):
            page.goto(address_in(server))
            says("Live", "running and up to date")
            page.locator(".tiles a").first.hover()
            says("Paused since T", "The pointer is on a link")
            page.mouse.move(0, 0)
            says("Live", "running and up to date")
            server.process.send_signal(signal.SIGSTOP)
            says("Stale since T", "The server has not answered")
            is_stuck = True
            server.process.send_signal(signal.SIGCONT)
            says("Stale since T", "The job is waiting")
        says("Stale since T", "The job is not running")
        button.click()
        says("Paused since T", "Press Paused")
        server.kill()
        button.click()
        says("Stale since T", "cannot be reached")
    finally:
        server.kill()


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
