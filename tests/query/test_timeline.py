import pytest

from fraud_ip.query.figures.timeline import DAY, HOUR, Count, Timeline, step_for, without_strays


def count(moment, records=1, fraud=0):
    return Count(moment, moment, None, records, fraud)


@pytest.mark.parametrize(
    ("length", "step"),
    [(0, 1), (45, 1), (HOUR, 30), (DAY, 900), (30 * DAY, 6 * HOUR), (365 * DAY, 7 * DAY)],
)
def test_the_bucket_suits_the_span(length, step):
    assert step_for(1_700_000_000, 1_700_000_000 + length) == step


def test_a_silence_is_a_run_of_empty_buckets():
    timeline = Timeline.of([count(61, 3, 1), count(119), count(240, 2, 2)], 60)
    assert [(bucket.start, bucket.records, bucket.share) for bucket in timeline.buckets] == [
        (60, 4, 0.25),
        (120, 0, 0),
        (180, 0, 0),
        (240, 2, 1),
    ]


def test_only_a_few_records_far_from_the_rest_are_strays():
    log = [count(day * DAY, 100) for day in range(1000, 1004)]
    assert without_strays([count(0), *log, count(5000 * DAY)]) == log
    for kept in (count(1020 * DAY), count(5000 * DAY, 100)):
        assert without_strays([*log, kept]) == [*log, kept]
