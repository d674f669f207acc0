"""`challenge`, and that nothing takes it for a block."""

import pytest

import fraud_ip
from fraud_ip.errors import UsageError
from tests.support.product import rows
from tests.support.shop import ATTACKER, LISTED, RULES, SHOPPER
from tests.support.webhook import webhook


@pytest.fixture(autouse=True)
def _doubts(shop):
    shop.file(f"{RULES}  odd: {{path: /odd, count: 1, action: challenge}}", "rules.yaml")


def action(shop, client):
    """By `explain`, the Python call and the exports alike."""
    (explained,) = shop.json("explain", client)
    found = explained["action"]
    assert fraud_ip.decide(shop.settings(), client).action == found
    assert explained["blocked"] == (found == "block")
    for name in ("plain", "nginx", "caddy", "nftables", "ipset"):
        assert (client in shop.run("export", "--format", name)) == (found == "block")
    geo = shop.run("export", "--format", "nginx-geo")
    assert client not in geo if found == "allow" else f"{client} {found};" in geo
    return found


def test_a_rule_challenges_until_a_pardon_and_a_block_is_stronger(shop):
    shop.visit(ATTACKER, path="/odd")
    assert action(shop, ATTACKER) == "challenge"
    assert f"{ATTACKER} is challenged until" in shop.run("explain", ATTACKER)
    assert shop.json("explain", ATTACKER)[0]["offences"][0]["state"] == "challenged"
    assert [(row["blocked"], row["action"]) for row in shop.json("query", "suspects")] == [
        (False, "challenge")
    ]
    shop.attack()
    assert action(shop, ATTACKER) == "block"
    shop.run("pardon", ATTACKER, "--reason", "a customer")
    assert action(shop, ATTACKER) == "allow"


def test_a_manual_challenge_lifts_no_block_and_can_be_undone(shop, caplog):
    shop.visit(LISTED)
    assert "is challenged until" in shop.run("challenge", SHOPPER, "--for", "1h")
    assert action(shop, SHOPPER) == "challenge" and "no gate to enforce it" in caplog.text
    shop.run("challenge", LISTED, "--for", "1h")
    assert action(shop, LISTED) == "block" and "has no effect" in caplog.text
    assert shop.run("undo", SHOPPER).startswith("Undid the challenge")
    assert action(shop, SHOPPER) == "allow"


def test_a_challenged_network_leaves_out_the_blocked_and_the_pardoned(shop):
    shop.attack()
    shop.run("challenge", "203.0.113.4/30", "--for", "1h")
    shop.run("pardon", "203.0.113.6", "--reason", "a customer")
    assert shop.run("export", "--format", "nginx-geo").split("\n")[2:-2] == [
        *("    default allow;", f"    {ATTACKER} block;", "    203.0.113.4/31 challenge;")
    ]


def test_a_challenge_for_everyone_is_stored_with_its_path_and_exports_nobody(shop):
    shop.start().run("challenge", "--everyone", "--path", "/login*", "--for", "1h")
    assert [(row["client"], row["path"]) for row in rows(shop.output, "overrides")] == [
        ("*", "/login*")
    ]
    assert action(shop, SHOPPER) == "allow" and shop.visit(SHOPPER).records == 1
    assert shop.run("undo", "--everyone").startswith("Undid the challenge of everyone")


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ((), "name one CLIENT"),
        ((SHOPPER, "--everyone"), "name one CLIENT"),
        ((SHOPPER, "--path", "/login"), "goes with --everyone"),
        (("--everyone", "--path", "login"), "such as /login"),
        (("0.0.0.0/0",), "--everyone instead"),
    ],
)
def test_a_slip_is_refused(shop, args, cause):
    with pytest.raises(UsageError, match=cause):
        shop.start().run("challenge", *args, "--for", "1h")


def test_a_challenge_is_notified_once_and_its_block_is_still_news(shop):
    with webhook() as hook:
        shop.options["alerts.notify"] = hook.url
        shop.visit(ATTACKER, path="/odd"), shop.visit(ATTACKER, path="/odd"), shop.attack()
    assert [each["title"] for each in hook.received] == [
        *("fraud-ip: 1 challenged", "fraud-ip: 1 blocked")
    ]
    assert hook.received[0]["message"].startswith(f"{ATTACKER} challenged by odd")
