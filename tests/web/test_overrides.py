"""Undo, wide networks, missing tables and unnamed proxies, in the console."""

import html
import re
from datetime import datetime, timezone

from tests.support.product import wait_until
from tests.support.scans import line_at
from tests.support.served import served
from tests.support.shop import ATTACKER, SHOPPER


def test_the_undo_button_withdraws_its_own_override_once(shop):
    shop.attack()
    with served(shop) as web:
        web.post(f"/api/clients/{ATTACKER}/pardon", json={"reason": "a customer"})
        web.post(f"/api/clients/{ATTACKER}/block", json={"reason": "no", "for": "9h"})
        block, pardon = map(
            html.unescape, re.findall('name="event_time" value="(.+?)"', web.text("/blocked"))
        )
        form = {"key": web.form_key(), "event_time": block}
        assert web.post(f"/clients/{ATTACKER}/undo", data=form).status_code == 303
        assert "undone already" in web.post(f"/clients/{ATTACKER}/undo", data=form).text
        page = html.unescape(web.text(f"/clients/{ATTACKER}", done="undo"))
        assert "The undo is recorded" in page and ">undone<" in page
        assert f'value="{pardon}"' in page and f'value="{block}"' not in page
        assert web.blocked() == []
        assert web.post(f"/api/clients/{ATTACKER}/undo", json={}).json()["basis"] == "offence"
        assert web.post(f"/api/clients/{ATTACKER}/undo", json={}).status_code == 400


def test_a_wide_network_shows_whom_it_touches_and_a_slip_is_refused(shop):
    shop.attack(), shop.attack("2001:db8::1"), shop.visit("203.0.5.5")
    with served(shop) as web:
        page = web.text("/clients/203.0.0.0/16")
        assert f"lifts 1 of 2 bans: {ATTACKER}." in page and "covers 2 clients" in page
        assert "lifts 1 of" not in web.text("/clients/203.0.113.0/24")
        slip = web.post("/api/clients/203.0.113.0/2/pardon", json={"reason": "x"})
        assert slip.status_code == 400 and "looks like a slip" in slip.text
        wide = web.post("/api/clients/203.0.0.0/16/pardon", json={"reason": "x"}).json()
        assert "lifts 1 of 2 bans" in wide["touches"]
        web.post("/api/clients/2001:db8::1/pardon", json={"reason": "x"})
        assert web.blocked() == []


def test_with_no_tables_nobody_is_told_that_nobody_is_blocked(shop):
    paths = ["/blocklist", "/api/blocked", "/v1/decisions", "/v1/decisions/stream?startup=true"]
    with served(shop) as web:
        for answer in map(web.get, [*paths, f"/api/clients/{ATTACKER}"]):
            assert answer.status_code == 503 and "has no tables" in answer.text
        wish = {"reason": "x", "for": "1h"}
        assert web.post(f"/api/clients/{SHOPPER}/block", json=wish).status_code == 503
        assert not shop.output.exists()
        assert "no tables yet" in (page := web.text("/blocked")) and "Nobody is blocked" not in page
        traefik = web.get(paths[-1], headers={"User-Agent": "Crowdsec-Bouncer-Traefik-Plugin/1.X"})
        assert traefik.json() == {"new": [], "deleted": []}
        shop.start()
        wait_until(lambda: web.get("/blocklist").status_code == 200)
        shop.attack()
        wait_until(lambda: all(ATTACKER in web.text(path) for path in paths))


def test_the_overview_says_when_scanned_traffic_comes_through_an_unnamed_proxy(shop):
    shop.log(line_at(datetime.now(timezone.utc), f"162.158.0.{n}") for n in range(30))
    with served(shop) as web:
        assert "100% of the requests come from Cloudflare" in web.text("/")
    with served(shop, {"trusted.proxies": "162.158.0.0/15"}) as web:
        assert "look like proxies" not in web.text("/")
