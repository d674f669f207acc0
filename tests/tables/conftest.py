import pytest

from fraud_ip.infra.storage import LocalStorage


@pytest.fixture(autouse=True)
def _no_sync(monkeypatch):
    """These tests make thousands of tiny commits, and cut no power."""
    monkeypatch.setattr("os.fsync", lambda descriptor: None)


@pytest.fixture(autouse=True)
def _small_reserve(monkeypatch):
    monkeypatch.setattr("fraud_ip.tables.log.reserve.BYTES", 16 * 2**10)


@pytest.fixture
def disk(tmp_path):
    return LocalStorage(tmp_path)
