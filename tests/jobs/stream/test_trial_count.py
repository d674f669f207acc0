"""The trials' count passes on what the product stores, and fails on any harm to it."""

import json
import random
import shutil
import threading
from datetime import timedelta
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from trials import reference
from trials.count import TABLES, compare
from trials.journal import Journal, override_of
from trials.traffic import RULES, THRESHOLDS, Traffic

from fraud_ip.enforce.decisions.overriding import record
from fraud_ip.errors import FraudIpError
from fraud_ip.jobs.scan import scan
from fraud_ip.settings import load_settings
from fraud_ip.tables.overrides import Override
from tests.rules.engine import reference as full_reference
from tests.rules.engine.feed import Line
from tests.support.product import rows

TRAFFIC = Traffic(random.Random(0), ["198.18.0", "198.18.1"])
LINES = [TRAFFIC.line(1_709_632_800 + 2 * n, 0.2)[1] for n in range(4000)]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    (folder / "rules.yaml").write_text(yaml.safe_dump(RULES))
    keys = {"output.path": str(folder / "out"), "rules.file": str(folder / "rules.yaml")}
    settings, journal = load_settings(None, keys), Journal(folder / "sent")
    scan(settings, [journal.add_log(0, LINES)], threading.Event())
    for number, steps in enumerate([("begun", "accepted"), ("begun",)]):
        record(settings, Override(*override_of(number), "me", 2e9, 3e9), threading.Event())
        for step in steps:
            journal.note(number, step)
    journal.note(2, "begun")
    return folder


@pytest.fixture
def trial(stored, tmp_path):
    shutil.copytree(stored, tmp_path, dirs_exist_ok=True)
    output, journal, sent = tmp_path / "out", Journal(tmp_path / "sent"), []
    alerts = [
        SimpleNamespace(value=json.dumps({**row, "type": kind, "id": f"{kind}{n}"}, default=str))
        for kind, table in (("fraud", "fraudips"), ("offender", "offenders"))
        for n, row in enumerate(rows(output, table))
    ]
    trial = SimpleNamespace(output=output, journal=journal, sent=sent, alerts=alerts)
    trial.count = lambda: compare(sent, journal, alerts, output)
    return trial


def flaws(trial):
    with pytest.raises(FraudIpError) as raised:
        trial.count()
    return [line.partition(", such as")[0] for line in str(raised.value).splitlines()[1:]]


def edit(trial, table, change):
    """Replace the rows of the table's oldest file."""
    file = min((trial.output / table).rglob("*.parquet"))
    held = pq.read_table(file, partitioning=None, coerce_int96_timestamp_unit="us")
    pq.write_table(pa.Table.from_pylist(change(held.to_pylist()), held.schema), file)


def test_sound_tables_pass_with_repeated_alerts_and_overrides_in_doubt(trial):
    trial.alerts.append(trial.alerts[0])
    assert "and 2 overrides, each exactly once" in trial.count()


@pytest.mark.parametrize("table", TABLES)
def test_a_lost_row_fails(trial, table):
    edit(trial, table, lambda held: held[1:])
    assert flaws(trial) == [f"{table}: 1 missing and 0 too many"]


@pytest.mark.parametrize("table", TABLES)
def test_a_doubled_row_fails(trial, table):
    edit(trial, table, lambda held: [*held, held[0]])
    assert flaws(trial) == [f"{table}: 0 missing and 1 too many"]


@pytest.mark.parametrize(
    ("table", "column", "error"),
    [("requests", "status", 1), ("offenders", "expires_at", timedelta(seconds=1))],
)
def test_a_wrong_value_fails(trial, table, column, error):
    edit(trial, table, lambda held: [held[0] | {column: held[0][column] + error}, *held[1:]])
    assert flaws(trial) == [f"{table}: 1 missing and 1 too many"]


def test_a_message_that_only_kafka_has_and_lost_alerts_fail(trial):
    trial.sent.append(SimpleNamespace(topic="topic", partition=0, offset=0, value=b"\xff"))
    del trial.alerts[0], trial.alerts[-1]
    names = ("iprecords", "fraud alerts", "offender alerts")
    assert flaws(trial) == [f"{name}: 1 missing and 0 too many" for name in names]


def test_a_trial_that_sent_nothing_fails(tmp_path):
    with pytest.raises(FraudIpError, match="offenders: nothing was sent"):
        compare([], Journal(tmp_path), [], tmp_path)


def test_the_reference_agrees_with_the_full_one_and_every_rule_is_met():
    requests = list(map(reference.read, LINES))

    def seconds(time):
        return (time - requests[0].event_time).total_seconds()

    lines = [Line(seconds(r.event_time), r.client, status=r.status, path=r.path) for r in requests]
    found = [(*each[:3], *map(seconds, each[3:])) for each in reference.offences(requests)]
    assert sorted(found) == sorted(full_reference.offences(THRESHOLDS, lines))
    assert {rule for rule, *_ in found} == {*THRESHOLDS}
