"""The console beside a writer: new rows, overrides, changed rules and faults."""

import shutil
from pathlib import Path

import pytest

from fraud_ip.enforce.export.formats import FORMATS
from tests.support.product import rows, wait_until
from tests.support.served import served
from tests.support.shop import ATTACKER, LISTED, PROXY, RULES, SHOPPER


def test_with_no_tables_every_page_says_what_to_do(shop):
    with served(shop) as web:
        for path, words in {
            "/": "No requests yet",
            "/requests": "No requests",
            "/blocked": "who is blocked is unknown",
            "/offences": "No offences",
            "/rules": "Try a rule",
            f"/clients/{SHOPPER}": "No stored requests",
        }.items():
            assert words in web.text(path)
        assert web.json("/api/status")["summary"] == "The job has not run yet"


def test_new_rows_show_at_once(shop, web):
    for count in (1, 2, 3):
        shop.visit(SHOPPER)
        assert web.json("/api/overview")["requests"] == web.json("/api/requests")["total"] == count


def test_a_pardon_and_a_block_are_stored_and_apply_at_once(shop, web):
    shop.attack()
    web.wait_for_blocked(ATTACKER)
    pardon = web.post(f"/api/clients/{ATTACKER}/pardon", json={"reason": "a customer"}).json()
    assert (pardon["blocked"], pardon["basis"], web.blocked()) == (False, "pardon", [])

    form = {"reason": "cards", "duration": "1h", "author": "ops", "key": web.form_key()}
    done = web.post("/clients/198.51.100.0/24/block", data=form, follow_redirects=True)
    assert "The block is recorded" in done.text
    assert web.blocked() == shop.exported() == ["198.51.100.0/24"]
    history = [(each["action"], each["author"]) for each in web.json("/api/overrides")["overrides"]]
    assert history == [("block", "ops"), ("pardon", "console@127.0.0.1")]
    assert len(rows(shop.output, "overrides")) == 2


@pytest.mark.parametrize(
    ("path", "wish", "cause"),
    [
        (f"{SHOPPER}/block", {"reason": "r"}, "for"),
        (f"{SHOPPER}/pardon", {"reason": " "}, "reason"),
        (f"{SHOPPER}/pardon", {"reason": "r", "duration": "1h"}, "duration"),
        ("10.0.0.0/8/block", {"reason": "r", "for": "1h"}, "/16"),
    ],
)
def test_a_bad_override_is_refused(shop, web, path, wish, cause):
    response = web.post(f"/api/clients/{path}", json=wish)
    assert response.status_code == 400 and cause in response.json()["message"]
    assert not rows(shop.output, "overrides")


def test_a_trusted_proxy_stays_free(web):
    found = web.post(f"/api/clients/{PROXY}/block", json={"reason": "r", "for": "1h"}).json()
    assert (found["blocked"], web.blocked()) == (False, [])


def test_the_block_list_is_that_of_export_with_an_etag(shop, web):
    shop.attack(), shop.visit(LISTED)
    web.wait_for_blocked(LISTED, ATTACKER)
    for name in FORMATS:
        assert web.text("/blocklist", format=name) == shop.run("export", "--format", name)
    known = {"If-None-Match": web.get("/blocklist").headers["etag"]}
    assert web.get("/blocklist", headers=known).status_code == 304
    shop.run("pardon", LISTED, "--reason", "r")
    web.wait_for_blocked(ATTACKER)
    assert web.get("/blocklist", headers=known).status_code == 200
    assert web.get("/blocklist?format=pf").status_code == 400


def test_it_follows_the_rules_file_and_shows_its_errors(shop, web):
    shop.attack()
    web.wait_for_blocked(ATTACKER)
    rules = Path(shop.options["rules.file"])
    rules.write_text(f"{RULES}allow:\n  friends: {{entries: [{ATTACKER}]}}\n")
    web.wait_for_blocked()
    rules.write_text("blokc: {}\n")
    assert "blokc" in wait_until(lambda: web.json("/api/rules")["warning"])
    assert "is not in force" in web.text("/rules")


def test_tables_that_vanish_lift_no_block(shop, web):
    shop.attack()
    web.wait_for_blocked(ATTACKER)
    shutil.move(shop.output, shop.folder / "away")
    wait_until(lambda: "The decisions are out of date" in web.text("/blocked"))
    assert web.blocked() == [ATTACKER]
    shutil.move(shop.folder / "away", shop.output)
    wait_until(lambda: "out of date" not in web.text("/blocked"))
    assert web.json("/api/overview")["requests"] == 3


def test_a_damaged_file_is_named_and_the_block_list_goes_on(shop):
    shop.attack()
    (file,) = (shop.output / "requests").rglob("*.parquet")
    file.write_bytes(b"junk")
    with served(shop) as web:
        response = web.get("/")
        assert response.status_code == 503 and file.name in response.text
        assert web.blocked() == [ATTACKER]
