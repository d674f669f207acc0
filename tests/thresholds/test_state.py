from pathlib import Path

import pytest

from fraud_ip.errors import FraudIpError
from fraud_ip.thresholds import WindowState, advance
from fraud_ip.thresholds.threshold import Threshold
from tests.thresholds.feed import CLIENT, OTHER, Job, Line, events_of


@pytest.fixture
def state():
    rules = [Threshold("größe", 2, 60, paths=("/login",)), Threshold("idle", 2, 60, status=(500,))]
    lines = [Line(0), Line(1), Line(2, "host.example"), Line(None, source="untimed")]
    return advance(WindowState(), rules, events_of(rules, lines), ())[0]


def test_state_reads_back_equal(state):
    assert len(state) == 2
    assert WindowState.from_bytes(state.to_bytes()) == state
    assert WindowState.from_bytes(WindowState().to_bytes()) == WindowState()


def test_format_1_opens_whole_and_is_written_as_format_2():
    """The file has two requests of CLIENT and an offence of OTHER, as release 0.1.0 stored them."""
    data = Path(__file__).with_name("windows_format_1.bin").read_bytes()
    job = Job(Threshold("login", 3, 60, status=(401,)))
    job.state = WindowState.from_bytes(data)
    assert (data[4], len(job.state), list(job.state.clocks.partitions)) == (1, 3, [("topic", 0)])
    assert WindowState.from_bytes(job.state.to_bytes()) == job.state
    other_numbers = [Threshold("login", 1, 1, status=(401,))]
    events = events_of(other_numbers, [Line(2, source="file")])
    job.state, _ = advance(job.state, other_numbers, events, (), is_scan=True)
    assert job.feed(Line(3), *[Line(3, OTHER)] * 3) == [(CLIENT, 3)]
    assert job.state.to_bytes()[4] == 2


def test_a_newer_format_is_refused(state):
    data = state.to_bytes()
    with pytest.raises(FraudIpError, match=r"format version 3.*Upgrade"):
        WindowState.from_bytes(data[:4] + b"\x03" + data[5:])


def test_any_cut_or_changed_byte_is_refused(state):
    data = state.to_bytes()
    for n in range(len(data)):
        for damaged in (data[:n], data[:n] + bytes([data[n] ^ 1]) + data[n + 1 :]):
            with pytest.raises(FraudIpError, match="thresholds' state"):
                WindowState.from_bytes(damaged)
