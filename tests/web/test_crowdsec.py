"""CrowdSec's bouncer protocol: its answers, and that every bouncer converges."""

import json
import random
import re
from datetime import datetime, timezone

import pyarrow as pa
import pytest

from fraud_ip.analysis.export.formats import BlockList
from fraud_ip.web.edge.stream import CYCLE, DecisionStream
from fraud_ip.web.live import Blocked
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


def test_the_questions_that_bouncers_ask(attacked):
    for params, expected in [
        ({}, [SIX, ATTACKER]),
        ({"ip": "2001:db8::99"}, [SIX]),
        ({"ip": f"::ffff:{ATTACKER}"}, [ATTACKER]),
        ({"ip": LISTED}, [LISTED]),  # before its first visit
        ({"range": "203.0.113.0/24"}, []),
        ({"range": "203.0.113.0/24", "contains": "false"}, [ATTACKER]),
        ({"scope": "range"}, [SIX]),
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


def blocked(ends):
    times = [end and datetime.fromtimestamp(end, timezone.utc) for end in ends.values()]
    texts = pa.array(["offence"] * len(ends), pa.string())
    entries = {"client": pa.array(ends.keys(), pa.string()), "basis": texts, "name": texts}
    until = pa.array(times, pa.timestamp("us", "UTC"))
    return Blocked(BlockList(list(ends), [], []), pa.table(entries | {"until": until}))


class Bouncer:
    """Like a firewall, it keeps the end that it first heard."""

    def __init__(self, caller):
        self.caller, self.held, self.is_new = caller, {}, True

    def pull(self, stream, current, now):
        new, deleted = stream.pull(lambda: current, self.caller, self.is_new, now)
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


def test_one_that_was_away_behind_a_twin_converges_within_a_cycle(tmp_path):
    stream, steady, away = DecisionStream(tmp_path / "told.json"), Bouncer("a"), Bouncer("a")
    before, after, sizes = blocked({ATTACKER: None}), blocked({LISTED: None}), []
    away.pull(stream, before, 0)
    for now in range(10, 1000 + CYCLE, 10):
        sizes.append(len(stream.pull(lambda: after, "c", False, now)[0]))
        for bouncer in (steady, away) if now >= 1000 else (steady,):
            bouncer.pull(stream, after, now)
    assert list(away.held) == [LISTED]
    assert sum(sizes) < len(sizes) / 5  # most answers are empty


@pytest.mark.parametrize("text", ["{", json.dumps({"format": 2, "told": []})])
def test_a_memory_that_cannot_be_read_is_reported(tmp_path, caplog, text):
    (file := tmp_path / "told.json").write_text(text)
    new, _ = DecisionStream(file).pull(lambda: blocked({ATTACKER: None}), "a", False, 0)
    assert [ban.value for ban in new] == [ATTACKER] and "restart the bouncers" in caplog.text
