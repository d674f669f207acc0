import gzip
import os
import shutil
import time
from pathlib import Path

import pytest

from fraud_ip.sources.files.rotation import is_rotated_name
from producer.follower import LiveLog
from tests.support.rotation import RotatedLog


class Server(RotatedLog):
    """Writes and rotates a log, and runs the follower one look at a time."""

    def __init__(self, folder, shipping):
        super().__init__(folder)
        self.shipping, self.seconds_ahead, self.follower = shipping, 0, None

    def write(self, count=3, path=None):
        lines = [
            b"192.0.2.1 request %d" % n for n in range(len(self.written), len(self.written) + count)
        ]
        self.append(b"".join(line + b"\n" for line in lines), path)
        self.written += lines

    def append(self, data, path=None):
        with (path or self.log).open("ab") as file:
            file.write(data)

    def look(self):
        self.follower = self.follower or LiveLog(
            self.log,
            self.shipping.shipper,
            self.shipping.positions,
            lambda: time.time_ns() + self.seconds_ahead * 10**9,
        )
        self.follower.look()

    def stop_following(self):
        self.follower.close()
        self.follower = None


@pytest.fixture
def server(tmp_path, shipping):
    made = Server(tmp_path, shipping)
    yield made
    made.stop_following()


def compress(path):
    packed = path.with_name(f"{path.name}.gz")
    packed.write_bytes(gzip.compress(path.read_bytes()))
    shutil.copystat(path, packed)
    path.unlink()


@pytest.mark.parametrize("rotate", [Server.rename, Server.copy_truncate])
@pytest.mark.parametrize("name", ["access.log.1", "access.log.old"])
def test_lines_around_a_rotation_arrive_once(server, shipping, rotate, name):
    server.write()
    server.look()
    server.write()
    rotate(server, name)
    server.write(20)  # so that the new file is longer than the old position
    server.look()
    server.look()
    assert shipping.received() == server.written


@pytest.mark.parametrize("rotate", [Server.rename, Server.copy_truncate])
def test_rotations_while_the_producer_is_down_lose_nothing(server, shipping, rotate):
    server.write()
    server.look()
    server.stop_following()
    for name in ("access.log.3", "access.log.2", "access.log.1"):
        server.write()
        old = rotate(server, name)
        if name != "access.log.1":
            compress(old)
    server.write()
    server.look()
    assert shipping.received() == server.written


def test_a_file_that_was_empty_when_the_producer_stopped_is_found_after_rotation(server, shipping):
    server.look()
    server.stop_following()
    server.write()
    server.rename("access-2024-03-05.log")
    server.look()
    assert shipping.received() == server.written


def test_older_rotations_and_other_files_are_left_alone(server, shipping):
    server.append(b"older\n", server.log.with_name("access.log.1"))
    server.write()
    server.look()
    for name in ("access.log.sha256", "access_api.log", "access-2.log"):
        server.append(b"other\n", server.log.with_name(name))
    server.look()
    assert shipping.received() == server.written


def test_late_writes_to_a_moved_file_arrive_while_the_log_is_missing(server, shipping, tmp_path):
    server.write()
    server.look()
    moved = server.log.rename(tmp_path / "elsewhere")
    server.look()
    server.write(path=moved)
    moved.unlink()
    server.look()
    server.write()
    server.look()
    assert shipping.received() == server.written


def test_a_half_written_line_waits_for_its_end_across_a_restart(server, shipping):
    server.append(b"one\ntw")
    server.look()
    server.stop_following()
    server.seconds_ahead = 3600
    server.look()
    server.append(b"o\n")
    server.look()
    assert shipping.received() == [b"one", b"two"]


def test_a_rotated_files_unended_line_is_sent_once_it_has_settled(server, shipping):
    server.append(b"one\ntwo")
    server.look()
    server.rename("access.log.1")
    server.look()
    assert shipping.publisher.delivered == 1
    server.seconds_ahead = 10
    server.look()
    assert shipping.received() == [b"one", b"two"]


def test_a_copy_that_is_behind_the_live_file_is_not_sent_again(server, shipping):
    server.write(400)
    server.look()
    shutil.copyfile(server.log, server.log.with_name("access.log.1"))
    server.write()
    server.look()
    os.truncate(server.log, 0)
    server.write()
    server.stop_following()
    server.look()
    assert shipping.received() == server.written


def test_a_half_compressed_file_is_not_sent_again(server, shipping):
    server.write(2000)
    server.look()
    old = server.rename("access.log.1")
    packed = gzip.compress(old.read_bytes())
    for part in (packed[:5], packed[5:2000], packed[2000:]):
        server.append(part, old.with_name("access.log.1.gz"))
        server.look()
    assert shipping.received() == server.written


def test_a_deleted_log_is_let_go_in_the_end(server):
    server.look()
    server.rename("access.log.1").unlink()
    server.look()
    descriptors = len(list(Path("/dev/fd").iterdir()))
    server.seconds_ahead = 3600
    server.look()
    assert len(list(Path("/dev/fd").iterdir())) < descriptors


@pytest.mark.parametrize(
    ("name", "is_rotated"),
    [
        ("access.log.12.gz", True),
        ("access.log-20240305", True),
        ("access.log.2.zst", True),
        ("access.log.2024-03-05-10.xz", True),
        ("access-2024-03-05T10-00-00.000.log.gz", True),
        ("access.log", False),
        ("access-8080.log", False),
        ("access.log.1.tmp", False),
    ],
)
def test_rotated_names_are_told_from_other_logs(name, is_rotated):
    assert is_rotated_name(Path("access.log"), name) is is_rotated
