import contextlib
import io
import itertools
import os
import sqlite3
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.sources.files.content.stream import LogStream
from fraud_ip.sources.files.content.view import FileView, RewrittenError
from producer.cursor import Cursor, locate
from producer.positions import _STEPS, Positions, digest

PIECES = st.lists(
    st.sampled_from([b"a", b"bc", b"\n", b"\r\n", b"\r", b"\xff", b"x" * 3000]), max_size=12
).map(b"".join)


class Trickle:
    def __init__(self, chunks):
        self.chunks = filter(None, chunks)

    def read(self, size):
        return next(self.chunks, b"")

    def seekable(self):
        return False


def drain(cursor):
    lines = []
    while (more := cursor.whole_lines()) is not None:
        lines += numbered(more)
    return lines


def numbered(lines):
    return [line[:2] for line in lines]


def drain_all(cursor):
    return drain(cursor) + numbered(cursor.unended_line())


def expected(content):
    lines = content.removesuffix(b"\n").split(b"\n") if content else []
    return [(n, line.removesuffix(b"\r")) for n, line in enumerate(lines, 1)]


@settings(derandomize=True, deadline=None)
@given(st.lists(PIECES))
def test_lines_do_not_depend_on_how_the_bytes_arrive(chunks):
    cursor = Cursor(LogStream(Trickle(chunks), "log"), 10**6)
    assert drain_all(cursor) == expected(b"".join(chunks))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(PIECES, max_size=5))
def test_a_growing_file_resumed_after_each_write_gives_each_line_once(tmp_path_factory, writes):
    folder, lines = tmp_path_factory.mktemp("growing"), []
    with (
        contextlib.closing(Positions(folder, "d")) as positions,
        io.FileIO(folder / "log", "a+") as file,
    ):
        for piece in [*writes, b"\n"]:
            file.write(piece)
            cursor = locate(file, "log", positions, 10**6).cursor
            if more := drain(cursor):
                lines += more
                positions.save(cursor.position())
    assert lines == expected(b"".join(writes) + b"\n")


@settings(derandomize=True, deadline=None)
@given(st.lists(PIECES))
def test_each_line_has_its_offset_and_the_crcs_around_it(chunks):
    cursor, content, end = Cursor(LogStream(Trickle(chunks), "log"), 10**6), b"".join(chunks), 0
    for line in [*itertools.chain(*iter(cursor.whole_lines, None)), *cursor.unended_line()]:
        assert (line.start, line.start_crc) == (end, zlib.crc32(content[:end]))
        end += line.length
        assert line.end_crc == zlib.crc32(content[:end])
    assert end == len(content)


def test_an_endless_line_is_cut_and_the_next_is_whole():
    cursor = Cursor(LogStream(Trickle([b"x" * 100_000] * 50 + [b"\nnext\n"]), "log"), 5000)
    (_, long), after = drain(cursor)
    assert 5000 < len(long) < 6000
    assert after == (2, b"next")


def test_a_file_rewritten_during_a_read_is_not_read_from_its_middle(tmp_path):
    path = tmp_path / "log"
    path.write_bytes(b"old\n" * 100)
    with io.FileIO(path) as file:
        view = FileView(file)
        assert view.read(8) == b"old\nold\n"
        path.write_bytes(b"newer\n" * 100)
        with pytest.raises(RewrittenError):
            view.read(8)


def test_a_newer_positions_file_is_refused(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "positions.db")) as database:
        database.execute("PRAGMA user_version = 4")
    with pytest.raises(FraudIpError, match=r"format version 4.*upgrade"):
        Positions(tmp_path, "d")


def test_a_damaged_positions_file_is_refused_with_the_remedy(tmp_path):
    (tmp_path / "positions.db").write_text("not a database, but long enough to seem one " * 9)
    with pytest.raises(FraudIpError, match=r"damaged.*delete it"):
        Positions(tmp_path, "d")


def test_a_state_folder_that_cannot_be_made_is_bad_usage(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match="--state-dir"):
        Positions(tmp_path / "file" / "state", "d")


def test_a_path_has_one_follower_for_each_destination(tmp_path):
    log = tmp_path / "log"
    with Positions(tmp_path, "d").claim(log), Positions(tmp_path, "other").claim(log):
        second = Positions(tmp_path, "d")
        with pytest.raises(FraudIpError, match="another producer"), second.claim(log):
            pass


def test_positions_of_version_1_gain_their_crc_and_are_continued(tmp_path, place):
    old = b"".join(b"line %d\n" % n for n in range(2000))
    digests = (digest(part) for part in (b"line 0", old[:4096], old[-4096:]))
    with contextlib.closing(sqlite3.connect(tmp_path / "positions.db")) as database:
        database.executescript(f"{_STEPS[0]}; PRAGMA user_version = 1")
        database.execute(
            "INSERT INTO positions VALUES ('d', ?, ?, ?, ?, 2000, NULL, 7)", (*digests, len(old))
        )
        database.commit()
    with contextlib.closing(Positions(tmp_path, "d")) as positions:
        assert place(old[:5000], positions).is_earlier_copy
        assert drain(place(old + b"new\n", positions).cursor) == [(2001, b"new")]
        (saved,) = place(old, positions).alike
    assert (saved.id, saved.crc) == (7, zlib.crc32(old))


def test_a_log_that_differs_only_in_its_middle_is_another_log(tmp_path, place):
    ends = b"health check\n" * 400
    with contextlib.closing(Positions(tmp_path, "d")) as positions:
        for middle, count in ((b"a\n", 801), (b"b\n", 801), (b"a\n", 0)):
            cursor = place(ends + middle + ends, positions).cursor
            assert len(drain(cursor)) == count
            positions.save(cursor.position())


def test_a_bookmark_spares_reading_a_followed_file_again_unless_it_was_rewritten(
    tmp_path, place, monkeypatch
):
    old, read, pread = b"".join(b"line %d\n" % n for n in range(10**6)), [], os.pread
    with contextlib.closing(Positions(tmp_path, "d")) as positions:
        drain(cursor := place(old, positions).cursor)
        positions.save(cursor.position())
        monkeypatch.setattr(os, "pread", lambda *given: read.append(given[1]) or pread(*given))
        grown = place(old + b"new\n", positions, bookmark=cursor.bookmark())
        assert drain(grown.cursor) == [(10**6 + 1, b"new")] and sum(read) < len(old) / 4
        other = place(old[:-2] + b"x\n", positions, bookmark=cursor.bookmark())
        assert other.cursor.id is None


@pytest.fixture
def place(tmp_path):
    """Where a log with this content stands."""
    with io.FileIO(tmp_path / "log", "w+") as file:

        def place(content, positions, **options):
            (tmp_path / "log").write_bytes(content)
            return locate(file, "log", positions, 10**6, **options)

        yield place
