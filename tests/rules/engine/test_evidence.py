"""What `seen` waits for and remembers. `test_reference` has what it answers."""

import numpy as np
import pyarrow as pa
import pytest

from fraud_ip.errors import UsageError
from fraud_ip.rules.engine import events, steps
from fraud_ip.rules.state import pieces
from tests.rules.engine.feed import CLIENT, DAY, OTHER, Job, Line, at, events_of, rule, table_of

STUCK = {"status": 302, "not": {"seen": {"status": 200, "other": "path", "after": 5}}}
STRANGER = {"status": 404, "not": {"seen": {"status": 200, "before": "1h"}}}


def live(seconds):
    return int(at(seconds).timestamp() * 1e6)


def test_a_followed_log_waits_for_what_a_client_asks_for_next():
    job = Job(rule(**STUCK))
    assert job.feed(Line(0, status=302), Line(0, OTHER, status=302), live_at=live(1)) == []
    assert job.feed(Line(2, OTHER, status=200, path="/account"), live_at=live(3)) == []
    assert not steps.is_due(job.state, job.rules, live(5))
    assert steps.is_due(job.state, job.rules, live(6))
    assert job.feed(live_at=live(6)) == [(CLIENT, 0)]
    assert not steps.is_due(job.state, job.rules, live(7))


def test_a_question_about_the_past_does_not_wait_when_nothing_is_unread():
    assert Job(rule(**STRANGER)).feed(Line(0, status=404), live_at=live(0)) == [(CLIENT, 0)]


def test_a_busy_client_is_remembered_in_a_few_rows_and_then_forgotten():
    job = Job(rule(**STRANGER))
    for start in range(0, 3000, 500):
        job.feed(*(Line(start + n, status=200) for n in range(500)))
    assert len(job.state) == 2
    assert job.feed(Line(2999 + 3600, status=404)) == []
    assert job.feed(Line(3000 + 3600, status=404)) == [(CLIENT, 6600)]
    job.feed(Line(30 * DAY, status=500))
    job.feed(Line(30 * DAY + 1, status=500))
    assert len(job.state) <= 1


def test_rules_share_a_memory_which_outlives_an_edit_of_them():
    job = Job(rule("one", **STRANGER), rule("two", **STRANGER, method="GET"))
    job.feed(Line(0, status=200))
    assert len(job.state) == 1
    job.rules = [rule("three", **{"status": 404, "not": {"seen": {"status": 200, "before": "2h"}}})]
    assert job.feed(Line(9, status=404), Line(9, OTHER, status=404)) == [(OTHER, 9)]


def test_our_own_answer_is_no_fact():
    refused = rule(status=404, seen={"status": 403, "before": 60})
    lines = [Line(0, status=403), Line(0, OTHER, status=403)]
    table, ours = table_of(lines), np.array([True, False])
    job = Job(refused)
    job.feed_events([events.select_events([refused], table, ours & False, {}, table, ours=ours)])
    assert job.feed(Line(1, status=404), Line(1, OTHER, status=404)) == [(OTHER, 1)]


def test_a_line_that_could_be_forged_says_nothing_of_the_others():
    job = Job(rule(status=404, seen={"status": 403, "before": 60}))
    lines = [Line(0, status=403), Line(1, status=404)]
    forgeable = pa.array([True, False])
    assert job.feed_events([events_of(job.rules, lines, is_forgeable=forgeable)]) == []
    assert job.feed_events([events_of(job.rules, lines)]) == [(CLIENT, 1)]


def test_the_events_of_many_rules_are_never_unpacked_all_at_once(monkeypatch):
    monkeypatch.setattr(events, "_MOST_UNPACKED", 1000)
    sizes, pack = [], pieces.pack
    monkeypatch.setattr(
        pieces, "pack", lambda run, rows: sizes.append(sum(map(len, rows))) or pack(run, rows)
    )
    found = events_of([rule(f"r{n}") for n in range(50)], [Line(n) for n in range(300)])
    assert sum(len(piece.hashes) for piece in pieces.pieces_in(found.packed)) == 15_000
    assert max(sizes) == 1200


def test_too_many_rules_for_each_request_are_refused(monkeypatch):
    monkeypatch.setattr(events, "_FREE_ROWS", 1000)
    rules, lines = [rule(f"r{n}") for n in range(101)], [Line(n) for n in range(20)]
    assert sum(events_of(rules[:100], lines).summary["counted"]) == 2000
    with pytest.raises(UsageError, match="over 100 rules count the average request"):
        events_of(rules, lines)
