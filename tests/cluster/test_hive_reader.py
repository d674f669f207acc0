"""Hive's own reader, in a zone that is not UTC, over tables that the product registered on HDFS."""

import re
import subprocess
import sys
import uuid
from types import SimpleNamespace

import pytest

from fraud_ip.tables import hql
from tests.cluster.shell import Shell
from tests.support.product import QUICK_JVM, ROOT, flags, log_line
from tests.support.traffic import DAY, RULES, Traffic

# Winter, an hour that HiveServer2's zone skips, and summer; each with its time in UTC.
TIMES = {
    "05/Jan/2024:23:59:59 -0100": "2024-01-06 00:59:59",
    "10/Mar/2024:02:30:00 +0000": "2024-03-10 02:30:00",
    "05/Jul/2024:12:00:00 +0530": "2024-07-05 06:30:00",
}
ROWS = (
    "SELECT 'raw', client, CAST(event_time AS STRING), is_fraud, dt, hr FROM iprecords"
    " WHERE error IS NULL;"
    "SELECT 'fraud', CAST(event_time AS STRING), list_entry, hex(path), status FROM fraudips;"
    "SELECT 'request', client, CAST(event_time AS STRING), status, list_name, asn FROM requests;"
)


def by_tag(rows):
    found = {}
    for tag, *values in rows:
        found.setdefault(tag, []).append(tuple(values))
    return found


def tagged(query):
    return re.sub("(?m)^SELECT", f"SELECT {hql.quote(query)},", hql.named_query(query), count=1)


def at_risk(shell, hiveserver, folder, database, location):
    """Whom Hive names after a wave of stuffing, and who was taken."""
    traffic = Traffic().days(4, visits=200).stuffing(3 * DAY + 60)
    (folder / "rules.yaml").write_text(RULES)
    (folder / "events").write_text("".join(f"{line}\n" for line in traffic.events()))
    keys = {"hive.database": database, "output.path": location, "rules.file": folder / "rules.yaml"}
    shell.run("scan", folder / "events", settings=keys)
    return hiveserver.query(f"USE {database};{hql.named_query('accounts-at-risk')}"), traffic.taken


def widened(shell, hiveserver, folder, database, location):
    """One partition with a file from before fraudips had batch_id, and one from after."""
    keys = {"hive.database": database, "output.path": location}
    (folder / "old").write_text(log_line("203.0.113.1"))
    (folder / "new").write_text(log_line("203.0.113.2"))
    scan = ("scan", "--list", folder / "ours.txt")
    older = [sys.executable, "-m", "tests.cluster.older", *scan, folder / "old"]
    subprocess.run([*older, *flags(QUICK_JVM | shell.settings | keys)], cwd=ROOT, check=True)
    shell.run(*scan, folder / "new", settings=keys)
    return hiveserver.query(f"SELECT client, batch_id FROM {database}.fraudips")


@pytest.fixture(scope="module")
def hive(tmp_path_factory, hdfs, metastore4, hiveserver):
    folder, name = tmp_path_factory.mktemp("hive"), f"d{uuid.uuid4().hex[:8]}"
    location = f"{hdfs.url}/{name}"
    shell = Shell({**metastore4.properties, "hive.database": name, "output.path": location})
    (folder / "ours.txt").write_text("203.0.113.0/24\n")
    for number, client in enumerate(["203.0.113.7", "2001:db8::1"]):
        lines = "".join(f"{log_line(client, when, '/café')}\n" for when in TIMES)
        (folder / "log").write_bytes(lines.encode() + b"\xff\xfe !\n" * number)
        shell.run("scan", folder / "log", "--list", folder / "ours.txt")

    seen = SimpleNamespace()
    named = "".join(
        f"{tagged(query)};\n" for query in hql.named_queries() if query != "accounts-at-risk"
    )
    binary = "SELECT 'bytes', hex(record_bytes) FROM rejected"
    seen.fresh = by_tag(hiveserver.query(f"USE {name};{ROWS}{named}{binary}"))
    seen.compaction = shell.run("tables", "compact", settings={"compaction.grace": "100ms"}).stdout
    seen.compacted = by_tag(hiveserver.query(f"USE {name};{ROWS}"))

    script = folder / "by-hand.hql"
    script.write_text(
        "".join((ROOT / "hive" / file).read_text() for file in ("tables.hql", "views.hql"))
        + f"USE {name}_by_hand;\nMSCK REPAIR TABLE iprecords;\nMSCK REPAIR TABLE fraudips;\n"
        + f"MSCK REPAIR TABLE requests;\n{ROWS}\n"
    )
    variables = {"database": f"{name}_by_hand", "location": location}
    seen.by_hand = by_tag(hiveserver.run_script(script, variables))
    by_hand = {"hive.database": variables["database"]}
    seen.repair = shell.run("tables", "repair", settings=by_hand).stdout
    seen.spark_on_hives_views = shell.query("top-offenders", by_hand)
    seen.widened = widened(shell, hiveserver, folder, f"{name}_wider", f"{location}-wider")
    seen.at_risk = at_risk(shell, hiveserver, folder, f"{name}_shop", f"{location}-shop")
    shell.close()
    yield seen
    hiveserver.kill()


@pytest.mark.parametrize("moment", ["fresh", "compacted", "by_hand"])
def test_hive_reads_the_rows_with_their_utc_times(hive, moment):
    rows = getattr(hive, moment)
    assert sorted(rows["raw"]) == [
        (client, time, is_fraud, time[:10], time[11:13])
        for client, is_fraud in (("2001:db8::1", "false"), ("203.0.113.7", "true"))
        for time in TIMES.values()
    ]
    path = "/café".encode().hex().upper()
    assert sorted(rows["fraud"]) == [(t, "203.0.113.0/24", path, "200") for t in TIMES.values()]
    assert sorted(rows["request"]) == [
        (client, time, "200", list_name, None)
        for client, list_name in (("2001:db8::1", None), ("203.0.113.7", "ours"))
        for time in TIMES.values()
    ]


def test_the_files_were_really_compacted(hive):
    assert hive.compaction == "compacted 6 partitions\n"


def test_the_views_and_named_queries_work_in_hive(hive):
    rows, (first, _, last) = hive.fresh, TIMES.values()
    [(client, hits, first_seen, last_seen)] = rows["top-offenders"]
    assert (client, hits, first_seen[:19], last_seen[:19]) == ("203.0.113.7", "3", first, last)
    assert rows["fraud-share"] == [("7", "3", "42.86")]
    hours = [(time[:10], time[11:13], "2", "1", "50.0") for time in TIMES.values()]
    assert rows["fraud-over-time"][:3] == hours
    assert [row[-1] for row in rows["rejected"]] == ["\ufffd\ufffd !"]
    assert rows["bytes"] == [("FFFE2021",)]


def test_the_product_adopts_tables_and_views_that_beeline_made(hive):
    assert "with 10 partitions" in hive.repair
    assert [row[:2] for row in hive.spark_on_hives_views] == [("203.0.113.7", 3)]


def test_hive_reads_a_new_column_in_an_old_partition_and_null_in_an_old_file(hive):
    assert sorted(map(tuple, hive.widened)) == [("203.0.113.1", None), ("203.0.113.2", "1")]


def test_hive_names_the_accounts_that_stuffing_took(hive):
    named, taken = hive.at_risk
    assert {account for account, *_ in named} == taken != set()
