"""The decision and the exported networks, against the rules in plain Python."""

from datetime import datetime, timedelta, timezone
from ipaddress import ip_address, ip_network

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fraud_ip.enforce.decisions.decider import OFFENCE_COLUMNS, Decider
from fraud_ip.enforce.decisions.networks import decisions, entries_of, parts_of, parts_with
from fraud_ip.lists.entries import Entries
from fraud_ip.lists.feeds.loading import LoadedList
from fraud_ip.lists.spec import ListSpec
from fraud_ip.lookup.memory import MemoryLookup
from fraud_ip.tables import parquet

NOW = datetime(2024, 3, 5, 12, tzinfo=timezone.utc)
ENDS = (5, 10, 15)


def at(minutes):
    return None if minutes is None else NOW + timedelta(minutes=minutes)


def decider(proxies=(), allow=(), block=(), overrides=(), offences=(), name="bad"):
    """An override is (entry, action, from, until), and an offence (client, action, from, until)."""
    lists = [
        LoadedList(ListSpec(called, action), Entries.union([entries_of(entries)]), 0)
        for called, action, entries in (("ok", "allow", allow), (name, "block", block))
    ]

    def table(kind, rows):
        names = ("client", "action", "event_time", "expires_at", "batch_id")
        rows = [(c, a, at(start), at(end), 1000 + start) for c, a, start, end in rows]
        rows = [dict(zip(names, row, strict=True)) for row in rows]
        return pa.Table.from_pylist(rows, parquet.schema(kind)).sort_by("batch_id")

    caught = table("offenders", offences).select(OFFENCE_COLUMNS)
    return Decider(proxies, MemoryLookup(lists), table("overrides", overrides), caught, NOW)


def expected(address, proxies, allow, block, overrides, offences):
    def covers(entry):
        return address in ip_network(entry)

    own = sorted((each for each in overrides if covers(each[0])), key=lambda each: each[2])
    pardoned = max((start for _, action, start, _ in own if action == "pardon"), default=-999)
    offends = {
        action or "block"
        for client, action, start, end in offences
        if covers(client) and start > pardoned and end > 0
    }
    standing = [each for each in own if each[3] is None or each[3] > 0]
    firm = [each for each in standing if each[1] != "challenge"]
    is_challenged = bool(standing) and standing[-1][1] == "challenge"
    if any(map(covers, proxies)):
        return "allow", "trusted proxy"
    if any(map(covers, allow)):
        return "allow", "allow list"
    if firm and firm[-1][1] == "block":
        return "block", "manual block"
    if firm and not (offends - {"watch"} and firm[-1][3] is None):
        return ("challenge", "manual challenge") if is_challenged else ("allow", "pardon")
    if not firm and any(map(covers, block)):
        return "block", "block list"
    if "block" in offends:
        return "block", "offence"
    if is_challenged:
        return "challenge", "manual challenge"
    return ("challenge", "offence") if "challenge" in offends else ("allow", None)


@st.composite
def worlds(draw):
    """Sixteen addresses, which for IPv6 all lie in one offender's /64."""
    space = ip_network(draw(st.sampled_from(["203.0.113.16/28", "2001:db8::10/124", "0.0.0.0/28"])))
    networks = [n for more in range(5) for n in space.subnets(more)]
    entry = st.sampled_from([str(n if n.num_addresses > 1 else n[0]) for n in networks])
    offender = (
        st.just("2001:db8::/64") if space.version == 6 else st.sampled_from(list(map(str, space)))
    )
    start, end = st.integers(-60, -1), st.sampled_from([-1, 0, *ENDS])
    override = st.tuples(entry, st.sampled_from(["block", "challenge"]), start, end)
    override |= st.tuples(entry, st.just("pardon"), start, end | st.none())
    offence = st.tuples(
        offender, st.sampled_from(["block", "challenge", "watch", None]), start, end
    )
    return space, {
        "proxies": draw(st.lists(entry, max_size=1)),
        "allow": draw(st.lists(entry, max_size=1)),
        "block": draw(st.lists(entry, max_size=2)),
        "overrides": draw(st.lists(override, max_size=4, unique_by=lambda each: each[2])),
        "offences": draw(st.lists(offence, max_size=6)),
    }


@settings(derandomize=True, deadline=None, max_examples=200)
@given(worlds())
def test_each_address_gets_the_first_basis_that_applies_and_networks_agree(world):
    space, facts = world
    own = decider(**facts)
    bases = [expected(address, **facts) for address in space]
    found = decisions(own, list(map(str, space)))
    assert [(each.action, each.basis) for each in found] == bases
    assert [each.blocked for each in found] == [action == "block" for action, _ in bases]

    wide = [c for c, action, *_ in (*facts["overrides"], *facts["offences"]) if "/" in c]
    entries = entries_of(wide)
    ranges = entries.ipv4 if space.version == 4 else entries.ipv6
    unlisted = facts | {"block": []}
    for action in ("block", "challenge"):
        parts = parts_with(action, own, ranges, entries_of(facts["allow"])).text().to_pylist()
        for address in space:
            covering = sum(address in ip_network(part) for part in parts)
            is_named = any(address in ip_network(each) for each in wide)
            assert covering == (expected(address, **unlisted)[0] == action and is_named)


def later(facts, minutes):
    def moved(rows):
        return [(*row[:3], row[3] and row[3] - minutes) for row in rows]

    return facts | {name: moved(facts[name]) for name in ("overrides", "offences")}


@settings(derandomize=True, deadline=None, max_examples=300)
@given(worlds())
def test_a_block_lasts_until_the_last_of_its_reasons_ends(world):
    space, facts = world
    for address, found in zip(
        space, decisions(decider(**facts), list(map(str, space))), strict=True
    ):
        actions = {end: expected(address, **later(facts, end))[0] for end in ENDS}
        if found.blocked or (found.action == "challenge" and "block" not in actions.values()):
            changes = (end for end, action in actions.items() if action != found.action)
            assert found.until == at(next(changes, None))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(worlds())
def test_a_network_has_the_strongest_action_of_all_its_addresses(world):
    space, facts = world
    own, networks = decider(**facts), [space, *space.subnets(2)]
    for network, found in zip(networks, decisions(own, list(map(str, networks))), strict=True):
        each = decisions(own, list(map(str, network)))
        actions = {one.action for one in each}
        assert found.action == next(a for a in ("block", "challenge", "allow") if a in actions)
        assert found.is_partial == (len(actions) > 1)
        assert found.is_spared == all(one.is_spared for one in each)
        if found.action != "allow" and not found.is_partial:
            assert found.until == min(filter(None, (one.until for one in each)), default=None)


def test_the_parts_of_a_network_are_its_runs_of_one_reason():
    own = decider(
        allow=["203.0.113.0", "203.0.113.9"],
        block=["203.0.113.5", "203.0.113.200"],
        overrides=[("203.0.113.0/25", "block", -1, 5)],
    )
    assert [(part.client, part.basis) for part in parts_of(own, "203.0.113.0/24", 10)] == [
        ("203.0.113.0", "allow list"),
        ("203.0.113.1-203.0.113.8", "manual block"),
        ("203.0.113.9", "allow list"),
        ("203.0.113.10-203.0.113.127", "manual block"),
        ("203.0.113.200", "block list"),
    ]


def exported(network, **facts):
    own = decider(overrides=[(network, "block", -9, 5), *facts.pop("overrides", ())], **facts)
    entries = entries_of([network])
    ranges = entries.ipv6 if ":" in network else entries.ipv4
    return parts_with("block", own, ranges, own.lookup.allowed).text().to_pylist()


def test_a_network_is_whole_unless_it_holds_somebody_who_is_spared():
    inner = [("203.0.113.9", "block", -1, 5)]
    assert exported("203.0.113.0/24", overrides=inner) == ["203.0.113.0/24"]
    assert exported("203.0.113.0/30", proxies=["203.0.113.1/32"]) == [
        *("203.0.113.0", "203.0.113.2/31")
    ]
    assert exported("255.255.255.252/30", allow=["255.255.255.252"]) == [
        *("255.255.255.253", "255.255.255.254/31")
    ]


def test_the_network_of_the_loopback_address_does_not_block_all_of_ipv4():
    parts = list(map(ip_network, exported("::/64")))
    assert not any(ip_address("::ffff:1.2.3.4") in part for part in parts)
    assert sum(part.num_addresses for part in parts) == 2**64 - 2**32


def test_a_host_name_is_overridden_alone_and_the_demonstration_blocks_nobody():
    own = decider(block=["bad.example"], overrides=[("a.bad.example", "pardon", -1, None)])
    found = decisions(own, ["a.bad.example", "b.a.bad.example"])
    assert [each.basis for each in found] == ["pardon", "block list"]
    (shown,) = decisions(decider(block=["10.0.0.0/8"], name="demonstration"), ["10.0.0.1"])
    assert (shown.blocked, shown.basis) == (False, None)


@pytest.mark.parametrize(
    ("overrides", "blocked"),
    [([], True), ([("203.0.113.0/25", "pardon", -1, None)], False)],
)
def test_a_network_is_blocked_if_anybody_in_it_is(overrides, blocked):
    own = decider(overrides=overrides, offences=[("203.0.113.77", "block", -5, 5)])
    (found,) = decisions(own, ["203.0.113.0/24"])
    assert (found.client, found.blocked) == ("203.0.113.0/24", blocked)
