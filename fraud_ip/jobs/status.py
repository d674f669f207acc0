"""How the job at an output path is doing, read from its lease and its commit log."""

import contextlib
import time
from dataclasses import asdict, replace
from datetime import datetime, timezone
from typing import Any

from fraud_ip.errors import FraudIpError
from fraud_ip.infra.storage import open_storage
from fraud_ip.settings import Settings
from fraud_ip.tables import coverage
from fraud_ip.tables.log.commit import Commit, State
from fraud_ip.tables.log.commit_log import CommitLog
from fraud_ip.tables.log.lease import Holder, current_holder


def read_status(settings: Settings, *, may_ask_kafka: bool = True) -> dict[str, Any]:
    """The document that `fraud-ip status --format json` prints."""
    storage = open_storage(settings.output_path, settings.spark)
    log, holder, now = CommitLog(storage), current_holder(storage), time.time()
    state = log.newest_state()
    alive = bool(holder and holder.is_job and holder.is_alive(now))
    reported = holder.status if holder else {}
    newest = None if reported.get("last_batch") else _newest_intake(log)
    last_batch = reported.get("last_batch") or (newest and _as_batch(newest))
    is_scanned = bool(newest and newest.kind == "scan" and not state.topics)
    stalled = reported.get("stalled_since") if alive else None
    last_intake = state.last_intake or (holder.started if holder and alive else None)
    totals = asdict(state.totals)
    unreadable = {name: totals.pop(f"unreadable_{name}") for name in ("requests", "times")}
    lacking = coverage.lacking(settings, storage, state) if settings.requests_enabled else []
    return {
        "alive": alive,
        "state": _state_of(holder, now),
        "writer": str(holder) if holder else None,
        "last_seen": _iso(holder.beat)
        if holder and holder.is_job
        else last_batch and _iso(last_batch["time"]),
        "stalled_since": _iso(stalled) if stalled else None,
        "only_scanned": is_scanned and not (holder and holder.is_job),
        "error": (holder.error or reported.get("fault")) if holder else None,
        "lag": reported.get("lag") if alive else _lag(settings, state) if may_ask_kafka else None,
        "last_batch": last_batch and _aged(last_batch, "time", now),
        "idle_seconds": None if last_intake is None else max(round(now - last_intake), 0),
        "totals": totals,
        "unreadable": unreadable,
        "hours_without_requests": lacking,
        "lists": [_aged(info, "updated", now) for info in reported.get("lists", ())],
        "rules_warning": reported.get("rules_warning"),
        "proxy_warning": reported.get("proxy_warning"),
        "export_warning": reported.get("export_warning") if alive else None,
        "open_incidents": dict(state.open_incidents),
        "gaps": [str(gap) for gap in state.gaps],
    }


def _state_of(holder: Holder | None, now: float) -> str:
    if holder is None:
        return "never run"
    if not holder.is_alive(now):
        return "dead" if not holder.released else "failed" if holder.error else "stopped"
    if not holder.is_job:
        return "stopped"
    if holder.status.get("fault"):
        return "retrying"
    return "starting" if holder.status.get("lag") is None else "running"


def _newest_intake(log: CommitLog) -> Commit | None:
    with contextlib.suppress(FileNotFoundError):  # pruned meanwhile
        commits = map(log.read, reversed(log.numbers()))
        return next((commit for commit in commits if commit.kind in ("batch", "scan")), None)
    return None


def _as_batch(commit: Commit) -> dict[str, Any]:
    records = commit.counts.records
    return {"id": commit.number, "time": commit.time, "records": records, "seconds": None}


def _aged(item: dict[str, Any], key: str, now: float) -> dict[str, Any]:
    return item | {key: _iso(item[key]), "age_seconds": round(now - item[key])}


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def _lag(settings: Settings, state: State) -> int | None:
    """With no job to report it, the lag comes from Kafka, if that answers quickly."""
    if not state.topics:
        return None
    from fraud_ip.infra.kafka.cluster import Cluster  # only now, since `run` has no use for it
    from fraud_ip.sources.kafka import positions

    hurried = replace(settings, given={**settings.given, "kafka.default.api.timeout.ms": "3000"})
    with contextlib.suppress(FraudIpError), Cluster(hurried) as cluster:
        topics = positions.identify(state, cluster.id(), cluster.describe(settings.topics))
        starts = {
            (name, number): state.topics[topic.id].next.get(number, 0)
            for name, topic in topics.items()
            if topic.id in state.topics
            for number in topic.partitions
        }
        return sum(positions.backlog(starts, cluster.latest(starts)).values()) if starts else None
    return None
