import json

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fraud_ip.base.arrays import constant
from fraud_ip.errors import UsageError
from fraud_ip.parsing.events import EVENTS
from fraud_ip.parsing.events.cards import masked
from fraud_ip.parsing.parser import NO_EVENT, STRAY_EVENT, LogParser
from tests.support.product import log_line

EVENT = {
    "time": "2026-03-10T14:02:11Z",
    "client": "203.0.113.7",
    "event": "login",
    "outcome": "failure",
    "account": "a@example.com",
    "user_agent": "ua",
}
LINE = json.dumps(EVENT)
NESTED = {
    "@timestamp": EVENT["time"],
    "event": {"action": "login", "outcome": "failure", "category": ["authentication"]},
    "source": {"ip": EVENT["client"]},
    "user": {"name": EVENT["account"], "password": "hunter2"},
    "user_agent": {"original": "ua"},
    "host": {"name": "web-1"},
}
DOTTED = {"@timestamp": EVENT["time"], "client.ip": EVENT["client"], "event.action": "login"}
DOTTED |= {"event.outcome": "Failed", "user.email": " a@example.com", "user_agent.original": "ua"}


def read(lines, context=EVENTS, **options):
    messages = pa.array([each.encode() if isinstance(each, str) else each for each in lines])
    return LogParser(**options).read(messages, constant(context, len(lines))).to_pylist()


@pytest.mark.parametrize(
    "line",
    [
        LINE,
        json.dumps(NESTED),
        json.dumps(DOTTED, separators=(",", ":")),
        json.dumps({"password": "hunter2", **EVENT, "form": {"card": "hunter2"}, "card": None}),
        json.dumps(EVENT | {"message": json.dumps(EVENT | {"account": "hunter2"})}),
        json.dumps(EVENT | {"card": [{"number": "hunter2"}], "outcome": False}),
        json.dumps({"@timestamp": "2020-01-01T00:00:00Z", "message": LINE, "host": "web-1"}),
        f"<14>Mar 10 14:02:11 web-1 shop[7]: {LINE}",
        LINE.encode()[:-1] + b', "password": "hunter2\xff"}',
        LINE[:-1] + ', "card": "4242 4242 4242 424',
    ],
)
def test_any_spelling_is_stored_as_its_known_keys(line):
    (row,) = read([line], log_format="haproxy")
    assert (row["record"], row["record_bytes"], row["is_event"]) == (LINE, None, True)
    assert [row[name] for name in list(EVENT)[1:]] == list(EVENT.values())[1:]
    assert row["event_time"].isoformat() == "2026-03-10T14:02:11+00:00"


def test_a_key_map_replaces_a_fields_keys():
    own = {"at": EVENT["time"], "who": {"ip": "203.0.113.7"}, "event": "pay", "card": "secret"}
    keys = "{time: at, client: who.ip, card: fingerprint}"
    (row,) = read([json.dumps(own)], event_keys=keys)
    assert json.loads(row["record"]) == {"time": own["at"], "client": "203.0.113.7", "event": "pay"}
    with pytest.raises(UsageError, match=r"events\.keys: .* 'acount'; try account"):
        LogParser(event_keys="acount: user")


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        ("ValueError: bad password hunter2", {}),
        ('{"client": "203.0.113.7", "password": "hunter2"}', {"client": "203.0.113.7"}),
        ('{"event": "login", "password": "hunter2"}', {"event": "login"}),
    ],
)
def test_what_is_no_event_is_rejected_without_its_text(line, kept):
    (row,) = read([line])
    assert (json.loads(row["record"]), row["client"], row["error"]) == (kept, None, NO_EVENT)


def test_in_a_log_an_event_blocks_nobody_and_still_loses_its_password():
    request = json.dumps(EVENT | {"path": "/", "status": 200})
    before, stray, after = read([log_line("192.0.2.1"), json.dumps(NESTED), request], "")
    assert (stray["record"], stray["client"], stray["error"]) == (LINE, None, STRAY_EVENT)
    assert [(row["status"], row["event"]) for row in (before, after)] == [(200, None)] * 2


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.text(), min_size=1, max_size=8))
def test_a_stored_line_is_json_and_reads_as_itself(accounts):
    rows = read([json.dumps(EVENT | {"account": each}) for each in accounts])
    assert [json.loads(r["record"]).get("account") for r in rows] == [r["account"] for r in rows]
    assert read([row["record"] for row in rows]) == rows


def test_only_real_card_numbers_are_masked():
    visa = "424242******4242"
    cards = {
        "4242424242424242": visa,
        "4242 4242 4242 4242": visa,
        "4242-4242-4242-4242 12/27 123": visa,
        "visa 4242424242424242, cvc 123": visa,
        "3782 822463 10005": "378282******0005",
        "6205 5000 0000 0000 004": "620550******0004",
    }
    kept = ("4242424242424241", "Xt5EWLLDS7FJjR1c", "ab4242424242424242cd", "card-18", visa, None)
    assert masked(pa.array([*cards, *kept])).to_pylist() == [*cards.values(), *kept]


@pytest.mark.parametrize(
    ("head", "is_of_events"),
    [
        (LINE, True),
        (f"\ufeff\r\nLogins of the shop\r\n{LINE}\r\n{LINE[:50]}", True),
        (f'{{"event": "started"}}\n{LINE}\nTraceback, at 12:00:00\n', True),
        (f'192.0.2.1 - - [05/Mar/2024:10:00:00 +0000] "GET /\n{LINE}\n{LINE}\n', False),
        (f'2024/03/05 10:00:00 [error] 7#7: *1 open() "/var/www/\n{LINE}\n', False),
        (f"{LINE}\n{log_line('192.0.2.1')}\n", False),
        (json.dumps(EVENT | {"request": "GET / HTTP/1.1", "status": 200}), False),
        (f'{LINE}", "request": "GET / HTTP/1.1", "status": 200}}\n', False),
    ],
)
def test_a_file_is_one_of_events_only_if_no_server_wrote_it(head, is_of_events):
    assert LogParser().context_of(head.encode()) == EVENTS * is_of_events
