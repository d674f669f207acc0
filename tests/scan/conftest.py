import pytest

from fraud_ip.scan import content, scanner
from tests.scan.scanning import Site


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(content, "BLOCK_BYTES", 500)
    monkeypatch.setattr(scanner, "_BLOCKS_A_COMMIT", 2)
