"""Large states: what is found in them, what is held, and what is written."""

import numpy as np
import pyarrow as pa
import pytest

from fraud_ip.addresses import format_ipv4
from fraud_ip.rules.engine import steps
from fraud_ip.rules.engine.events import select_events
from tests.rules.engine.feed import CLIENT, DAY, Job, Line, at, rule


def flood(rules, clients, time):
    def each(value, kind=None):
        return pa.repeat(pa.scalar(value, kind), len(clients))

    moment = each(at(time), pa.timestamp("us", "UTC"))
    origin = {"source_id": each("topic"), "source_partition": each(0, pa.int32())}
    table = pa.table(
        {"client": clients, "event_time": moment, "received_at": moment, "path": each("/")}
        | {"user_agent": each("curl"), "has_user_agent": each(True)}
        | {"source_offset": np.arange(len(clients)), **origin}
    )
    return select_events(rules, table, np.zeros(len(clients), bool), {}, table)


def addresses(first, count):
    return format_ipv4(np.arange(first, first + count, dtype=np.uint32) + np.uint32(2**24))


@pytest.mark.release
def test_an_offender_is_found_among_ten_million_one_off_clients():
    job, found = Job(rule(count=20, within="5m")), []
    for batch in range(32):
        clients = pa.concat_arrays([addresses(batch * 312_500, 312_500), pa.array([CLIENT])])
        found += job.feed_events([flood(job.rules, clients, batch * 9)])
    assert found == [(CLIENT, 19 * 9)]
    assert len(job.state) > 10_000_000 and len(job.state.runs) < 12
    assert max(file.size for file in job.state.files) < 25 * steps.ROWS_A_SHARD

    job.feed(*[Line(290, "192.0.2.1")] * 10)
    assert job.written < sum(file.size for file in job.state.files) / 1000
    assert job.feed(*[Line(291, "192.0.2.1")] * 10) == [("192.0.2.1", 291)]

    job.feed(Line(DAY, status=200))
    assert len(job.state) == len(job.state.files) == 1


def test_many_small_batches_leave_few_runs_and_write_each_row_a_few_times():
    job, written = Job(rule(count=20, within="1h")), 0
    for batch in range(80):
        job.feed_events([flood(job.rules, addresses(batch * 2500, 2500), batch)])
        written += job.written
    assert len(job.state) == 200_000 and len(job.state.runs) < 12
    assert written < 6 * sum(file.size for file in job.state.files)


def test_a_flood_that_repeats_one_value_is_held_as_few_rows():
    job = Job(rule(count=5, distinct="path"))
    assert job.feed_events([flood(job.rules, pa.repeat(CLIENT, 50_000), 0)]) == []
    assert len(job.state) == 2
    assert job.feed(*(Line(1, path=f"/{n}") for n in range(4))) == [(CLIENT, 1)]


def test_a_group_that_is_far_over_is_held_as_few_rows():
    job = Job(rule(count=5, per="user_agent"))
    clients = pa.concat_arrays([addresses(0, 10)] * 5000)
    assert len(job.feed_events([flood(job.rules, clients, 0)])) == 10
    assert len(job.state) == 2010
    assert job.feed(Line(1)) == [(CLIENT, 1)]
