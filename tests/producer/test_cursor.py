import contextlib
import io
import sqlite3

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.sources.files.content.stream import LogStream
from fraud_ip.sources.files.content.view import FileView, RewrittenError
from producer.cursor import Cursor, locate
from producer.positions import Positions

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
        lines += more
    return lines


def expected(content):
    lines = content.removesuffix(b"\n").split(b"\n") if content else []
    return [(n, line.removesuffix(b"\r")) for n, line in enumerate(lines, 1)]


@settings(derandomize=True, deadline=None)
@given(st.lists(PIECES))
def test_lines_do_not_depend_on_how_the_bytes_arrive(chunks):
    cursor = Cursor(LogStream(Trickle(chunks), "log"), 10**6)
    assert drain(cursor) + cursor.unended_line() == expected(b"".join(chunks))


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
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(FraudIpError, match=r"format version 3.*upgrade"):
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
