"""The 403 that a blocked client gets is no evidence against it or its neighbours."""

from datetime import datetime, timedelta, timezone

import pyarrow as pa
import pytest

from fraud_ip.infra.storage import LocalStorage
from fraud_ip.pipeline.detect.blocks import CHALLENGE_BYTES, Blocks
from fraud_ip.pipeline.past_blocks import PastBlocks
from fraud_ip.rules.threshold import Threshold
from fraud_ip.tables import parquet
from fraud_ip.tables.log.writer import Writer
from fraud_ip.tables.overrides import Override, with_undone_at
from tests.support.scans import line_at
from tests.support.shop import ATTACKER, LISTED, RULES, SHOPPER

CUSTOMERS = [f"198.51.100.{n}" for n in range(1, 23)]
REFUSALS = f"{RULES}  refused: {{count: 3, within: 1m, status: 403}}"


def logins(when):
    return [line_at(when, each, method="POST", path="/login", status=403) for each in CUSTOMERS]


@pytest.mark.parametrize(("seconds_later", "offenders"), [(5, 0), (-600, 22)])
def test_customers_in_a_blocked_network_do_not_guess_passwords(shop, seconds_later, offenders):
    shop.file("packs: [web]", "rules.yaml")
    shop.visit(ATTACKER)
    shop.run("block", "198.51.100.0/24", "--reason", "x", "--for", "30s")
    when = datetime.now(timezone.utc) + timedelta(seconds=seconds_later)
    assert shop.log(logins(when)).offenders == offenders
    assert len(shop.json("backtest", "--all")) == offenders


def test_the_refusals_of_an_offender_or_a_listed_client_make_no_further_offence(shop):
    shop.file(REFUSALS, "rules.yaml")
    start = datetime.now(timezone.utc) - timedelta(hours=6)
    shop.attack(when=start), shop.attack("2001:db8::1", when=start)
    for client in (ATTACKER, "2001:db8::2", LISTED):
        assert shop.visit(client, 3, start + timedelta(hours=1), status=403).offenders == 0
    assert shop.visit(SHOPPER, 3, start + timedelta(hours=1), status=403).offenders == 1
    assert shop.visit(ATTACKER, 3, start + timedelta(hours=5), status=403).offenders == 1
    assert not any(row["is_new"] for row in shop.json("backtest", "--all"))


def test_a_running_writer_learns_of_new_blocks_and_keeps_its_value_otherwise(shop):
    shop.visit(SHOPPER)
    past, rules = PastBlocks(), [Threshold("any", 1, 1)]

    def current():
        (writer := Writer(LocalStorage(shop.output), None)).recover()
        return past.current(writer, rules)

    first, now = current(), datetime.now().timestamp()
    shop.visit(SHOPPER)
    assert current() is first
    shop.attack(when=datetime.now(timezone.utc) - timedelta(minutes=1))
    assert [refused(each, ATTACKER, now) for each in (first, current())] == [False, True]
    shop.run("block", SHOPPER, "--reason", "x", "--for", "1h")
    assert refused(current(), SHOPPER, now + 9) and refused(current(), ATTACKER, now)


def refused(blocks, client, seconds, status=403, list_name=None, size=5):
    row = {"client": client, "status": status, "list_name": list_name, "batch_id": 99}
    row["bytes_sent"] = size
    row |= dict.fromkeys(("event_time", "received_at"), int(seconds * 1e6))
    return blocks.refused(pa.Table.from_pylist([row], parquet.schema("requests")))[0]


def blocks_of(*overrides, offence=None):
    """An override is (client, action, from, until, undoes), and the offence (from, until, action)."""
    rows = [Override(c, a, "why", "who", *times).row(0, 0) for c, a, *times in overrides]
    history = pa.concat_tables([parquet.schema("overrides").empty_table(), *rows])
    offences = [
        {"client": ATTACKER, "batch_id": 1, "action": action}
        | {"event_time": start * 10**6, "expires_at": end * 10**6}
        for start, end, action in filter(None, [offence])
    ]
    caught = pa.Table.from_pylist(offences, parquet.schema("offenders"))
    return Blocks(with_undone_at(history)).with_offences(caught, 0)


BLOCK, PARDON = (ATTACKER, "block", 1000, 5000), (ATTACKER, "pardon", 2000, None)


@pytest.mark.parametrize(
    ("blocks", "first", "last"),
    [
        (blocks_of(BLOCK), 910, 5090),
        (blocks_of(BLOCK, ("203.0.113.0/24", "block", 1500, 1600)), 910, 5090),
        (blocks_of(BLOCK, (ATTACKER, "undo", 3000, 5000, 1000)), 910, 3090),
        (blocks_of(BLOCK, PARDON), 910, 2090),
        (blocks_of(BLOCK, PARDON, (ATTACKER, "undo", 3000, None, 2000)), 910, 5090),
        (blocks_of(offence=(1000, 5000, None)), 1001, 5090),
        (blocks_of(PARDON, offence=(1000, 5000, "block")), 1001, 2090),
        (blocks_of(PARDON, offence=(3000, 5000, "block")), 3001, 5090),
    ],
)
def test_a_refusal_is_ours_until_servers_have_heard_of_the_blocks_end(blocks, first, last):
    answers = [refused(blocks, ATTACKER, time) for time in (first - 1, first, last, last + 1)]
    assert answers == [False, True, True, False]
    assert refused(blocks, ATTACKER, first, status=444)
    assert not refused(blocks, ATTACKER, first, status=401) and not refused(blocks, SHOPPER, first)


def test_what_blocks_nobody_explains_no_refusal():
    assert not refused(blocks_of(offence=(1000, 5000, "watch")), ATTACKER, 2000)
    assert not refused(blocks_of(), ATTACKER, 2000, list_name="demonstration")
    assert not refused(blocks_of(PARDON), ATTACKER, 3000, list_name="bad")


@pytest.mark.parametrize(
    "blocks",
    [
        blocks_of(offence=(1000, 5000, "challenge")),
        blocks_of((ATTACKER, "challenge", 1000, 5000)),
        blocks_of(("*", "challenge", 1000, 5000)),
    ],
)
def test_of_a_challenged_clients_answers_only_the_gates_page_is_ours(blocks):
    assert refused(blocks, ATTACKER, 2000, 401, size=CHALLENGE_BYTES)
    assert not refused(blocks, ATTACKER, 6000, 401, size=CHALLENGE_BYTES)
    assert not refused(blocks, ATTACKER, 2000, 401) and not refused(blocks, ATTACKER, 2000, 403)
