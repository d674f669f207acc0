"""`--ship` on a log whose last line lacks its newline."""

import os

from tests.sources.files.test_last_line import COMBINED, COMMON, CUT


def test_a_cut_line_of_a_live_log_is_sent_only_whole(shipping, tmp_path, caplog):
    for content in (CUT, COMBINED, COMBINED + "\n"):
        (tmp_path / "access.log").write_text(f"{COMBINED}\n{content}")
        shipping.ship(tmp_path / "access.log")
    assert shipping.received() == [COMBINED.encode()] * 2
    assert caplog.text.count("may be half written") == 1


def test_the_cut_line_of_a_finished_log_is_not_lost(shipping, tmp_path):
    (tmp_path / "access.log.1").write_text(f"{COMBINED}\n{CUT}")
    shipping.ship(tmp_path / "access.log.1")
    assert shipping.received() == [COMBINED.encode(), CUT.encode()]


def test_a_line_that_may_lack_digits_waits_until_its_file_is_quiet(shipping, tmp_path):
    (path := tmp_path / "access.log").write_text(f"{COMMON}\n{COMMON}")
    shipping.ship(path)
    assert shipping.publisher.delivered == 1
    os.utime(path, (0, 0))
    shipping.ship(path)
    assert shipping.received() == [COMMON.encode()] * 2
