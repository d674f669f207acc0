"""Short forms of scripts/chaos and scripts/soak."""

import os
import re
import subprocess
import sys

import pytest
from trials.soak import Trend

from tests.support.product import ROOT


def script(name, *args):
    command, env = (
        [ROOT / "scripts" / name, *args],
        os.environ | {"FRAUD_IP_PYTHON": sys.executable},
    )
    return subprocess.run(command, capture_output=True, text=True, env=env, timeout=580)


@pytest.mark.release
def test_a_short_chaos_ends_with_a_clean_audit_and_count():
    faults = ("kill its JVM", "kill its Python workers", "pause the job", "restart kafka")
    only = (f"--only={name}" for name in faults)
    done = script("chaos", "--faults=4", "--seed=60", "--server=kafka", *only)
    assert done.returncode == 0, done.stderr
    assert "audit clean" in done.stdout and "each exactly once" in done.stdout
    assert ", ".join(f"{name} x1" for name in faults) in done.stdout


@pytest.mark.release
def test_a_short_soak_leaks_no_threads_or_files():
    """So short a run is all warm-up for memory, batch time and the JVM's thread pools."""
    done = script("soak", "--batches=50")
    counted = re.findall(r"(?m)^(?:.* open files|(?!JVM).* threads) .*", done.stdout)
    assert len(counted) == 5 and all(line.endswith("flat") for line in counted), done
    assert "each exactly once" in done.stdout, done.stderr
    assert done.returncode == ("GROWING" in done.stdout)


def test_a_leak_is_not_flat_but_warm_up_and_peaks_are():
    assert not Trend.of("JVM", "open files", [100 + n // 50 for n in range(1500)]).is_flat
    assert not Trend.of("JVM", "MB", [500 + n / 10 for n in range(1500)]).is_flat
    assert Trend.of("JVM", "MB", [min(n, 500) + n * (n % 7 == 0) for n in range(1500)]).is_flat
