"""Onionoo's details of Tor's relays give the exits, and no other relay."""

import json

import pytest

from fraud_ip.errors import UsageError
from fraud_ip.lists.readers.reading import read_list
from fraud_ip.lists.spec import Selection

POLICY, WEB = "exit_policy_v6_summary", {"accept": ["80", "443"]}
RELAYS = [
    # It leaves from another IPv4 address than it listens on.
    {"or_addresses": ["192.0.2.1:9001", "[2001:db8::10]:9001"], "exit_addresses": ["192.0.2.10"], "flags": ["Exit"], POLICY: WEB},
    # An exit for IPv4 only, one for too few ports to get the flag, and a new one.
    {"or_addresses": ["192.0.2.20:443", "[2001:db8::20]:443"], "exit_addresses": ["192.0.2.20"], "flags": ["Exit"]},
    {"or_addresses": ["192.0.2.30:443"], "exit_addresses": ["192.0.2.30"], "flags": ["Fast"]},
    {"or_addresses": ["192.0.2.40:443"], "flags": ["Exit"]},
    # These are no exits, and may well be in a customer's home.
    {"or_addresses": ["192.0.2.50:443", "[2001:db8::50]:443"], "flags": ["Guard"]},
    {"or_addresses": ["192.0.2.60:443", "[2001:db8::60]:443"], "flags": [], POLICY: {"reject": ["1-65535"]}},
]  # fmt: skip
EXITS = ["192.0.2.10", "192.0.2.20", "192.0.2.30", "192.0.2.40", "2001:db8::10"]


def details(relays):
    time, bridges = "2024-03-05 10:00:00", [{"or_addresses": ["10.1.2.3:443"]}]
    head = {"version": "8.0", "build_revision": "0123abc", "relays_published": time}
    return json.dumps(head | {"relays": relays, "bridges_published": time, "bridges": bridges})


def entries(text, selection=None):
    return sorted(read_list(text.encode(), "tor", selection).entries.text().to_pylist())


def test_only_exits_are_listed_in_both_families():
    assert entries(details(RELAYS)) == EXITS


def test_without_policies_each_exit_has_its_ipv6_address():
    bare = [{key: value for key, value in relay.items() if key != POLICY} for relay in RELAYS]
    assert entries(details(bare)) == [*EXITS, "2001:db8::20"]


def test_a_column_still_chooses():
    assert entries(details(RELAYS), Selection("exit_addresses")) == EXITS[:3]


def test_a_cut_document_is_refused():
    with pytest.raises(UsageError, match="tor, line 1"):
        entries(details(RELAYS)[:-90])
