"""Lists and geo databases that thresholds refer to."""

import pyarrow as pa
import pytest

from fraud_ip.rules.in_force import open_in_force
from fraud_ip.settings import load_settings
from tests.rules.benign import request
from tests.rules.judged import line, offenders
from tests.support.mmdb import write_mmdb
from tests.support.product import rows

CLIENTS = ("192.0.2.1", "198.51.100.1", "2001:db8::1")
LINES = [line(0, client, request("GET /", 200, "-", "curl")) for client in CLIENTS]


@pytest.mark.parametrize(
    "content",
    ["192.0.2.0/24\n2001:db8::/32\n", "allow 192.0.2.0/24;\nallow 2001:db8::/32;\ndeny all;\n"],
)
def test_a_tag_list_is_there_for_rules_and_neither_blocks_nor_allows(tmp_path, content):
    (tmp_path / "theirs.txt").write_text(content)
    rules = "tag: {theirs: {path: theirs.txt}}\nthresholds: {in: {count: 1, list: theirs}}"
    found = offenders(tmp_path, rules, LINES)
    assert sorted(row["client"] for row in found) == ["192.0.2.1", "2001:db8::/64"]
    assert rows(tmp_path / "out", "fraudips") == []


def test_a_rule_can_name_a_block_list_that_another_list_overshadows(tmp_path):
    rules = """
        block: {wide: {entries: [192.0.2.0/24]}, narrow: {entries: [192.0.2.1]}}
        thresholds: {in: {count: 1, list: wide}}
    """
    assert [row["client"] for row in offenders(tmp_path, rules, LINES)] == ["192.0.2.1"]


def test_countries_serve_rules_also_without_the_requests_table(tmp_path):
    networks = {"192.0.2.0/24": {"country": {"iso_code": "DE"}}}
    write_mmdb(tmp_path / "geo.mmdb", networks)
    keys = {"geo.databases": str(tmp_path / "geo.mmdb"), "requests.enabled": "false"}
    found = offenders(tmp_path, "thresholds: {de: {count: 1, country: de}}", LINES, keys)
    assert [row["client"] for row in found] == ["192.0.2.1"]
    assert rows(tmp_path / "out", "requests") == []


@pytest.mark.parametrize("lookup", ["memory", "tests.support.moody_lookup:Moody"])
def test_tags_follow_their_file_with_any_lookup_and_stay_the_same_object_until_then(
    tmp_path, lookup
):
    (tmp_path / "theirs.txt").write_text("192.0.2.1\n")
    (tmp_path / "rules.yaml").write_text(
        "tag: {theirs: {path: theirs.txt}}\nthresholds: {in: {count: 1, list: theirs}}"
    )
    keys = {"rules.file": str(tmp_path / "rules.yaml"), "lookup": lookup, "lookup.mood": "none"}
    in_force = open_in_force(load_settings(None, keys))
    tags = in_force.policy.tags
    in_force.refresh()
    assert in_force.policy.tags is tags
    (tmp_path / "theirs.txt").write_text("198.51.100.0/24\n")
    in_force.refresh()
    assert in_force.policy.tags.lists["theirs"](pa.array(CLIENTS)).tolist() == [
        False,
        True,
        False,
    ]
