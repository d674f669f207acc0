"""A small file system of its own is filled to the last block."""

import contextlib
import errno
import os
import random
import subprocess
import threading
from concurrent.futures import Executor, Future

import pytest
from click.testing import CliRunner

from fraud_ip.cli.jobs import tables
from fraud_ip.enforce.export.formats import BlockList, render
from fraud_ip.enforce.export.selection import Criteria
from fraud_ip.enforce.export.watch import Target, Watch
from fraud_ip.infra.storage import LocalStorage
from fraud_ip.infra.storage.out_file import OutFile
from fraud_ip.jobs.scan import scan
from fraud_ip.rules.in_force import open_lookup
from fraud_ip.settings import load_settings
from fraud_ip.tables import inbox
from fraud_ip.tables.layout import RAW
from fraud_ip.tables.log import reserve
from fraud_ip.tables.opening import open_writer
from fraud_ip.tables.overrides import Override
from fraud_ip.tables.upkeep.compaction import Compactor
from fraud_ip.tables.upkeep.schedule import Upkeep
from tests.support.faulty_storage import FaultyStorage, InjectedFault
from tests.support.product import flags, log_line, rows
from tests.support.served import served
from tests.support.shop import ATTACKER, SHOPPER, Shop
from tests.support.warehouse import GRACE, add_batch, recovered, stage, stored


@pytest.fixture
def small(tmp_path):
    (folder := tmp_path / "small").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", str(folder)]
    try:
        subprocess.run(mount, check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("mounting a tmpfs takes root on Linux")
    yield LocalStorage(folder)
    subprocess.run(["umount", "--lazy", str(folder)], check=True)


def fill(disk, path="ballast"):
    (disk.root / path).parent.mkdir(parents=True, exist_ok=True)
    with (disk.root / path).open("ab", buffering=0) as file, no_space():
        while True:
            file.write(bytes(4096))


@contextlib.contextmanager
def no_space():
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        yield


def free(disk):
    found = os.statvfs(disk.root)
    return found.f_bavail * found.f_frsize


def expire_command(disk, monkeypatch):
    monkeypatch.setattr(tables, "stop_on_signals", threading.Event)
    given = flags({"output.path": disk.root, "retention.iprecords": "1h"})
    done = CliRunner().invoke(tables.command, ["expire", "--yes", *given], catch_exceptions=False)
    assert done.exit_code == 0, done.output


def test_a_scan_that_fills_the_disk_gives_the_room_back(small, tmp_path):
    hours = (f"05/Mar/2024:{n // 50:02}:00:00 +0000" for n in range(400))  # a file for each
    lines = (
        log_line("192.0.2.1", hour, f"/{random.Random(n).randbytes(500).hex()}")
        for n, hour in enumerate(hours)
    )
    (log := tmp_path / "access.log").write_text("\n".join(lines) + "\n")
    (rules := tmp_path / "rules.yaml").write_text("block: {ours: {entries: [203.0.113.7]}}")
    settings = load_settings(None, {"output.path": str(small.root), "rules.file": str(rules)})
    small.write("ballast", bytes(700_000))
    left = set()
    for _ in range(3):
        with no_space():
            scan(settings, [log], threading.Event())
        assert small.list("_staging") == []
        left.add(free(small))
    assert len(left) == 1 and left.pop() > 250_000
    small.delete("ballast")
    scan(settings, [log], threading.Event())
    assert len(rows(small.root, RAW)) == 400


def test_expire_frees_a_disk_that_has_no_block_left(small, monkeypatch):
    add_batch(recovered(small), count=20_000)
    for _ in range(2):  # the reserve must be there again for the next time
        fill(small)
        expire_command(small, monkeypatch)
        assert stored(small) == [] and small.stat(reserve.PATH)
    small.delete("ballast")
    add_batch(recovered(small))


@pytest.mark.parametrize("leftover", ["_staging/{}-0123456789ab/a", "_compacted/0-0123456789ab/a"])
@pytest.mark.parametrize("has_reserve", [True, False], ids=["reserve", "from before reserves"])
def test_the_next_writer_frees_what_a_killed_one_filled_the_disk_with(small, leftover, has_reserve):
    writer = recovered(small)
    for _ in range(batches := 1 if has_reserve else 6):
        add_batch(writer)
    if not has_reserve:
        small.delete(reserve.PATH)
    fill(small, leftover.format(batches))
    settings = load_settings(None, {"output.path": str(small.root)})
    with open_writer(settings, "scan", threading.Event()) as writer:
        assert free(small) > 800_000
        add_batch(writer)
    assert stored(small) == list(range(2 * batches + 2))


def test_with_nothing_to_draw_on_the_error_says_so_and_nothing_is_lost(small, monkeypatch):
    add_batch(recovered(small))
    small.delete(reserve.PATH)
    fill(small)
    with pytest.raises(OSError, match="No space left on device, and the reserve is used up"):
        expire_command(small, monkeypatch)
    assert stored(small) == [0, 1]


@pytest.mark.parametrize("failing", ["staging", "commit"])
def test_each_retry_of_a_batch_has_the_room_of_the_first(small, failing):
    add_batch(writer := recovered(small))
    room = free(small)
    for _ in range(3):
        commit = stage(writer)
        fill(small, f"{writer.new_staging()}/more")
        if failing == "commit":
            with no_space():
                commit()
        writer.recover()
        assert free(small) == room
    add_batch(writer)
    assert stored(small) == list(range(4))


def test_the_stream_expires_on_a_full_disk_before_its_first_batch_can_fail(small):
    class Busy(Executor):
        def submit(self, work, *args):
            return Future()

    add_batch(writer := recovered(small), count=20_000)
    fill(small)
    inbox.submit(small, "override-1", Override(ATTACKER, "pardon", "x", "y", 1, None))
    settings = load_settings(None, {"retention.iprecords": "1h"})
    Upkeep(settings, writer, Compactor(writer, Busy(), GRACE, 0)).step()
    add_batch(writer)
    assert stored(small) == [20_000, 20_001]


@pytest.fixture
def cramped(small, tmp_path, capsys, monkeypatch):
    """A shop with an offender, and a watched export, on the small disk."""
    monkeypatch.setenv("XDG_STATE_HOME", str(small.root / "state"))
    monkeypatch.setattr(reserve, "BYTES", 256 * 2**10)
    shop = Shop(tmp_path, capsys)
    shop.options["output.path"] = str(small.root)
    shop.attack()
    settings, file = shop.settings(), small.root / "deny.txt"
    target = Target(OutFile(file), "plain", None, 1)
    watch = Watch(settings, open_lookup(settings), Criteria(), target)

    def watched():
        fill(small)
        watch.step()
        return file.read_text().split()

    watch.step()
    shop.watched = watched
    return shop


@pytest.mark.parametrize("without", [None, reserve.PATH, "_writer/spare"])
def test_overrides_take_effect_on_a_disk_that_is_filled_again_each_time(small, cramped, without):
    if without:
        small.delete(without)
    assert cramped.watched() == [ATTACKER]
    cramped.run("block", SHOPPER, "--reason", "x", "--for", "1h")
    assert cramped.watched() == [SHOPPER, ATTACKER]
    for client, left in [(ATTACKER, [SHOPPER]), (SHOPPER, [])]:
        assert "not blocked: pardon" in cramped.run("pardon", client, "--reason", "x")
        assert cramped.watched() == left
    assert without == reserve.PATH or small.stat(reserve.PATH).size > reserve.BYTES * 0.9
    small.delete("ballast")
    cramped.visit(SHOPPER)
    assert len(rows(small.root, "overrides")) == 3 and inbox.waiting(small) == []
    assert small.stat(reserve.PATH).size == reserve.BYTES
    assert len(small.list("_writer/spare")) == reserve.SPARES
    assert "audit clean" in cramped.run("audit")


def test_the_console_pardons_on_a_full_disk(small, cramped):
    with served(cramped) as web:
        fill(small)
        assert web.blocked() == [ATTACKER]
        answer = web.post(f"/api/clients/{ATTACKER}/pardon", json={"reason": "\U0001f6d2" * 1000})
        assert (answer.json()["basis"], web.blocked()) == ("pardon", [])


def test_overrides_outlast_the_spares(small, monkeypatch):
    monkeypatch.setattr(reserve, "BYTES", 512 * 2**10)
    add_batch(recovered(small))
    for number in range(100):
        fill(small)
        inbox.submit(small, f"override-{number}", Override(ATTACKER, "pardon", "x", "y", 1, None))
    assert {inbox.read(small, each).client for each in inbox.waiting(small)} == {ATTACKER}
    assert len(inbox.waiting(small)) == 100 and small.stat(reserve.PATH)


def test_an_empty_export_grows_on_a_full_disk(cramped):
    cramped.run("pardon", ATTACKER, "--reason", "x")
    assert cramped.watched() == [] == cramped.watched()
    cramped.run("block", SHOPPER, "--reason", "x", "--for", "1h")
    assert cramped.watched() == [SHOPPER]


def test_a_block_is_lifted_though_new_ones_do_not_fit_in_the_export(small, shop, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(shop.folder / "state"))
    shop.attack()
    target = Target(OutFile(file := small.root / "deny.nft"), "nftables", None, 1)
    watch = Watch(shop.settings(), open_lookup(shop.settings()), Criteria(), target)
    watch.step(), fill(small)
    shop.run("block", "198.18.0.0/20", "--reason", "x", "--for", "1h")
    shop.run("pardon", ATTACKER, "--reason", "x")
    watch.step()
    assert file.read_text() == render(BlockList(), "nftables")
    small.delete("ballast")
    watch.step()
    assert file.read_text().count("198.18.") == 4096


def test_the_files_of_a_commit_whose_answer_was_lost_are_not_discarded(disk):
    def lose_the_answer(point, *_):
        if point == "after create":
            raise InjectedFault

    writer = recovered(FaultyStorage(disk, hook=lose_the_answer))
    with pytest.raises(InjectedFault):
        add_batch(writer)
    writer.discard_staging()
    writer.recover()
    assert stored(disk) == [0, 1]


def test_a_commit_that_timed_out_cannot_arrive_after_its_files_are_discarded(disk):
    draft = "_commits/.0.json.0123.tmp"

    def time_out(point, *args):
        if point == "before create":
            disk.write(draft, args[1])
            raise InjectedFault

    writer = recovered(FaultyStorage(disk, hook=time_out))
    with pytest.raises(InjectedFault):
        add_batch(writer)
    writer.recover()
    assert disk.list("_staging") == []
    with pytest.raises(FileNotFoundError):
        disk.move(draft, "_commits/0.json")
