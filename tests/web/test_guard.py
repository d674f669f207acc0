"""Who may ask what."""

import pytest

from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.web.server import listen
from tests.support.product import rows
from tests.support.scans import Scan
from tests.support.served import BOUNCER_TOKEN, TOKEN, TOKENS, Visitor, served
from tests.support.shop import SHOPPER

EDGE = ["/blocklist", "/v1/decisions", "/v1/decisions/stream", "/v1/check"]
PAGES = ["/", "/requests", "/blocked", "/rules", "/offences", f"/clients/{SHOPPER}"]
BLOCK, WISH = f"/clients/{SHOPPER}/block", {"reason": "r", "for": "1h"}


def asking(path):
    return path + {"/v1/check": f"?client={SHOPPER}", "/api/account": "?name=ann"}.get(path, "")


@pytest.fixture(scope="module")
def _locked(tmp_path_factory):
    site = Scan(tmp_path_factory.mktemp("locked")).start()
    with served(site, TOKENS | {"serve.names": "fraud.example"}) as web:
        yield web.url


@pytest.fixture
def locked(_locked):
    with Visitor(_locked) as visitor:
        yield visitor


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"serve.host": "0.0.0.0"}, "set serve.token"),
        ({"serve.host": "::", "serve.bouncer.token": TOKEN}, "set serve.token"),
        ({"serve.names": "fraud.example"}, "set serve.token"),
        ({"serve.token": TOKEN, "serve.bouncer.token": TOKEN}, "a bouncer could pardon"),
    ],
)
def test_unsafe_settings_are_refused_before_it_listens(shop, options, cause):
    with pytest.raises(UsageError, match=cause):
        listen(shop.settings(options))


def test_it_listens_on_loopback_and_names_a_port_that_is_taken(shop):
    with listen(shop.settings({"serve.port": "0"})) as first:
        host, port = first.getsockname()
        assert host == "127.0.0.1"
        with pytest.raises(FraudIpError, match=f"cannot listen on 127.0.0.1:{port}"):
            listen(shop.settings({"serve.port": str(port)}))


def test_each_token_opens_its_own_routes_alone(locked):
    described = locked.get("/api/openapi.json", headers={"X-Api-Key": TOKEN}).json()["paths"]
    routes = [path.format(client=SHOPPER) for path, kinds in described.items() if "get" in kinds]
    paths = {*routes, *PAGES, "/static/console.js", "/api/openapi.json"}

    def opened(headers):
        codes = {path: locked.get(asking(path), headers=headers).status_code for path in paths}
        assert set(codes.values()) <= {200, 401, 403}
        return {path for path, code in codes.items() if code == 200}

    assert (
        opened({}) == opened({"X-Api-Key": "wrong"}) == opened({"Authorization": "Bearer"}) == set()
    )
    assert opened({"X-Api-Key": BOUNCER_TOKEN}) == set(EDGE)
    assert opened({"Authorization": f"Bearer {BOUNCER_TOKEN}"}) == set(EDGE)
    assert opened({"Authorization": f"Bearer {TOKEN}"}) == paths
    assert (
        locked.post(f"/api{BLOCK}", json=WISH, headers={"X-Api-Key": BOUNCER_TOKEN}).status_code
        == 401
    )


def test_signing_in_and_out(locked):
    assert 'name="goal" value="/blocked?q=x"' in locked.get("/blocked?q=x").text
    assert "not the token" in locked.post("/sign-in", data={"token": BOUNCER_TOKEN}).text
    for goal, place in (("/blocked?q=x", "/blocked?q=x"), ("//elsewhere.example", "/")):
        done = locked.post("/sign-in", data={"token": TOKEN, "goal": goal})
        assert done.headers["location"] == place
    assert "HttpOnly" in done.headers["set-cookie"] and TOKEN not in done.headers["set-cookie"]
    locked.post("/sign-out", data={"key": locked.form_key()})
    assert locked.get("/").status_code == 401


def test_only_known_host_names_are_served_but_to_bouncers(locked):
    def statuses(path, key):
        hosts = ("localhost:8080", "[::1]:1", "Fraud.Example", "192.0.2.1", "rebound.example", "[")
        return [locked.get(path, headers={"Host": h, "X-Api-Key": key}).status_code for h in hosts]

    assert statuses("/api/status", TOKEN) == [200, 200, 200, 200, 400, 400]
    assert statuses("/", "") == [401, 401, 401, 401, 400, 400]
    assert {code for path in EDGE for code in statuses(asking(path), BOUNCER_TOKEN)} == {200}
    assert set(statuses("/v1/decisions", "wrong")) == {403}
    assert statuses(f"/?token={TOKEN}", "") == [303, 303, 303, 303, 400, 400]


def test_no_other_site_can_change_anything(shop, web):
    form = {"reason": "r", "duration": "1h", "key": web.form_key()}
    refused = [
        web.post(BLOCK, data=form | {"key": ""}),
        web.post(BLOCK, data=form, headers={"Origin": "https://elsewhere.example"}),
        web.post(BLOCK, data=form, headers={"Origin": "null"}),
        web.post(f"/api{BLOCK}", json=WISH, headers={"Sec-Fetch-Site": "same-site"}),
        web.post(f"/api{BLOCK}", content='{"reason": "r", "for": "1h"}'),
        web.post(f"/api{BLOCK}", json=WISH | {"reason": "r" * 200_000}),
        web.get(f"/api{BLOCK}", params=WISH),
    ]
    assert [response.status_code for response in refused] == [403, 403, 403, 403, 415, 413, 400]
    assert not rows(shop.output, "overrides")
    assert web.post(BLOCK, data=form, headers={"Origin": web.url}).status_code == 303


def test_every_answer_has_a_strict_policy(web, locked):
    for response in (web.get("/"), web.get("/nowhere"), web.get("/api/status"), locked.get("/")):
        policy = response.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        assert response.headers["x-content-type-options"] == "nosniff"
