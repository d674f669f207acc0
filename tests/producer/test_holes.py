"""Holes as the readers see them, without Kafka."""

import contextlib
import gzip
import io
import os
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fraud_ip.sources.files.content.stream import LogStream, open_log
from fraud_ip.sources.files.content.view import FileView, RewrittenError
from producer.cursor import Cursor, locate
from producer.positions import Position, Positions
from tests.producer.rotating import RELEASED, numbered, text
from tests.producer.test_cursor import Trickle, drain, drain_all, expected

LOG = text(numbered(0, 500))


@pytest.fixture
def log(tmp_path):
    return tmp_path / "access.log"


@pytest.fixture
def positions(tmp_path):
    with contextlib.closing(Positions(tmp_path, "d")) as made:
        yield made


def new_lines(path, positions):
    with io.FileIO(path) as file:
        cursor = locate(file, "log", positions, 2**20).cursor
        lines = drain_all(cursor)
        positions.save(cursor.position())
    return [line for _, line in lines]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("hole", [1, 2, 3, 4095, 4096, 256 * 1024, 700_001])
def test_a_leading_hole_of_any_size_is_dropped_and_is_not_utf16(log, hole, pack):
    log.write_bytes(pack(bytes(hole) + LOG))
    with open_log(log) as reader:
        reader.skip(5)
        assert (reader.hole, reader.read()) == (hole, LOG[5:])


@pytest.mark.parametrize(
    ("hole", "encoding"),
    [
        (hole, encoding)
        for hole in (0, 2, 256 * 1024 - 2)
        for encoding in ("utf-16-le", "utf-16-be")
    ],
)
def test_the_nul_of_a_utf16_character_is_no_hole(log, hole, encoding):
    log.write_bytes(bytes(hole) + LOG.decode().encode(encoding))
    with open_log(log) as reader:
        assert (reader.hole, reader.read()) == (hole, LOG)


def test_the_mark_of_big_endian_utf32_is_no_hole(log):
    log.write_bytes(f"\ufeff{LOG.decode()}".encode("utf-32-be"))
    with open_log(log) as reader:
        assert (reader.hole, reader.read()) == (0, LOG)


def test_a_sparse_hole_is_not_read(log, positions, monkeypatch):
    sizes, pread = [], os.pread

    def counted(descriptor, size, offset):
        sizes.append(size)
        assert sum(sizes) < 10 * 2**20
        return pread(descriptor, size, offset)

    monkeypatch.setattr(os, "pread", counted)
    with io.FileIO(log, "w") as server:
        server.seek(50 * 10**9 + 1)
        for lines in (numbered(0, 500), numbered(500, 510)):
            server.write(text(lines))
            assert new_lines(log, positions) == lines
    assert sizes


@settings(derandomize=True, deadline=None)
@given(
    st.lists(
        st.lists(st.sampled_from([b"ab", b"\n", b"\0", bytes(300), bytes(9000)]), max_size=5).map(
            b"".join
        )
    )
)
def test_inner_holes_go_however_the_bytes_arrive(chunks):
    lines = [re.sub(b"\0{512,}", b"", line.lstrip(b"\0")) for line in b"".join(chunks).split(b"\n")]
    cursor = Cursor(LogStream(Trickle(chunks), "log"), 10**6)
    assert drain_all(cursor) == expected(b"\n".join(lines))


def test_a_hole_does_not_count_against_a_lines_length():
    chunks = [b"one\ntw", *[bytes(100_000)] * 5, b"o\n", bytes(100_000), b"x" * 6000, b"\n"]
    one, two, (_, long) = drain(Cursor(LogStream(Trickle(chunks), "log"), 5000))
    assert (one, two) == ((1, b"one"), (2, b"two"))
    assert len(long) > 5000


def test_a_truncation_during_a_read_is_noticed_behind_a_hole(log):
    with io.FileIO(log, "w") as server, io.FileIO(log) as file:
        server.write(bytes(5000) + LOG)
        view = FileView(file)
        view.read(6000)
        server.truncate(0)
        server.write(LOG)
        with pytest.raises(RewrittenError):
            view.read(6000)


def test_generations_with_the_same_text_are_told_apart_by_their_holes(log, positions):
    for hole in (0, len(LOG), 2 * len(LOG)):
        log.write_bytes(bytes(hole) + LOG)
        assert new_lines(log, positions) == numbered(0, 500)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("case", RELEASED)
def test_a_released_position_is_continued_and_claims_no_other_generation(
    log, positions, case, pack
):
    hole, count = map(int, re.findall(r"\d+", case))
    positions.save(Position(*RELEASED[case]))
    log.write_bytes(bytes(4500) + text(numbered(1000, 1010)))
    assert new_lines(log, positions) == numbered(1000, 1010)
    for first, end in ((count, count), (count, 450), (450, 500)):
        log.write_bytes(pack(bytes(hole) + text(numbered(0, end))))
        assert new_lines(log, positions) == numbered(first, end)


def test_a_copy_that_is_still_all_hole_takes_no_released_position(log, positions):
    positions.save(Position(*RELEASED["hole 5000, 400 lines"]))
    log.write_bytes(bytes(4500))
    with io.FileIO(log) as file:
        locate(file, "log", positions, 2**20, later_holes=[50_000])
    log.write_bytes(bytes(5000) + LOG)
    assert new_lines(log, positions) == numbered(400, 500)
