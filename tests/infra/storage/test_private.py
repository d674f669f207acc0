"""Other users of the machine cannot read what is stored."""

import os
import stat

import pytest

from fraud_ip.infra.storage import LocalStorage, open_storage
from tests.support.shop import ATTACKER


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture(autouse=True)
def _usual_umask():
    former = os.umask(0o022)
    yield
    os.umask(former)


@pytest.mark.parametrize(
    "call", [("write", "a/b", b""), ("create", "a/b", b""), ("make_folder", "a")]
)
def test_only_the_new_root_is_closed(tmp_path, call):
    root = tmp_path / "parent" / "out"
    getattr(open_storage(f"file://{root}/"), call[0])(*call[1:])
    assert [mode(path) for path in (root.parent, root, root / "a")] == [0o755, 0o700, 0o755]


def test_a_scan_closes_a_new_output_path_and_leaves_an_old_one(shop):
    shop.visit(ATTACKER)
    assert mode(shop.output) == 0o700
    shop.output.chmod(0o750)
    shop.visit(ATTACKER)
    assert mode(shop.output) == 0o750


def test_a_private_file_in_an_open_folder(tmp_path):
    LocalStorage(tmp_path, 0o600).write("secret", b"x")
    assert mode(tmp_path / "secret") == 0o600
