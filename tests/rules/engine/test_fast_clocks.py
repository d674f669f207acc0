"""A server whose clock is ahead holds no rule back, undoes no pardon and lengthens no block."""

import random

import numpy as np
import pyarrow as pa
import pytest

from fraud_ip.rules.engine.events import select_events
from fraud_ip.rules.engine.pardons import Pardons
from fraud_ip.tables.overrides import Override
from tests.rules.engine.feed import CLIENT, HOUR, OTHER, Job, Line, at, rule, seconds, table_of

BUSY = [("topic", 0)]
LOGIN = rule(count=3, status=401)
SHARE = rule(count=3, lateness=5, path="/login", share={"status": 401, "at_least": "80%"})


def sent(lead, *times, **fields):
    return [Line(time + lead, received=time, **fields) for time in times]


def traffic(time, *leads):
    return [line for lead in leads for line in sent(lead, *[time] * 9, path="/", status=200)]


def pardoned_at(time):
    given = at(time).timestamp()
    return Pardons(Override(CLIENT, "pardon", "", "", given, None).row(given, 0))


@pytest.mark.parametrize("leads", [(600,), (0, 600), (600, 0), (0, 600, 2 * HOUR)])
def test_a_share_waits_from_its_arrival_on_a_busy_topic(leads):
    job = Job(SHARE)
    assert job.feed(*sent(600, 0, 1, 2), *traffic(3, *leads), behind=BUSY) == []
    assert job.feed(*traffic(8, *leads), behind=BUSY) == [(CLIENT, 602)]


def test_a_share_waits_no_longer_if_the_senders_timestamp_is_ahead_too():
    job, now = Job(SHARE), int(at(0).timestamp()) * 10**6
    table = table_of([Line(600, offset=n) for n in range(3)])
    job.feed_events([select_events([SHARE], table, np.zeros(3, bool), {}, table, now)], BUSY)
    assert job.feed(*traffic(6, 0), behind=BUSY) == [(CLIENT, 600)]


@pytest.mark.parametrize("seed", range(8))
def test_late_records_of_a_fast_server_turn_a_share_as_a_right_ones_do(seed):
    """Each arrives up to the lateness after it was made."""
    chance, clients = random.Random(seed), [f"192.0.2.{n}" for n in range(20)]
    lines = [
        Line(600 + time, client, received=time + chance.uniform(0, 4), status=status)
        for client in clients
        for time, status in zip(
            chance.choices(range(8), k=6), chance.choices([401, 401, 200], k=6), strict=True
        )
    ]
    at_once, job = Job(SHARE).feed(*lines), Job(SHARE)
    for now in range(0, 22, 2):
        due = [line for line in lines if now - 2 < line.received <= now]
        job.feed(*due, *traffic(now, 600, 0), behind=BUSY)
    assert {row["client"] for row in job.offenders} == {client for client, _ in at_once} != set()


def test_hours_of_requests_that_arrive_together_are_not_one_window():
    assert Job(LOGIN).feed(*(Line(n * 600, received=0) for n in range(1, 20))) == []


@pytest.mark.parametrize(("lead", "expiry"), [(2 * HOUR, HOUR + 2), (-600, HOUR - 598)])
def test_a_block_runs_from_the_arrival_only_if_the_clock_is_ahead(lead, expiry):
    job = Job(LOGIN)
    assert job.feed(*sent(lead, 0, 1, 2)) == [(CLIENT, lead + 2)]
    assert seconds(job.offenders[0]["expires_at"]) == expiry


def test_a_client_offends_again_when_its_block_is_over_by_either_clock():
    for lead in (0, 2 * HOUR):
        job = Job(LOGIN)
        job.feed(*sent(2 * HOUR, 0, 1))
        assert job.feed(*sent(2 * HOUR, 2))
        assert job.feed(*sent(lead, HOUR + 100, HOUR + 101)) == []
        assert job.feed(*sent(lead, HOUR + 102)) == [(CLIENT, lead + HOUR + 102)]


def test_what_arrived_before_a_pardon_is_wiped_in_a_batch_with_later_records():
    job, pardons = Job(LOGIN), pardoned_at(10)
    lines = [*sent(2 * HOUR, 7, 8, 9), *sent(2 * HOUR, 11, 12, 13, client=OTHER)]
    assert job.feed(*lines, pardons=pardons) == [(OTHER, 2 * HOUR + 13)]
    assert job.feed(*sent(2 * HOUR, 14, 15), pardons=pardons) == []
    assert job.feed(*sent(2 * HOUR, 16), pardons=pardons) == [(CLIENT, 2 * HOUR + 16)]


@pytest.mark.parametrize(
    ("times", "last", "modified", "offends"),
    [
        pytest.param(2 * HOUR + 900, None, 900, False, id="finished before the pardon"),
        pytest.param(2 * HOUR + 900, 2 * HOUR + 1300, 1300, False, id="written to since"),
        pytest.param(600 + 900, 600 + 1700, 1700, False, id="behind its last write"),
        pytest.param(2 * HOUR + 1100, 2 * HOUR + 1300, 1300, True, id="after the pardon"),
        pytest.param(1100, 2 * HOUR + 1300, 1300, True, id="after it, by a right server"),
        pytest.param(1100, None, -(10**9), True, id="a copy dated 1992"),
        pytest.param(900, None, 10**9, False, id="a copy dated 2055"),
    ],
)
def test_a_pardon_goes_by_when_a_files_lines_were_written(times, last, modified, offends):
    lines = [Line(times, received=5 * HOUR)] * 3
    if last:
        steps = range(times, last, 200) if last - times < HOUR else ()
        lines += [Line(time, OTHER, received=5 * HOUR, status=200) for time in (*steps, last)]
    when = pa.array([int(at(modified).timestamp()) * 10**6] * len(lines))
    table = table_of(lines, modified_at=when)
    events = select_events([LOGIN], table, np.zeros(len(lines), bool), {}, table)
    assert bool(Job(LOGIN).feed_events([events], pardons=pardoned_at(1000))) == offends
