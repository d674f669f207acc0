"""A log that loses lines at its top, as by `tail -n`."""

import pytest

from fraud_ip.query.audit import audit
from tests.support.product import log_line
from tests.support.scanning import lines

RULES = {"thresholds": {"login": {"count": 20, "within": "1h", "status": 401}}}


def failures(count, is_same=False):
    times = (f"05/Mar/2024:10:00:{0 if is_same else n:02} +0000" for n in range(count))
    return "".join(f"{log_line('198.51.100.9', when, '/login', 401)}\n" for when in times)


def test_each_line_is_stored_and_counted_once_however_often_it_is_trimmed(site, small_blocks):
    site.rules(RULES)
    whole = lines(0, 30) + failures(10) + lines(30, 60)
    rows = whole.splitlines(keepends=True)
    for first, end in ((0, 42), (10, 45), (10, 46), (25, 46), (33, 60), (40, 70)):
        site.scan("".join(rows[first:end]))
    assert (site.text(), site.rows("offenders")) == (whole, [])
    assert site.scan("".join(rows[:42]), "backup.log") == 0
    found = audit(site.loaded())
    assert found.damage == [] and any("passed over 86 lines" in note for note in found.notes)


def test_it_may_be_cut_within_a_line_and_be_rotated(site):
    site.scan(lines(0, 100))
    assert site.scan(lines(0, 110)[1234:], "access.log.1") == 10
    assert site.text() == lines(0, 110)


@pytest.mark.parametrize("other", [lines(200, 203), lines(200, 210), lines(200, 250)])
def test_another_servers_log_that_ends_alike_is_stored_whole(site, other):
    site.scan(lines(0, 10) + lines(100, 140))
    assert site.scan(other + lines(100, 141)) == other.count("\n") + 41


def test_a_few_equal_lines_are_stored_again_since_a_rotation_looks_the_same_but_not_counted(site):
    site.rules(RULES)
    for first in (0, 9, 10):
        site.scan(lines(first, 10) + failures(10, is_same=True))
    assert (len(site.rows()), site.rows("offenders")) == (41, [])
