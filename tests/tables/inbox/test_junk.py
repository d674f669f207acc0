"""Whatever lies in the inbox, the writer and the readers go on, and no other folder is touched."""

import copy
import json
import os
import subprocess

import pytest

from fraud_ip.query.audit import files
from fraud_ip.tables import inbox
from fraud_ip.tables.inbox.changes import scan_digest
from fraud_ip.tables.inbox.receiver import InboxReader
from fraud_ip.tables.overrides import Override, read_overrides
from tests.support.shop import ATTACKER, SHOPPER
from tests.support.warehouse import HOUR, Clock, add_batch, recovered, stored

PARDON = Override(SHOPPER, "pardon", "why", "who", HOUR, None)


def huge(path):
    with path.open("wb") as file:
        file.truncate(2**40)


def deep(path):
    path.mkdir()
    folder = os.open(path, os.O_RDONLY)
    for _ in range(30):  # longer than any path may be
        os.mkdir("d" * 200, dir_fd=folder)
        above, folder = folder, os.open("d" * 200, os.O_RDONLY, dir_fd=folder)
        os.close(above)
    os.close(folder)


def holding(name, make):
    def make_folder(path):
        path.mkdir()
        make(path / name)

    return make_folder


def link_to(target):
    return lambda path: path.symlink_to(target)


def text(content):
    return lambda path: path.write_bytes(content)


JUNK = {
    "brackets": text(b"[" * 5000),
    "not text": text(b"\xff\xfe\x00"),
    "empty": text(b""),
    "a number": text(b"9" * 5000),
    "huge": huge,
    "pipe": os.mkfifo,
    "folder": holding("file", text(b"x")),
    "deep folder": deep,
    "folder with a pipe": holding("0.json", os.mkfifo),
    "folder with brackets": holding("0.json", text(b"[" * 5000)),
    "folder with a huge file": holding("0.json", huge),
    "folder with a link": holding("link", link_to("../../iprecords")),
    "link to a table": link_to("../iprecords"),
    "link to nothing": link_to("nothing"),
    "link through a file": link_to("../_commits/0.json/x"),
    "link to itself": lambda path: path.symlink_to(path.name),
    "link to a device": link_to("/dev/zero"),
}
NAMES = [
    *("0-a.json", "override-0.json", "0-b", "0-a.receipt", "0-c.receipt", "lease", ".probe"),
    *(".json", "..json", "a\n\x1b[2J.json", os.fsdecode(b"\xff.json"), "x" * 250 + ".json"),
]


def assert_life_goes_on(disk, writer):
    inbox.submit(disk, "override-1", PARDON)
    for change_id in inbox.waiting(disk):
        if change_id != "override-1":
            with pytest.raises(ValueError, match=r"."):
                inbox.read(disk, change_id)
    for _ in range(3):
        InboxReader(writer).commit_next()
        writer = recovered(disk, clock=writer.clock)
    assert read_overrides(disk)["client"].to_pylist() == [SHOPPER]
    settled = writer.next_number
    InboxReader(writer).commit_next()
    assert writer.next_number == settled
    add_batch(writer)
    snapshot = files.take_inventory(disk)
    assert (stored(disk), [*snapshot.damage, *files.check_counts(snapshot)]) == ([0, 1, 2, 3], [])


@pytest.fixture
def writer(disk):
    (clock := Clock()).now = 2**33  # so that every receipt is old
    add_batch(writer := recovered(disk, clock=clock))
    disk.make_folder("_inbox")
    return writer


@pytest.mark.parametrize("kind", JUNK)
def test_no_file_or_folder_stops_the_writer(disk, writer, kind):
    for name in NAMES:
        JUNK[kind](disk.root / "_inbox" / name)
    disk.write("_inbox/7-a/staged", b"x")  # which has the writer read the lease
    assert_life_goes_on(disk, writer)


def test_nor_does_a_file_that_cannot_be_deleted(disk, writer, caplog):
    fixed = [disk.root / "_inbox" / name for name in ("0-a.json", "0-b/c/staged", "0-c.receipt")]
    for file in fixed:
        disk.write(str(file), b"{")
    try:
        subprocess.run(["chattr", "+i", *fixed], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("making a file immutable takes root on Linux")
    try:
        assert_life_goes_on(disk, writer)
        assert "0-a.json' or its folder is not this user's" in caplog.text
    finally:
        subprocess.run(["chattr", "-i", *fixed], check=True)


def test_the_commands_read_past_it(shop):
    shop.attack()
    for number, make in enumerate(JUNK.values()):
        make(shop.output / "_inbox" / f"override-{number}.json")
    assert shop.exported() == [ATTACKER]
    shop.run("pardon", ATTACKER, "--reason", "x")
    shop.attack(SHOPPER)
    assert shop.exported() == [SHOPPER] and "audit clean" in shop.run("audit")


def scan(state):
    staged = {"path": "_inbox/0-a/0", "partition": ["offenders", "2024-03-05", "10"], "rows": 1}
    return {
        "kind": "scan",
        "basis": scan_digest(state),
        "positions": {"a": {"name": "a", "lines": 1, "size": 1, "head": "a", "crc": 1}},
        "files": [staged],
        "counts": {"records": 1},
        "windows": "_scan_state/1-a",
        "moves": [{"source": "_inbox/0-a/1", "target": "_scan_state/1-a"}],
        "deletes": ["_scan_state/0-a"],
        "versions": {"lookup": "a"},
        "uncovered": [1],
    }


def leaves(document, path=()):
    if not isinstance(document, dict | list):
        yield path, document
        return
    for key, value in document.items() if isinstance(document, dict) else enumerate(document):
        yield from leaves(value, (*path, key))


def changed(document, path, value):
    inner = document = copy.deepcopy(document)
    for key in path[:-1]:
        inner = inner[key]
    inner[path[-1]] = value
    return document


def is_read(disk, document):
    change_id = "override-0" if "client" in document else "0-a"
    disk.write(f"_inbox/{change_id}.json", json.dumps({"format": 1, **document}).encode())
    try:
        return bool(inbox.read(disk, change_id))
    except ValueError:
        return False


def test_a_value_of_another_type_is_refused_wherever_it_is(disk, writer):
    hour = [["requests", "2024-03-05", "10"], ["requests/dt=2024-03-05/hr=10/a"], 1]
    rebuild = {"kind": "rebuild", "files": [], "hours": [hour]}
    block = {"kind": "override", **vars(PARDON), "action": "block", "expires_at": HOUR + 1.5}
    block |= {"action": "undo", "undoes": HOUR - 1.5}
    for document in (block, scan(writer.state), rebuild):
        assert is_read(disk, document)
        for path, value in leaves(document):
            other = 1 if isinstance(value, str) else "1"
            for wrong in (other, True, [], {}, float("nan"), float("inf"), 10**30, None):
                is_optional = path[-1] in ("expires_at", "windows") or list(path) == ["path"]
                if not (wrong is None and is_optional):
                    assert not is_read(disk, changed(document, path, wrong)), (path, wrong)


def test_so_is_one_that_would_fail_after_the_commit(disk, writer):
    block = {"kind": "override", **vars(PARDON), "action": "block"}
    clients = ("", "1.2.3.4\n5.6.7.8", "0.0.0.0/0", "::/0", "1.2.3.4/24", "1.2.3.0/x", "\ud800")
    for key, value in [
        *(("client", c) for c in clients),
        ("expires_at", 1e12),
        ("reason", "\ud800"),
    ]:
        assert not is_read(disk, block | {key: value}), value
    for path, value in [
        (("files", 0, "partition", 0), "overrides"),
        (("files", 0, "partition", 1), "2024-13-45"),
        (("files", 0, "partition", 2), "99"),
        (("files", 0, "rows"), -1),
        (("moves", 0, "source"), "_inbox/0-a/0"),
        (("moves", 0, "target"), "_scan_state/" + "a" * 300),
        (("deletes", 0), "_scan_state/a\0"),
        (("windows",), "_state/1-a"),
        (("uncovered", 0), 10**15),
    ]:
        assert not is_read(disk, changed(scan(writer.state), path, value)), value
