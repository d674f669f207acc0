"""What retention keeps, and that it leaves no line behind."""

import time
from datetime import datetime, timedelta, timezone

import pyarrow as pa
import pytest

from fraud_ip.query.audit import files
from fraud_ip.settings import load_settings
from fraud_ip.tables import layout, parquet
from fraud_ip.tables.layout import FRAUD, OFFENDERS, RAW, REQUESTS, Partition
from fraud_ip.tables.log.commit import Counts, StagedFile
from fraud_ip.tables.reader import TableRows
from fraud_ip.tables.snapshot import take_snapshot
from fraud_ip.tables.upkeep.retention import enforce
from fraud_ip.tables.upkeep.retention_keys import retention_of
from tests.support.faulty_storage import FaultyStorage, InjectedFault
from tests.support.product import rows
from tests.support.shop import ATTACKER, LISTED, RULES, SHOPPER, Shop
from tests.support.warehouse import HOUR, Metastore, compact, recovered

DAY = 86_400
KEEP = {OFFENDERS: 3600}


def offend(writer, **days):
    """One file, with an offence of so many days for each client."""
    columns = {f.name: pa.nulls(len(days), f.type) for f in parquet.schema(OFFENDERS)}
    ends = pa.array([round((HOUR + n * DAY) * 1e6) for n in days.values()], parquet.TIMESTAMP)
    table = parquet.rows_of(OFFENDERS, columns | {"client": pa.array(days), "expires_at": ends})
    file = StagedFile(f"{writer.new_staging()}/0", Partition.at(OFFENDERS, HOUR), len(days))
    writer.storage.write(file.path, parquet.encode([table]).to_pybytes())
    writer.add_rows("batch", writer.state, [file], Counts(offenders=len(days)))


def offenders(disk):
    paths = take_snapshot(disk, [OFFENDERS]).paths(OFFENDERS)
    return "".join(sorted(TableRows(disk, OFFENDERS, paths).whole()["client"].to_pylist()))


def damage(disk):
    snapshot = files.take_inventory(disk)
    return [*snapshot.damage, *files.check_counts(snapshot)]


def test_a_long_block_stays_and_its_neighbours_go(tmp_path, capsys):
    long = "  long: {count: 1, path: /long, expires: 7d}\n"
    shop = Shop(tmp_path, capsys, RULES + long, {"retention.offenders": "1d"})
    then = datetime.now(timezone.utc).replace(minute=30) - timedelta(days=3)
    shop.attack(SHOPPER, when=then), shop.visit(ATTACKER, when=then, path="/long")
    assert [hour["rows"] for hour in shop.json("tables", "expire", "--yes")] == [1]
    assert [row["client"] for row in rows(shop.output, OFFENDERS)] == [ATTACKER] == shop.exported()
    assert shop.json("tables", "expire") == [] and "audit clean" in shop.run("audit")


def test_each_offence_goes_when_it_is_over(disk):
    writer = recovered(disk, metastore := Metastore(disk))
    offend(writer, a=0.5, b=3, c=7), offend(writer, d=0.5), offend(writer, e=7)
    for day, left in [(1, "bce"), (2, "bce"), (4, "ce"), (7, "")]:
        enforce(writer, KEEP, HOUR + day * DAY)
        assert (offenders(disk), damage(disk)) == (left, [])
        assert len(metastore.folders) == len(disk.list(OFFENDERS)) == bool(left)
    assert writer.next_number == 6


def test_a_reader_sees_each_block_once_wherever_the_writer_crashes(disk):
    for point in range(1000):
        disk.delete("")
        offend(recovered(disk), a=0.5, b=7)
        writer = recovered(storage := FaultyStorage(disk))
        storage.fail_at = storage.points + point
        try:
            enforce(writer, KEEP, HOUR + DAY)
            break
        except InjectedFault:
            assert offenders(disk) in ("ab", "b")
        enforce(recovered(disk), KEEP, HOUR + DAY)
        assert (offenders(disk), damage(disk)) == ("b", [])
    assert point > 10 and offenders(disk) == "b"


@pytest.mark.parametrize("first_step", range(7))
def test_it_takes_turns_with_compaction(disk, first_step):
    offend(writer := recovered(disk), a=0.5, b=7), offend(writer, c=0.5, d=7)

    def between(step):
        if step >= first_step and not compacting(step):
            enforce(writer, KEEP, writer.clock())
        assert offenders(disk) in ("abcd", "bd")

    def compacting(step):  # the job's expiry waits for the background
        return bool(disk.list(layout.COMPACTED)) and (
            not writer.state.replacements
            or len(disk.list(layout.COMPACTED)) > len(writer.state.replacements)
        )

    compact(writer, between)
    enforce(writer, KEEP, writer.clock())
    assert (offenders(disk), damage(disk), disk.list(layout.COMPACTED)) == ("bd", [], [])


def test_a_damaged_file_stops_nothing(disk, caplog):
    offend(writer := recovered(disk), a=7)
    (path,) = take_snapshot(disk, [OFFENDERS]).paths(OFFENDERS)
    disk.write(path, b"junk")
    enforce(writer, KEEP, HOUR + DAY)
    assert disk.stat(path) and "cannot expire offenders/dt=2024-03-05/hr=10" in caplog.text


FOLLOWERS = {"erased": RAW, "events": RAW, "reviews": RAW, "incidents": OFFENDERS}


@pytest.mark.parametrize(
    ("keys", "days"),
    [
        ({}, {}),
        ({"iprecords": 1}, {RAW: 1, REQUESTS: 1}),
        ({"all": 9}, {RAW: 9, REQUESTS: 9, FRAUD: 9, OFFENDERS: 9}),
        (
            {"all": 9, "iprecords": 1, "fraudips": 20},
            {RAW: 1, REQUESTS: 1, FRAUD: 20, OFFENDERS: 9},
        ),
        ({"all": 9, "requests": 2, "offenders": 3}, {RAW: 9, REQUESTS: 2, FRAUD: 9, OFFENDERS: 3}),
    ],
)
def test_a_tables_own_key_wins(keys, days):
    settings = load_settings(None, {f"retention.{key}": f"{n}d" for key, n in keys.items()})
    days = days | {table: days[own] for table, own in FOLLOWERS.items() if own in days}
    assert retention_of(settings) == {table: n * DAY for table, n in days.items()}


def test_retention_of_all_leaves_only_the_overrides(shop, monkeypatch):
    then = datetime.now(timezone.utc)
    shop.attack(when=then), shop.visit(LISTED, when=then)
    shop.run("pardon", LISTED, "--reason", "x")
    (flagged,) = shop.output.glob("fraudips/*/*/*")
    unsent = shop.output / "_outbox" / f"1-{flagged.relative_to(shop.output)}"
    unsent.parent.mkdir(parents=True), unsent.write_bytes(flagged.read_bytes())
    shop.options["retention.all"] = "30d"
    assert shop.json("tables", "expire", "--yes") == [] and unsent.exists()
    monkeypatch.setattr(time, "time", lambda: then.timestamp() + 31 * DAY)
    shop.run("tables", "expire", "--yes")
    left = {path.relative_to(shop.output).parts[0] for path in shop.output.rglob("*.parquet")}
    assert left - {layout.STATE} == {layout.OVERRIDES} and not any(shop.output.glob("_outbox/*"))
    assert "audit clean" in shop.run("audit")
