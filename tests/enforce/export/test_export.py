import logging
import uuid
from datetime import datetime, timedelta, timezone
from ipaddress import ip_address, ip_network

import pytest

from fraud_ip.cli.enforce.export import command
from fraud_ip.cli.query import lists
from fraud_ip.enforce.export.selection import Criteria, Selector
from fraud_ip.errors import UnavailableError
from fraud_ip.rules.in_force import open_lookup
from fraud_ip.tables.period import Period
from tests.support.scans import ENGINES, Scan, line_at

NOW = datetime.now(timezone.utc)
LONG_AGO = NOW - timedelta(days=10)
RULES = """
block:
  ours: {entries: [203.0.113.0/24, "2001:db8::/32", bad.example, 255.255.255.255]}
  demonstration: {entries: [192.0.2.0/24]}
thresholds:
  login: {count: 2, within: 1m, status: [401], expires: 1d}
  watched: {count: 1, action: watch}
"""
FLAGGED = ["203.0.113.9", "203.0.113.10", "2001:db8:2::1", "a.bad.example", "255.255.255.255"]
NETWORK = "2001:db8:1::/64"
LINES = [
    *[line_at(LONG_AGO, "198.51.100.1", status=401)] * 2,
    *[line_at(LONG_AGO, "203.0.113.10")] * 2,
    *(line_at(NOW, client) for client in (*FLAGGED, "192.0.2.1", "198.51.100.3")),
    *[line_at(NOW, "198.51.100.2", status=401)] * 2,
    *(line_at(NOW, f"2001:db8:1::{host}", status=401) for host in (1, 2)),
]
OWN_LOOKUPS = """
class Partner:
    def __init__(self, settings): pass
    def match(self, clients):
        return ["allow" if c == "2001:db8:1::2" else None for c in clients.to_pylist()]

class Down(Partner):
    def match(self, clients): raise ConnectionError("refused")
"""


@pytest.fixture(scope="module", params=ENGINES)
def stored(tmp_path_factory, request):
    scan = Scan(tmp_path_factory.mktemp("export"), LINES, RULES, {"query.engine": request.param})
    scan.file(OWN_LOOKUPS, "export_lookups.py")
    return scan


def exported(stored, options=None, **criteria):
    settings = stored.settings(options)
    found = Selector(settings, Criteria(**criteria)).select(open_lookup(settings)).blocked
    return [*found.ipv4, *found.ipv6, *found.others]


def today(stored, rules):
    return {"rules.file": stored.file(rules)}


def test_listed_clients_and_unexpired_offenders_are_printed_once_in_order(stored, capsys, caplog):
    caplog.set_level(logging.INFO)
    stored.call(command)
    assert capsys.readouterr().out.split() == [
        *("198.51.100.2", "203.0.113.9", "203.0.113.10"),
        *(NETWORK, "2001:db8:2::1"),
        *("255.255.255.255", "a.bad.example"),
    ]
    assert "passed over 1 flagged by the demonstration rules" in caplog.text


def test_demonstration_hits_come_only_when_asked_for(stored, tmp_path):
    stored.call(command, "--include-demo", "--format", "nginx", "--out", tmp_path / "deny.conf")
    assert "\ndeny 192.0.2.1;\n" in (tmp_path / "deny.conf").read_text()


def test_period_and_minimum_hits_choose_flagged_clients_but_not_offenders(stored):
    assert exported(stored, min_hits=3) == ["198.51.100.2", "203.0.113.10", NETWORK]
    old = Period(until=NOW - timedelta(days=1))
    assert exported(stored, period=lambda: old, min_hits=3) == ["198.51.100.2", NETWORK]


def test_a_client_that_is_allowed_or_on_no_real_list_today_is_spared(stored):
    rules = """
    block:
      ours: {entries: [203.0.113.9, 203.0.113.10, 192.0.2.1]}
      demonstration: {entries: [bad.example]}
    allow:
      friends: {entries: [203.0.113.10, 198.51.100.2, "2001:db8:1::/48"]}
    """
    assert exported(stored, today(stored, rules)) == ["203.0.113.9"]


def test_an_offending_network_is_blocked_but_for_its_allowed_address(stored):
    rules = "allow: {friend: {entries: ['2001:db8:1::ffff']}}"
    parts = [ip_network(entry) for entry in exported(stored, today(stored, rules))[1:]]
    assert not any(ip_address("2001:db8:1::ffff") in part for part in parts)
    assert all(part.subnet_of(ip_network(NETWORK)) for part in parts)
    assert sum(part.num_addresses for part in parts) == 2**64 - 1


def test_a_lookup_that_cannot_vouch_for_a_network_gets_just_the_addresses_seen(stored, monkeypatch):
    monkeypatch.chdir(stored.folder)
    own = {"lookup": "export_lookups:Partner"}
    assert exported(stored, own) == ["198.51.100.2", "2001:db8:1::1"]


def test_with_hbase_a_network_is_whole_only_while_no_allow_list_is_loaded(stored, hbase):
    keys = {**hbase.properties, "lookup": "hbase", "hbase.table": f"t{uuid.uuid4().hex}"}
    stored.call(lists.command, "load", "--list", stored.file("203.0.113.9"), options=keys)
    assert exported(stored, keys) == ["198.51.100.2", "203.0.113.9", NETWORK]
    allowing = today(stored, "allow: {friend: {entries: ['2001:db8:1::2']}}")
    stored.call(lists.command, "load", options=keys | allowing)
    assert exported(stored, keys) == ["198.51.100.2", "203.0.113.9", "2001:db8:1::1"]


def test_a_failing_lookup_writes_nothing(stored, monkeypatch, tmp_path):
    monkeypatch.chdir(stored.folder)
    out = tmp_path / "deny.conf"
    out.write_text("old")
    with pytest.raises(UnavailableError, match="refused"):
        stored.call(command, "--out", out, options={"lookup": "export_lookups:Down"})
    assert out.read_text() == "old" and list(tmp_path.iterdir()) == [out]


def test_empty_tables_give_an_empty_list(tmp_path):
    assert exported(Scan(tmp_path)) == []
