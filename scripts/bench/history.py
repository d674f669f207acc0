"""Whether cost grows with what has been scanned: 200 files, and ten times as many."""

import shutil
import statistics
import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bench import runs, workload
from bench.rig import Rig
from fraud_ip.errors import FraudIpError
from fraud_ip.jobs.scan import scan_files
from fraud_ip.settings import Settings, load_settings
from fraud_ip.tables import layout
from fraud_ip.tables.layout import RAW, REQUESTS, Partition
from fraud_ip.tables.log.commit import Counts, StagedFile, TopicPosition
from fraud_ip.tables.log.commit_log import CommitLog
from fraud_ip.tables.opening import open_writer

_USUAL, _TIMES = 200, 10
#: About half of the files are under 4 KiB, which are known by their lines and not by a digest.
_MOST_LINES = 36
_BATCHES = 120


def history(rig: Rig) -> dict[str, Any]:
    listed = workload.write_list(rig.folder / "few.txt", rig.listed.networks[:1000])
    rules = rig.folder / "history.yaml"
    rules.write_text(f"block: {{ours: {{path: {listed.path.name}}}}}")
    settings = load_settings(None, {"output.path": str(rig.output), "rules.file": str(rules)})
    logs = _write_logs(rig, _USUAL * _TIMES)
    _measure(rig, settings, dict(list(logs.items())[:10]))  # loads the libraries
    usual = _measure(rig, settings, dict(list(logs.items())[:_USUAL]))
    larger = _measure(rig, settings, logs)
    ratios = {name: round(larger[name] / usual[name], 2) for name in usual}
    return {"history": {"usual": usual, "ten_times": larger, "ratio": ratios}}


def _write_logs(rig: Rig, count: int) -> dict[Path, int]:
    """Files with their numbers of lines, all of one hour."""
    random = rig.random("history")
    sizes = random.integers(1, _MOST_LINES, count, endpoint=True)
    clients = workload.random_clients(random, int(sizes.sum()), rig.listed.networks)
    whole = workload.write_log(rig.folder / "history.log", random, clients, rate=len(clients))
    lines, logs = whole.path.read_bytes().splitlines(keepends=True), {}
    (rig.folder / "history").mkdir()
    for number, (end, size) in enumerate(zip(np.cumsum(sizes), sizes, strict=True)):
        (path := rig.folder / "history" / f"{number}.log").write_bytes(
            b"".join(lines[end - size : end])
        )
        logs[path] = int(size)
    return logs


def _measure(rig: Rig, settings: Settings, logs: dict[Path, int]) -> dict[str, float]:
    shutil.rmtree(rig.output, ignore_errors=True)
    began = time.process_time()
    scan_files(settings, list(logs))
    scanned = time.process_time()
    if again := scan_files(settings, list(logs)).records:
        raise FraudIpError(f"a second scan added {again} records")
    scanned_again = time.process_time()
    runs.check_rows("scan", rig.output, dict.fromkeys((RAW, REQUESTS), sum(logs.values())))
    return {
        "files": len(logs),
        "scan_cpu_seconds": round(scanned - began, 2),
        "second_scan_cpu_seconds": round(scanned_again - scanned, 3),
        **_later_batches(settings, len(logs)),
    }


def _later_batches(settings: Settings, sources: int) -> dict[str, float]:
    """The CPU time of a batch's commit, and all that it writes to the log."""
    seconds, written = [], 0
    with open_writer(settings, "stream", threading.Event()) as writer:
        seen = {entry.name for entry in writer.storage.list(layout.COMMITS)}
        for offset in range(1, _BATCHES + 1):
            file = StagedFile(f"{writer.new_staging()}/row", Partition.at(RAW, time.time()), 1)
            writer.storage.write(file.path, b"")
            topics = {"id": TopicPosition("topic", "cluster", {0: 0}, {0: offset})}
            began = time.process_time()
            writer.add_rows("batch", replace(writer.state, topics=topics), [file], Counts(1))
            seconds.append(time.process_time() - began)
            new = [each for each in writer.storage.list(layout.COMMITS) if each.name not in seen]
            seen.update(each.name for each in new)
            written += sum(each.size for each in new)
        state = CommitLog(writer.storage).newest_state()
    if (len(state.files), state.topics) != (sources, topics):
        raise FraudIpError(f"the newest commit has {len(state.files)} of {sources} files")
    return {
        "commit_bytes": round(written / _BATCHES),
        "commit_cpu_ms": round(1000 * statistics.median(seconds), 2),
    }
