import json
import re
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from fraud_ip.base.values import instant
from fraud_ip.cli.query import query
from fraud_ip.cli.query.hunt import command
from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.jobs.scan import scan_files
from fraud_ip.query.hunt import hunt_clients, hunt_records, open_hunt_lookup
from fraud_ip.query.rows import rows
from fraud_ip.tables.period import ALL_TIME, Period
from tests.support.product import log_line
from tests.support.scans import ENGINES, Scan, line_at

VISITOR = "203.0.113.7"
VISITS = [
    datetime(2024, 3, 4, 23, 59, 59),
    datetime(2024, 3, 5, 0, 0, 0),
    datetime(2024, 3, 5, 10, 29, 59),
    datetime(2024, 3, 5, 10, 30, 0),
    datetime(2024, 3, 6, 9, 0, 0),
]
LINES = [
    *(line_at(moment, VISITOR) for moment in reversed(VISITS)),
    line_at(VISITS[2], "203.0.113.8"),
    line_at(VISITS[2], "2001:DB8:0::1"),
    line_at(VISITS[2], "crawler.bad.example"),
    line_at(VISITS[2], "192.0.2.1"),
    log_line("198.51.100.1", "no time"),
    log_line("198.51.100.1", "05/Mar/2150:10:00:00 +0000"),
    "<<< no client >>>",
]


@pytest.fixture(scope="module", params=ENGINES)
def engine(request):
    return {"query.engine": request.param}


@pytest.fixture(scope="module")
def stored(tmp_path_factory, engine):
    rules = "block: {ours: {entries: [192.0.2.1]}}"
    return Scan(tmp_path_factory.mktemp("hunt"), LINES, rules, engine)


def hunted(stored, *entries, period=ALL_TIME, hunt=hunt_clients):
    return hunt(stored.engine(), open_hunt_lookup(stored.settings(), entries), period).batches


def period(since, until):
    return Period(since and instant(since), until and instant(until))


def test_networks_and_domains_find_their_clients_and_no_file_changes(stored, capsys):
    def files():
        return {path: path.stat().st_mtime_ns for path in stored.output.rglob("*")}

    before = files()
    allow = stored.file("203.0.113.8\n")
    entries = ("203.0.113.0/24", "2001:db8::/32", "bad.example")
    stored.call(command, *entries, "--allow", allow, "--format", "csv")
    assert capsys.readouterr().out.splitlines() == [
        "client,hits,first_seen,last_seen,list_name,list_entry",
        "203.0.113.7,5,2024-03-04T23:59:59,2024-03-06T09:00:00,entries,203.0.113.0/24",
        "2001:db8::1,1,2024-03-05T10:29:59,2024-03-05T10:29:59,entries,2001:db8::/32",
        "crawler.bad.example,1,2024-03-05T10:29:59,2024-03-05T10:29:59,entries,bad.example",
    ]
    assert files() == before


def test_records_are_the_lines_in_order_of_time(stored, capsys):
    stored.call(command, VISITOR, "--records", "--since", "2024-03-05", "--format", "json")
    found = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(row["source_offset"], row["record"]) for row in found] == [
        (number, LINES[number - 1]) for number in (4, 3, 2, 1)
    ]


def test_a_list_replaces_the_lookup_and_with_none_the_rules_are_hunted(stored):
    listed = stored.settings({"lookup": "absent:factory"}, [stored.file(VISITOR, "new.txt")])
    assert open_hunt_lookup(listed).is_fraud(VISITOR) and not open_hunt_lookup(listed).is_fraud(
        "192.0.2.1"
    )
    assert open_hunt_lookup(stored.settings()).is_fraud("192.0.2.1")


@pytest.mark.parametrize(
    ("since", "until", "visits"),
    [
        ("2024-03-05", "2024-03-05T10:30", VISITS[1:3]),
        ("2024-03-05T12:30+02:00", "2024-03-06T09:00:00.000001", VISITS[3:]),
        ("0001-01-01", "2024-03-05", VISITS[:1]),
        (None, "0001-01-01", []),
    ],
)
def test_since_is_inclusive_and_until_exclusive(stored, since, until, visits):
    found = rows(hunted(stored, VISITOR, period=period(since, until)))
    expected = [(len(visits), visits[0], visits[-1])] if visits else []
    assert [row[1:4] for row in found] == expected


def test_a_record_with_no_believable_time_counts_at_its_arrival(stored):
    now = datetime.now(timezone.utc)
    recently = Period(now - timedelta(hours=1), now)
    ((_, hits, first_seen, last_seen, *_),) = rows(hunted(stored, "198.51.100.1", period=recently))
    assert hits == 2
    assert first_seen == last_seen < now.replace(tzinfo=None)


def test_partitions_outside_the_period_are_never_opened(tmp_path, engine):
    own = Scan(tmp_path, [line_at(moment, VISITOR) for moment in VISITS], options=engine)
    for file in own.output.glob("iprecords/*/*/*.parquet"):
        if not file.match("dt=2024-03-05/hr=10/*"):
            file.write_bytes(b"not Parquet")
    between = period("2024-03-05T01:00", "2024-03-06T09:00")
    assert [row[1] for row in rows(hunted(own, VISITOR, period=between))] == [2]
    with pytest.raises(FraudIpError, match=r"not a Parquet file|too small to be a Parquet"):
        list(rows(hunted(own, VISITOR, period=period("2024-03-05T00:59", None))))


@pytest.mark.parametrize(
    ("hunt", "more"),
    [(hunt_clients, ""), (hunt_records, "record source source_partition source_offset")],
)
@pytest.mark.slow
def test_only_the_needed_columns_are_read(tmp_path, capsys, hunt, more):
    own = Scan(tmp_path, LINES, options={"query.engine": "spark"})
    hunted(own, VISITOR, hunt=hunt)
    own.spark.table("filtered").explain("formatted")
    (schema,) = re.findall(r"ReadSchema: struct<(.*)>", capsys.readouterr().out)
    needed = {"client", "event_time", "received_at", *more.split()}
    assert set(re.findall(r"(\w+):", schema)) == needed


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["203.0.113.300"], "'203.0.113.300' is not"),
        ([VISITOR, "--since", "2024-03-05", "--until", "2024-03-05"], "must come before --until"),
    ],
)
def test_bad_usage_is_named(stored, args, message):
    with pytest.raises(UsageError, match=message):
        stored.call(command, *args)


def test_ipsum_finds_4_clients_and_32_hits_in_the_2015_log(shared, tmp_path, capsys):
    own = Scan(tmp_path, (shared / "data/apache_2015.log").read_text().splitlines())
    own.call(command, "--list", shared / "data/ipsum.txt", "--format", "json")
    found = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert (len(found), sum(row["hits"] for row in found)) == (4, 32)
    assert {row["list_name"] for row in found} == {"ipsum"}


@pytest.mark.slow
def test_a_clients_requests_are_shown_and_hours_that_lack_them_are_named(tmp_path, capsys, caplog):
    own = Scan(tmp_path, [f"shop.example {line_at(VISITS[0], VISITOR, path='/a', status=401)}"])
    later = Path(own.file(line_at(VISITS[1], VISITOR)))
    scan_files(own.settings({"requests.enabled": "false"}), [later])
    own.call(command, VISITOR, "--requests", "--format", "json")
    [row] = map(json.loads, capsys.readouterr().out.splitlines())
    assert (row["host"], row["path"], row["status"]) == ("shop.example", "/a", 401)
    own.call(query.command, "SELECT count(*) FROM requests")
    own.call(query.command, "SELECT count(*) AS requests FROM iprecords")
    assert caplog.text.count("requests lacks rows for the UTC hours 2024-03-05T00;") == 2


@pytest.mark.slow
def test_the_2015_log_has_482_requests_of_one_crawler(shared, tmp_path):
    own = Scan(tmp_path, (shared / "data/apache_2015.log").read_text().splitlines())
    found = own.spark.sql("SELECT path, status FROM requests WHERE client = '66.249.73.135'")
    assert (found.count(), found.dropna().count()) == (482, 482)
