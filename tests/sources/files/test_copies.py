"""Files that are the start of another file, and files that only start alike."""

import gzip
import threading

import pytest

from fraud_ip.sources.files.content import runs as content
from fraud_ip.tables.opening import open_writer
from fraud_ip.tables.upkeep import retention
from fraud_ip.tables.upkeep.schedule import compact_all
from tests.support.product import log_line
from tests.support.scanning import lines


def hourly(first, end):
    """A line an hour, and now and then one that has no time or is not UTF-8."""
    return b"".join(
        b"caf\xe9 %d\r\n" % n
        if n % 5 == 0
        else log_line("192.0.2.1", f"05/Mar/2024:{n:02}:00:00 +0000").encode() + b"\r\n"
        for n in range(first, end)
    )


def behind_a_hole(data):
    return bytes(5000) + data


def expire_before(site, seconds):
    with open_writer(site.loaded(), "expire", threading.Event()) as writer:
        old = retention.find_expired(writer.storage, writer.state, {"iprecords": 0}, seconds)
        retention.expire(writer, old)


@pytest.mark.parametrize(
    ("short", "long", "pack"),
    [
        (1, 2, bytes),
        (20, 40, bytes),
        (20, 200, gzip.compress),
        (150, 200, gzip.compress),
        (20, 40, behind_a_hole),
        (150, 200, behind_a_hole),
    ],
)
def test_a_prefix_adds_nothing_in_either_order_in_one_command_or_two(site, short, long, pack):
    paths = [site.folder / "short.log", site.folder / "long.log"]
    for path, count in zip(paths, (short, long), strict=True):
        path.write_bytes(pack(lines(0, count).encode()))
    for number, ordered in enumerate([paths, paths[::-1]]):
        site.out = site.folder / f"at once {number}"
        assert site.scan_files(*ordered) == long
        site.out = site.folder / f"in turn {number}"
        assert sum(site.scan_files(path) for path in ordered * 2) == long
        assert site.text() == lines(0, long)


@pytest.mark.parametrize("size", [1, 60, 100, 4095, 4096, -1])
def test_a_prefix_that_ends_within_a_line_adds_nothing(site, caplog, size):
    site.scan(lines(0, 200))
    assert site.scan(lines(0, 200)[:size], "cut.log") == 0
    assert caplog.text.rstrip().endswith("shorter copy of access.log, which was scanned")


@pytest.mark.parametrize("count", [1, 2, 12])
def test_a_prefix_is_known_over_many_hours_commits_and_unreadable_lines(
    site, small_blocks, caplog, count
):
    for end in (3, 9, 20):
        site.scan(hourly(0, end))
    assert site.scan(hourly(0, count), "copy.log") == 0
    assert "could not be compared" not in caplog.text


def test_a_prefix_is_known_after_compaction(site):
    for end in (10, 20, 40):
        site.scan(lines(0, end))
    with open_writer(site.loaded(), "compact", threading.Event()) as writer:
        assert compact_all(writer, 0, threading.Event()) == 3
    assert site.scan(lines(0, 25), "copy.log") == 0


@pytest.mark.parametrize("common", [19, 150])
@pytest.mark.parametrize(
    "other", [lines(900, 901), log_line("192.0.2.1", "06/Mar/2024:10:00:00 +0000"), "prose\n"]
)
def test_a_shorter_file_that_only_starts_alike_is_stored_whole(site, caplog, common, other):
    site.scan(lines(0, 200))
    assert site.scan(lines(0, common) + other, "other.log") == common + 1
    assert "starts like access.log but then differs" in caplog.text
    assert site.scan(lines(0, common) + other, "other.log") == 0


def test_one_changed_line_in_the_middle_makes_another_file(site, monkeypatch):
    monkeypatch.setattr(content, "BLOCK_BYTES", 2000)
    site.scan(lines(0, 100))
    assert site.scan(lines(0, 70) + lines(900, 901) + lines(71, 80)) == 80


def test_a_copy_that_outgrows_its_original_adds_the_rest(site):
    assert [site.scan(lines(0, end)) for end in (40, 20, 30, 45)] == [40, 0, 0, 5]


def test_a_line_that_was_stored_half_written_is_named_as_a_doubt(site, caplog):
    site.scan(lines(0, 5)[:-10], "access.log.1")
    site.scan(lines(0, 40))
    assert site.scan(lines(0, 20), "copy.log") == 0
    assert "1 of its lines could not be compared" in caplog.text


def test_lines_whose_rows_have_expired_are_named_as_a_doubt(site, caplog):
    site.scan(lines(0, 200))
    expire_before(site, 2 * 10**9)
    assert site.scan(lines(0, 150), "copy.log") == 0
    assert "150 of its lines could not be compared" in caplog.text
    assert site.scan(lines(0, 100) + log_line("192.0.2.1", "06/Mar/2024:10:00:00 +0000")) == 101
