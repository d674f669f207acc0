"""Runs the product as a user would, and reads its tables without Spark."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pyarrow.parquet as pq

from fraud_ip.demo.broker import LIGHT_JVM

ROOT = Path(__file__).resolve().parents[2]
FRAUD_IP = (sys.executable, "-m", "fraud_ip")
PRODUCER = (sys.executable, ROOT / "producer" / "ip_log_producer.py")
#: More than the machine has, as on a cluster. A failed task is tried three times.
MANY_CORES = {"spark.master": f"local[{os.cpu_count() + 2},3]"}
#: Short runs spend most of their time starting the JVM, which these options halve.
JAVA_OPTIONS = " ".join(LIGHT_JVM)
QUICK_JVM = {"spark.driver.extraJavaOptions": JAVA_OPTIONS, "spark.ui.enabled": "false"}


def flags(settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


def run(*args, settings=None, expect=0, env=None, timeout=300):
    """Run `fraud-ip`, and check its exit code and that it showed no stack trace."""
    done = subprocess.run(
        [*FRAUD_IP, *map(str, args), *flags(QUICK_JVM | MANY_CORES | (settings or {}))],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        timeout=timeout,
    )
    assert done.returncode == expect, done.stdout + done.stderr
    assert "Traceback" not in done.stderr and "\tat " not in done.stderr, done.stderr
    return done


def json_lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def rows(output, table):
    """A table's rows as any Parquet reader sees its directory, with `dt` and `hr`."""
    found = []
    for file in sorted(Path(output, table).glob("dt=*/hr=*/[!._]*")):
        partition = {"dt": file.parent.parent.name[3:], "hr": file.parent.name[3:]}
        data = pq.ParquetFile(file, coerce_int96_timestamp_unit="us").read()
        found += [row | partition for row in data.to_pylist()]
    return found


def log_line(client, when="05/Mar/2024:10:00:00 +0000", path="/", status=200, method="GET"):
    return f'{client} - - [{when}] "{method} {path} HTTP/1.1" {status} 5 "-" "agent"'


def wait_until(condition, timeout=120, describe=lambda: ""):
    """The condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out\n{describe()}"
        time.sleep(0.1)
    return value
