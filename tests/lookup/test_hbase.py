"""What only the HBase lookup does, on a real HBase."""

import contextlib
import itertools
import socket
import time

import happybase
import pytest

from fraud_ip.errors import UnavailableError, UsageError
from fraud_ip.lists.readers.reading import read_entries
from fraud_ip.lookup.hbase.gateway import Gateway
from fraud_ip.lookup.hbase.store import ListStore
from fraud_ip.rules.in_force import open_lookup
from fraud_ip.rules.watch import ListWatch
from fraud_ip.settings import load_settings

ONE, TWO, THREE = "192.0.2.1", "192.0.2.2", "192.0.2.3"
NO_GRACE = {"batch.timeout": "1ms", "retry.timeout": "1ms"}


@pytest.fixture
def load(settings_with, hbase_keys):
    """Loads lists, and gives a lookup of what HBase then holds."""

    def run(block, keys=None):
        settings = settings_with(block, keys={**hbase_keys, **(keys or {})})
        with contextlib.closing(ListStore(settings)) as store:
            store.load(ListWatch(settings).lists())
        return open_lookup(settings)

    return run


@pytest.fixture
def store(hbase_keys):
    with contextlib.closing(ListStore(load_settings(None, hbase_keys))) as opened:
        yield opened


@pytest.fixture
def table(hbase_keys):
    connection = happybase.Connection(hbase_keys["hbase.host"], int(hbase_keys["hbase.port"]))
    yield connection.table(hbase_keys["hbase.table"])
    connection.close()


def typed(*entries):
    return read_entries(entries, "typed")


def rows(table):
    return [row.decode() for row, _ in table.scan(columns=[b"e"])]


def test_networks_are_stored_rather_than_their_addresses(load, table, store):
    load({"a": ["10.0.0.0/8", "192.0.2.3-192.0.2.7", "bad.example"]})
    assert rows(table) == ["10.0.0.0/8", THREE, "192.0.2.4/30", "bad.example"]
    assert list(store.entries("a")) == ["10.0.0.0/8", "192.0.2.3-192.0.2.7", "bad.example"]


def test_a_load_replaces_its_own_lists_and_leaves_the_others(load):
    first = load({"a": [ONE], "b": [TWO]})
    assert load({"a": [ONE]}).version() == first.version()
    assert list(map(load({"a": [THREE]}).is_fraud, [ONE, TWO, THREE])) == [False, True, True]


def test_a_load_that_fails_at_any_call_leaves_all_old_lists_or_all_new(load, monkeypatch):
    call, outcomes = Gateway.call, set()
    for failing in itertools.count():
        lookup, calls = load({"a": [ONE], "b": [TWO]}), itertools.count()

        def faulty(gateway, request, calls=calls, failing=failing):
            if next(calls) == failing:
                raise UnavailableError("injected")
            return call(gateway, request)

        with monkeypatch.context() as patch, contextlib.suppress(UnavailableError):
            patch.setattr(Gateway, "call", faulty)
            load({"a": [THREE], "b": ["192.0.2.4/30"]})
        outcomes.add(tuple(map(lookup.refresh().is_fraud, [ONE, TWO, THREE, "192.0.2.5"])))
        if next(calls) <= failing:
            break
    assert outcomes == {(True, True, False, False), (False, False, True, True)}


def test_a_swept_list_fails_its_late_readers_rather_than_say_unlisted(load, table):
    late = load({"a": [ONE]}, NO_GRACE)
    load({"a": [TWO]}, NO_GRACE)
    time.sleep(0.01)
    load({"a": [TWO]}, NO_GRACE)
    assert rows(table) == [TWO]
    with pytest.raises(UnavailableError, match="replaced while it was being read"):
        late.is_fraud(ONE)
    assert late.refresh().is_fraud(TWO)


def test_edits_reach_a_running_lookup_within_the_time_limit(load, store):
    lookup = load({"a": [ONE]}, {"hbase.cache.ttl": "200ms"})
    assert [lookup.is_fraud(ONE), lookup.is_fraud(TWO)] == [True, False]
    assert store.add("a", typed(ONE, TWO, "2001:db8::/32")) == 2
    store.remove("a", typed(ONE))
    time.sleep(0.2)
    edited = lookup.refresh()
    assert list(map(edited.is_fraud, [ONE, TWO, "2001:db8::1"])) == [False, True, True]
    assert edited.version() != lookup.version()
    assert edited.lists()[0].entries == 2
    assert load({"a": [ONE]}).is_fraud(ONE)


def test_removing_a_range_keeps_the_entries_that_share_its_rows(store, hbase_keys):
    store.add("a", typed("192.0.2.3-192.0.2.7", "192.0.2.4/30"))
    store.remove("a", typed("192.0.2.3-192.0.2.7"))
    lookup = open_lookup(load_settings(None, hbase_keys))
    assert [lookup.is_fraud(THREE), lookup.is_fraud("192.0.2.5")] == [False, True]
    with pytest.raises(UsageError, match=r"has no entry 192\.0\.2\.5"):
        store.remove("a", typed("192.0.2.4/30", "192.0.2.5"))
    with pytest.raises(UsageError, match="its action is not allow"):
        store.add("a", typed(ONE), "allow")
    assert list(store.entries("a")) == ["192.0.2.4/30"]


def test_no_lists_is_an_error_rather_than_no_fraud(load, store, hbase_keys):
    with pytest.raises(UsageError, match="holds no lists; run `fraud-ip lists load`"):
        open_lookup(load_settings(None, hbase_keys))
    lookup = load({"a": [ONE]})
    store.drop("a")
    with pytest.raises(UnavailableError, match="holds no lists"):
        lookup.refresh()


def test_a_newer_format_is_refused(load, table, store):
    lookup = load({"a": [ONE]})
    table.put(b"#catalog", {b"c:format": b"2"})
    for use in (lookup.refresh, lambda: store.add("a", typed(TWO))):
        with pytest.raises(UsageError, match="newer fraud-ip"):
            use()


def test_an_outage_fails_what_is_not_cached_and_then_passes(load, hbase):
    lookup = load({"a": [ONE, THREE]})
    assert [lookup.is_fraud(ONE), lookup.is_fraud(TWO)] == [True, False]
    hbase.stop()
    assert [lookup.is_fraud(ONE), lookup.is_fraud(TWO)] == [True, False]
    for use in (lambda: lookup.is_fraud(THREE), lookup.refresh):
        with pytest.raises(UnavailableError, match="Thrift gateway"):
            use()
    hbase.start()
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with contextlib.suppress(UnavailableError):
            lookup = lookup.refresh()
            break
    assert lookup.is_fraud(THREE)


def test_a_silent_gateway_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = str(silent.getsockname()[1])
        keys = {"lookup": "hbase", "hbase.host": "127.0.0.1", "hbase.port": port}
        with pytest.raises(UnavailableError, match=f"127.0.0.1:{port} failed: .*time"):
            open_lookup(load_settings(None, {**keys, "hbase.timeout": "100ms"}))
