"""`fraud-ip check` and `fraud-ip lists`."""

import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from fraud_ip.cli.main import fraud_ip
from fraud_ip.errors import FraudIpError, UsageError
from tests.support.product import ROOT


def run(*args, keys=None):
    options = [f"--set={key}={value}" for key, value in (keys or {}).items()]
    return CliRunner().invoke(fraud_ip, [*map(str, args), *options], catch_exceptions=False).stdout


def rows(*args, keys=None):
    return list(map(json.loads, run(*args, "--format=json", keys=keys).splitlines()))


@pytest.fixture
def ours(tmp_path):
    (tmp_path / "ours.txt").write_text("192.0.2.0/24\n192.0.2.1\nbad.example\n")
    return tmp_path / "ours.txt"


def test_check_answers_from_the_shipped_settings_without_spark():
    command = [sys.executable, "-X", "importtime", "-m", "fraud_ip", "check", "::ffff:10.0.0.1"]
    command += ["-c", ROOT / "conf/streaming.properties"]
    done = subprocess.run([*command, "--format=csv"], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[1] == "10.0.0.1,true,demonstration,10.0.0.0/8"
    assert "demonstration rules" in done.stderr
    assert "pyspark" not in done.stderr


def test_check_names_the_list_that_blocks_or_allows(ours, tmp_path):
    (tmp_path / "ok.txt").write_text("192.0.2.9")
    clients = ["192.0.2.8", "192.0.2.9", "10.0.0.1"]
    assert rows("check", *clients, "--list", ours, "--allow", tmp_path / "ok.txt") == [
        {"client": "192.0.2.8", "is_fraud": True, "list_name": "ours", "list_entry": "192.0.2.0/24"},
        {"client": "192.0.2.9", "is_fraud": False, "list_name": "ok", "list_entry": "192.0.2.9"},
        {"client": "10.0.0.1", "is_fraud": False, "list_name": None, "list_entry": None},
    ]  # fmt: skip


@pytest.mark.parametrize("client", ["", "192.0.2", "192.0.2.0/24", "a b", "\udcff"], ids=ascii)
def test_check_refuses_what_is_no_client(client):
    with pytest.raises(UsageError, match="not an IP address or a host name"):
        run("check", client)


def test_show_gives_entries_coverage_and_age(ours):
    (shown,) = rows("lists", "show", "--list", ours)
    assert (shown["name"], shown["entries"], shown["ipv4_addresses"]) == ("ours", 3, 256)
    assert shown["age"].endswith("s")
    entries = [row["entry"] for row in rows("lists", "show", "ours", "--list", ours)]
    assert entries == ["192.0.2.0/24", "192.0.2.1", "bad.example"]


def test_lists_in_hbase_are_loaded_edited_and_dropped(ours, hbase_keys):
    def flagged():
        found = rows("check", "192.0.2.1", "192.0.2.2", "203.0.113.1", keys=keys)
        return [row["is_fraud"] for row in found]

    keys = {**hbase_keys, "hbase.cache.ttl": "1ms"}
    run("lists", "load", "--list", ours, keys={**keys, "lookup": "memory"})
    assert flagged() == [True, True, False]
    run("lists", "remove", "ours", "192.0.2.0/24", keys=keys)
    assert (
        run("lists", "add", "ours", "203.0.113.1", keys=keys) == "ours: 1 added, 0 there already\n"
    )
    run("lists", "add", "ok", "192.0.2.1", "--action=allow", keys=keys)
    assert flagged() == [False, False, True]
    run("lists", "drop", "ok", keys=keys)
    assert flagged() == [True, False, True]
    assert [(s["name"], s["entries"]) for s in rows("lists", "show", keys=keys)] == [("ours", 3)]
    with pytest.raises(UsageError, match="not --list"):
        run("check", "192.0.2.1", "--list", ours, keys=keys)


def test_load_fails_on_a_broken_list_and_leaves_hbase_as_it_was(ours, hbase_keys, tmp_path):
    (tmp_path / "rules.yaml").write_text("block: {ours: {path: ours.txt}}")
    keys = {**hbase_keys, "rules.file": tmp_path / "rules.yaml"}
    run("lists", "load", keys=keys)
    run("lists", "add", "ours", "203.0.113.1", keys=keys)
    ours.write_text("<html>")
    with pytest.raises(FraudIpError, match="could not bring ours up to date"):
        run("lists", "load", keys=keys)
    assert rows("lists", "show", keys=keys)[0]["entries"] == 4
