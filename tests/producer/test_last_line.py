"""`--ship` on a log whose last line lacks its newline."""

import os

import pytest

from tests.scan.test_last_line import COMBINED, COMMON, CUT


@pytest.mark.parametrize("name", ["access.log", "access.log.1"])
def test_a_cut_line_is_sent_only_whole(shipping, tmp_path, caplog, name):
    for content in (CUT, COMBINED, COMBINED + "\n"):
        (tmp_path / name).write_text(f"{COMBINED}\n{content}")
        shipping.ship(tmp_path / name)
    assert shipping.received() == [COMBINED.encode()] * 2
    assert caplog.text.count("seems half written") == 1


def test_a_line_that_may_lack_digits_waits_until_its_file_is_quiet(shipping, tmp_path):
    (path := tmp_path / "access.log").write_text(f"{COMMON}\n{COMMON}")
    shipping.ship(path)
    assert shipping.publisher.delivered == 1
    os.utime(path, (0, 0))
    shipping.ship(path)
    assert shipping.received() == [COMMON.encode()] * 2
