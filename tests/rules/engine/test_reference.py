"""Random logs, cut at random and sharded in many ways, against a plain reference."""

import itertools
import random

import pytest

from fraud_ip.rules.engine import groups, steps
from fraud_ip.rules.state import pieces, retention
from tests.rules.engine import reference
from tests.rules.engine.feed import HOUR, Job, Line, rule, seconds

LATENESS = 8
FAILED = {"status": 401, "at_least": "80%"}
SERVED = {"seen": {"status": 200, "before": 12}}
MOVES_ON = {"seen": {"status": 200, "other": "path", "before": 2, "after": 6}}
REGULAR = {"seen": {"status": 200, "other": "path", "before": 90, "until": 10}}
KNOWN = {"seen": {"method": "GET", "same": ["path", "user_name"], "before": 9}}
KEYS = {
    "stranger": {"count": 1, "within": 1, "expires": 3, "status": 401, "not": [SERVED, KNOWN]},
    "known": {"count": 2, "within": 9, "expires": 5, "any": [KNOWN, {"path": "/y", "not": [REGULAR]}]},
    "stuck": {"count": 3, "within": 15, "expires": 9, "not": [REGULAR], "share": {"not": [MOVES_ON], "at_least": "70%"}},
    "crowd": {"count": 2, "within": 20, "expires": 9, "per": ["network"], "distinct": "client", **MOVES_ON},
    "login": {"count": 3, "within": 20, "expires": 45, "status": 401, "method": "POST", "path": "/login"},
    "flood": {"count": 5, "within": 12, "expires": 5, "repeat": {"factor": 2, "max": 30, "within": 40}},
    "paths": {"count": 3, "within": 15, "expires": 7, "distinct": "path"},
    "own": {"count": 3, "within": 15, "expires": 20, "per": ["client", "user_agent"]},
    "network": {"count": 9, "within": 10, "expires": 6, "per": ["network"]},
    "account": {"count": 4, "within": 12, "expires": 30, "per": ["user_name"], "distinct": "client"},
    "agent": {"count": 3, "within": 3, "expires": 9, "per": ["user_agent"], "distinct": "path"},
    "share": {"count": 4, "within": 15, "expires": 10, "share": FAILED},
    "few": {"count": 2, "within": 9, "expires": 4, "distinct": "path", "share": {"status": 401, "at_most": "50%"}},
    "spared": {"count": 3, "within": 10, "expires": 20, "per": ["network"], "distinct": "client", "share": FAILED | {"spare_others": True}},
}  # fmt: skip
RULES = [rule(name, lateness=LATENESS, **keys) for name, keys in KEYS.items()]
WAITING = {rule.name for rule in RULES if rule.waits}


@pytest.fixture(params=range(4))
def rng(request, monkeypatch):
    """Small limits bring many shards, pieces, runs and merges. The guarantee must not lean on spare
    rows, which are only kept in case.
    """
    rng = random.Random(f"{request.node.name}")
    monkeypatch.setattr(retention, "MAX_SPARE_ROWS", 0)
    if request.param:
        monkeypatch.setattr(retention, "SMALL_RUN", rng.choice([0, 30]))
        monkeypatch.setattr(steps, "ROWS_A_SHARD", rng.choice([300, 700]))
        monkeypatch.setattr(pieces, "_ROWS_A_PIECE", 100)
        monkeypatch.setattr(groups, "THIN_ABOVE", 2)
    return rng


def random_lines(rng):
    """Short bursts of about a rule's count, so that most offences hang on a single request."""
    lines = []
    for _ in range(70):
        number, start = rng.randrange(1, 45), rng.randrange(100, 400)
        for _ in range(rng.randint(2, 7)):
            spellings = (
                f"192.0.{number % 2}.{number}",
                f"2001:db8:{number % 2}:{number}::{rng.randint(1, 9)}",
                f"h{number}.example",
            )
            line = Line(
                start + rng.randrange(22),
                spellings[number % 3],
                status=rng.choice([401] * 3 + [200]),
                method=rng.choice(["POST"] * 6 + ["GET"]),
                path=rng.choice(["/login", "/login", "/login?next=/", "/x?/login", "/y"]),
                allowed=rng.random() < 0.05,
                agent=rng.choice(["curl", "wget"]),
                user=rng.choice(["-", "ann", "bob"]),
            )
            lines.append(line)
    return lines


def numbered(lines):
    return [line._replace(offset=offset) for offset, line in enumerate(lines)]


def disordered(rng, lines):
    return numbered(sorted(lines, key=lambda line: line.time + rng.choice([0, LATENESS])))


def cut(rng, lines, count):
    bounds = sorted(rng.randint(0, len(lines)) for _ in range(count - 1))
    return [lines[start:end] for start, end in itertools.pairwise([0, *bounds, len(lines)])]


def run(rng, partitions, choose, sees_backlog=True):
    """Read the partitions that `choose` picks for each batch, in shuffled slices."""
    job = Job(*RULES)
    unread = {(lines[0].source, lines[0].partition): lines for lines in partitions}
    while unread:
        slices = []
        for key in choose(list(unread)):
            size = rng.randint(1, 40)
            slices += cut(rng, unread[key][:size], rng.randint(1, 2))
            unread[key] = unread[key][size:]
        unread = {key: lines for key, lines in unread.items() if lines}
        job.feed_slices(rng.sample(slices, len(slices)), list(unread) * sees_backlog)
    return job


def offences(job):
    return sorted(
        (
            *(row[name] for name in ("rule", "client", "group_key")),
            *(seconds(row[name]) for name in ("event_time", "expires_at")),
        )
        for row in job.offenders
    )


def who(job, lines):
    """The rules, clients and groups that were found, and those of the reference."""
    expected = {offence[:3] for offence in reference.offences(KEYS, lines)}
    assert {name for name, *_ in expected} == KEYS.keys()
    for earlier, later in itertools.pairwise(offences(job)):
        assert earlier[:3] != later[:3] or earlier[4] <= later[3]
    return {offence[:3] for offence in offences(job)}, expected


def test_who_offends_equals_the_reference_when_partitions_catch_up_unevenly(rng):
    delay = rng.choice([0, 5 * HOUR])
    lines = [
        line._replace(partition=rng.randrange(3), received=line.time + delay)
        for line in random_lines(rng)
    ]
    partitions = [
        disordered(rng, [line for line in lines if line.partition == n]) for n in range(3)
    ]
    eagerness = [rng.choice([0.05, 0.5, 1]) for _ in range(3)]

    def choose(keys):
        return [key for key in keys if rng.random() < eagerness[key[1]]] or keys[:1]

    found, expected = who(run(rng, partitions, choose), lines)
    assert found == expected


def test_who_offends_equals_the_reference_when_files_are_scanned_in_any_order(rng):
    lines = [
        line._replace(source=f"file{line.time // 100}", received=900 * HOUR)
        for line in random_lines(rng)
    ]
    names = sorted({line.source for line in lines})
    rng.shuffle(names)
    files = [disordered(rng, [line for line in lines if line.source == name]) for name in names]
    found, expected = who(run(rng, files, lambda keys: keys[:1]), lines)
    assert found == expected


def test_a_job_that_is_always_caught_up_differs_only_in_the_rules_that_wait(rng):
    lines = random_lines(rng)
    found, expected = who(run(rng, [disordered(rng, lines)], list, sees_backlog=False), lines)
    assert {name for name, *_ in expected - found} <= {r.name for r in RULES if r.questions}
    assert {name for name, *_ in found - expected} <= WAITING


def test_every_offence_equals_the_reference_when_records_come_in_order(rng):
    steady = [Line(time, path=f"/{time % 7}") for time in range(100, 400, 2)]
    lines = numbered(sorted(random_lines(rng) + steady, key=lambda line: line.time))
    whole = Job(*RULES)
    whole.feed(*lines)
    in_batches = run(rng, [lines], list)
    assert offences(whole) == offences(in_batches) == sorted(reference.offences(KEYS, lines))
    assert len(in_batches.state) < len(lines) * len(RULES) / 3
