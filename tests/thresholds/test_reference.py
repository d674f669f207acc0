"""Random logs, cut at random, against a plain reference."""

import ipaddress
import itertools
import random
from collections import defaultdict

import pytest

from fraud_ip.thresholds import retention
from fraud_ip.thresholds.threshold import Threshold
from tests.thresholds.feed import HOUR, Job, Line, seconds

LATENESS = 8
RULES = (
    Threshold("login", 3, 20, 45, LATENESS, status=(401,), methods=("POST",), paths=("/login",)),
    Threshold("flood", 5, 12, 5, LATENESS),
)


@pytest.fixture(autouse=True)
def no_spare_rows(monkeypatch):
    """The guarantee must not lean on rows that are only kept in case."""
    monkeypatch.setattr(retention, "MAX_SPARE_ROWS", 0)


def reference(lines):
    """Every offence as (rule, client, time), from all requests in the order of event time."""
    offences = set()
    for rule in RULES:
        windows, expiries = defaultdict(list), defaultdict(int)
        for line in sorted(lines, key=lambda line: line.time):
            is_login = (line.status, line.method, line.path.split("?")[0]) == (
                401,
                "POST",
                "/login",
            )
            client = line.client
            if ":" in client:
                client = str(ipaddress.ip_network(f"{client}/64", strict=False))
            if line.allowed or (rule.paths and not is_login) or line.time < expiries[client]:
                continue
            recent = [time for time in windows[client] if line.time - time < rule.within]
            windows[client] = [*recent, line.time]
            if len(windows[client]) >= rule.count:
                offences.add((rule.name, client, line.time))
                windows[client], expiries[client] = [], line.time + rule.expires
    return offences


def random_lines(rng):
    """Short bursts of about a rule's count, so that most offences hang on a single request."""
    lines = []
    for _ in range(70):
        number, start = rng.randrange(1, 45), rng.randrange(100, 600)
        for _ in range(rng.randint(2, 7)):
            spellings = (
                f"192.0.2.{number}",
                f"2001:db8:{number}::{rng.randint(1, 9)}",
                f"h{number}.example",
            )
            line = Line(
                start + rng.randrange(22),
                spellings[number % 3],
                status=rng.choice([401] * 6 + [200]),
                method=rng.choice(["POST"] * 6 + ["GET"]),
                path=rng.choice(["/login", "/login", "/login?next=/", "/x?/login"]),
                allowed=rng.random() < 0.05,
            )
            lines.append(line)
    return lines


def numbered(lines):
    return [line._replace(offset=offset) for offset, line in enumerate(lines)]


def disordered(rng, lines):
    return numbered(sorted(lines, key=lambda line: line.time + rng.choice([0, LATENESS])))


def cut(rng, lines, pieces):
    bounds = sorted(rng.randint(0, len(lines)) for _ in range(pieces - 1))
    return [lines[start:end] for start, end in itertools.pairwise([0, *bounds, len(lines)])]


def run(rng, partitions, choose):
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
        job.feed_slices(rng.sample(slices, len(slices)), list(unread))
    return job


def offences(job):
    return [(row["rule"], row["client"], seconds(row["event_time"])) for row in job.offenders]


def assert_agrees(job, lines):
    expected = {(rule, client) for rule, client, _ in reference(lines)}
    assert {rule for rule, _ in expected} == {"login", "flood"}
    assert {(rule, client) for rule, client, _ in offences(job)} == expected
    rows = sorted(job.offenders, key=lambda row: (row["rule"], row["client"], row["event_time"]))
    for earlier, later in itertools.pairwise(rows):
        if (earlier["rule"], earlier["client"]) == (later["rule"], later["client"]):
            assert earlier["expires_at"] <= later["event_time"]


@pytest.mark.parametrize("seed", range(14))
def test_pairs_equal_the_reference_when_partitions_catch_up_unevenly(seed):
    rng = random.Random(seed)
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

    assert_agrees(run(rng, partitions, choose), lines)


@pytest.mark.parametrize("seed", range(6))
def test_pairs_equal_the_reference_when_files_are_scanned_in_any_order(seed):
    rng = random.Random(seed)
    lines = [
        line._replace(source=f"file{line.time // 100}", received=900 * HOUR)
        for line in random_lines(rng)
    ]
    names = sorted({line.source for line in lines}, reverse=True)
    if seed % 2:
        rng.shuffle(names)
    files = [disordered(rng, [line for line in lines if line.source == name]) for name in names]
    assert_agrees(run(rng, files, lambda keys: keys[:1]), lines)


@pytest.mark.parametrize("seed", range(6))
def test_every_offence_equals_the_reference_when_records_come_in_order(seed):
    rng = random.Random(seed)
    lines = random_lines(rng) + [Line(time) for time in range(100, 600, 2)]
    lines = numbered(sorted(lines, key=lambda line: line.time))
    whole = Job(*RULES)
    whole.feed(*lines)
    in_batches = run(rng, [lines], list)
    assert sorted(offences(whole)) == sorted(offences(in_batches)) == sorted(reference(lines))
    assert len(in_batches.state) < len(lines) / 4
