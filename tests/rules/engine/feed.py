"""Lines for tests, and a driver that feeds them to thresholds the way the job does."""

import json
import uuid
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fraud_ip.parsing.parser import LogParser
from fraud_ip.rules.engine import shards, steps
from fraud_ip.rules.engine.events import select_events
from fraud_ip.rules.language.parsing import parse_rules
from fraud_ip.rules.state import pieces
from fraud_ip.rules.state.index import WindowState
from fraud_ip.rules.state.upgrade import read_state

START = datetime(2024, 3, 5, tzinfo=timezone.utc)
HOUR, DAY = 3600, 86400
CLIENT, OTHER = "203.0.113.7", "198.51.100.1"
READER = LogParser()
_TIME = pa.timestamp("us", "UTC")


class Line(NamedTuple):
    """Times are seconds from START. By default a line is received at its event time."""

    time: float | None
    client: str | None = CLIENT
    partition: int = 0
    source: str = "topic"
    received: float | None = None
    status: int = 401
    method: str = "POST"
    path: str = "/login"
    allowed: bool = False
    offset: int = 0
    agent: str = "curl"
    user: str = "-"

    @property
    def record(self):
        stamp = at(self.time or 0).strftime("%d/%b/%Y:%H:%M:%S +0000")
        return f'{self.client or CLIENT} - {self.user} [{stamp}] "{self.method} {self.path} HTTP/1.1" {self.status} 12 "-" "{self.agent}"'


def at(seconds):
    return None if seconds is None else START + timedelta(seconds=seconds)


def seconds(time):
    return (time - START).total_seconds()


def rule(name="rule", **keys):
    """A threshold, from the keys that a rules file would have."""
    keys = {"count": 1, "within": 60} | keys
    document = {"tag": {"ours": {"entries": [OTHER]}}, "thresholds": {name: keys}}
    return parse_rules(json.dumps(document, ensure_ascii=False), "/rules.yaml").thresholds[0]


def table_of(lines, records=None, **more):
    received = [(line.time or 0) if line.received is None else line.received for line in lines]
    read = READER.read(pa.array(records or [line.record for line in lines], pa.string()))
    return pa.table(
        dict(zip(read.schema.names, read.columns, strict=True))
        | {
            "event_time": pa.array([at(line.time) for line in lines], _TIME),
            "received_at": pa.array(map(at, received), _TIME),
            "source_id": pa.array([line.source for line in lines], pa.string()),
            "source_partition": pa.array([line.partition for line in lines], pa.int32()),
            "source_offset": pa.array([line.offset for line in lines], pa.int64()),
        }
        | more
    )


def events_of(rules, lines, records=None, **more):
    table, allowed = table_of(lines, records, **more), np.array([line.allowed for line in lines])
    lists = {"ours": lambda clients: np.array([c == OTHER for c in clients.to_pylist()])}
    return select_events(rules, table, allowed, lists, table)


class Job:
    """Restarts from the stored state after every batch."""

    def __init__(self, *rules):
        self.rules = rules
        self.state = WindowState()
        self.files = {}
        self.offenders = []
        #: The bytes of runs that the last batch wrote.
        self.written = 0

    def feed(self, *lines, behind=(), **options):
        """One batch in one slice. Gives the new offenders as (client, time)."""
        numbered = [line._replace(offset=n) for n, line in enumerate(lines)]
        return self.feed_slices([numbered], behind, **options)

    def feed_slices(self, slices, behind, rules=None, **options):
        rules = rules or self.rules
        events = [events_of(rules, lines) for lines in slices if lines]
        return self.feed_events(events, behind, rules, **options)

    def feed_events(self, events, behind=(), rules=None, more_files=(), **options):
        summaries = [each.summary for each in events]
        name = uuid.uuid4().hex
        step = steps.plan(self.state, rules or self.rules, summaries, behind, name=name, **options)
        inputs = [pieces.encode(each.packed) for each in events]
        inputs += [*more_files, *(self.files[file.name] for run in step.runs for file in run.files)]
        given = [piece for data in inputs for piece in pieces.decode(data)]
        if step.has_questions:
            answers = [shards.answers(step, shard, given) for shard in range(step.shards)]
            given += [piece for each in answers for piece in pieces.decode(pieces.encode(each))]
        reports, found = {}, []
        for shard in range(step.shards):
            advanced = shards.advance(step, shard, given)
            found += advanced.offenders.to_pylist()
            for report, data in advanced.files:
                self.files[file := f"{name}-{len(reports)}"] = data
                reports[file] = report
        self.written = sum(report["size"] for report in reports.values())
        self.state, _ = read_state(steps.settle(step, reports).to_bytes())
        self.files = {file.name: self.files[file.name] for file in self.state.files}
        found.sort(key=lambda row: (row["event_time"], row["rule"], row["client"]))
        self.offenders += found
        return [(row["client"], seconds(row["event_time"])) for row in found]
