"""Commands with no -c use ./streaming.properties."""

import os

import click
import pytest

from fraud_ip.cli.common import with_settings
from fraud_ip.errors import UsageError


def appname(name, *args):
    seen = []
    click.command(name)(with_settings(seen.append)).main(args, standalone_mode=False)
    return seen[0].appname


@pytest.fixture
def usual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert appname("scan") == "IpFraud"
    (file := tmp_path / "streaming.properties").write_text("appname=Usual")
    return file


def test_it_is_used_and_named_unless_another_is_given(usual, caplog):
    caplog.set_level("INFO")
    usual.with_name("other").write_text("appname=Other")
    assert appname("scan", "-c", "other") == "Other" and caplog.messages == []
    assert appname("scan") == "Usual" and caplog.messages == [f"using the settings in {usual}"]


@pytest.mark.parametrize("name", ["demo", "init"])
def test_the_demo_and_init_leave_it_alone(usual, name):
    assert appname(name) == "IpFraud"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_strangers_file_has_to_be_named(usual, monkeypatch):
    os.chown(usual, 65534, -1)
    monkeypatch.delenv("SUDO_UID", raising=False)
    with pytest.raises(UsageError, match="another user's"):
        appname("scan")
    assert appname("scan", "-c", usual) == "Usual"
    monkeypatch.setenv("SUDO_UID", "65534")
    assert appname("scan") == "Usual"
