"""What the pages say of decisions that have several reasons, or several parts."""

import re
from datetime import datetime, timedelta, timezone

from tests.support.served import served
from tests.support.shop import ATTACKER, LISTED, RULES

ALLOWING = RULES + "allow: {ours: {entries: [198.51.100.0, 198.51.100.77, '2001:db8::9']}}"


def block(web, client, duration="1h", action="block"):
    wish = {"reason": "by hand", "for": duration}
    return web.post(f"/api/clients/{client}/{action}", json=wish).raise_for_status().json()


def verdict(web, client):
    return re.search(r'id="decision">\s*<h2>(.*)', web.text(f"/clients/{client}"))[1]


def rows(web, **params):
    found = web.json("/api/blocked", **params)
    assert found["total"] == len(found["blocked"])
    return {row["client"]: row for row in found["blocked"]}


def test_a_network_is_not_judged_by_its_first_address(shop, web):
    block(web, "198.51.100.0")
    block(web, "203.0.113.0", action="pardon")
    block(web, "198.18.0.0/24")
    networks = ("198.51.100.0/24", "203.0.113.0/24", "198.18.0.0/25", "192.0.2.0/24")
    assert [verdict(web, each) for each in networks] == [
        *("Partly blocked", "Not blocked", "Blocked", "Partly listed, and not yet in the export")
    ]
    assert web.json("/api/clients/203.0.113.0/24")["basis"] is None


def test_a_network_with_allowed_addresses_is_one_row(shop):
    shop.file(ALLOWING, "rules.yaml")
    shop.attack("2001:db8::1"), shop.attack("198.51.100.200")
    with served(shop) as web:
        block(web, "198.51.100.0/24")
        found = rows(web)
        assert {name: row["is_partial"] for name, row in found.items()} == {
            "198.51.100.0/24": True,
            "2001:db8::/64": True,
        }
        assert web.json("/api/overview")["blocked_now"] == 2 < len(web.blocked())
        assert rows(web, q="login").keys() == found.keys()
        assert list(rows(web, q="198.51.*")) == ["198.51.100.0/24"]


def test_each_reason_lengthens_the_time_left_and_can_be_searched_for(shop, web):
    shop.attack(), shop.attack(LISTED)
    assert block(web, LISTED)["until"] is None
    until = datetime.fromisoformat(block(web, ATTACKER)["until"].replace("Z", "+00:00"))
    assert until - datetime.now(timezone.utc) > timedelta(hours=3)
    assert {row["basis"] for row in rows(web).values()} == {"manual block"}
    assert set(rows(web, q="login")) == {ATTACKER, LISTED}
    assert [each["name"] for each in rows(web, q="bad")[LISTED]["also"]] == ["login", "bad"]


def test_a_listed_client_is_called_blocked_once_it_is_in_the_block_list(shop, web):
    assert (verdict(web, LISTED), web.blocked()) == ("Listed, and not yet in the export", [])
    shop.visit(LISTED)
    web.wait_for_blocked(LISTED)
    assert verdict(web, LISTED) == "Blocked"
