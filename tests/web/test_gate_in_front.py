"""The gate behind real nginx and Caddy, with Chromium and curl as the visitors."""

import contextlib
import socket
import subprocess

import pytest
from playwright.sync_api import expect

from fraud_ip.jobs.scan import scan_files
from fraud_ip.pipeline.detect.blocks import CHALLENGE_BYTES
from tests.support.product import rows, wait_until
from tests.support.scans import tool
from tests.support.served import served
from tests.web.sites import Site

#: Chromium comes from the first.
DOUBTED, BLOCKED, SHOPPER, OTHER = "127.0.0.1", "127.0.0.66", "127.0.0.77", "127.0.0.88"
FAILURES = "thresholds: {failures: {status: 401, count: 3, within: 1m}}"


@pytest.fixture(params=["nginx", "caddy"])
def site(shop, request):
    shop.options["protect"] = "none"
    shop.start().run("block", BLOCKED, "--reason", "a test", "--for", "1h")
    for client in (DOUBTED, OTHER):
        shop.run("challenge", client, "--for", "1h")
    with Site(shop, request.param).running() as site:
        yield site


def gate(site):
    return served(site.shop, {"gate.port": str(site.gate)})


def test_a_browser_passes_with_no_click_and_its_pass_serves_no_other_address(site, page):
    with gate(site):
        curl = [tool("curl"), "-sL", "-b", "", "--noproxy", "*", "-w", "%{http_code}", site.url]
        shown = subprocess.run(curl, capture_output=True, text=True).stdout
        assert shown.endswith("401") and "needs JavaScript" in shown and "A shop" not in shown
        url = f"{site.url}//evil.example/?back=https://evil.example#top"
        assert page.goto(url).status == 401
        expect(page.locator("h1")).to_have_text("A shop")
        assert page.url == url
        (cookie,) = page.context.cookies()
        assert cookie["httpOnly"] and cookie["sameSite"] == "Lax"
        shown = {"Cookie": "{name}={value}".format(**cookie)}
        statuses = [site.status(each, headers=shown) for each in (DOUBTED, OTHER, BLOCKED)]
        assert statuses == [200, 401, 403]
        assert site.status(SHOPPER) == 200


def test_a_challenged_post_is_said_to_be_unsent_and_arrives_once_when_sent_again(site, page):
    page.goto(site.url)
    with gate(site):
        wait_until(lambda: site.status(DOUBTED) == 401, 30)
        page.get_by_role("button", name="Order").click()
        expect(page.locator("main")).to_contain_text("has not been received")
        expect(page.get_by_role("status")).to_contain_text("The check is done")
        assert site.orders == []
        page.on("dialog", lambda asked: asked.accept())
        page.get_by_role("button", name="Send it again").click()
        expect(page.locator("h1")).to_have_text("Thank you")
        assert site.status(SHOPPER, "/order", "POST", content=b"x" * 500_000) == 200
    assert site.orders == [b"item=tea", b"x" * 500_000]


@pytest.mark.parametrize("is_hung", [False, True])
def test_while_the_gate_is_away_everybody_passes_but_the_blocked(site, is_hung):
    with socket.create_server(("127.0.0.1", site.gate)) if is_hung else contextlib.nullcontext():
        assert [site.status(each) for each in (SHOPPER, DOUBTED, BLOCKED)] == [200, 200, 403]
        assert site.status(DOUBTED, "/order", "POST", content=b"tea") == 200
    assert site.orders == [b"tea"]


def test_visitors_cannot_choose_their_address_or_reach_anything_else_of_serve(site):
    with gate(site):
        for header in ("X-Real-IP", "X-Forwarded-For", "X_Real_IP"):
            assert site.status(DOUBTED, headers={header: SHOPPER}) == 401
        for path in ("auth", "challenge", "pass/..%2f..%2fstatus", "pass%2f..%2f..%2fstatus"):
            answer = site.ask(SHOPPER, f"/.fraud-ip/{path}")
            assert answer.status_code == 404 or "A shop" in answer.text, path
        assert site.ask(SHOPPER, "/private").text == "the site's own"
        if site.server == "nginx":
            asked = site.ask(SHOPPER, "/staff")
            assert (asked.status_code, asked.headers["www-authenticate"][:5]) == (401, "Basic")
            assert site.status(SHOPPER, "/staff", auth=("ann", "secret")) == 200


def test_no_header_of_a_visitor_makes_the_gate_seem_away(site):
    with gate(site):
        for headers in (
            {f"X-{n}": "a" * 7000 for n in range(3)},
            {f"X-{n}": "a" for n in range(500)},
            {"Cookie": b'fraud_ip_pass="\xff; ;='},
            {"Connection": "X-Real-IP"},
            {"Connection": "Upgrade", "Upgrade": "websocket"},
            {"Expect": "100-continue"},
            {"X-Huge": "a" * 200_000},
        ):
            assert site.status(DOUBTED, headers=headers) in (400, 401, 431), next(iter(headers))
        for name in (b"Accept", b"Cookie", b"X-Any"):
            with socket.create_connection(("127.0.0.1", site.port)) as raw:
                raw.sendall(b"GET / HTTP/1.0\r\n%s: fraud_ip_pass=\x01\x0b\r\n\r\n" % name)
                assert raw.recv(12)[-3:] in (b"400", b"401", b"500"), name
        assert site.status(DOUBTED) == 401


def test_the_challenges_in_the_servers_log_are_no_failed_logins(site):
    site.shop.file(FAILURES, "rules.yaml")
    with gate(site):
        for client, path in [(DOUBTED, "/login"), (SHOPPER, "/private")] * 5:
            assert site.status(client, path, headers={"Accept-Encoding": "gzip"}) == 401
    wait_until(lambda: len(site.log.read_text().splitlines()) >= 10)
    assert scan_files(site.shop.settings(), [site.log]).offenders == 1
    assert [row["client"] for row in rows(site.shop.output, "offenders")] == [SHOPPER]
    sizes = {r["bytes_sent"] for r in rows(site.shop.output, "requests") if r["client"] == DOUBTED}
    assert sizes == {CHALLENGE_BYTES}
