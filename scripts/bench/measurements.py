"""The measurements. Each takes the rig, and returns its part of the JSON document."""

import logging
import shutil
import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from bench import ageing, runs, workload
from bench.answers import answers
from bench.blocking import blocking
from bench.bucket import bucket, bucket_requests
from bench.console import console
from bench.driver_share import driver_share
from bench.formats import formats
from bench.history import history
from bench.list_cost import list_cost
from bench.one_server import one_server
from bench.peers import peers
from bench.rig import Rig, Topic
from bench.shapes import reshaped
from fraud_ip.errors import FraudIpError
from fraud_ip.infra.kafka.publisher import Publisher
from fraud_ip.settings import load_settings
from fraud_ip.tables.layout import FRAUD, RAW

log = logging.getLogger(__name__)
Figures = dict[str, Any]

_RIVALS = ("copy", "textbook", "structured")
_LIVE_RATE, _LIVE_WARM_UP, _LIVE_SECONDS = 5000, 25, 30


def _ratio(one: float, other: float) -> float:
    return round(one / other, 2)


def _in_turn(rig: Rig, jobs: Mapping[str, Callable[[], runs.Run]]) -> dict[str, runs.Run]:
    """Each job's middle run. They take turns, so that a slow spell is not one job's alone."""
    results: dict[str, list[runs.Run]] = {name: [] for name in jobs}
    for _ in range(rig.rounds):
        for name, job in jobs.items():
            results[name].append(run := job())
            log.info("%s: %s records/s", name, f"{run.median_rate:,}")
    return {
        name: sorted(each, key=lambda run: run.median_rate)[(len(each) - 1) // 2]
        for name, each in results.items()
    }


def _compare(rig: Rig, topic: Topic, **others: Callable[[], runs.Run]) -> Figures:
    rivals = {name: partial(rig.run_rival, name, topic) for name in _RIVALS}
    product = partial(rig.run_product, topic, rig.listed)
    results = _in_turn(rig, {"fraud-ip": product, **rivals, **others})
    rates = {name: run.median_rate for name, run in results.items()}
    return {
        "records_per_second": rates,
        "sustained_records_per_second": {name: run.sustained_rate for name, run in results.items()},
        "ratio_to": {name: _ratio(rates["fraud-ip"], rates[name]) for name in _RIVALS},
    }


def random(rig: Rig) -> Figures:
    attacked = rig.topic("attacked", rig.attacked_log("attacked", rig.lines))
    wrapped = rig.topic("filebeat", reshaped(rig.random_topic.log, "filebeat"))
    wrapped.log.path.unlink()  # the largest file of all
    others: dict[str, Callable[[], runs.Run]] = {
        "fraud-ip-full": partial(rig.run_with_everything, attacked),
        "fraud-ip-filebeat": partial(rig.run_product, wrapped, rig.listed),
    }
    figures = _compare(rig, rig.random_topic, **others)
    rates = figures["records_per_second"]
    return figures | {
        "full_to_copy": _ratio(rates["fraud-ip-full"], rates["copy"]),
        "filebeat_to_plain": _ratio(rates["fraud-ip-filebeat"], rates["fraud-ip"]),
    }


def repeat(rig: Rig) -> Figures:
    return {"repeat_visitors": _compare(rig, rig.repeat_topic)}


def shipped(rig: Rig) -> Figures:
    """What it costs to know each line's place in its file."""
    plain = rig.random_topic
    topics = {"plain": plain, "shipped": rig.shipped_topic("shipped", plain.log)}
    jobs = {name: partial(rig.run_product, topic, rig.listed) for name, topic in topics.items()}
    without, with_them = (run.median_rate for run in _in_turn(rig, jobs).values())
    return {"shipped": {"records_per_second": with_them, "ratio": _ratio(with_them, without)}}


def lists(rig: Rig) -> Figures:
    """The small list is a thousand /14 networks, so that it flags its share of lines too."""
    draw = rig.random("more lists")
    few = workload.write_list(rig.folder / "few.txt", workload.random_addresses(draw, 1000), 18)
    more = workload.random_addresses(draw, 9 * rig.entries)
    many = workload.write_list(rig.folder / "many.txt", np.concatenate([rig.listed.networks, more]))
    job = partial(rig.run_product, rig.random_topic)
    jobs = {"small list": partial(job, few), "large list": partial(job, many)}
    small, large = (run.median_rate for run in _in_turn(rig, jobs).values())
    sizes = {"small_records_per_second": small, "large_records_per_second": large}
    return {"lists": {**sizes, "ratio": _ratio(large, small), **list_cost(rig.listed.path)}}


def threshold(rig: Rig) -> Figures:
    login = {"count": 20, "within": "5m", "status": [401], "path": "/login", "expires": "4h"}
    rules = {"thresholds": {"login": login}}
    return {"threshold": _with_rules(rig, rig.repeat_topic, "one threshold", rules)}


def pack(rig: Rig) -> Figures:
    return {"pack": _with_rules(rig, rig.random_topic, "the web pack", {"packs": ["web"]})}


def incidents(rig: Rig) -> Figures:
    alone, both = {"packs": ["web"], "incidents": False}, {"packs": ["web", "events"]}
    return {
        "incidents": _with_rules(rig, rig.random_topic, "both packs and incidents", both, alone)
    }


def _with_rules(
    rig: Rig,
    topic: Topic,
    name: str,
    rules: Mapping[str, Any],
    against: Mapping[str, Any] | None = None,
) -> Figures:
    jobs = {}
    for title, own in ((f"without {name}", against), (name, rules)):
        (path := rig.folder / f"{title}.yaml").write_text(yaml.safe_dump(own))
        settings = {"rules.file": str(path)} if own else {}
        jobs[title] = partial(rig.run_product, topic, rig.listed, settings=settings)
    without, with_them = (run.median_rate for run in _in_turn(rig, jobs).values())
    return {"records_per_second": with_them, "ratio": _ratio(with_them, without)}


def hbase(rig: Rig) -> Figures:
    memory = rig.run_product(rig.repeat_topic, rig.listed).median_rate
    cold_topic = rig.topic("cold", rig.random_log("cold", rig.lines // 8))
    with rig.servers.hbase as server:
        settings = server.properties | {"lookup": "hbase"}
        load = ("lists", "load", f"--list={rig.listed.path}", *runs.flags(settings))
        loading = runs.timed([*runs.FRAUD_IP, *load])
        warm = rig.run_product(rig.repeat_topic, rig.listed, [], settings).median_rate
        settings["batch.max.records"] = str(rig.batch_size // 8)
        cold = rig.run_product(cold_topic, rig.listed, [], settings).median_rate
    rates = {"repeat_records_per_second": warm, "random_records_per_second": cold}
    return {
        "hbase": {**rates, "ratio": _ratio(warm, memory), "load_seconds": round(loading.seconds)}
    }


def latency(rig: Rig) -> Figures:
    """With everything on: from a record's Kafka timestamp to the end of its batch."""
    lines = rig.attacked_log("live", _LIVE_RATE * (_LIVE_WARM_UP + _LIVE_SECONDS))
    rig.empty_topic("live")
    arguments = [
        f"--list={rig.listed.path}",
        "--set=batch.interval=1s",
        *runs.flags(rig.everything),
    ]
    with runs.started(rig.stream_command("live", arguments)) as (job, run):
        _await(lambda: any("reading live" in line for line in run.output))
        began = _send_steadily(rig, lines.path.read_bytes().splitlines())
        _await(lambda: sum(batch.records for batch in run.batches) >= len(lines))
        job.terminate()
    runs.check_rows("fraud-ip", rig.output, Topic("live", lines).right_counts(rig.listed))
    rig.check_everything(lines)
    rows = pq.read_table(rig.output / RAW, columns=["received_at", "batch_id"])
    sent = rows["received_at"].cast(pa.int64()).to_numpy() / 1e9
    ended = {batch.number: batch.ended for batch in run.batches}
    waits = np.array([ended[number] for number in rows["batch_id"].to_pylist()]) - sent
    median, p99, most = np.percentile(waits[sent > began + _LIVE_WARM_UP], [50, 99, 100]).round(2)
    figures = {"median_seconds": median, "p99_seconds": p99, "most_seconds": most}
    figures["first_batch_seconds"] = round(run.batches[0].ended - began, 2)
    return {"latency": {"sent_per_second": round(len(sent) / np.ptp(sent)), **figures}}


def _send_steadily(rig: Rig, lines: list[bytes]) -> float:
    began, step = time.time(), _LIVE_RATE // 50
    with Publisher(load_settings(None, rig.servers.kafka.properties)) as publisher:
        for start in range(0, len(lines), step):
            time.sleep(max(began + start / _LIVE_RATE - time.time(), 0))
            for line in lines[start : start + step]:
                publisher.send("live", line)
    return began


def _await(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 180
    while not condition():
        if time.monotonic() > deadline:
            raise FraudIpError("the job did not start, or did not keep up")
        time.sleep(0.1)


def backlog(rig: Rig) -> Figures:
    """Wall time from the job's start to its end, and the peak memory of all its processes."""
    lines = rig.random_log("backlog", 3 * rig.batch_size)
    one, ten = (
        rig.run_product(
            rig.topic(f"backlog-{n}", lines, n), rig.listed, timer=runs.timed_with_memory
        )
        for n in (1, 10)
    )
    return {
        "backlog": {
            "records": [len(lines), 10 * len(lines)],
            "seconds": [round(run.seconds, 1) for run in (one, ten)],
            "peak_megabytes": [run.peak_bytes >> 20 for run in (one, ten)],
        }
    }


def scan(rig: Rig) -> Figures:
    """Repeat visitors suit GoAccess best: it keeps a table of clients, and `scan` does not."""
    lines, times = rig.repeat_log("scan", rig.lines // 2), []
    for _ in range(3):
        shutil.rmtree(rig.output, ignore_errors=True)
        options = (f"--list={rig.listed.path}", f"--set=output.path={rig.output}")
        times.append(runs.timed([*runs.FRAUD_IP, "scan", str(lines.path), *options]).seconds)
        runs.check_rows("scan", rig.output, {RAW: len(lines), FRAUD: rig.listed.hits(lines)})
    figures: Figures = {"lines": len(lines), "seconds": round(statistics.median(times), 2)}
    if shutil.which("goaccess"):
        report = rig.folder / "goaccess.csv"
        command = ["goaccess", str(lines.path), "--log-format=COMBINED", "--no-progress", "-o"]
        seconds = runs.timed([*command, str(report)]).seconds
        if f'"{len(lines)}","valid_requests"' not in report.read_text():
            raise FraudIpError("GoAccess did not read every line")
        figures |= {
            "goaccess_seconds": round(seconds, 1),
            "ratio": _ratio(seconds, figures["seconds"]),
        }
    else:
        log.warning("GoAccess is not installed, so scan has nothing to be compared with")
    return {"scan": figures}


def commands(rig: Rig) -> Figures:
    def seconds(*arguments: str) -> float:
        command = [*runs.FRAUD_IP, *arguments]
        return round(statistics.median(runs.timed(command).seconds for _ in range(5)), 2)

    return {
        "commands": {
            "help_seconds": seconds("--help"),
            "check_seconds": seconds("check", "10.0.0.1"),
        }
    }


MEASUREMENTS: dict[str, Callable[[Rig], Figures]] = {
    each.__name__: each
    for each in (
        *(commands, answers, console, scan, formats, random, repeat, shipped, lists),
        *(threshold, pack, incidents, latency, blocking, one_server, peers, backlog, hbase),
        *(ageing.compact, ageing.audit, history, driver_share, bucket, bucket_requests),
    )
}
