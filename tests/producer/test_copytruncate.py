"""Shipping a log that was opened without append, and is rotated by the real logrotate."""

import contextlib
import os
import shutil
import time

import pytest

from producer.follower import LiveLog
from producer.positions import Position
from tests.producer.rotating import COMPRESSIONS, RELEASED, RedirectedServer, numbered, text


@pytest.fixture(params=COMPRESSIONS)
def server(tmp_path, request):
    with contextlib.closing(RedirectedServer(tmp_path, request.param)) as made:
        yield made


def following(log, shipping):
    """A follower to which every rotated file has settled."""
    return contextlib.closing(
        LiveLog(log, shipping.shipper, shipping.positions, lambda: time.time_ns() + 10 * 10**9)
    )


def test_a_running_follower_sends_each_line_once(server, shipping):
    with following(server.log, shipping) as follower:
        for seen, unseen in ((300, 1), (0, 1), (2, 300), (196, 0)):
            server.write(seen)
            follower.look()
            server.write(unseen)
            server.rotate()
            server.write(0 if seen == 300 else 3)
            follower.look()
    assert shipping.received() == server.written


def test_a_follower_that_was_down_sends_the_generations_that_it_missed(server, shipping):
    for rotations in (0, 1, 3):
        for count in (300, 1, 20)[:rotations]:
            server.write(count)
            server.rotate()
        server.write(250)
        with following(server.log, shipping) as follower:
            follower.look()
    assert shipping.received() == server.written


def test_shipping_all_generations_now_and_then_sends_each_line_once(server, shipping):
    server.output.seek(2 * 10**6)  # a hole that is too large for a record
    for count in (300, 1, 20):
        server.rotate()
        server.write(count)
        shipping.ship(*server.generations())
        server.write(2)
    shipping.ship(*server.generations())
    assert sorted(shipping.received()) == sorted(server.written)
    shipping.shipper.check()


def test_from_start_forgets_one_generation_only(shipping, tmp_path):
    older, newer = tmp_path / "access.log.1", tmp_path / "access.log"
    older.write_bytes(bytes(5000) + b"older\n")
    newer.write_bytes(bytes(5006) + b"newer\n")
    shipping.ship(older, newer)
    shipping.shipper.forget(str(newer))
    shipping.ship(older, newer)
    assert shipping.received() == [b"older", b"newer", b"newer"]


@pytest.mark.parametrize("copied", [2, 400])
def test_a_copy_that_is_behind_the_live_file_is_not_sent_again(shipping, tmp_path, caplog, copied):
    server = RedirectedServer(tmp_path)
    with contextlib.closing(server), following(server.log, shipping) as follower:
        server.output.seek(5000)
        server.write(copied)
        time.sleep(0.01)  # past the tick of the file system's clock
        shutil.copyfile(server.log, tmp_path / "access.log.1")
        server.write(3)
        follower.look()
        os.truncate(server.log, 0)
        server.write(3)
    with following(server.log, shipping) as follower:
        follower.look()
    assert shipping.received() == server.written
    assert "access.log.1: it seems a shorter copy" in caplog.text


@pytest.mark.parametrize(("next_hole", "unsent"), [(400, []), (390, numbered(0, 390))])
def test_a_released_position_past_a_files_end_is_its_own_only_before_the_next_hole_ends(
    shipping, tmp_path, next_hole, unsent
):
    log = tmp_path / "access.log"
    shipping.positions.save(Position(*RELEASED["hole 5000, 400 lines"]))
    shipping.positions.save_since(log, 0)
    log.with_name("access.log.1").write_bytes(bytes(5000) + text(numbered(0, 390)))
    log.write_bytes(bytes(5000 + len(text(numbered(0, next_hole)))) + text(numbered(900, 903)))
    for _ in range(2):
        with following(log, shipping) as follower:
            follower.look()
    assert shipping.received() == unsent + numbered(900, 903)
