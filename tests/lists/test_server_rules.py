"""A server's rules list whom that server would refuse, or let in, and never the other kind."""

import ipaddress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fraud_ip.errors import UsageError
from fraud_ip.lists.readers.servers.reading import find_dialects
from tests.lists.reader import entries, read

A, B, C = "192.0.2.1", "192.0.2.2", "2001:db8::3"
NET, LOW, HIGH = "198.51.100.0/24", "198.51.100.0/25", "198.51.100.128/25"

#: The rules, what they block, and what they allow.
RULES = {
    "nginx": (f"allow {A};\ndeny {B}; # a bot\ndeny  {C};\n", {B, C}, {A}),
    "nginx, an exception first": (f"allow {LOW};\ndeny {NET};\n", {HIGH}, {LOW}),
    "nginx, an exception too late": (f"deny {NET};\nallow {LOW};\n", {NET}, set()),
    "nginx, a denial first": (f"deny {LOW};\nallow {NET};\ndeny all;\n", {LOW}, {HIGH}),
    "nginx, after all": (f"deny {A};\nallow all;\ndeny {B};\n", {A}, set()),
    "nginx, everyone as a network": (f"allow {A};\ndeny 0.0.0.0/0;\ndeny ::/0;\n", set(), {A}),
    "nginx, one line": (f"location / {{ allow {LOW}; allow unix:; deny {NET}; }}", {HIGH}, {LOW}),
    "nginx, split lines": (f"allow\n  {A};\ndeny\n  {B};\n", {B}, {A}),
    "nginx, from a spreadsheet": (f'"Allow\u00a0{A};"\n"DENY\t{B};"\n', {B}, {A}),
    "nginx, a whole server": (
        f"upstream app {{ server {A}:81; }}\nserver {{\n  listen 80;\n  server_name shop.example;\n"
        f"  set_real_ip_from 10.0.0.0/8;\n  location /open {{\n    allow all;\n  }}\n"
        f"  location /a {{ deny {NET}; }}\n  location /b\n  {{\n allow {LOW};\n deny all;\n }}\n}}\n",
        {HIGH},
        {LOW},
    ),
    "geo": (
        f"geo $blocked {{\n default 0;\n proxy {A};\n {LOW} 0;\n {NET} 1;\n {C} 1;\n}}\n",
        {HIGH, C},
        set(),
    ),
    "geo of the exempt": (f"geo $limit\n{{\n default 1;\n {A} 0;\n {B} 1;\n}}\n", set(), {A}),
    "geo, delete": (f"geo $bad {{ {A} 1; {B} 1; delete {A}; }}", {B}, set()),
    "geo of words": (f'geo $x {{ ranges; {A}-{A} deny; {B}-{B} allow; {C} ""; }}', {A}, {B}),
    "geo, included": (f"{NET} 1;\n{LOW} 0;\n", {HIGH}, {HIGH}),
    "two geos": (f"geo $banned {{ {NET} 1; }}\ngeo $trusted {{ {LOW} 1; }}", {HIGH}, {LOW}),
    "map": (
        f"map $remote_addr $deny {{\n default no;\n {A} yes;\n {B} no;\n}}\n"
        "map $http_referer $spam {\n hostnames;\n spam.example 1;\n}\n",
        {A},
        set(),
    ),
    "Require": (
        f"<RequireAll>\nRequire ip {NET}\nrequire NOT ip {LOW} 10.1 {C}\n"
        "Require not host bad.example\n</RequireAll>\n",
        {LOW, "10.1.0.0/16", C, "bad.example"},
        {HIGH},
    ),
    "Require, continued": (f"Require ip {A} \\\n  {B}\nRequire not ip {C}\n", {C}, {A, B}),
    "iptables, continued": (f"iptables -A INPUT \\\n  -s {A} -j ACCEPT\n", set(), {A}),
    "RequireNone": (
        f"<RequireAll>\nRequire all granted\n<RequireNone>\nRequire ip {A}\n</RequireNone>\n"
        "</RequireAll>\n",
        {A},
        set(),
    ),
    "RequireAny": (
        f"<RequireAny>\nRequire ip {LOW}\n<RequireAll>\nRequire all granted\nRequire not ip {NET}\n"
        "</RequireAll>\n</RequireAny>\n",
        {HIGH},
        {LOW},
    ),
    "Order deny,allow": (f"Order Deny,Allow\nDeny from {NET}\nAllow from {LOW}\n", {HIGH}, {LOW}),
    "Order allow,deny": (f"Allow from {NET}\nDeny from {LOW}\norder allow,deny\n", {LOW}, {HIGH}),
    "Order, all but some": (f"Order deny,allow\nDeny from all\nAllow from {A} {B}\n", set(), {A, B}),
    "Order, a Deny with no effect": (f"Order deny,allow\nAllow from all\nDeny from {A}\n", set(), set()),
    "htaccess": (
        "RewriteEngine On\nServerName shop.example\nAllow from all\nDeny from 198.51.100.\n"
        "Deny from env=bot\n",
        {NET},
        set(),
    ),
    "ipset save": (
        f'create s hash:net comment\nadd s {NET} comment "no nomatch"\nadd s {LOW} timeout 9 nomatch\n',
        {HIGH},
        {HIGH},
    ),
    "ipset, within an exception": (
        f"add s {NET}\nadd s {LOW} nomatch\nadd s 198.51.100.9\n",
        {HIGH, "198.51.100.9"},
        {HIGH, "198.51.100.9"},
    ),
    "ipset list": (
        f"Name: blacklist\nType: hash:net\nHeader: family inet\nMembers:\n{NET} timeout 5\n\n"
        f"Name: my_whitelist\nType: hash:net\nMembers:\n{LOW}\n{A}\n{A} nomatch\n",
        {HIGH},
        {LOW},
    ),
    "ipset, a script": (
        f"#!/bin/sh\nipset -exist add bad4 {A}\nipset add bad4 {B}\nipset del bad4 {A}\nipset add bad6 {C}\n",
        {B, C},
        set(),
    ),
    "ipset of pairs": (f"add bad {A},{B}\nadd bad {C},tcp:80\n", {A, C}, set()),
    "ipset, netmask": ("create bad hash:ip netmask 24\nadd bad 198.51.100.0\n", {NET}, set()),
    "ipset and its rules": (
        f"ipset add a {A}\nipset add b {B}\niptables -A INPUT -m set --match-set a src -j ACCEPT\n"
        "iptables -A INPUT -m set --match-set b src -j DROP\n",
        {B},
        {A},
    ),
    "iptables-save": (
        "*filter\n:INPUT DROP [0:0]\n-A INPUT -i lo -j ACCEPT\n"
        "-A INPUT -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT\n"
        f'-A INPUT -s {LOW} -m comment --comment "not -j DROP" -j ACCEPT\n'
        f"-A INPUT -s {NET} -j REJECT --reject-with icmp-port-unreachable\n-A INPUT -s {A} -j LOG\n"
        f"-A OUTPUT -d {B} -j DROP\n-A INPUT -j DROP\nCOMMIT\n",
        {HIGH},
        {LOW},
    ),
    "iptables, inserted": (
        f"iptables -A INPUT -s {NET} -j DROP\nsudo /sbin/iptables -I INPUT -s {LOW} -j ACCEPT\n",
        {HIGH},
        {LOW},
    ),
    "iptables, another chain": (
        f"-A INPUT -j ours\n-A INPUT -s {NET},{A} -j DROP\n-A ours -s {LOW} -j RETURN\n",
        {HIGH, A},
        set(),
    ),
    "iptables, conditions": (
        f"-A INPUT -s {A} -p tcp -m multiport --dports 80,443 -j DROP\n"
        f"-A INPUT -s {B} -p tcp --dport 22 -j DROP\n-A INPUT -s {NET} -m limit --limit 5/s -j DROP\n",
        {A},
        set(),
    ),
    "nftables": (
        f"table inet t {{\n set a {{\n  type ipv4_addr\n  elements = {{ {A} timeout 1h,\n {B} }}\n }}\n"
        f" chain in {{\n  type filter hook input priority 0; policy accept;\n  ip saddr @a accept\n"
        f"  ip saddr {LOW} tcp dport 22 accept\n  ip saddr {{ {NET}, 10.0.0.1 }} counter drop\n }}\n}}\n",
        {HIGH, "10.0.0.1"},
        {A, B, LOW},
    ),
    "nftables elements": (
        f"table inet t {{\n set blocked4 {{ type ipv4_addr; }}\n}}\nflush set inet t blocked4\n"
        f"add element inet t blocked4 {{\n    {A},\n    {B},\n}}\n",
        {A, B},
        set(),
    ),
    "a word before": (f"block {NET}\npermit {LOW}\nallow: good.example\n", {HIGH}, {LOW, "good.example"}),
    "a word after": (f"{NET} REJECT go away\n{LOW} OK\n{A}\tdeny\n", {HIGH, A}, {LOW}),
    "a note is no verdict": (f"{A} allowed by mistake\n{B}\n", {A, B}, {A, B}),
    "negated": (f"{NET}\n!{LOW}\n! a note\n", {HIGH}, {HIGH}),
    "except": (f"{NET} except {LOW}\n", {HIGH}, {HIGH}),
    "Adblock": ("||a.example^\n||b.example^\n@@||b.example^\n", {"a.example"}, {"a.example", "b.example"}),
    "titles": (f"[whitelist]\n{LOW}\n\n[blacklist]\n{NET}\n", {HIGH}, {LOW}),
    "bare titles": (f"Whitelist\n{A}\n\nBlacklist\n{B}\n", {B}, {A}),
    "nested titles": (f"allow:\n  ips:\n    - {A}\ndeny:\n  ips:\n    - {B}\n", {B}, {A}),
}  # fmt: skip


@pytest.mark.parametrize("action", ["block", "allow"])
@pytest.mark.parametrize(("content", "blocked", "allowed"), RULES.values(), ids=RULES)
def test_rules_list_what_they_say(content, blocked, allowed, action):
    if expected := blocked if action == "block" else allowed:
        assert entries(content, action=action) == expected
    else:
        with pytest.raises(UsageError, match=f"has no entries to {action}.*`where:`"):
            read(content, action)


def test_an_exception_counts_wherever_it_stands_in_a_long_list():
    content = f"{NET}\n" + f"{A}\n" * 150_000 + f"allow {LOW};\n"
    assert entries(content) == {A, HIGH}


@pytest.mark.parametrize(
    "line",
    [
        "0.0.0.0 bad.example",
        f"{A} bad login",
        f"# allow {A};",
        f"Del Rio net.example:{A}-{B}",
        f"Good host.example:{A}-{B}",
    ],
)
def test_a_plain_list_is_not_taken_for_rules(line):
    assert find_dialects(f"{line}\n".encode()) == []


def test_a_score_does_not_undo_an_exception():
    assert entries(f"{NET} 5\n{A} 1\n!{LOW}\n", min_score=3) == {HIGH}


def test_several_sets_are_chosen_by_name():
    content = f"add office {A}\nadd scanners {B}\n"
    assert "several sets (office, scanners)" in read(content).skipped
    assert entries(content, where={"set": "Scanners"}) == {B}
    assert entries(f"add whitelist {A}\n", where={"set": "whitelist"}) == {A}
    with pytest.raises(UsageError, match=r"several sets \(office, bad\).*where: \{set"):
        read(f"add office {A}\nadd bad {B}\n")
    with pytest.raises(UsageError, match=r"no set that `where` names.*office, scanners"):
        read(content, where={"set": "other"})


@pytest.mark.parametrize("name", ["untrusted", "not_allowed", "urban", "ip_block", "netblocks"])
@pytest.mark.parametrize("action", ["block", "allow"])
def test_a_name_that_only_resembles_a_verdict_says_nothing(name, action):
    assert entries(f"add {name} {A}\n", action=action) == {A}


@pytest.mark.parametrize(
    ("known", "line"),
    [
        (f"deny {A};", f"dney {B};"),
        (f"Deny from {A}", f"Deny form {B}"),
        (f"-A INPUT -s {A} -j DROP", f"-A INPUT ! -s {B} -j DROP"),
        (f"-A INPUT -s {A} -j DROP", f"-A INPUT -s {B} -j elsewhere"),
        (f"-A INPUT -s {A} -j DROP", "ping shop.example"),
        (f"ip saddr {A} drop", f"ip saddr != {B} drop"),
    ],
)
def test_a_rule_that_cannot_be_read_is_a_bad_line(known, line):
    reading = read(f"{known}\n{line}\n")
    assert reading.entries.text().to_pylist() == [A]
    assert "skipped 1 bad line (line 2" in reading.skipped


def test_a_listing_of_iptables_is_refused_with_the_remedy():
    with pytest.raises(UsageError, match="iptables-save"):
        read(f"Chain INPUT (policy ACCEPT)\nDROP all -- {A} 0.0.0.0/0\n")


@pytest.mark.parametrize(
    ("known", "opening"), [(f"deny {A};", "a {"), (f"Deny from {A}", "<If x>")]
)
def test_blocks_nested_past_the_limit_are_refused(known, opening):
    assert entries(f"{known}\n" + f"{opening}\n" * 100) == {A}
    with pytest.raises(UsageError, match="limit of 100 deep"):
        read(f"{known}\n" + f"{opening}\n" * 101)


def test_a_domain_over_an_exception_is_left_out_with_a_warning():
    reading = read("||a.example^\n||b.example^\n||x.c.example^\n@@||w.a.example^\n@@||c.example^\n")
    assert reading.entries.text().to_pylist() == ["b.example"]
    assert "left out a.example, as an exception" in reading.skipped


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(st.booleans(), st.integers(0, 31), st.integers(0, 5)), min_size=1, max_size=8),
    st.sampled_from(["0.0.0.0", "255.255.255.224", "2001:db8::", "ffff:" * 7 + "ffe0"]),
    st.sampled_from(["nginx", "ipset"]),
)  # fmt: skip
def test_each_address_gets_the_verdict_of_the_deciding_rule(drawn, start, server):
    base = ipaddress.ip_address(start)
    rules = [
        (denies, ipaddress.ip_network((base + n, base.max_prefixlen - bits), strict=False))
        for denies, n, bits in drawn
    ]
    if server == "nginx":
        lines = [f"{'deny' if denies else 'allow'} {network};" for denies, network in rules]
    else:
        lines = [f"add s {network}{'' if denies else ' nomatch'}" for denies, network in rules]
        rules.sort(key=lambda rule: (-rule[1].prefixlen, rule[0]))
    expected = {
        int(base) + n
        for n in range(32)
        if next((denies for denies, network in rules if base + n in network), False)
    }
    if not expected:
        with pytest.raises(UsageError, match="no entries to block"):
            read("\n".join(lines))
        return
    found = read("\n".join(lines)).entries
    ends = [*found.ipv4.numbers(), *found.ipv6.numbers()]
    assert {n for first, last in ends for n in range(first, last + 1)} == expected
