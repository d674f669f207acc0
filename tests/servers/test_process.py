import json
import subprocess
import sys
import time

import psutil
import pytest
from servers.process import Process

PARENT = """
import sys, time
from pathlib import Path
from servers.process import Process
process = Process("child", Path(sys.argv[1]))
process.start(["sleep", "60"], {})
if sys.argv[2] == "detach":
    process.detach()
print(flush=True)
time.sleep(60)
"""


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def child(tmp_path):
    process = Process("child", tmp_path)
    yield process
    process.kill()


def orphan(child, how):
    command = [sys.executable, "-c", PARENT, str(child.log.parent), how]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        pid = child.pid
        parent.kill()
    assert pid
    return pid


def test_a_child_ends_when_its_parent_is_killed(child):
    pid = orphan(child, "keep")
    assert eventually(lambda: ended(pid))


def test_a_detached_child_lives_on_until_another_process_stops_it(child):
    pid = orphan(child, "detach")
    time.sleep(0.3)
    assert child.pid == pid
    child.stop(grace=5)
    assert ended(pid)


def test_stop_ends_a_deaf_child_and_what_it_started_in_another_session(child):
    script = (
        "import signal, subprocess, time; signal.signal(signal.SIGTERM, signal.SIG_IGN);"
        "print(subprocess.Popen(['sleep', '60'], start_new_session=True).pid, flush=True);"
        "time.sleep(60)"
    )
    child.start([sys.executable, "-c", script], {})
    pids = (child.pid, int(eventually(child.output)))
    child.stop(grace=0.1)
    assert all(map(ended, pids))


def test_a_stranger_that_got_the_same_pid_is_left_alone(tmp_path, child):
    child.start(["sleep", "60"], {})
    record = json.loads((tmp_path / "child.pid").read_text())
    (tmp_path / "old.pid").write_text(json.dumps({**record, "started": record["started"] - 0.01}))
    Process("old", tmp_path).kill()
    assert not ended(record["pid"])
