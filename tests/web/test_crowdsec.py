"""CrowdSec's bouncer protocol: its answers, and that every bouncer converges."""

import json
import random
import re
import threading
from datetime import datetime, timezone

import pyarrow as pa
import pytest

from fraud_ip.enforce.bouncers.stream import CYCLE, OVERLAP, DecisionStream
from fraud_ip.enforce.decisions.decider import Decider
from fraud_ip.enforce.export.blocked import Blocked
from fraud_ip.enforce.export.formats import BlockList
from fraud_ip.errors import UnavailableError
from tests.support.product import wait_until
from tests.support.shop import ATTACKER, LISTED, SHOPPER

SIX = "2001:db8::/64"


def values(decisions):
    return sorted(each["value"] for each in decisions or ())


@pytest.fixture
def attacked(shop, web):
    shop.attack(), shop.attack("2001:db8::1")
    web.wait_for_blocked(ATTACKER, SIX)
    return web


def test_a_decision_has_the_fields_of_the_specification(attacked):
    (found,) = attacked.json("/v1/decisions", ip=ATTACKER)
    assert re.fullmatch(r"3h59m\d+s|4h0m0s", found.pop("duration")) and found.pop("id") > 0
    assert found == {
        "origin": "fraud-ip",
        "type": "ban",
        "scope": "Ip",
        "value": ATTACKER,
        "scenario": "fraud-ip/login",
    }
    assert attacked.text("/v1/decisions", ip=SHOPPER) == "null"
    assert attacked.get("/v1/decisions?ip=host.example").status_code == 400
    assert attacked.get("/v1/decisions?ip=").status_code == 400  # and not everybody's bans


def test_the_questions_that_bouncers_ask(attacked):
    for params, expected in [
        ({}, [SIX, ATTACKER]),
        ({"ip": "2001:db8::99"}, [SIX]),
        ({"ip": f"::ffff:{ATTACKER}"}, [ATTACKER]),
        ({"ip": LISTED}, [LISTED]),  # before its first visit
        ({"range": "203.0.113.0/24"}, []),
        ({"range": "203.0.113.0/24", "contains": "false"}, [ATTACKER]),
        ({"scope": "range"}, [SIX]),
        ({"scope": "ip,range"}, [SIX, ATTACKER]),
        ({"ip": "2001:db8::/96"}, [SIX]),
        ({"ip": "fe80::1%eth0"}, []),
        ({"type": "captcha"}, []),
    ]:
        assert values(attacked.json("/v1/decisions", **params)) == expected, params
    for params, expected in [
        ({"scopes": "ip,range"}, [SIX, ATTACKER]),
        ({"scopes": "Ip"}, [ATTACKER]),
        ({"origins": "cscli"}, []),
        ({"scenarios_not_containing": "LOGIN"}, []),
    ]:
        found = attacked.json("/v1/decisions/stream", startup="true", **params)
        assert (values(found["new"]), found["deleted"]) == (expected, []), params


def test_a_pardon_is_a_deletion_with_the_same_id(attacked):
    new = attacked.json("/v1/decisions/stream", startup="true")["new"]
    attacked.post(f"/api/clients/{ATTACKER}/pardon", json={"reason": "r"})
    changes = attacked.json("/v1/decisions/stream")
    assert [each["id"] for each in changes["deleted"]] == [
        e["id"] for e in new if e["value"] == ATTACKER
    ]
    assert ATTACKER not in values(changes["new"])


def test_paging_a_doubled_slash_and_usage_metrics(attacked):
    first, second = attacked.json(f"{attacked.url}//v1/decisions")
    for params, expected in [
        ({"limit": 1}, [first]),
        ({"limit": 1, "offset": 1}, [second]),
        ({"id_gt": first["id"]}, [second]),
        ({"limit": 0}, [first, second]),
    ]:
        assert values(attacked.json("/v1/decisions", **params)) == values(expected), params
    assert attacked.post("/v1/usage-metrics", json={"x": "y" * 200_000}).status_code == 201


def test_a_new_connection_is_no_new_bouncer(attacked, monkeypatch):
    monkeypatch.setattr("fraud_ip.enforce.bouncers.stream._Told.has_its_turn", lambda *_: False)
    attacked.headers["Connection"] = "close"
    assert len(attacked.json("/v1/decisions/stream", startup="true")["new"]) == 2
    assert attacked.json("/v1/decisions/stream", startup="false")["new"] == []


@pytest.mark.parametrize("error", [UnavailableError("away"), KeyError("buggy"), None])
def test_a_lookup_that_fails_or_hangs_bans_nobody(attacked, monkeypatch, error):
    decide, over = Decider.decide, threading.Event()

    def faulty(self, clients, **options):
        if clients.to_pylist() in ([SHOPPER], [ATTACKER]) and not options:
            raise error or ValueError(over.wait())
        return decide(self, clients, **options)

    monkeypatch.setattr(Decider, "decide", faulty)
    monkeypatch.setattr("fraud_ip.web.edge.crowdsec._LOOKUP_SECONDS", 0.1)
    try:
        assert attacked.text("/v1/decisions", ip=SHOPPER) == "null"
        assert values(attacked.json("/v1/decisions", ip=ATTACKER)) == [ATTACKER]
    finally:
        over.set()


def test_traefiks_plug_in_holds_the_addresses_of_a_range(shop, attacked):
    held, startup = set(), iter(["true"])

    def holds(present, absent=()):
        """It keeps each value as text, and looks up a visitor's address."""
        changes = attacked.get(
            f"/v1/decisions/stream?startup={next(startup, 'false')}",
            headers={"User-Agent": "Crowdsec-Bouncer-Traefik-Plugin/1.X.X", "Host": "fraud-ip:80"},
        ).json()
        held.update(values(changes["new"])), held.difference_update(values(changes["deleted"]))
        return held >= {*present} and held.isdisjoint(absent)

    wait_until(lambda: holds([ATTACKER, "2001:db8::1"]), 60)
    shop.visit("2001:db8::2"), shop.visit("2001:db8:0:1::2")
    attacked.post("/api/clients/198.51.100.0/24/block", json={"reason": "r", "for": "1h"})
    wait_until(lambda: holds(["2001:db8::2", SHOPPER, "198.51.100.255"], ["2001:db8:0:1::2"]), 60)
    for client in (SIX, SHOPPER):
        attacked.post(f"/api/clients/{client}/pardon", json={"reason": "r"})
    wait_until(lambda: holds(["198.51.100.2"], ["2001:db8::1", "2001:db8::2", SHOPPER]), 60)
    assert len(attacked.json("/v1/decisions/stream", startup="true")["new"]) < 20  # for others


def blocked(ends):
    times = [end and datetime.fromtimestamp(end, timezone.utc) for end in ends.values()]
    texts = pa.array(["offence"] * len(ends), pa.string())
    entries = {"client": pa.array(ends.keys(), pa.string()), "basis": texts, "name": texts}
    actions = pa.array(["block"] * len(ends), pa.string())
    more = {"until": pa.array(times, pa.timestamp("us", "UTC")), "action": actions}
    return Blocked(BlockList(list(ends), [], []), pa.table(entries | more))


class Bouncer:
    """Like a firewall, it keeps the end that it first heard."""

    def __init__(self, caller):
        self.caller, self.held, self.is_new = caller, {}, True

    def pull(self, stream, current, now, port=0):
        new, deleted = stream.pull(lambda: current, self.caller, self.is_new, now, port)
        self.heard = len(new) + len(deleted)
        gone, self.is_new = {ban.value for ban in deleted}, False
        kept = {v: end for v, end in self.held.items() if v not in gone and (end or now + 1) > now}
        self.held = {ban.value: ban.until for ban in new} | kept


@pytest.mark.parametrize("seed", range(10))
def test_bouncers_that_look_alike_converge_through_restarts_of_either_side(tmp_path, seed):
    chance, ends, file = random.Random(seed), {}, tmp_path / "told.json"
    stream, bouncers = DecisionStream(file), [Bouncer(caller) for caller in "aaab"]
    for now in range(10**9, 10**9 + 9000, 30):
        ends = {value: end for value, end in ends.items() if end is None or end > now}
        value, event = f"192.0.2.{chance.randrange(8)}", chance.random()
        if event < 0.25:
            ends[value] = chance.choice([None, now + 45, now + 700])
        elif event < 0.35:
            ends.pop(value, None)
        if chance.random() < 0.03:
            stream = DecisionStream(file)
        if chance.random() < 0.05:
            bouncers[chance.randrange(3)] = Bouncer("a")
        current = blocked(ends)
        for bouncer in bouncers:
            if chance.random() < 0.8 or now % 60 < 30:
                bouncer.pull(stream, current, now)
                assert bouncer.held.keys() == ends.keys()


@pytest.mark.parametrize("seed", range(6))
def test_twins_hear_every_change_whatever_their_pace_and_connections(tmp_path, seed):
    chance, ends, file = random.Random(seed), {"192.0.2.0": None}, tmp_path / "told.json"
    stream, twins = DecisionStream(file), {pause: Bouncer("a") for pause in (30, 300, 900)}
    for now in range(0, 12_000, 30):
        ends = {value: end for value, end in ends.items() if end is None or end > now}
        value, event = f"192.0.2.{chance.randrange(8)}", chance.random()
        if event < 0.04:
            ends[value] = chance.choice([None, now + 45, now + 2000])
        elif event < 0.06:
            ends.pop(value, None)
        if chance.random() < 0.02:
            stream = DecisionStream(file)
        current = blocked(ends)
        for pause, twin in twins.items():
            if now % pause == 0:
                is_kept_open = pause == 30 and seed % 2
                twin.pull(stream, current, now, 1 if is_kept_open else now + pause)
                assert twin.held.keys() == ends.keys()


def test_one_that_always_reconnects_gets_little_also_after_a_restart(tmp_path):
    before = blocked({f"192.0.2.{n}": None for n in range(100)})
    after, file = blocked({f"192.0.2.{n}": None for n in range(200)}), tmp_path / "told.json"
    stream, bouncer = DecisionStream(file), Bouncer("a")
    for now in range(0, 6000, 60):
        if now == 3000:
            stream = DecisionStream(file)
        bouncer.pull(stream, before if now < 600 else after, now, port=now + 1)
        is_much = now in (0, 3000) or 600 <= now <= 660 + OVERLAP
        assert (bouncer.heard >= 100) if is_much else (bouncer.heard < 25), now
    assert file.stat().st_mode & 0o777 == 0o600


def test_what_the_first_format_told_is_lifted_for_every_kind_of_bouncer(tmp_path):
    told = [[ATTACKER, "fraud-ip/offence", None, [5000]], [SHOPPER, "fraud-ip/manual", 5, []]]
    (file := tmp_path / "told.json").write_text(json.dumps({"format": 1, "told": told}))
    for stream in (DecisionStream(tmp_path / "own.json", file), DecisionStream(file)):
        for _twin in range(2):
            new, deleted = stream.pull(lambda: blocked({LISTED: None}), "a", False, 4000)
            assert [ban.value for ban in (*new, *deleted)] == [LISTED, ATTACKER, SHOPPER]
    assert json.loads(file.read_text())["format"] == 3


def test_one_that_was_away_behind_a_twin_converges_within_a_cycle(tmp_path):
    stream, steady, away = DecisionStream(tmp_path / "told.json"), Bouncer("a"), Bouncer("a")
    before, after, sizes = blocked({ATTACKER: None}), blocked({LISTED: None}), []
    away.pull(stream, before, 0)
    for now in range(10, 2000 + CYCLE, 10):
        sizes.append(len(stream.pull(lambda: after, "c", False, now, port=1)[0]))
        for bouncer in (steady, away) if now >= 2000 else (steady,):
            bouncer.pull(stream, after, now)
    assert list(away.held) == [LISTED]
    assert sum(sizes) < len(sizes) / 5  # most answers are empty


@pytest.mark.parametrize("text", ["{", json.dumps({"format": 4, "told": []})])
def test_a_memory_that_cannot_be_read_is_reported(tmp_path, caplog, text):
    (file := tmp_path / "told.json").write_text(text)
    new, _ = DecisionStream(file).pull(lambda: blocked({ATTACKER: None}), "a", False, 0)
    assert [ban.value for ban in new] == [ATTACKER] and "restart the bouncers" in caplog.text
