"""Each named feed, as a sample in its publisher's form with documentation addresses."""

import json

import pytest

from fraud_ip.lists.feeds.catalogue import catalogue
from fraud_ip.lists.feeds.loading import load_lists
from fraud_ip.lists.spec import ListSpec
from fraud_ip.settings import load_settings
from tests.lists import test_onionoo
from tests.support.manual import names_in

HOSTS = ["192.0.2.7", "198.51.100.23", "203.0.113.200"]
HOSTS_V6 = ["2001:db8:1::7", "2001:db8:2::a1"]
NETWORKS = ["192.0.2.0/25", "198.51.100.64/27", "203.0.113.0/24"]
NETWORKS_V6 = ["2001:db8:10::/48", "2001:db8:20:4::/64"]


def lines(entries, end="\n"):
    return "".join(entry + end for entry in entries)


def compact(value):
    return json.dumps(value, separators=(",", ":"))


def spamhaus(networks):
    records = [
        {"cidr": each, "sblid": f"SBL90000{n}", "rir": "arin"} for n, each in enumerate(networks)
    ]
    last = {
        "type": "metadata",
        "timestamp": 1709632800,
        "size": 180,
        "records": len(records),
        "copyright": "(c) 2024 A Publisher",
        "terms": "https://lists.example/drop/terms/",
    }
    return lines(map(compact, [*records, last])), networks


def firehol(name, entries):
    head = f"""\
#
# {name}
#
# ipv4 hash:net ipset
#
# A blacklist for a firewall, merged from others. (includes:
# first second third)
#
# Maintainer      : A Publisher
# Maintainer URL  : http://lists.example/
# List source URL :
# Source File Date: Tue Mar  5 10:00:00 UTC 2024
#
# Category        : attacks
# Version         : 12
#
# This File Date  : Tue Mar  5 10:04:00 UTC 2024
# Update Frequency: 1 min
# Aggregation     : none
# Entries         : {len(entries)} subnets, 416 unique IPs
#
#  http://lists.example/?ipset={name}
#
"""
    return head + lines(entries), entries


def crawler(networks):
    prefixes = [{"ipv6Prefix" if ":" in each else "ipv4Prefix": each} for each in networks]
    document = {"creationTime": "2024-03-05T10:00:00.000000", "prefixes": prefixes}
    return json.dumps(document, indent=2), networks


def amazon():
    """Each network is under AMAZON too, and anybody can rent those of EC2."""

    def prefixes(key, own, rented):
        services = {"AMAZON": [*own, rented], "EC2": [rented], "CLOUDFRONT": own[1:]}
        return [
            {key: each, "region": "GLOBAL", "service": service, "network_border_group": "GLOBAL"}
            for service, networks in (services | {"CLOUDFRONT_ORIGIN_FACING": own[:1]}).items()
            for each in networks
        ]

    document = {
        "syncToken": "1709632800",
        "createDate": "2024-03-05-10-00-00",
        "prefixes": prefixes("ip_prefix", NETWORKS, "192.0.2.0/24"),
        "ipv6_prefixes": prefixes("ipv6_prefix", NETWORKS_V6, "2001:db8:30::/48"),
    }
    return json.dumps(document, indent=2), NETWORKS + NETWORKS_V6


IPSUM = """\
# A feed of suspects
# (https://lists.example/ipsum)
#
# Last update: Tue, 05 Mar 2024 03:00:00 +0100
#
# IP\tnumber of (black)lists
#
203.0.113.200\t11
192.0.2.7\t4
198.51.100.23\t3
198.51.100.90\t2
192.0.2.91\t1
"""

DSHIELD = """\
#
#   A publisher's block list
#    (c) $year lists.example
#   primary URL: https://lists.example/block.txt
#
#   comments: ann@lists.example
#    updated: 2024-03-05T10:00:00.000000
#
#    Columns (tab delimited):
#
#    (1) first address
#    (2) last address
#    (3) prefix length (/24)
#    (4) targets
#    (5) network
#    (6) country
#    (7) contact
#
{headings}\
203.0.113.0\t203.0.113.255\t24\t341\tExample Hosting, Inc.\tUS\tabuse@hosting.example
192.0.2.0\t192.0.2.255\t24\t338\t-\t-\t-
198.51.100.0\t198.51.100.255\t24\t97\tEXAMPLE-AS - Example Net ,\tNL\tNone
"""
DSHIELD_NETWORKS = ["192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24"]

#: Each feed's body, and the entries that it must give.
SAMPLES = {
    "spamhaus-drop": spamhaus(NETWORKS),
    "spamhaus-drop-v6": spamhaus(NETWORKS_V6),
    "ipsum": (IPSUM, HOSTS),
    "firehol-level1": firehol("firehol_level1", ["0.0.0.0/8", "10.0.0.0/8", *NETWORKS, "224.0.0.0/3"]),
    "firehol-level2": firehol("firehol_level2", ["192.0.2.7", "198.51.100.22/31", "203.0.113.0/24"]),
    "blocklist-de": (lines(HOSTS + HOSTS_V6), HOSTS + HOSTS_V6),
    "blocklist-de-web": (lines(HOSTS), HOSTS),
    "dshield": (DSHIELD.format(headings=""), DSHIELD_NETWORKS),
    "et-compromised": (lines(HOSTS), HOSTS),
    "cins-army": (lines(HOSTS), HOSTS),
    "tor": (test_onionoo.details(test_onionoo.RELAYS), test_onionoo.EXITS),
    "googlebot": crawler(NETWORKS_V6 + NETWORKS),
    "google-special-crawlers": crawler(NETWORKS_V6 + NETWORKS),
    "bingbot": crawler(NETWORKS),
    "applebot": crawler(NETWORKS),
    "cloudflare": (compact({"result": {"ipv4_cidrs": NETWORKS, "ipv6_cidrs": NETWORKS_V6, "etag": "0a1b"}, "success": True, "errors": [], "messages": []}), NETWORKS + NETWORKS_V6),
    "cloudflare-v6": ("\n".join(NETWORKS_V6), NETWORKS_V6),
    "fastly": (compact({"addresses": NETWORKS, "ipv6_addresses": NETWORKS_V6}), NETWORKS + NETWORKS_V6),
    "cloudfront": amazon(),
    "uptimerobot": (lines(HOSTS + HOSTS_V6, "\r\n"), HOSTS + HOSTS_V6),
}  # fmt: skip

ATTACKERS_OR_TOR = {
    "spamhaus-drop", "spamhaus-drop-v6", "ipsum", "firehol-level1", "firehol-level2",
    "blocklist-de", "blocklist-de-web", "dshield", "et-compromised", "cins-army", "tor",
}  # fmt: skip

USES = [
    (name, action)
    for name, feed in catalogue().items()
    for action in ("block", "allow")
    if action in feed.sections
]


def load(publisher, name, action, body):
    feed, publisher.body = catalogue()[name], body.encode()
    spec = ListSpec(name, action, publisher.url, selection=feed.selection, refresh=feed.refresh)
    (loaded,) = load_lists([spec], load_settings(None, {}))
    assert loaded.warning is None
    return sorted(loaded.entries.text().to_pylist())


@pytest.mark.parametrize(("name", "action"), USES)
def test_a_feed_is_read_in_its_own_form(name, action, publisher, caplog):
    body, expected = SAMPLES[name]
    assert load(publisher, name, action, body) == sorted(expected)
    warnings = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    has_private = "private address space" in catalogue()[name].about
    assert ["covers private" in warning for warning in warnings] == [True] * has_private


def test_dshield_is_also_read_with_its_former_line_of_headings(publisher, caplog):
    body = DSHIELD.format(headings="Start\tEnd\tNetblock\tAttacks\tName\tCountry\temail\n")
    assert load(publisher, "dshield", "block", body) == DSHIELD_NETWORKS
    assert "WARNING" not in caplog.text


def test_every_sample_has_its_feed():
    assert set(SAMPLES) == set(catalogue())


@pytest.mark.parametrize("name", catalogue())
def test_a_feed_is_safe_by_default(name):
    feed = catalogue()[name]
    assert feed.sections == ("block" if name in ATTACKERS_OR_TOR else "allow", "tag")
    assert feed.refresh >= feed.least_refresh > 0
    assert feed.url.startswith("https://")
    assert [other.url for other in catalogue().values()].count(feed.url) == 1


def test_the_manual_has_a_row_for_each_feed():
    rows = names_in("lists.md", "| Under | Feeds |")
    named = {name: sections for sections, names in rows for name in names}
    assert named == {feed.name: list(feed.sections) for feed in catalogue().values()}
