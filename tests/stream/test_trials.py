"""Short forms of scripts/chaos and scripts/soak, and proof that their verdicts can fail."""

import os
import re
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest
from trials.count import compare
from trials.soak import Trend

from fraud_ip.errors import FraudIpError
from fraud_ip.scan.scanner import scan
from fraud_ip.settings import load_settings
from tests.support.product import ROOT, log_line


def script(name, *args):
    command, env = (
        [ROOT / "scripts" / name, *args],
        os.environ | {"FRAUD_IP_PYTHON": sys.executable},
    )
    return subprocess.run(command, capture_output=True, text=True, env=env, timeout=580)


@pytest.mark.cluster
def test_a_short_chaos_ends_with_a_clean_audit_and_count():
    done = script("chaos", "--faults=3", "--seed=60", "--server=kafka")
    assert done.returncode == 0, done.stderr
    assert "audit clean" in done.stdout and "each exactly once" in done.stdout
    assert "kill its JVM x1, kill its Python workers x1, restart kafka x1" in done.stdout


@pytest.mark.cluster
def test_a_short_soak_leaks_no_threads_or_files():
    """So short a run is all warm-up for memory, batch time and the JVM's thread pools."""
    done = script("soak", "--batches=50")
    counted = re.findall(r"(?m)^(?:.* open files|(?!JVM).* threads) .*", done.stdout)
    assert len(counted) == 5 and all(line.endswith("flat") for line in counted), done
    assert done.returncode == ("GROWING" in done.stdout)


def test_a_leak_is_not_flat_but_warm_up_and_peaks_are():
    assert not Trend.of("JVM", "open files", [100 + n // 50 for n in range(1500)]).is_flat
    assert not Trend.of("JVM", "MB", [500 + n / 10 for n in range(1500)]).is_flat
    assert Trend.of("JVM", "MB", [min(n, 500) + n * (n % 7 == 0) for n in range(1500)]).is_flat


def test_the_count_names_what_is_missing_or_too_many(tmp_path):
    lines = [log_line("203.0.113.1"), log_line("198.51.100.1")]
    (tmp_path / "log").write_text("\n".join(lines))
    (tmp_path / "list").write_text("203.0.113.0/24\n")
    settings = load_settings(None, {"output.path": str(tmp_path / "out")}, [str(tmp_path / "list")])
    scan(settings, [tmp_path / "log"], threading.Event())
    sent = [SimpleNamespace(partition=0, offset=n, value=lines[0].encode()) for n in (1, 2)]
    wrong = "iprecords: 1 missing and 1 too many; fraudips: 1 missing.*fraud alerts: 2 missing"
    with pytest.raises(FraudIpError, match=wrong):
        compare(sent, [], tmp_path / "out")
