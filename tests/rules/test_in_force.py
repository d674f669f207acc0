"""An edit of the rules reaches a batch as a whole, whichever lookup is set."""

import contextlib
import json

import pytest

from fraud_ip.infra.storage import LocalStorage
from fraud_ip.lookup.hbase.store import ListStore
from fraud_ip.lookup.interface import canonical_clients
from fraud_ip.pipeline.intake import Intake
from fraud_ip.rules.in_force import open_lookup
from fraud_ip.rules.watch import ListWatch
from fraud_ip.settings import load_settings
from fraud_ip.tables.log.writer import Writer

MONITOR = "192.0.2.1"
BLOCK = {name: {"entries": [f"203.0.113.{n}"]} for n, name in enumerate("abc")}
FLOOD = {"flood": {"count": 5, "within": "1m"}}
OWN = {"lookup": "tests.support.moody_lookup:Moody", "lookup.mood": "none"}


@pytest.fixture
def rules(tmp_path):
    def write(keys=None, **sections):
        (tmp_path / "rules.yaml").write_text(json.dumps({"block": BLOCK} | sections))
        return load_settings(None, {"rules.file": str(tmp_path / "rules.yaml"), **(keys or {})})

    return write


@pytest.fixture
def judged_by(tmp_path):
    """The thresholds of a batch that begins now, and whether it would allow MONITOR."""

    def begin(intake, refresh=True):
        if refresh:
            intake.refresh()
        thresholds = intake.begin(Writer(LocalStorage(tmp_path))).detector.thresholds
        allowed = intake.lookup.match(canonical_clients([MONITOR])).allowed[0]
        return [rule.name for rule in thresholds], allowed

    return begin


def test_a_threshold_waits_for_the_allow_list_of_its_edit(rules, judged_by, tmp_path, caplog):
    intake = Intake(rules())
    rules(thresholds=FLOOD, allow={"ours": {"path": "ours.txt"}})
    assert judged_by(intake) == judged_by(intake) == ([], False)
    assert "ours.txt" in intake.rules_warning
    assert caplog.text.count("ours.txt") == 1
    assert [info.warning for info in intake.lookup.lists()] == [None] * 3
    (tmp_path / "ours.txt").write_text(MONITOR)
    assert judged_by(intake) == (["flood"], True)
    assert intake.rules_warning is None


def test_an_edit_between_refresh_and_begin_waits_for_the_next_batch(rules, judged_by):
    intake = Intake(rules())
    intake.refresh()
    rules(thresholds=FLOOD, allow={"ours": {"entries": [MONITOR]}})
    assert judged_by(intake, refresh=False) == ([], False)
    assert judged_by(intake) == (["flood"], True)


@pytest.mark.parametrize("keys", [{}, OWN], ids=["memory", "own"])
def test_a_bad_file_is_reported_once(rules, judged_by, keys, caplog):
    intake = Intake(rules(keys, thresholds=FLOOD))
    rules(treshold={})
    assert judged_by(intake) == judged_by(intake) == (["flood"], False)
    assert "unknown key" in intake.rules_warning
    assert caplog.text.count("unknown key") == 1
    assert not any(info.warning for info in intake.lookup.lists())
    rules()
    assert (judged_by(intake), intake.rules_warning) == (([], False), None)


def test_a_lookup_on_its_own_tells_of_a_bad_file_once(rules):
    lookup = open_lookup(rules())
    rules(treshold={})
    assert str(lookup.refresh().lists()).count("unknown key") == 1


def test_an_own_lookup_takes_thresholds_whatever_becomes_of_the_files_lists(rules, judged_by):
    intake = Intake(rules(OWN))
    rules(thresholds=FLOOD, allow={"ours": {"path": "absent.txt"}})
    assert (judged_by(intake), intake.rules_warning) == ((["flood"], False), None)


@pytest.mark.parametrize(
    ("before", "after"),
    [({}, {"path": "ours.txt"}), ({"ours": {"entries": ["192.0.2.9"]}}, {"entries": [MONITOR]})],
    ids=["a new list", "other entries"],
)
def test_with_hbase_a_threshold_waits_until_its_allow_list_is_loaded(
    rules, judged_by, hbase_keys, before, after, tmp_path, caplog
):
    (tmp_path / "ours.txt").write_text(MONITOR)
    settings = rules(hbase_keys, allow=before)
    with contextlib.closing(ListStore(settings)) as store:
        store.load(ListWatch(settings).lists())
        with contextlib.closing(Intake(settings)) as intake:
            rules(thresholds=FLOOD, allow={"ours": after})
            assert judged_by(intake) == judged_by(intake) == ([], False)
            assert "lists load" in intake.rules_warning
            assert caplog.text.count("lists load") == 1
            store.load(ListWatch(settings).lists())
            assert (judged_by(intake), intake.rules_warning) == ((["flood"], True), None)
