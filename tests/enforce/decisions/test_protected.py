"""Private addresses and the CDNs' edges are never blocked."""

from ipaddress import ip_network

import pytest

from fraud_ip.errors import UsageError
from tests.support.product import rows
from tests.support.shop import ATTACKER, RULES

EDGE = "162.158.1.1"
PROTECTED = ["127.0.0.1", "172.17.0.1", "::1", "fd00::7", "localhost", EDGE, "2a04:4e42::1"]


def test_their_offences_are_stored_as_watch_and_a_backtest_agrees(shop):
    for client in (*PROTECTED, ATTACKER, "2001:db8::1"):
        shop.attack(client)
    stored = {row["client"]: row["action"] for row in rows(shop.output, "offenders")}
    blocked = [client for client, action in stored.items() if action == "block"]
    assert len(stored) == 9 and sorted(blocked) == ["2001:db8::/64", ATTACKER]
    assert shop.exported() == [ATTACKER, "2001:db8::/64"]
    assert {row["client"]: row["action"] for row in shop.json("backtest", "--all")} == stored
    assert f"{EDGE} is not blocked: protected as Cloudflare" in shop.run("explain", EDGE)


def test_neither_a_list_nor_a_hand_nor_an_earlier_offence_blocks_them(shop):
    shop.file(RULES.replace("entries: [", f"entries: [{EDGE}, "), "rules.yaml")
    shop.options["protect"] = "none"
    shop.visit(EDGE), shop.attack("10.1.1.1")
    shop.run("block", "131.0.0.0/17", "--reason", "x", "--for", "1h")
    assert shop.exported() == ["10.1.1.1", "131.0.0.0/17", EDGE]

    del shop.options["protect"]
    rest = ip_network("131.0.0.0/17").address_exclude(ip_network("131.0.72.0/22"))
    assert set(shop.exported()) == set(map(str, rest))
    assert shop.json("check", EDGE)[0]["is_fraud"] and "protected" in shop.said


@pytest.mark.parametrize(
    ("protect", "blocked"),
    [("", 3), ("CDN", 2), ("private", 2), (f"private, cdn, {ATTACKER}/28", 0)],
)
def test_the_key_chooses_them(shop, protect, blocked):
    shop.options["protect"] = protect
    shop.attack("10.1.1.1"), shop.attack(EDGE), shop.attack()
    assert len(shop.exported()) == blocked


def test_a_misspelt_group_is_refused(shop):
    with pytest.raises(UsageError, match="expected private, cdn"):
        shop.settings({"protect": "privat"})
