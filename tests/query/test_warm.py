"""A pool gives the rows of a fresh engine, however warm it is and whatever the writer has done."""

import random
from datetime import datetime, timedelta, timezone
from ipaddress import ip_address, ip_network

import pytest

from fraud_ip.errors import TooSlowError
from fraud_ip.infra.storage import LocalStorage
from fraud_ip.query.conditions import client_in
from fraud_ip.query.figures.counting import SqlCounter
from fraud_ip.query.figures.in_memory import ExtractCounter
from fraud_ip.query.figures.requests import RequestFigures
from fraud_ip.query.warm import extract, on_duckdb, open_pool
from fraud_ip.tables.layout import REQUESTS
from fraud_ip.tables.period import ALL_TIME, Period
from tests.support.scans import ENGINES, line_at
from tests.support.shop import LISTED
from tests.support.warehouse import compact, recovered

START = datetime(2024, 3, 5, 22, tzinfo=timezone.utc)
ADDRESSES = [
    *(f"203.0.{third}.{last}" for third in (11, 112, 113) for last in (1, 12, 127, 128)),
    *("::1", "1::", "2001:db8::1", "2001:db8::1:0:0:1", "2001:db8:0:1::", "2001:db8:1:2:3:4:5:6"),
    *("2001:db80::1", "2001:0:0:1::1", LISTED),
]
PERIODS = [
    ALL_TIME,
    Period(START + timedelta(minutes=70, microseconds=1)),
    Period(START + timedelta(minutes=10), START + timedelta(minutes=130)),
    Period(None, START - timedelta(days=1)),
]


def traffic(seed, count=300):
    """Over three hours, in order but for a few lines."""
    chance = random.Random(seed)
    for number in range(count):
        moment = START + timedelta(seconds=number // 6 * 200 - 300 * (chance.random() < 0.1))
        host = chance.choice(["a.example:443 ", "b.example:443 ", ""])
        path = chance.choice([f"/{chance.randrange(15)}?q", "/é" * 100 + str(number)])
        client = chance.choice([*ADDRESSES, "203.0.113.example", *ADDRESSES[::7] * 6])
        yield host + line_at(moment, client, path=path, status=chance.choice([200, 401, 401]))


def warmed(pool):
    for _ in range(100):
        if not pool.warm_up():
            return pool
    raise AssertionError("warming up does not end")


def offsets(engine, period):
    sql = f"SELECT source_offset FROM {engine.source(REQUESTS, period)} ORDER BY 1"
    return engine.table(sql, period)[0].to_pylist()


def figures(of):
    def ranked(top):
        return [one[:3] for one in top]

    counts, chart = of.over_time()
    network = of.busiest("203.0.112.0/23", but="203.0.113.12")
    return {
        "traffic": (sorted(counts), chart),
        "top": [{k: ranked(top) for k, top in of.top(whose).items()} for whose in (True, False)],
        "hosts": of.hosts(),
        "clients": sorted(client for part in of.clients() for client in part.to_pylist()),
        "network": (ranked(network.top), network.count, network.hits),
        "timelines": [of.timeline(each)[1] for each in ("2001:db8::/32", LISTED, "192.0.9.0/24")],
    }


def assert_same_figures(pool, shop, period, host=""):
    with pool.engine(60) as engine:
        counted = figures(
            RequestFigures(ExtractCounter(engine, period, pool.extract(period)), host)
        )
    with open_pool(shop.settings()).engine(60) as fresh:
        assert counted == figures(RequestFigures(SqlCounter(fresh, period), host))
    return counted


@pytest.mark.parametrize("name", ENGINES)
def test_a_pool_follows_batches_rebuilds_compaction_and_retention(shop, name, monkeypatch):
    monkeypatch.setattr(on_duckdb, "_FILES_A_STEP", 2)
    pool, sizes = open_pool(shop.settings({"query.engine": name})), []
    for change in (
        lambda: None,
        lambda: shop.log(traffic(1, 200)),
        lambda: shop.log(traffic(2)),
        lambda: shop.run("tables", "rebuild"),
        lambda: shop.log(traffic(3)),
        lambda: compact(recovered(LocalStorage(shop.output))),
        lambda: shop.run("tables", "expire", "--yes", "--set", "retention.requests=1d"),
    ):
        change()
        fresh = shop.engine("duckdb")
        for warm in (lambda: None, pool.warm_up, lambda: warmed(pool))[
            :: 1 if name == "duckdb" else 3
        ]:
            warm()
            with pool.engine(120) as engine:
                assert [offsets(engine, p) for p in PERIODS[::2]] == [
                    offsets(fresh, p) for p in PERIODS[::2]
                ]
        if name == "duckdb":
            assert_same_figures(pool, shop, ALL_TIME)
        sizes.append(len(offsets(fresh, ALL_TIME)))
    assert sizes == [0, 200, 500, 500, 800, 800, 0]


@pytest.mark.parametrize("host", ["", "a.example", "*.example", "-", "nowhere.example"])
def test_the_extract_gives_the_figures_of_the_queries(shop, host, monkeypatch):
    monkeypatch.setattr(extract, "_FILES_A_STEP", 2)
    shop.log(traffic(4))
    pool = open_pool(shop.settings())
    whole, *_ = [assert_same_figures(pool, shop, period, host) for period in PERIODS[::-1]][::-1]
    assert any(count.offending for count in whole["traffic"][0]) == (host != "nowhere.example")


def test_many_rows_are_loading_until_they_are_in_memory_unless_they_never_will_be(
    shop, monkeypatch
):
    monkeypatch.setattr(extract, "_ROWS_A_PAGE", 299)
    monkeypatch.setattr(extract, "_ROWS_A_FILE", 0)
    shop.log(traffic(4))
    pool = open_pool(shop.settings())
    assert pool.is_loading(ALL_TIME) and not warmed(pool).is_loading(ALL_TIME)
    monkeypatch.setattr(extract, "MOST_ROWS", 200)
    assert not open_pool(shop.settings()).is_loading(ALL_TIME)


@pytest.mark.parametrize(("limit", "size"), [("MOST_ROWS", 200), ("MOST_TEXT_BYTES", 2000)])
def test_an_extract_without_room_keeps_the_newest_hours(shop, monkeypatch, limit, size):
    monkeypatch.setattr(extract, limit, size)
    shop.log(line_at(START + timedelta(minutes=n), LISTED, path=f"/{n}") for n in range(300))
    pool = warmed(open_pool(shop.settings()))
    assert pool.extract(ALL_TIME) is None
    assert_same_figures(pool, shop, Period(START + timedelta(hours=4)))


@pytest.mark.parametrize("name", ENGINES)
def test_a_slow_query_is_stopped_and_the_next_one_runs(shop, name):
    pool = open_pool(shop.settings({"query.engine": name}))
    with pytest.raises(TooSlowError, match=r"more than 0\.5 s"), pool.engine(0.5) as engine:
        engine.table(
            "SELECT max(hash(a.id + b.id)) FROM range(9000000) a(id), range(9000000) b(id)"
        )
    with pool.engine(120) as engine:
        assert offsets(engine, ALL_TIME) == []


@pytest.mark.parametrize("name", ENGINES)
def test_a_network_holds_just_its_addresses(shop, name):
    shop.log(line_at(START, client) for client in (*ADDRESSES, "203.0.113.example"))
    chance, engine = random.Random(5), shop.engine(name)
    for address in map(ip_address, ADDRESSES):
        for length in chance.sample(range(address.max_prefixlen), 5 if name == "duckdb" else 1):
            where = client_in(str(network := ip_network((address, length), strict=False)))
            found = engine.table(
                f"SELECT client FROM requests WHERE {where.sql}", values=where.values
            )
            expected = {each for each in ADDRESSES if ip_address(each) in network}
            assert set(found[0].to_pylist()) == expected, network
