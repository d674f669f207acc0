"""The gate's own answers, `/v1/check`, and what bouncers and the console hear of challenges."""

import contextlib
import time

import httpx
import pytest
from servers.server import free_port

from fraud_ip.errors import UsageError
from fraud_ip.onboarding import checks
from fraud_ip.pipeline.detect.blocks import CHALLENGE_BYTES, PASS_PATH
from fraud_ip.web.gate import proofs
from fraud_ip.web.gate.page import page
from tests.support.product import wait_until
from tests.support.served import BOUNCER_TOKEN, TOKEN, TOKENS, served, solved
from tests.support.shop import ATTACKER, LISTED, PROXY, RULES, SHOPPER

DOUBTED, ALLOWED, CRAWLER = "203.0.113.9", "192.0.2.1", "192.0.2.2"
OWN = f"""{RULES}  odd: {{path: /odd, count: 1, action: challenge}}
allow: {{ours: {{entries: [{ALLOWED}]}}}}
tag: {{googlebot: {{entries: [{CRAWLER}]}}}}"""


@pytest.fixture(autouse=True)
def _doubts(shop, monkeypatch):
    monkeypatch.setattr(proofs, "BITS", 4)
    shop.file(OWN, "rules.yaml")
    shop.attack(), shop.visit(DOUBTED, path="/odd")
    shop.options["gate.port"] = str(free_port())


class Gate(httpx.Client):
    def __init__(self, shop):
        super().__init__(base_url=f"http://127.0.0.1:{shop.options['gate.port']}", trust_env=False)

    def auth(self, client, target="/", method="GET", accept="text/html", cookie=""):
        headers = {"X-Real-IP": client, "X-Forwarded-Uri": target, "X-Forwarded-Method": method}
        return self.get("/auth", headers=headers | {"Accept": accept, "Cookie": cookie})

    def status(self, *args, **options):
        return self.auth(*args, **options).status_code

    def solution(self, client):
        return solved(self.auth(client).text)

    def redeem(self, client, solution):
        headers = {"X-Real-IP": client, "X-Forwarded-Uri": PASS_PATH}
        answer = self.get("/auth", headers=headers | {"X-Solution": solution.encode()})
        assert answer.status_code in (303, 400)
        self.cookies.clear()
        return answer.headers.get("set-cookie", "").partition(";")[0]


@contextlib.contextmanager
def gated(shop, options=None):
    with served(shop, options) as web, Gate(shop) as gate:
        yield web, gate


def test_the_gate_and_the_check_give_the_one_decision(shop):
    shop.visit(CRAWLER, path="/odd"), shop.visit("2001:db8::1", path="/odd")
    expected = dict.fromkeys((ATTACKER, LISTED, f"::ffff:{ATTACKER}"), "block")
    expected |= dict.fromkeys((DOUBTED, "2001:DB8::2"), "challenge")
    expected |= dict.fromkeys((SHOPPER, ALLOWED, PROXY, CRAWLER), "allow")
    with gated(shop) as (web, gate):
        for client, action in expected.items():
            assert web.json("/v1/check", client=client, account="ann")["action"] == action
            assert gate.status(client) == {"block": 403, "challenge": 401, "allow": 204}[action]
        (reason,) = web.json("/v1/check", client=DOUBTED)["reasons"]
        assert reason.startswith("offence against odd (")
        assert web.json("/v1/check", client=SHOPPER) == {"action": "allow", "reasons": []}
        assert web.get("/v1/check?client=not an address").status_code == 400
        web.post(f"/api/clients/{DOUBTED}/pardon", json={"reason": "a customer"})
        assert gate.status(DOUBTED) == 204


def test_the_check_needs_a_token_and_the_gate_has_nothing_of_the_console(shop):
    with gated(shop, TOKENS) as (web, gate):
        asked = f"/v1/check?client={DOUBTED}"
        assert web.get(asked).status_code == 403
        assert web.get(asked, headers={"X-Api-Key": BOUNCER_TOKEN}).status_code == 200
        for path in ("/", asked, "/api/blocked", "/blocklist", "/sign-in", "/auth/"):
            assert gate.get(path, headers={"X-Api-Key": TOKEN}).status_code == 404
        assert gate.get("/auth").status_code == gate.status("nobody") == 503
    with pytest.raises(UsageError, match=r"so set trusted\.proxies"):
        served(shop, {"gate.host": "0.0.0.0", "trusted.proxies": ""}).__enter__()


def test_a_solution_serves_once_and_only_its_own_address(shop):
    shop.visit(other := "203.0.113.10", path="/odd")
    with gated(shop) as (_, gate):
        solution = gate.solution(DOUBTED)
        puzzle = solution.split()[0]
        for wrong in (puzzle, puzzle + " 0" * proofs.PARTS, f"9{solution}", "é" * 9, "9" * 5000):
            assert not gate.redeem(DOUBTED, wrong)
        assert not gate.redeem(other, solution)
        cookie = gate.redeem(DOUBTED, solution)
        assert [gate.status(each, cookie=cookie) for each in (DOUBTED, other)] == [204, 401]
        assert not gate.redeem(DOUBTED, solution)
        for forged in (f"fraud_ip_pass={puzzle}", cookie.replace("=", "=9")):
            assert gate.status(DOUBTED, cookie=forged) == 401
    with gated(shop) as (web, gate):
        assert gate.status(DOUBTED, cookie=cookie) == 204 and not gate.redeem(DOUBTED, solution)
        web.post(f"/api/clients/{DOUBTED}/block", json={"reason": "no", "for": "1h"})
        assert gate.status(DOUBTED, cookie=cookie) == 403


def test_puzzles_and_passes_expire(monkeypatch):
    monkeypatch.setattr(proofs, "BITS", 0)
    own, numbers, now = proofs.Proofs("key", 3600), [0] * proofs.PARTS, time.time()
    late, earned = own.puzzle(DOUBTED), own.redeem(DOUBTED, own.puzzle(DOUBTED), numbers)
    monkeypatch.setattr(time, "time", lambda: now + 3590)
    assert own.is_pass(DOUBTED, earned) and not own.redeem(DOUBTED, late, numbers)
    monkeypatch.setattr(time, "time", lambda: now + 3610)
    assert not own.is_pass(DOUBTED, earned)


@pytest.mark.parametrize("is_submission", [False, True])
def test_the_page_has_the_size_by_which_the_rules_know_it(is_submission):
    assert len(page(proofs.Proofs("key", 1).puzzle(DOUBTED), is_submission)) == CHALLENGE_BYTES


def test_a_challenge_for_everyone_covers_opened_pages_or_else_its_path(shop):
    with gated(shop) as (web, gate):
        shop.run("challenge", "--everyone", "--for", "1h")
        wait_until(lambda: gate.status(SHOPPER) == 401)
        assert {gate.status(each) for each in (ALLOWED, PROXY, CRAWLER, "192.168.0.1")} == {204}
        assert gate.status(SHOPPER, method="POST") == gate.status(SHOPPER, accept="*/*") == 204
        assert gate.status(SHOPPER, cookie=gate.redeem(SHOPPER, gate.solution(SHOPPER))) == 204
        assert "Everyone is challenged" in web.text("/blocked") and web.blocked() == [ATTACKER]

        shop.run("undo", "--everyone")
        form = {"key": web.form_key(), "reason": "stuffing", "duration": "1h", "path": "/login"}
        assert web.post("/clients/*/challenge", data=form).status_code == 303
        for target in ("/login", "/login/?next=/", "//LOGIN", "/a/../%6cogin", "/login;a=1"):
            assert gate.status(SHOPPER, target, "POST", "*/*") == 401, target
        assert gate.status(SHOPPER, "/") == gate.status(SHOPPER, "/logins") == 204
        assert web.json("/v1/check", client=SHOPPER, path="/login")["action"] == "challenge"
        assert web.json("/v1/check", client=SHOPPER)["action"] == "allow"


@pytest.mark.parametrize("captcha", [False, True])
def test_bouncers_hear_of_challenges_only_if_asked_to_and_firewalls_never(shop, captcha):
    def heard(agent="crowdsec-nginx-bouncer/v1"):
        answer = web.get("/v1/decisions/stream?startup=true", headers={"User-Agent": agent})
        return {each["value"]: each["type"] for each in answer.json()["new"]}

    with served(shop, {"serve.bouncer.captcha": str(captcha)}) as web:
        assert heard() == {ATTACKER: "ban"} | ({DOUBTED: "captcha"} if captcha else {})
        assert heard("crowdsec-firewall-bouncer/v0.0.25") == {ATTACKER: "ban"}
        assert bool(web.json("/v1/decisions", ip=DOUBTED)) == captcha
        assert web.blocked() == [ATTACKER]
        assert f"{DOUBTED} challenge;" in web.text("/blocklist", format="nginx-geo")


def test_a_bouncer_that_had_a_captcha_hears_when_it_becomes_a_ban(shop):
    with served(shop, {"serve.bouncer.captcha": "true"}) as web:
        web.json("/v1/decisions/stream", startup="true")
        web.post(f"/api/clients/{DOUBTED}/block", json={"reason": "no", "for": "9h"})
        news = web.json("/v1/decisions/stream")
    assert [each["type"] for each in news["new"] if each["value"] == DOUBTED] == ["ban"]


def test_the_console_shows_and_gives_challenges(shop):
    with served(shop) as web:
        assert "<h2>Challenged" in web.text(f"/clients/{DOUBTED}")
        assert "and 1 challenged" in web.text("/")
        assert web.post(f"/api/clients/{SHOPPER}/challenge", json={"reason": "x"}).is_client_error
        wish = {"reason": "x", "for": "2h"}
        given = web.post(f"/api/clients/{SHOPPER}/challenge", json=wish).json()
        assert (given["action"], given["blocked"]) == ("challenge", False)
        listed = web.json("/api/challenged")["challenged"]
        assert [each["client"] for each in listed] == [SHOPPER, DOUBTED]
        assert web.json("/api/blocked")["total"] == 1


def test_doctor_says_when_nothing_enforces_challenges(shop):
    def found(**keys):
        ((outcome, text),) = checks._challenges(shop.settings(keys))
        return outcome, text.startswith("nothing enforces challenges")

    assert found(**{"gate.port": ""}) == found() == ("note", True)
    with gated(shop) as (_, gate):
        assert found() == ("note", True)
        gate.auth(SHOPPER)
        assert found() == ("ok", False)
