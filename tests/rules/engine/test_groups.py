"""What `per`, `distinct`, `share` and `repeat` do, case by case."""

import numpy as np

from fraud_ip.rules.engine import events
from tests.rules.engine.feed import CLIENT, DAY, HOUR, OTHER, Job, Line, rule, seconds

FAILED = {"status": 401, "at_least": "75%"}


def neighbour(number, time, **fields):
    return Line(time, f"192.0.2.{number}", **fields)


def last(job, *names):
    return tuple(job.offenders[-1][name] for name in names)


def test_a_group_makes_offenders_of_those_counted_and_of_those_who_join_while_it_is_over():
    job = Job(rule(count=3, per="network", distinct="client", status=401, action="watch"))
    assert job.feed(neighbour(1, 0), neighbour(1, 1), neighbour(2, 2), Line(2)) == []
    assert job.feed(neighbour(3, 9), neighbour(9, 9, status=200)) == [
        (f"192.0.2.{number}", 9) for number in (1, 2, 3)
    ]
    assert job.feed(neighbour(4, 30)) == [("192.0.2.4", 30)]
    assert last(job, "group_key", "hits", "action") == ("192.0.2.0/24", 5, "watch")
    assert last(job, "reason") == (
        "4 clients in 5 requests with status 401 for network 192.0.2.0/24 within 1m (limit 3)",
    )
    assert job.feed(neighbour(5, 70)) == []


def test_requests_that_lack_a_field_form_no_group():
    job = Job(rule(count=2, per="user_name"))
    assert job.feed(Line(0), Line(0, OTHER), Line(0, user="ann")) == []


def test_groups_with_one_hash_are_still_counted_apart(monkeypatch):
    monkeypatch.setattr(events, "hash_text", lambda text: np.zeros(len(text), np.uint64))
    job = Job(rule("agent", count=2, per="user_agent"), rule("client", count=2))
    assert job.feed(Line(0, agent="a")) + job.feed(Line(1, OTHER, agent="b")) == []
    assert job.feed(Line(2, agent="a")) == [(CLIENT, 2)] * 2


def test_long_values_that_differ_only_at_their_end_are_different_groups():
    job = Job(rule(count=2, per="user_agent"))
    assert job.feed(*(Line(0, agent="a" * 5000 + end) for end in "12")) == []
    assert job.feed(Line(1, agent="a" * 5000 + "1")) == [(CLIENT, 1)]
    assert last(job, "group_key") == ("a" * 200,)


def test_distinct_paths_are_normalized_only_if_the_rule_says_so():
    lines = [Line(0, path=path) for path in ("/a", "/A?x", "//%61")]
    assert Job(rule(count=3, distinct="path")).feed(*lines) == [(CLIENT, 0)]
    assert Job(rule(count=2, distinct="path", normalize=True)).feed(*lines) == []


def test_a_share_is_met_at_its_very_limit_and_is_told():
    job = Job(rule(count=4, share=FAILED, reason="Guessed"))
    assert job.feed(*(Line(0, OTHER, status=status) for status in (401, 401, 200, 200))) == []
    assert job.feed(*(Line(0, status=status) for status in (401, 401, 401, 200))) == [(CLIENT, 0)]
    assert last(job, "reason") == (
        "Guessed: 4 requests within 1m (limit 4), 75% of them with status 401",
    )


def test_a_share_waits_for_the_partitions_that_are_behind():
    job, behind = Job(rule(count=3, share=FAILED, lateness=10)), [("topic", 1)]
    assert job.feed(*[Line(5)] * 3, *[Line(5, OTHER)] * 3, behind=behind) == []
    assert job.feed(*[Line(4, OTHER, 1, status=200)] * 2, behind=behind) == []
    assert job.feed(neighbour(1, 15, partition=1), behind=behind) == []
    assert job.feed(neighbour(1, 16, partition=1), behind=behind) == [(CLIENT, 5)]


def test_a_share_can_spare_those_whose_requests_did_not_make_it():
    lines = [*(neighbour(number, 0) for number in (1, 2, 3)), neighbour(4, 0, status=200)]
    for spares, blamed in ((False, 4), (True, 3)):
        job = Job(rule(count=4, per="network", share=FAILED | {"spare_others": spares}))
        assert job.feed(*lines) == [(line.client, 0) for line in lines[:blamed]]


def test_each_offence_in_a_row_lasts_longer_up_to_the_cap():
    job = Job(rule(expires=HOUR, repeat={"factor": 3, "max": "12h", "within": "1d"}))
    for time in (0, HOUR, DAY, 2 * DAY, 4 * DAY):
        job.feed(Line(time, method="GET", path="/.env", status=404))
    lengths = [seconds(row["expires_at"]) - seconds(row["event_time"]) for row in job.offenders]
    assert lengths == [hours * HOUR for hours in (1, 3, 9, 12, 1)]
    assert job.offenders[2]["reason"] == "1 request, GET /.env (404); offence 3 in a row"
