"""What every built-in lookup answers, whether its lists are in memory or in HBase."""

import contextlib
import ipaddress
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fraud_ip.errors import UsageError
from fraud_ip.lookup import Verdict
from fraud_ip.lookup.hbase.store import ListStore
from fraud_ip.rules.in_force import open_lookup
from fraud_ip.rules.watch import ListWatch

BLOCKED, ALLOWED, UNLISTED = Verdict.blocked, Verdict.allowed, Verdict.unlisted()


@pytest.fixture(params=["memory", pytest.param("hbase", marks=pytest.mark.cluster)])
def lookup_with(request, settings_with):
    """Makes the lookup of just these lists."""
    if request.param == "memory":
        return lambda block, allow=None: open_lookup(settings_with(block, allow))
    hbase = request.getfixturevalue("hbase")
    hbase.start()
    keys = {**hbase.properties, "lookup": "hbase", "hbase.table": "contract"}

    def make(block, allow=None):
        chosen = settings_with(block, allow, keys)
        with contextlib.closing(ListStore(chosen)) as store:
            store.load(ListWatch(chosen).lists())
            for stored in store.catalog().lists:
                if stored.info.name not in {**block, **(allow or {})}:
                    store.drop(stored.info.name)
        return open_lookup(chosen)

    return make


def ask(lookup, *clients):
    return lookup.match(pa.array(clients, pa.string())).to_list()


@pytest.mark.parametrize(
    ("entry", "inside", "outside"),
    [
        ("192.0.2.7", ["192.0.2.7"], ["192.0.2.6", "192.0.2.8", "::c000:207"]),
        ("192.0.2.64/26", ["192.0.2.64", "192.0.2.127"], ["192.0.2.63", "192.0.2.128"]),
        ("192.0.2.3-192.0.2.9", ["192.0.2.3", "192.0.2.5", "192.0.2.9"], ["192.0.2.2", "192.0.2.10"]),
        ("0.0.0.0/0", ["0.0.0.0", "255.255.255.255"], ["::", "a.example"]),
        ("2001:db8::", ["2001:db8::"], ["2001:db8::1", "2001:db8:100::"]),
        ("2001:db8::/32", ["2001:db8::", "2001:db8:ffff::1"], ["2001:db7::", "2001:db9::"]),
        ("::/0", ["::", "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"], ["0.0.0.0"]),
        ("bad.example", ["bad.example", "a.b.bad.example"], ["notbad.example", "example", "bad.example.org"]),
    ],
)  # fmt: skip
def test_an_entry_covers_exactly_its_clients(lookup_with, entry, inside, outside):
    expected = [BLOCKED("a", entry)] * len(inside) + [UNLISTED] * len(outside)
    assert ask(lookup_with({"a": [entry]}), *inside, *outside) == expected


def test_allow_beats_block_however_wide_it_is(lookup_with):
    lookup = lookup_with(
        {"a": ["192.0.2.1", "x.ok.example"]}, {"ok": ["192.0.0.0/8", "ok.example"]}
    )
    assert ask(lookup, "192.0.2.1", "x.ok.example") == [
        ALLOWED("ok", "192.0.0.0/8"),
        ALLOWED("ok", "ok.example"),
    ]
    assert not lookup.is_fraud("192.0.2.1")


def test_the_most_specific_entry_is_reported_and_then_the_first_name(lookup_with):
    lookup = lookup_with(
        {
            "z": ["192.0.2.0/28", "192.0.2.1/32", "192.0.2.2", "x.bad.example", "bad.example"],
            "a": ["192.0.2.0/24", "192.0.2.2", "bad.example"],
        }
    )
    assert ask(lookup, "192.0.2.1", "192.0.2.2", "192.0.2.3", "192.0.2.99") == [
        BLOCKED("z", "192.0.2.1"),
        BLOCKED("a", "192.0.2.2"),
        BLOCKED("z", "192.0.2.0/28"),
        BLOCKED("a", "192.0.2.0/24"),
    ]
    assert ask(lookup, "w.x.bad.example", "y.bad.example") == [
        BLOCKED("z", "x.bad.example"),
        BLOCKED("a", "bad.example"),
    ]


def test_details_are_given_for_just_the_rows_asked_for(lookup_with):
    lookup = lookup_with({"a": ["192.0.2.1", "::1", "bad.example"]})
    clients = pa.array(["cut.example", "::1", "192.0.2.1", "192.0.2.2", "bad.example", "::1"])[1:]
    verdicts = lookup.match(clients)
    assert verdicts.blocked.tolist() == [True, True, False, True, True]
    names, entries = verdicts.details(np.array([3, 2, 0]))
    assert (names.to_pylist(), entries.to_pylist()) == (
        ["a", None, "a"],
        ["bad.example", None, "::1"],
    )
    assert [part.type for part in verdicts.details(np.array([], int))] == [pa.string()] * 2
    assert ask(lookup) == []


def test_is_fraud_takes_any_spelling_and_refuses_nonsense(lookup_with):
    lookup = lookup_with({"a": ["192.0.2.1", "bad.example"]})
    assert all(map(lookup.is_fraud, ["::FFFF:192.0.2.1", " 192.0.2.1:80", "BAD.example."]))
    with pytest.raises(UsageError, match="not an IP address or a host name"):
        lookup.is_fraud("192.0.2.256")


def test_a_pickled_copy_answers_alike_from_many_threads(lookup_with):
    lookup = lookup_with({"a": ["192.0.2.0/25"]})
    copy = pickle.loads(pickle.dumps(lookup))
    lookup.close()
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(copy.is_fraud, (f"192.0.2.{n}" for n in range(96, 160))))
    assert answers == [True] * 32 + [False] * 32
    assert copy.version() == lookup.version()


def test_refresh_gives_a_new_version_only_after_a_change(lookup_with):
    old = lookup_with({"a": ["192.0.2.1"]})
    assert old.refresh() is old
    lookup_with({"a": ["192.0.2.2", "192.0.2.8/30"]})
    new = old.refresh()
    assert new.version() != old.version()
    assert [new.is_fraud("192.0.2.1"), new.is_fraud("192.0.2.2")] == [False, True]
    assert [old.is_fraud("192.0.2.1"), old.is_fraud("192.0.2.2")] == [True, False]
    assert [(i.name, i.action, i.entries, i.coverage) for i in new.lists()] == [
        ("a", "block", 2, 5)
    ]


# Small neighbourhoods, so that entries overlap: at both ends of each family, and where the low
# half of an IPv6 address carries into the high one.
BASES = [
    ipaddress.ip_address(text)
    for text in (
        "0.0.0.0",
        "192.0.2.224",
        "255.255.255.192",
        "::",
        "2001:db8::ffff:ffff:ffff:ffe0",
        "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffc0",
    )
]
CLIENTS = [base + offset for base in BASES for offset in range(64)]


@st.composite
def spans(draw):
    base = draw(st.sampled_from(BASES))
    first, last = sorted(base + draw(st.integers(0, 63)) for _ in range(2))
    length = draw(st.integers(first.max_prefixlen - 6, first.max_prefixlen) | st.integers(0, 32))
    network = ipaddress.ip_network((first, length), strict=False)
    return draw(st.sampled_from([(first, last), (first, first), (network[0], network[-1])]))


def spelling(first, last):
    network, *more = ipaddress.summarize_address_range(first, last)
    return str(first) if first == last else f"{first}-{last}" if more else str(network)


def expected_verdict(client, lists):
    holding = [
        (name != "ok", int(last) - int(first), name, first, last)
        for name, entries in lists.items()
        for first, last in entries
        if first.version == client.version and first <= client <= last
    ]
    if not holding:
        return UNLISTED
    is_blocked, _, name, first, last = min(holding)
    return (BLOCKED if is_blocked else ALLOWED)(name, spelling(first, last))


@settings(
    derandomize=True,
    deadline=None,
    max_examples=20,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(
    lists=st.fixed_dictionaries(
        {name: st.lists(spans(), min_size=n, max_size=3 * n) for name, n in [("b", 8), ("a", 8), ("ok", 1)]}
    )
)  # fmt: skip
def test_random_lists_agree_with_ipaddress(lookup_with, lists):
    written = {name: [spelling(*span) for span in entries] for name, entries in lists.items()}
    allow = {"ok": written.pop("ok")}
    answers = ask(lookup_with(written, allow), *map(str, CLIENTS))
    assert answers == [expected_verdict(client, lists) for client in CLIENTS]
