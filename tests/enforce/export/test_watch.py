"""`export --watch`, a step at a time."""

import shlex
import time
from datetime import datetime, timedelta, timezone
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from fraud_ip.enforce.decisions import ledger
from fraud_ip.enforce.export import blocked, live, reloading
from fraud_ip.enforce.export.selection import Criteria
from fraud_ip.enforce.export.watch import Target, Watch
from fraud_ip.errors import UnavailableError, UsageError
from fraud_ip.infra.storage.out_file import OutFile
from fraud_ip.lookup.memory import MemoryLookup
from fraud_ip.rules.in_force import open_lookup
from fraud_ip.tables.log import commit_log
from fraud_ip.tables.period import Period
from tests.support.product import wait_until
from tests.support.shop import ATTACKER, LISTED, RULES, SHOPPER


@pytest.fixture(autouse=True)
def _own_state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


class Edge:
    """Its command adds the file's entries, as one line, to `reloads`."""

    def __init__(self, shop, **criteria):
        self.file, self._log = shop.folder / "deny.txt", shop.folder / "reloads"
        self.broken = shop.folder / "broken"
        file, log, broken = map(shlex.quote, map(str, (self.file, self._log, self.broken)))
        command = f"test ! -e {broken} && echo $(cat {file}) >>{log}"
        target = Target(OutFile(self.file), "plain", command, interval=0)
        settings = shop.settings()
        self.watch = Watch(settings, open_lookup(settings), Criteria(**criteria), target)

    def step(self):
        """And wait for the command."""
        self.watch.step()
        while self.watch._reloader._running:
            time.sleep(0.005)
            self.watch._reloader.step()

    def blocked(self):
        self.step()
        return self.file.read_text().split()

    @property
    def reloads(self):
        return self._log.read_text().splitlines()


def test_it_follows_offences_hits_lists_and_overrides_and_reloads_only_on_a_change(shop):
    edge = Edge(shop)
    assert edge.blocked() == []
    shop.attack()
    edge.step()
    shop.visit(SHOPPER), shop.attack()
    edge.step()
    shop.visit(LISTED), shop.run("block", SHOPPER, "--reason", "x", "--for", "1h")
    edge.step()
    shop.run("pardon", ATTACKER, "--reason", "x")
    edge.step()
    shop.file(f"{RULES}allow: {{ours: {{entries: [{LISTED}]}}}}", "rules.yaml")
    wait_until(lambda: edge.blocked() == [SHOPPER])
    assert edge.reloads == [
        *("", ATTACKER, f"{LISTED} {SHOPPER} {ATTACKER}", f"{LISTED} {SHOPPER}", SHOPPER)
    ]


def test_an_expiry_needs_no_commit(shop):
    shop.start().run("block", SHOPPER, "--reason", "x", "--for", "4s")
    edge = Edge(shop)
    wait_until(lambda: edge.blocked() == [])
    assert edge.reloads[-1] == ""


def test_hits_add_up_across_the_start_and_a_period_moves(shop, monkeypatch):
    shop.visit(LISTED), shop.visit(LISTED)
    since = [datetime.now(timezone.utc) - timedelta(days=1)]
    edge = Edge(shop, min_hits=4, period=lambda: Period(since[0]))
    assert edge.blocked() == []
    shop.visit(LISTED), shop.visit(LISTED, when=since[0] - timedelta(days=1))
    assert edge.blocked() == []
    shop.visit(LISTED)
    assert edge.blocked() == [LISTED]
    since[0] += timedelta(days=2)
    monkeypatch.setattr(live, "_QUERY_SECONDS", 0)
    assert edge.blocked() == []


def test_it_catches_up_after_the_commit_log_has_moved_on(shop, monkeypatch):
    monkeypatch.setattr(commit_log, "KEPT", 2)
    shop.visit(SHOPPER)
    edge = Edge(shop)
    edge.step()
    for client in (ATTACKER, "203.0.113.8", "203.0.113.9"):
        shop.attack(client)
    assert len(edge.blocked()) == 3


@pytest.mark.parametrize("lost", ["", "_commits", "offenders", "offenders/*/*/*"])
@pytest.mark.parametrize(("is_restarted", "later"), [(False, 0), (False, 1), (True, 0), (True, 1)])
def test_without_its_tables_the_last_file_stays(
    shop, caplog, monkeypatch, lost, is_restarted, later
):
    monkeypatch.setattr(live, "_QUERY_SECONDS", 0)
    shop.attack(), shop.visit(SHOPPER, later)
    edge = Edge(shop)
    edge.step()
    path = next(shop.output.glob(lost)) if lost else shop.output
    path.rename(shop.folder / "away")
    if path.suffix:
        path.write_text("not Parquet, and long enough to be taken for it")
    edge = Edge(shop) if is_restarted else edge
    assert edge.blocked() == edge.blocked() == [ATTACKER]
    assert caplog.text.count("the last file stays") == 1 == len(edge.reloads)
    (shop.folder / "away").replace(path)
    shop.attack(SHOPPER)
    assert edge.blocked() == [SHOPPER, ATTACKER]


@pytest.fixture
def hours_pass(monkeypatch):
    def hours_pass(hours):
        class Later(datetime):
            @classmethod
            def now(cls, zone=None):
                return datetime.now(zone) + timedelta(hours=hours)

        for module in (ledger, blocked):
            monkeypatch.setattr(module, "datetime", Later)
        clock = SimpleNamespace(time=lambda: Later.now().timestamp(), monotonic=time.monotonic)
        monkeypatch.setattr(live, "time", clock)

    return hours_pass


@pytest.mark.parametrize("fault", ["tables", "_commits", "restart", "lookup"])
def test_entries_expire_during_a_fault(shop, hours_pass, monkeypatch, fault):
    shop.attack(), shop.visit(LISTED)
    shop.run("block", SHOPPER, "--reason", "x", "--for", "1h")
    edge = Edge(shop)
    edge.step()
    if fault == "lookup":
        for name in ("refresh", "match"):
            monkeypatch.setattr(
                MemoryLookup, name, Mock(side_effect=UnavailableError("it is away"))
            )
    else:
        (shop.output / "_commits" if fault == "_commits" else shop.output).rename(shop.folder / "x")
    edge = Edge(shop) if fault == "restart" else edge
    assert edge.blocked() == [LISTED, SHOPPER, ATTACKER]
    hours_pass(2)
    assert edge.blocked() == [LISTED, ATTACKER]
    hours_pass(5)
    assert edge.blocked() == edge.blocked() == [LISTED]
    assert edge.reloads[1:] == [f"{LISTED} {ATTACKER}", LISTED]


def test_with_the_tables_away_each_block_has_its_own_end(shop, hours_pass):
    shop.attack(), shop.visit(LISTED)
    for client, length in [("203.0.113.0/24", "1h"), ("203.0.113.0", "9h"), (LISTED, "1h")]:
        shop.run("block", client, "--reason", "x", "--for", length)
    edge = Edge(shop)
    assert edge.blocked() == [LISTED, "203.0.113.0/24"]
    shop.output.rename(shop.folder / "away")
    hours_pass(2)
    assert edge.blocked() == [LISTED, "203.0.113.0", ATTACKER]


def test_a_pardon_counts_while_the_tables_cannot_be_queried(shop, monkeypatch):
    shop.attack()
    edge = Edge(shop)
    edge.step()
    monkeypatch.setattr(live, "_QUERY_SECONDS", 0)
    next(shop.output.glob("offenders/*/*/*")).write_text("damaged")
    shop.run("pardon", ATTACKER, "--reason", "x")
    assert edge.blocked() == []


def test_a_command_that_hangs_holds_up_no_change_and_runs_once_at_a_time(shop):
    shop.attack()
    file, runs, settings = shop.folder / "deny.txt", shop.folder / "runs", shop.settings()
    target = Target(OutFile(file), "plain", f"echo run >>{runs}; sleep 60", interval=0)
    watch = Watch(settings, open_lookup(settings), Criteria(), target)
    watch.step()
    shop.attack(SHOPPER)
    watch.step()
    assert file.read_text().split() == [SHOPPER, ATTACKER] and runs.read_text() == "run\n"
    watch._reloader.finish()
    assert "did not end in time" in watch.warning


def test_the_interval_spaces_the_runs(tmp_path):
    reloader = reloading.Reloader(f"echo run >>{tmp_path / 'runs'}", interval=70)
    for _ in range(2):
        reloader.is_due = True
        pause = reloader.step()
        reloader.finish()
    assert pause > 60 and (tmp_path / "runs").read_text() == "run\n"


def test_a_command_that_fails_is_run_again(shop, caplog, monkeypatch):
    monkeypatch.setattr(reloading, "RETRY_SECONDS", 0.3)
    shop.attack()
    edge = Edge(shop)
    edge.broken.touch()
    edge.step(), edge.step()
    edge.broken.unlink()
    time.sleep(0.3)
    edge.step(), edge.step()
    assert edge.reloads == [ATTACKER] and caplog.text.count("exit code 1") == 1


@pytest.mark.parametrize("args", [["--watch"], ["--run", "true"]])
def test_options_that_need_another_say_so(shop, args):
    with pytest.raises(UsageError, match=r"needs --out|goes with --watch"):
        shop.run("export", *args)
