"""Batch ranges, waits, back-off and the deadline, which need no server."""

import subprocess
import sys
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fraud_ip.errors import FraudIpError, UnavailableError
from fraud_ip.infra.jvm.kafka_source import consumer_options
from fraud_ip.jobs.backoff import Backoff
from fraud_ip.jobs.watchdog import deadline
from fraud_ip.settings import load_settings
from fraud_ip.sources.kafka.positions import next_ranges


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 2**62), st.integers(-5, 10**7))), st.integers(1, 10**7))
def test_a_batch_is_as_large_as_allowed_and_starts_where_each_partition_stands(spans, limit):
    starts = {("t", n): start for n, (start, _) in enumerate(spans)}
    ends = {("t", n): start + size for n, (start, size) in enumerate(spans)}
    ranges = next_ranges(starts, ends, limit)
    assert sum(map(len, ranges.values())) == min(limit, sum(max(size, 0) for _, size in spans))
    assert all(starts[key] == each.start < each.stop <= ends[key] for key, each in ranges.items())


@pytest.mark.parametrize(("chosen", "wait"), [({}, "5"), ({"kafka.fetch.max.wait.ms": "80"}, "80")])
def test_a_reader_hardly_waits_at_a_partitions_end_unless_told_to(chosen, wait):
    options = consumer_options(load_settings(None, chosen), "group")
    assert options["kafka.fetch.max.wait.ms"] == wait


def test_partitions_share_a_batch_by_how_far_behind_they_are():
    keys = [("t", n) for n in range(3)]
    ranges = next_ranges(dict.fromkeys(keys, 10), dict(zip(keys, (910, 110, 10), strict=True)), 100)
    assert ranges == {keys[0]: range(10, 100), keys[1]: range(10, 20)}


def test_pauses_double_to_a_limit_until_patience_is_over_and_start_afresh_after_a_success():
    pauses = []
    backoff = Backoff(50, clock=lambda: sum(pauses))
    while pause := backoff.pause():
        pauses.append(pause)
    assert pauses == [1, 2, 4, 8, 15, 15, 5]
    backoff.reset()
    assert backoff.pause() == 1


def test_work_that_ends_in_time_keeps_its_own_error_and_is_not_cancelled():
    cancelled = threading.Event()
    with pytest.raises(FraudIpError, match="own"), deadline(0.5, threading.Event(), cancelled.set):
        raise FraudIpError("its own")
    assert not cancelled.wait(0.8)


def test_late_work_is_cancelled_and_becomes_a_transient_error():
    cancelled = threading.Event()
    late = pytest.raises(UnavailableError, match=r"longer than batch\.timeout")
    with late, deadline(0.1, threading.Event(), cancelled.set):
        assert cancelled.wait(30)
        raise FraudIpError("cancelled")


def test_a_stop_does_not_wait_for_the_deadline():
    stop, cancelled = threading.Event(), threading.Event()
    with deadline(3600, stop, cancelled.set, patience=2):
        stop.set()
        assert cancelled.wait(30)


def test_work_that_cannot_be_cancelled_ends_the_process():
    program = (
        "import threading, time; from fraud_ip.jobs.watchdog import deadline\n"
        "with deadline(0.1, threading.Event(), lambda: time.sleep(600), 0.1): time.sleep(600)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 1 and "cannot be cancelled" in done.stderr
