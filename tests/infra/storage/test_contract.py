"""What every storage promises, on local disk, on HDFS, in a bucket and through the fault injector."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from fraud_ip.errors import UsageError
from fraud_ip.infra.storage import LocalStorage, local, open_storage
from tests.support.faulty_storage import FaultyStorage
from tests.support.product import QUICK_JVM

SERVED = [
    pytest.param(name, marks=[pytest.mark.cluster, pytest.mark.slow]) for name in ("hdfs", "s3")
]


@pytest.fixture(params=["local", "faulty", *SERVED])
def storage(request, tmp_path, monkeypatch):
    if request.param == "s3":
        monkeypatch.setattr("fraud_ip.infra.storage.s3.KEYS_A_REQUEST", 2)
        request.getfixturevalue("minio").start()
        return open_storage(f"{request.getfixturevalue('bucket')}/it's here+")
    if request.param == "hdfs":
        hdfs = request.getfixturevalue("hdfs")
        hdfs.start()
        return open_storage(f"{hdfs.url}/contract/it's {uuid.uuid4().hex}", QUICK_JVM)
    disk = open_storage(str(tmp_path / "it's here"))
    return FaultyStorage(disk) if request.param == "faulty" else disk


@pytest.mark.parametrize("size", [0, 256, 1_000_000])
def test_what_is_written_is_read_back(storage, size):
    data = (bytes(range(256)) * 4000)[:size]
    storage.write("a/b/file", data)
    assert storage.read("a/b/file") == data
    entry = storage.stat("a/b/file")
    assert (entry.name, entry.is_dir, entry.size) == ("file", False, size)
    assert abs(entry.modified - time.time()) < 600


def test_write_replaces_and_leaves_no_draft(storage):
    storage.write("d/file", b"old and long")
    storage.write("d/file", b"new")
    assert storage.read("d/file") == b"new"
    assert [entry.name for entry in storage.list("d")] == ["file"]


def test_create_never_overwrites(storage):
    storage.create("d/file", b"first")
    with pytest.raises(FileExistsError):
        storage.create("d/file", b"second")
    assert storage.read("d/file") == b"first"
    assert [entry.name for entry in storage.list("d")] == ["file"]


def test_of_racing_creators_exactly_one_wins(storage):
    def create(number):
        try:
            storage.create("race/file", b"%d" % number)
        except FileExistsError:
            return None
        return number

    with ThreadPoolExecutor(6) as threads:
        winners = [number for number in threads.map(create, range(6)) if number is not None]
    assert [b"%d" % number for number in winners] == [storage.read("race/file")]


def test_move_makes_parents_and_never_overwrites(storage):
    storage.write("one", b"1")
    storage.write("two", b"2")
    storage.move("one", "x/dt=2024-03-05/one")
    assert storage.stat("one") is None
    with pytest.raises(FileExistsError):
        storage.move("two", "x/dt=2024-03-05/one")
    assert (storage.read("x/dt=2024-03-05/one"), storage.read("two")) == (b"1", b"2")


def test_moving_a_missing_file_says_so_and_makes_nothing(storage):
    storage.write("target", b"")
    for target in ("target", "new/target"):
        with pytest.raises(FileNotFoundError):
            storage.move("missing", target)
    assert storage.stat("new") is None


def test_what_is_missing_has_no_entry_no_children_and_no_content(storage):
    assert storage.stat("missing") is None
    assert storage.list("missing") == []
    storage.delete("missing")
    with pytest.raises(FileNotFoundError):
        storage.read("missing")


def test_folders_are_listed_by_name_and_deleted_whole(storage):
    storage.write("d/b/inner", b"")
    storage.write("d/c", b"")
    storage.make_folder("d/a")
    storage.make_folder("d/a")
    assert [(e.name, e.is_dir) for e in storage.list("d")] == [
        ("a", True),
        ("b", True),
        ("c", False),
    ]
    storage.delete("d")
    assert storage.stat("d") is None


def test_a_name_that_looks_like_a_files_description_is_only_a_name(storage):
    names = ["a b, c", "x; isDirectory=true; modification_time=1;", "{path=é}\n; length=9"]
    for size, name in enumerate(names):
        storage.write(f"odd/{name}", b"x" * size)
    listed = storage.list("odd")
    assert [(e.name, e.is_dir, e.size) for e in listed] == [
        (name, False, size) for size, name in enumerate(names)
    ]
    assert listed == [storage.stat(f"odd/{name}") for name in names]


@pytest.mark.parametrize(
    "storage", [pytest.param("hdfs", marks=pytest.mark.cluster)], indirect=True
)
def test_hdfs_still_describes_its_files_as_the_quick_listing_reads_them(storage, monkeypatch):
    """If not, listings stay right, but take eight calls into the JVM for each file."""
    storage.write("d/file", b"abc"), storage.make_folder("d/folder")
    expected = [storage.stat("d/file"), storage.stat("d/folder")]
    monkeypatch.delattr("fraud_ip.infra.storage.hadoop._entry")
    assert storage.list("d") == expected


def test_remove_takes_a_file_or_an_empty_folder_and_nothing_else(storage):
    storage.write("d/e/.hidden", b"kept")
    for path in ("d", "d/e", "missing", "missing/too"):
        storage.remove(path)
    assert storage.read("d/e/.hidden") == b"kept"
    storage.make_folder("d"), storage.make_folder("d/e")  # or in a bucket they go with their file
    for path in ("d/e/.hidden", "d/e", "d"):
        assert storage.stat(path)
        storage.remove(path)
        assert storage.stat(path) is None


@pytest.mark.parametrize("storage", ["local", "faulty", SERVED[0]], indirect=True)
@pytest.mark.parametrize("call", ["move", "write", "create"])
def test_a_file_arrives_although_its_folder_is_removed_just_before(storage, monkeypatch, call):
    """HDFS makes a new file's folders in the same step, so there only a move can be caught."""
    storage.write("source", b"rows")
    is_hdfs, removals = storage.url().startswith("hdfs:"), []
    owner, name = (storage, "make_folder") if is_hdfs else (local, "_make_folder")
    make = getattr(owner, name)

    def make_and_lose(folder):
        make(folder)
        if str(folder).endswith("day/hour") and len(removals) < 2:
            storage.remove("day/hour")
            storage.remove("day")
            removals.append(storage.stat("day"))

    monkeypatch.setattr(owner, name, make_and_lose)
    arguments = ("source", "day/hour/file") if call == "move" else ("day/hour/file", b"rows")
    getattr(storage, call)(*arguments)
    assert storage.read("day/hour/file") == b"rows"
    assert removals == ([] if is_hdfs and call != "move" else [None, None])


def test_a_folders_time_is_that_of_the_last_move_into_it(storage):
    storage.write("source", b"")
    storage.write("d/e/first", b"")
    before = storage.list_all(["d"])["d"][0].modified
    time.sleep(1 if storage.is_bucket else 0.02)  # their clocks' ticks
    storage.move("source", "d/e/second")
    assert storage.list_all(["d"])["d"][0].modified > before


def test_many_folders_are_listed_as_each_one_is(storage):
    folders = [f"{table}/{day}" for table in ("t", "t2") for day in ("1", "1-", "10", "2", "3")]
    for number, folder in enumerate(folders):
        for name in ["a", "b/inner", "b/other", "c", "d"][: number % 6]:
            storage.write(f"{folder}/{name}", b"x" * number)
    for asked in (folders, folders[::2], folders[1::3], folders[4:5], ["t/missing", "t/3"], []):
        found = storage.list_all(asked)
        assert {f: [(e.name, e.is_dir) for e in own] for f, own in found.items()} == {
            f: [(e.name, e.is_dir) for e in storage.list(f)] for f in asked
        }
    files = {path: entry.size for path, entry in storage.walk("t/2") if not entry.is_dir}
    assert files == {"t/2/a": 3, "t/2/b/inner": 3, "t/2/b/other": 3}


def test_moves_can_be_made_twice_and_name_what_had_gone(storage):
    moves = [(f"from/{n}", f"to/{n}") for n in range(5)]
    for source, _ in moves[1:]:
        storage.write(source, source.encode())
    assert list(storage.move_all(moves)) == ["to/0"]
    assert list(storage.move_all(moves)) == [target for _, target in moves]
    assert [storage.read(target) for _, target in moves[1:]] == [s.encode() for s, _ in moves[1:]]
    assert (storage.list("from"), storage.is_file("to/1"), storage.is_file("to")) == (
        [],
        True,
        False,
    )
    storage.remove_all(target for _, target in moves[:-1])
    assert [entry.name for entry in storage.list("to")] == ["4"]


def test_remove_leaves_a_link_to_a_folder_on_another_disk(tmp_path):
    disk = LocalStorage(tmp_path)
    disk.write("elsewhere/file", b"rows")
    (tmp_path / "day").symlink_to("elsewhere")
    disk.remove("day")
    assert disk.read("day/file") == b"rows"


@pytest.mark.parametrize("url", ["abfs://bucket/x", "gs://bucket/x"])
def test_a_file_system_that_may_overwrite_is_refused(url):
    with pytest.raises(UsageError, match="create a file without overwriting"):
        open_storage(url)


@pytest.mark.parametrize("url", ["/x/y", "file:/x/y", "file:///x/y", "file://localhost/x/y"])
def test_each_spelling_of_a_local_path_is_the_same_folder(url):
    assert open_storage(url).url("z") == LocalStorage("/x/y").url("z") == "file:/x/y/z"
