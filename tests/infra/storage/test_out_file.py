import os
import resource
import stat

import pytest

from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.infra.storage.out_file import OutFile


def test_a_replaced_file_keeps_its_mode_its_link_and_its_readers(tmp_path):
    file, link = tmp_path / "deny.conf", tmp_path / "link"
    file.write_text("old")
    file.chmod(0o640)
    link.symlink_to(file)
    with file.open() as reader:
        OutFile(link).write("new")
        assert reader.read() == "old"
    assert (file.read_text(), stat.S_IMODE(file.stat().st_mode)) == ("new", 0o640)
    assert link.is_symlink() and set(tmp_path.iterdir()) == {file, link}


def test_a_write_that_fails_leaves_the_old_file_alone(tmp_path):
    file = tmp_path / "deny.conf"
    file.write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(FraudIpError, match="left as it was: File too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**22, limits[1]))
        try:
            OutFile(file).write("x" * 2**23)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert file.read_text() == "old" and list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent/file", "no folder"), (".", "not a regular file"), ("pipe", "not a regular file")],
)
def test_a_place_that_cannot_hold_a_file_is_refused_at_once(tmp_path, name, message):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(UsageError, match=message):
        OutFile(tmp_path / name)
