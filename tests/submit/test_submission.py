"""Ending a client-mode job, with a stand-in for `spark-submit`."""

import os
import signal
import sys
from types import SimpleNamespace

from fraud_ip.submit.bundle import DRIVER
from fraud_ip.submit.submission import Submission
from tests.support.product import wait_until

SPARK_SUBMIT = f"""
import os, subprocess, sys
if not (zombie := os.fork()):
    os._exit(0)
os.waitid(os.P_PID, zombie, os.WEXITED | os.WNOWAIT)
sys.exit(subprocess.call([sys.executable, "-c", sys.argv[1], {DRIVER!r}]))
"""
CLEAN_END = """
import signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
open("ready", "w").close()
time.sleep(60)
"""


def test_a_signal_reaches_the_driver_alone_though_spark_has_left_a_zombie(tmp_path, monkeypatch):
    line = [sys.executable, "-c", SPARK_SUBMIT, CLEAN_END]
    submission = Submission(line, SimpleNamespace(scratch=tmp_path), os.environ, None)
    wait_until((tmp_path / "ready").exists)

    def signal_at_once(number, handler):
        if number == signal.SIGTERM:
            handler(number, None)

    with monkeypatch.context() as patch:
        patch.setattr(signal, "signal", signal_at_once)
        assert submission.wait_for_client() == 0
