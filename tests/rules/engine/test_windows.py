from dataclasses import replace

import pytest

from fraud_ip.rules.state import retention
from fraud_ip.rules.threshold import Threshold
from tests.rules.engine.feed import CLIENT, DAY, HOUR, OTHER, Job, Line, at, rule

RULE = rule("login", count=3, expires=HOUR, lateness=10, status=401)
YEAR = 365 * DAY


def requests(*times, **fields):
    return [Line(time, **fields) for time in times]


def unmatched(time, **fields):
    return Line(time, OTHER, status=200, **fields)


@pytest.fixture
def no_spare_rows(monkeypatch):
    monkeypatch.setattr(retention, "MAX_SPARE_ROWS", 0)


def test_an_offender_has_the_time_at_which_its_window_filled():
    job = Job(RULE)
    job.feed(*requests(0, 50, 70, 80, 80, 81))
    assert job.offenders == [
        {
            "rule": "login",
            "client": CLIENT,
            "event_time": at(80),
            "hits": 4,
            "expires_at": at(80 + HOUR),
            "action": "block",
            "group_key": CLIENT,
            "reason": "4 requests with status 401 within 1m (limit 3)",
        }
    ]


def test_requests_exactly_a_window_apart_are_not_in_one_window():
    assert Job(RULE).feed(*requests(0, 30, 60)) == []
    assert Job(RULE).feed(*requests(0, 30, 59.999999)) == [(CLIENT, 59.999999)]


def test_counting_starts_afresh_at_the_expiry():
    job = Job(RULE)
    assert job.feed(*requests(0, 0, 0)) == [(CLIENT, 0)]
    assert job.feed(*requests(HOUR - 3, HOUR - 2, HOUR - 1, HOUR, HOUR + 1)) == []
    assert job.feed(Line(HOUR + 2)) == [(CLIENT, HOUR + 2)]


def test_an_earlier_offence_found_later_is_reported_unless_the_two_overlap():
    job = Job(RULE)
    job.feed(*requests(DAY, DAY, DAY))
    assert job.feed(*requests(DAY - 500, DAY - 500, DAY - 500, partition=1)) == []
    assert job.feed(*requests(0, 0, 0, partition=2)) == [(CLIENT, 0)]


def test_a_flood_from_one_client_is_held_as_one_row():
    job = Job(RULE)
    job.feed(*requests(*range(200)))
    job.feed(*requests(*range(200, 400)))
    assert len(job.state) == 1


def test_a_batch_can_be_repeated_from_the_old_state():
    job = Job(RULE)
    job.feed(*requests(0, 1))
    state, files = job.state, dict(job.files)
    assert job.feed(Line(2)) == [(CLIENT, 2)]
    job.state, job.files = state, files
    assert job.feed(Line(2)) == [(CLIENT, 2)]


def test_an_empty_batch_changes_nothing():
    job = Job(RULE)
    job.feed(*requests(0, 1))
    assert (job.feed(), len(job.state)) == ([], 2)
    assert job.feed(Line(2)) == [(CLIENT, 2)]


def test_huge_numbers_in_a_rule_do_not_overflow():
    assert Job(Threshold("rule", 10**30, 60)).feed(Line(0)) == []
    job = Job(Threshold("rule", 2, 1e30, 1e30, 1e30))
    assert job.feed(*requests(0, YEAR, 2 * YEAR, 3 * YEAR)) == [(CLIENT, YEAR)]


class TestForgetting:
    def test_lines_that_match_no_rule_age_the_state(self):
        job = Job(RULE)
        job.feed(*requests(0, 0, 0), Line(0, OTHER))
        sizes = []
        for time in (69, 71, HOUR + 69, HOUR + 70):
            job.feed(unmatched(time))
            sizes.append(len(job.state))
        assert sizes == [2, 1, 1, 0]

    def test_a_record_at_the_very_limit_of_lateness_finds_its_window(self, no_spare_rows):
        job = Job(RULE)
        job.feed(*requests(0, 0))
        job.feed(unmatched(69))
        assert job.feed(Line(59)) == [(CLIENT, 59)]

    @pytest.mark.parametrize("has_spoken", [True, False])
    def test_a_partition_that_is_hours_behind_is_waited_for(self, has_spoken):
        job, behind = Job(RULE), [("topic", 1)]
        job.feed(*requests(0, 1), *[unmatched(0, partition=1)] * has_spoken, behind=behind)
        for hour in range(1, 6):
            job.feed(unmatched(hour * HOUR), behind=behind)
        assert job.feed(Line(2, partition=1)) == [(CLIENT, 2)]

    def test_an_idle_partition_stops_holding_the_state(self):
        job = Job(RULE)
        job.feed(*requests(0, 1, partition=1))
        job.feed(unmatched(HOUR))
        assert len(job.state) == 0
        assert list(job.state.clocks.partitions) == [("topic", 0)]

    def test_a_server_whose_clock_is_slow_is_waited_for_between_its_lines(self, no_spare_rows):
        job = Job(RULE)
        job.feed(*requests(0, 1, partition=1, received=HOUR))
        job.feed(unmatched(HOUR + 30))
        assert job.feed(Line(40, partition=1, received=HOUR + 40)) == [(CLIENT, 40)]

    def test_a_replay_may_reach_a_new_partition_a_moment_later(self):
        job = Job(RULE)
        job.feed(*requests(0, 1, received=YEAR))
        job.feed(unmatched(DAY, received=YEAR + 3))
        assert job.feed(Line(2, partition=1, received=YEAR + 6)) == [(CLIENT, 2)]

    def test_a_long_scan_keeps_only_so_many_spare_rows(self, monkeypatch, caplog):
        monkeypatch.setattr(retention, "MAX_SPARE_ROWS", 20)
        job = Job(RULE)
        for day in range(5):
            job.feed(*requests(*range(day * DAY, day * DAY + HOUR, 100), received=YEAR))
        assert 20 < len(job.state) <= 30
        assert caplog.text == ""

    @pytest.mark.parametrize("wrong", [HOUR, 50 * YEAR])
    def test_a_time_in_the_future_makes_nothing_late(self, wrong, no_spare_rows):
        job = Job(RULE)
        job.feed(*requests(0, 1))
        job.feed(*[unmatched(wrong, received=2)] * 20)
        assert job.feed(Line(3)) == [(CLIENT, 3)]

    def test_a_stray_time_in_an_old_log_makes_nothing_late(self, no_spare_rows):
        job = Job(RULE)
        first, stray = requests(0, 1, received=YEAR), unmatched(DAY, received=YEAR, offset=1)
        job.feed_slices([[stray], first], ())
        assert job.feed(Line(3, received=YEAR)) == [(CLIENT, 3)]

    def test_an_older_log_sent_to_the_same_partition_still_counts(self, no_spare_rows):
        job = Job(RULE)
        job.feed(unmatched(DAY, received=YEAR))
        job.feed(*requests(0, 1, received=YEAR))
        assert job.feed(Line(2, received=YEAR)) == [(CLIENT, 2)]

    def test_a_record_whose_window_is_forgotten_is_reported(self, caplog):
        job = Job(RULE)
        job.feed(*requests(0, 1))
        job.feed(unmatched(HOUR))
        assert job.feed(Line(2, received=HOUR)) == []
        assert "came after part of their window was forgotten (1 for login)" in caplog.text

    def test_the_limit_drops_the_requests_read_first_and_says_so(self, monkeypatch, caplog):
        monkeypatch.setattr(retention, "MAX_ROWS", 3)
        monkeypatch.setattr(retention, "SMALL_RUN", 0)
        job, behind = Job(RULE), [("to come", 0)]
        job.feed(*requests(DAY, DAY, client=OTHER, source="new"), behind=behind)
        job.feed(*requests(0, 1, source="old"), behind=behind)
        assert len(job.state) == 2
        assert "login is at its limit of 3 requests: forgot the 2 that" in caplog.text
        assert job.feed(Line(2, source="old"), Line(DAY, OTHER, source="old")) == [(CLIENT, 2)]

    def test_the_limit_on_offenders_hides_none_of_a_batch(self, monkeypatch, caplog):
        monkeypatch.setattr(retention, "MAX_ROWS", 3)
        monkeypatch.setattr(retention, "SMALL_RUN", 0)
        job = Job(replace(RULE, count=1))
        assert len(job.feed(*(Line(n, f"192.0.2.{n}") for n in range(5)))) == 5
        assert job.feed(Line(6, "192.0.2.0"), Line(6, "192.0.2.9")) == [("192.0.2.9", 6)]
        assert "limit of 3 offenders: forgot the 5 that" in caplog.text
        assert job.feed(Line(7, "192.0.2.0"), Line(7, "192.0.2.9")) == [("192.0.2.0", 7)]


class TestEditedRules:
    @pytest.fixture
    def job(self):
        """OTHER is an offender, and CLIENT is one request short."""
        job = Job(RULE)
        job.feed(*requests(0, 0, 0, client=OTHER), *requests(0, 1))
        return job

    def test_new_numbers_apply_to_the_requests_held(self, job):
        job.rules = [replace(RULE, count=4, within=100)]
        assert job.feed(Line(2)) == []
        assert job.feed(Line(90)) == [(CLIENT, 90)]

    def test_new_filters_restart_the_counts_and_keep_the_offenders(self, job):
        job.rules = [replace(RULE, filter=rule(status=[401, 403]).filter)]
        assert job.feed(Line(2), *requests(2, 2, 2, client=OTHER)) == []

    def test_an_offender_keeps_the_expiry_that_it_was_given(self, job):
        job.rules = [replace(RULE, expires=1)]
        assert job.feed(*requests(50, 50, 50, client=OTHER)) == []

    def test_an_added_rule_starts_from_nothing_and_disturbs_no_other(self, job):
        job.rules = [replace(RULE, name="added"), RULE]
        job.feed(Line(2))
        assert [row["rule"] for row in job.offenders if row["client"] == CLIENT] == ["login"]

    def test_a_renamed_rule_leaves_no_state(self, job):
        job.rules = [replace(RULE, name="renamed")]
        job.feed(unmatched(2))
        assert len(job.state) == 0
