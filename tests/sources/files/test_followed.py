"""Live logs through the loop, a few turns at a time."""

import contextlib
import gzip
import itertools
import os
import threading
import time
from collections import Counter

import pytest

from fraud_ip.infra.runners.threads import ThreadRunner
from fraud_ip.pipeline.intake import Intake
from fraud_ip.pipeline.judging import Judge
from fraud_ip.pipeline.loop import Loop
from fraud_ip.query.audit import audit
from fraud_ip.sources.files import cadence, followed, rotation
from fraud_ip.sources.files.followed import FollowedFiles, live_logs
from fraud_ip.tables.opening import open_writer
from fraud_ip.tables.upkeep import tidying
from fraud_ip.tables.upkeep.schedule import open_upkeep
from tests.support.product import log_line
from tests.support.rotation import RotatedLog
from tests.support.scanning import lines


class Server(RotatedLog):
    def __init__(self, site):
        super().__init__(site.folder)
        self.site, self.pattern = site, self.log
        self._running, self._batches = contextlib.ExitStack(), None

    def write(self, count=3, path=None, text=None):
        text = text or lines(len(self.written), len(self.written) + count)
        with (path or self.log).open("a") as file:
            file.write(text)
        self.written += text.splitlines()

    def turn(self, count=3):
        if not self._batches:
            settings, self.stop = self.site.loaded(), threading.Event()
            self.writer = self._running.enter_context(open_writer(settings, "run", self.stop))
            self._loop = Loop(intake := Intake(settings), Judge(settings), self.writer)
            self._source = FollowedFiles(self.writer, intake.parser, self.stop, [str(self.pattern)])
            self._running.callback(self._source.close)
            self._source.resume()
            self._batches = self._source.batches()
        for batch in filter(None, itertools.islice(self._batches, count)):
            self._loop.take(self._source, batch, ThreadRunner(self.writer.storage, 3))

    def kill(self):
        self._running.close()
        self._batches = None

    def check(self):
        self.turn(6)
        assert Counter(row["record"] for row in self.site.rows()) == Counter(self.written)


@pytest.fixture
def server(site, monkeypatch):
    for module, names in (
        (followed, ("_POLL_SECONDS", "_SEARCH_SECONDS")),
        (cadence, ("_LEAST_SECONDS", "_ALERT_TICK_SECONDS", "_TICK_SECONDS", "_ALERT_SECONDS")),
        (rotation, ("_SETTLED_NS", "_REWRITING_SECONDS")),
    ):
        for name in names:
            monkeypatch.setattr(module, name, 0)
    yield (made := Server(site))
    made.kill()


def compress(path):
    path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


@pytest.mark.parametrize("rotate", [Server.rename, Server.copy_truncate])
@pytest.mark.parametrize("is_down", [False, True])
@pytest.mark.parametrize("count", [2, 80])
def test_rotations_and_compression_lose_and_repeat_nothing(server, rotate, is_down, count):
    server.write(count)
    server.check()
    for number in (3, 2, 1):
        (server.kill if is_down else server.turn)()
        server.write(count)
        old = rotate(server, f"access.log.{number}")
        server.write(count + 1)
        (server.kill if is_down else server.turn)()
        if number > 1:
            compress(old)
    server.check()


def test_a_copy_that_ends_before_what_was_read_adds_nothing(server):
    server.write(80)
    server.turn()
    copy = server.log.read_bytes()
    server.write()
    server.turn()
    server.log.with_name("access.log.1").write_bytes(copy)
    os.truncate(server.log, 0)
    server.write()
    server.check()


def test_a_server_that_is_slow_to_reopen_and_a_file_that_is_moved_away(server):
    server.write()
    server.turn()
    old = server.rename("elsewhere")
    server.write(path=old), server.write()
    server.check()


def test_files_rotated_before_the_first_start_are_left_alone_and_a_scan_is_continued(server):
    server.log.with_name("access.log.1").write_text(lines(900, 910))
    time.sleep(0.01)
    server.write()
    server.site.scan_files(server.log)
    server.write()
    server.check()
    server.kill()
    assert server.site.scan_files(server.log) == 0


def test_a_glob_takes_files_that_appear_later_in_one_batch_and_no_rotated_ones(server):
    server.pattern, other = server.log.with_name("*.log*"), server.log.with_name("shop.log")
    server.write()
    server.turn()
    server.kill()
    server.write(path=other.with_name("shop.log.1")), server.write(path=other)
    server.check()
    server.write(), server.write(path=other)
    server.check()
    assert len({row["batch_id"] for row in server.site.rows()[-6:]}) == 1
    assert sorted(live_logs(str(server.pattern))) == [server.log, other]


def test_a_half_written_line_waits_for_its_end(server):
    server.write()
    with server.log.open("a") as file:
        file.write((line := lines(3, 4))[:30]), file.flush()
        server.check()
        file.write(line[30:])
    server.written.append(line.strip())
    server.check()


@pytest.mark.parametrize("is_in_place", [False, True])
def test_a_trimmed_log_is_not_counted_again(server, is_in_place):
    for _ in range(3):
        server.write(40)
        server.check()
        kept = "".join(server.log.read_text().splitlines(keepends=True)[-25:])
        if not is_in_place:
            server.log.unlink()
        server.log.write_text(kept)
    server.write()
    server.check()


def view(number):
    return log_line("192.0.2.1", path=f"/{number}").replace("agent", "Mozilla/5.0") + "\n"


@pytest.mark.parametrize("then", ["another line", "a flood", "time", "a stop"])
def test_plain_views_wait_in_memory_for_company(server, monkeypatch, then):
    server.write(text=view(0))
    server.check()
    server.write(text=view(1))
    server.turn()
    assert len(server.site.rows()) == 1
    os.truncate(server.log, 0)
    if then == "time":
        monkeypatch.setattr(cadence, "_PLAIN_SECONDS", 0)
    elif then == "a stop":
        server.stop.set()
    else:
        server.write(text="".join(map(view, range(2, 999))) if then == "a flood" else None)
    server.check()


def test_many_small_commits_leave_few_files(server, monkeypatch):
    monkeypatch.setattr(tidying, "COMMITS_A_ROUND", 15)
    monkeypatch.setattr(tidying, "KEPT", 3)
    server.site.settings["compaction.delay"] = "10000d"
    server.turn()
    with open_upkeep(server.site.loaded(), server.writer, is_tidy=True) as upkeep:
        for _ in range(60):
            server.write(1), server.turn(2), upkeep.step()
    server.check()
    assert len(list(server.site.out.glob("iprecords/*/*/*"))) < 30
    assert audit(server.site.loaded()).damage == []
