import bz2
import gzip
import io
import json
import lzma
import random
import tarfile
import zipfile

import pytest

from fraud_ip.errors import UsageError
from fraud_ip.sources.files.content.stream import DamagedLogError, open_log
from tests.support.packing import zstd

TEXT = "".join(
    f'192.0.2.{n % 250} "GET /caf\u00e9/\U0001f600/{random.Random(n).random()}"\r\n'
    for n in range(12_000)
)
LOG = TEXT.encode()
SAVED = {
    "plain": lambda: LOG,
    "utf-8 mark": lambda: TEXT.encode("utf-8-sig"),
    "utf-16": lambda: TEXT.encode("utf-16"),
    "utf-16 big-endian": lambda: f"\ufeff{TEXT}".encode("utf-16-be"),
    "utf-16 unmarked": lambda: TEXT.encode("utf-16-le"),
    "utf-32": lambda: TEXT.encode("utf-32"),
    "gzip": lambda: gzip.compress(LOG, 1),
    "gzip members": lambda: gzip.compress(LOG[:5]) + gzip.compress(b"") + gzip.compress(LOG[5:], 1),
    "gzip padded": lambda: gzip.compress(LOG, 1) + bytes(512),
    "gzip twice": lambda: gzip.compress(gzip.compress(LOG, 1), 1),
    "gzip of utf-16": lambda: gzip.compress(TEXT.encode("utf-16"), 1),
    "bzip2": lambda: bz2.compress(LOG),
    "xz": lambda: lzma.compress(LOG, preset=0),
    "zstd": lambda: zstd(LOG),
    "zstd frames": lambda: zstd(LOG[:5]) + zstd(LOG[5:]),
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "access.log").write_bytes(content)
        return tmp_path / "access.log"

    return save


@pytest.mark.parametrize("form", SAVED)
def test_every_saved_form_gives_the_same_bytes(saved, form):
    path = saved(SAVED[form]())
    with open_log(path) as log:
        assert log.readline() + log.read(300_000) + log.read() == LOG
        assert log.raw_bytes_read == path.stat().st_size
    with open_log(path) as log:
        log.skip(400_000)
        assert log.read(1 << 24) == LOG[400_000:]


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\n",
        b"x",
        b"\xff\x00caf\xe9\n",
        b"BZh is a host\n",
        b"PK\n",
        b'192.0.2.1 - - "GET /\xff' + "what a visitor wrote".encode("utf-16-le") * 9 + b'"\n',
        b"x" + bytes(600) + b"\n",
    ],
)
def test_other_bytes_pass_unchanged(saved, content):
    with open_log(saved(content)) as log:
        assert log.read() == content


@pytest.mark.parametrize(
    ("damage", "cause", "least"),
    [
        (lambda packed: packed[: len(packed) // 2], "truncated", len(LOG) // 3),
        (lambda packed: packed[:-8] + bytes(8), "corrupt", len(LOG)),
        (lambda packed: packed + b"rubbish", "corrupt", len(LOG)),
    ],
)
def test_a_damaged_gzip_fails_after_its_readable_part(saved, damage, cause, least):
    with open_log(saved(damage(gzip.compress(LOG, 1)))) as log:
        readable = log.read(1 << 24)
        assert len(readable) >= least
        assert LOG.startswith(readable)
        for _ in range(2):
            with pytest.raises(DamagedLogError, match=f"access.log is {cause}"):
                log.read(1 << 24)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_lines_that_end_in_cr_alone_are_not_taken_for_one_record(saved, encoding):
    path = saved(TEXT.replace("\n", "").encode(encoding))
    with pytest.raises(UsageError, match="CR alone"), open_log(path):
        pass


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_is_refused_by_name(saved, indent):
    path = saved(json.dumps([{"event": "login"}] * 2, indent=indent).encode())
    with pytest.raises(UsageError, match="a JSON array"), open_log(path):
        pass


def test_archives_are_refused_by_name(saved):
    zipped, tarred = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as archive:
        archive.writestr("access.log", "x\n")
    with tarfile.open(fileobj=tarred, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("access.log"))
    for name, content in {
        "zip": zipped.getvalue(),
        "tar": tarred.getvalue(),
        "lz4": b"\x04\x22\x4d\x18\0",
    }.items():
        with pytest.raises(UsageError, match=f"is .*{name}.*unpack it"), open_log(saved(content)):
            pass


@pytest.mark.parametrize(("name", "cause"), [("absent.log", "No such file"), (".", "is a folder")])
def test_what_is_not_a_file_is_bad_usage(tmp_path, name, cause):
    with pytest.raises(UsageError, match=cause), open_log(tmp_path / name):
        pass


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("first", ["\r\n", "\n", "#Title\n"])
def test_a_short_first_line_does_not_hide_the_encoding(saved, encoding, first):
    with open_log(saved((first + TEXT).encode(encoding))) as log:
        assert log.read() == first.encode() + LOG


@pytest.mark.parametrize("pack", [bz2.compress, lzma.compress, zstd])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [(lambda data: data[:-9], "truncated"), (lambda data: data[:12] + b"\xff" * 9999, "corrupt")],
)
def test_damage_is_named_in_every_format(saved, pack, damage, cause):
    path = saved(damage(pack(LOG[:9999])))
    with pytest.raises(DamagedLogError, match=cause), open_log(path) as log:
        log.read()
