import json
import socket
import subprocess
import sys
import threading

import pytest

from fraud_ip.errors import FraudIpError
from fraud_ip.tables.log import lease
from fraud_ip.tables.log.commit_log import OtherWriterError
from fraud_ip.tables.log.lease import Lease, current_holder, stop_holder


@pytest.fixture(autouse=True)
def _quick_beats(monkeypatch):
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.02)


def leave_lease(disk, epoch, host, pid):
    holder = {
        "epoch": epoch,
        "command": "stream",
        "host": host,
        "pid": pid,
        "started": 0,
        "beat": 0,
    }
    disk.write(f"_writer/{epoch}.json", json.dumps({"format": 1, **holder}).encode())


def test_a_second_writer_is_turned_away_and_the_first_carries_on(disk):
    stop = threading.Event()
    with Lease(disk, "stream", stop):
        with pytest.raises(
            OtherWriterError, match=r"fraud-ip stream \(process \d+.*already running"
        ):
            Lease(disk, "scan", threading.Event()).__enter__()
        assert not stop.is_set() and current_holder(disk).command == "stream"
    with Lease(disk, "scan", stop):
        assert [entry.name for entry in disk.list("_writer") if entry.name[0] != "."] == ["1.json"]


def test_a_dead_local_holder_is_succeeded_without_waiting(disk, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 3600)
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        pass
    leave_lease(disk, 4, socket.gethostname(), ended.pid)
    with Lease(disk, "stream", threading.Event()):
        assert current_holder(disk).epoch == 5


def test_a_silent_holder_on_another_machine_is_succeeded(disk, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0.3)
    leave_lease(disk, 0, "other.example", 1)
    assert stop_holder(disk, timeout=60) is None
    stop = threading.Event()
    with Lease(disk, "stream", stop):
        assert current_holder(disk).epoch == 1
        assert not stop.wait(0.1), "the old holder's stop request reached its successor"


def test_a_holder_that_was_succeeded_stops_with_an_error(disk):
    stop = threading.Event()
    with pytest.raises(OtherWriterError, match="taken over"), Lease(disk, "stream", stop):
        leave_lease(disk, 1, "other.example", 1)
        assert stop.wait(60)


def test_stop_waits_until_the_holder_has_ended(disk):
    stop, holding = threading.Event(), threading.Event()

    def hold():
        with Lease(disk, "stream", stop):
            holding.set()
            stop.wait(60)

    threading.Thread(target=hold).start()
    holding.wait(60)
    assert stop_holder(disk, timeout=60).command == "stream"
    assert stop.is_set() and current_holder(disk).released


def test_the_cause_of_a_failure_stays_for_status(disk):
    with pytest.raises(FraudIpError), Lease(disk, "stream", threading.Event()):
        raise FraudIpError("the disk is on fire")
    assert current_holder(disk).error == "the disk is on fire"
