"""Short forms of scripts/chaos and scripts/soak."""

import os
import re
import subprocess
import sys

import pytest
from trials.soak import Trend

from tests.support.product import ROOT

#: Has the job's driver, and no other process, keep 3 MB more every second.
LEAK = """
import sys, threading, time

def leak(kept=[]):
    while not time.sleep(1):
        kept.append(b"x" * 3_000_000)

if sys.orig_argv[1:4] == ["-m", "fraud_ip", "stream"]:
    threading.Thread(target=leak, daemon=True).start()
"""


def script(name, *args, **env):
    command, env = [ROOT / "scripts" / name, *args], {"FRAUD_IP_PYTHON": sys.executable, **env}
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | env)


@pytest.mark.release
def test_a_short_chaos_ends_with_a_clean_audit_and_count():
    faults = ("kill its JVM", "kill its Python workers", "pause the job", "restart kafka")
    only = (f"--only={name}" for name in faults)
    done = script("chaos", "--faults=4", "--seed=60", "--server=kafka", *only)
    assert done.returncode == 0, done.stderr
    assert "audit clean" in done.stdout and "each exactly once" in done.stdout
    assert ", ".join(f"{name} x1" for name in faults) in done.stdout


@pytest.mark.release
def test_a_short_chaos_on_minio_ends_so_too():
    only = (f"--only={name}" for name in ("lose replies", "delay puts", "kill minio"))
    done = script("chaos", "--faults=6", "--seed=1", "--server=minio", *only)
    assert done.returncode == 0, done.stderr
    assert "audit clean" in done.stdout and "each exactly once" in done.stdout


@pytest.mark.release
def test_a_short_chaos_of_live_logs_ends_so_too():
    done = script("chaos", "--logs", "--faults=18", "--seed=1")
    assert done.returncode == 0, done.stderr
    assert "audit clean" in done.stdout and "each exactly once" in done.stdout
    assert "replace the broker x1" in done.stdout and "trim a log x1" in done.stdout


@pytest.mark.release
@pytest.mark.timeout(1200)
def test_a_soak_past_its_warm_up_leaks_no_memory_threads_or_files():
    """Batch time is left to the full soak, since it depends on the machine's other work."""
    done = script("soak", "--batches=250")
    measures = re.findall(r"(?m)^(.*?) +(MB|threads|open files) .* (\w+)$", done.stdout)
    assert len(measures) == 10, done.stderr
    assert [each for each in measures if each[-1] != "flat"] == [], done.stdout
    assert "each exactly once" in done.stdout, done.stderr


@pytest.mark.release
def test_a_soak_fails_if_the_job_leaks_memory(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(LEAK)
    done = script("soak", "--batches=50", PYTHONPATH=str(tmp_path), TMPDIR=str(tmp_path))
    assert done.returncode == 1 and "not flat: driver Python (MB)" in done.stderr, done


def test_a_leak_is_not_flat_but_warm_up_and_peaks_are():
    assert not Trend.of("JVM", "open files", [100 + n // 50 for n in range(1500)]).is_flat
    assert not Trend.of("JVM", "MB", [500 + n / 10 for n in range(1500)]).is_flat
    assert Trend.of("JVM", "MB", [min(n, 500) + n * (n % 7 == 0) for n in range(1500)]).is_flat
