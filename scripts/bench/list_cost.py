"""What a list costs: to load, to hold in a worker, and to check for changes before each batch."""

import multiprocessing
import pickle
import time
from pathlib import Path

import psutil
import pyarrow as pa

from fraud_ip.rules.in_force import open_lookup
from fraud_ip.settings import load_settings


def list_cost(path: Path) -> dict[str, float]:
    began = time.monotonic()
    lookup = open_lookup(load_settings(block_files=[str(path)]))
    loaded = time.monotonic()
    if any(lookup.refresh() is not lookup for _ in range(1000)):
        raise AssertionError("an unchanged list would be sent to the workers again")
    refresh = (time.monotonic() - loaded) / 1000
    shipped = path.with_suffix(".pickle")
    shipped.write_bytes(pickle.dumps(lookup))
    with multiprocessing.get_context("spawn").Pool(1) as worker:
        held = worker.apply(_growth_on_loading, (shipped,))
    return {
        "load_seconds": round(loaded - began, 2),
        "worker_megabytes": round(held / 2**20, 1),
        "unchanged_milliseconds": round(refresh * 1000, 3),
    }


def _growth_on_loading(shipped: Path) -> int:
    clients = pa.array(["192.0.2.1"])
    open_lookup(load_settings()).match(clients)  # what a worker loads whatever the list
    before = psutil.Process().memory_info().rss
    with shipped.open("rb") as file:
        lookup = pickle.load(file)
    lookup.match(clients)
    return int(psutil.Process().memory_info().rss - before)
