"""`erase`, and what the audit, later scans and the decisions make of it."""

import contextlib
import gzip
import itertools
import json
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from fraud_ip.enforce.decisions.ledger import Ledger
from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.infra.storage import open_storage
from fraud_ip.jobs.progress import Progress
from fraud_ip.jobs.run import open_run
from fraud_ip.jobs.scan import scan_files
from fraud_ip.pipeline.erasing.search import Search, subject_of
from fraud_ip.pipeline.staging import BatchContext
from fraud_ip.query.audit import audit
from fraud_ip.tables.log.commit_log import CommitLog
from fraud_ip.tables.opening import open_writer
from fraud_ip.tables.reader import read_whole
from fraud_ip.tables.upkeep.schedule import open_compactor
from tests.support.erasing import erase
from tests.support.faulty_storage import FaultyStorage, InjectedFault
from tests.support.product import log_line, wait_until
from tests.support.scans import line_at
from tests.support.shop import ATTACKER, LISTED, PROXY, RULES, SHOPPER
from tests.support.traces import holding
from tests.support.webhook import webhook

ANN = "ann@shop.example"
GUESSES = "  guesses: {from: events, outcome: failure, per: [account], count: 3, within: 1h}\n"
SERVED = [
    pytest.param("s3", marks=[pytest.mark.cluster, pytest.mark.slow]),
    pytest.param("hdfs", marks=[pytest.mark.release, pytest.mark.slow]),
]


@pytest.fixture(params=["disk", *SERVED])
def anywhere(request, shop):
    if request.param == "hdfs":
        (hdfs := request.getfixturevalue("hdfs")).start()
        shop.options["output.path"] = f"{hdfs.url}/{shop.options['hive.database']}"
    elif request.param == "s3":
        request.getfixturevalue("minio").start()
        shop.options["output.path"] = request.getfixturevalue("bucket")
    return shop


def column(shop, table, name):
    return sorted(read_whole(open_storage(shop.options["output.path"]), table)[name].to_pylist())


def traces(shop, *names):
    return holding(shop.options["output.path"], *names)


def counts(rows):
    return {r["table"]: (r["removed"], r["masked"]) for r in rows if r["removed"] or r["masked"]}


def logins(shop, *attempts):
    now = datetime.now(timezone.utc).isoformat()
    with (path := shop.folder / "events.log").open("a") as file:
        for client, account, outcome in attempts:
            event = {"time": now, "client": client, "event": "login", "outcome": outcome}
            print(json.dumps(event | {"account": account}), file=file)
    return scan_files(shop.settings(), [path])


def test_a_client_leaves_every_file_and_nobody_else_does(anywhere):
    shop = anywhere
    others = [log_line(SHOPPER, path=f"/{n}") for n in range(3)] + [log_line("192.0.2.6")]
    forwarded = [f'{log_line(peer)} "{LISTED}"' for peer in (PROXY, "198.51.100.9")]
    shop.log([log_line(LISTED), *others[:2], *forwarded, f"torn {LISTED} line", *others[2:]])
    shop.attack(LISTED), shop.attack(), logins(shop, (LISTED, ANN, "success"))
    shop.run("block", LISTED, "--for", "1h", "--reason", "rude")
    shop.run("block", SHOPPER, "--for", "1h", "--reason", f"a friend of {LISTED}")
    assert {"iprecords", "events", "offenders", "overrides", "_state"} <= traces(shop, LISTED)
    newest = CommitLog(open_storage(shop.options["output.path"])).numbers()[-1]
    ledger = Ledger(shop.settings())

    shown = counts(shop.json("erase", LISTED))
    assert "Nothing has changed" in shop.said and "cannot reach" in shop.said
    assert CommitLog(open_storage(shop.options["output.path"])).numbers()[-1] == newest
    assert shown == {
        "iprecords": (8, 0),
        "fraudips": (6, 0),
        "requests": (6, 0),
        "events": (1, 0),
        "offenders": (1, 0),
        "overrides": (1, 1),
    }
    given = shop.json("hunt", LISTED, "--all")
    assert len(given) == sum(map(sum, shown.values()))
    assert forwarded[1] in [row["record"] for row in given if row["table"] == "iprecords"]

    assert counts(shop.json("erase", LISTED, "--yes", "--author", "dpo")) == shown
    assert "pardons end" in shop.said
    assert traces(shop, LISTED) == set()
    assert [r for r in column(shop, "iprecords", "record") if ATTACKER not in r] == sorted(others)
    assert column(shop, "overrides", "reason") == ["a friend of (erased)"]
    assert (column(shop, "erasures", "author"), column(shop, "erasures", "removed")) == (
        ["dpo"],
        [23],
    )
    assert ledger.refresh() and ledger.overrides["client"].to_pylist() == [SHOPPER]
    assert audit(shop.settings()).damage == []
    assert (shop.log([]).records, shop.visit(SHOPPER).records) == (0, 1)
    assert traces(shop, LISTED) == set()


@pytest.mark.parametrize("has_requests", ["true", "false"])
@pytest.mark.parametrize("account", [ANN, "quentin"])
def test_an_account_goes_and_its_attacker_stays_blocked(shop, account, has_requests):
    shop.options |= {"rules.file": shop.file(RULES + GUESSES), "requests.enabled": has_requests}
    signed_in = log_line(SHOPPER).replace(" - [", f" {account} [")
    shop.log([signed_in, log_line(SHOPPER, path=f"/u/{account.replace('@', '%40')}")])
    logins(shop, *[(ATTACKER, account.upper(), "failure")] * 3, (SHOPPER, "bob", "failure"))
    shop.run("mark", account, "reset"), shop.run("mark", "bob", "safe", "--note", f"as {account}")
    assert {row["table"] for row in shop.json("hunt", "--account", account)} >= {
        "events",
        "reviews",
    }

    shop.run("erase", "--account", account.title(), "--yes")
    assert ("1 other lines have the account's name" in shop.said) == (account != ANN)
    left = [row for row in column(shop, "iprecords", "record") if "bob" not in row]
    assert left == [log_line(SHOPPER, path="/u/quentin")] * (account != ANN)
    assert traces(shop, ANN, "ann%40", " quentin", "'quentin", '"quentin') == set()
    assert (column(shop, "offenders", "group_key"), shop.exported()) == (["(erased)"], [ATTACKER])
    assert column(shop, "reviews", "note") == ["as (erased)"]
    assert logins(shop, *[(SHOPPER, "bob", "failure")] * 2).offenders == 1
    assert audit(shop.settings()).damage == []


def test_in_ipv6_the_offences_of_the_64_go_and_its_other_lines_stay(shop):
    shop.attack("2001:DB8:0:0::7", 2), shop.attack("2001:db8::8", 1), shop.attack("2001:db8:1::1")
    shop.run("erase", "2001:db8::0007", "--yes")
    assert shop.exported() == ["2001:db8:1::/64"]
    assert column(shop, "requests", "client") == ["2001:db8:1::1"] * 3 + ["2001:db8::8"]
    assert traces(shop, "2001:db8::/64", "2001:db8::7", "2001:db8:0:0") == set()


@pytest.mark.parametrize("count", [4, 200])
def test_no_copy_of_the_log_brings_them_back_and_another_log_is_still_read(shop, count):
    clients = [ATTACKER] * 20 + [SHOPPER, ATTACKER] * count
    lines = [log_line(client, path=f"/{n}") for n, client in enumerate(clients)]
    shop.log(lines), shop.run("erase", ATTACKER, "--yes")
    texts = ["".join(f"{line}\n" for line in lines[:end]) for end in (None, 3, -3)]
    (shop.folder / "old.gz").write_bytes(gzip.compress(texts[0].encode()))
    copies = [shop.folder / "old.gz", *map(shop.file, texts)]
    assert scan_files(shop.settings(), copies).records == 0
    assert traces(shop, ATTACKER) == set()
    assert scan_files(shop.settings(), [shop.file(f"{log_line(SHOPPER)}\n")]).records == 1


def test_the_audit_still_finds_a_loss_beside_an_erasure(shop):
    shop.log([log_line(SHOPPER), log_line(ATTACKER)]), shop.run("erase", ATTACKER, "--yes")
    next(shop.output.glob("erased/*/*/*")).unlink()
    assert "gap in iprecords: access.log, lines 2 to 2" in audit(shop.settings()).damage


def test_unsent_alerts_and_the_sites_figures_lose_the_name(shop, monkeypatch):
    shop.options["rules.file"] = shop.file(f"packs: [web, events]\n{RULES}")
    monkeypatch.setattr(
        "fraud_ip.pipeline.intake.BatchContext", lambda *own: BatchContext(*own[:-1], True)
    )
    start = datetime.now(timezone.utc) - timedelta(hours=1)
    times = (start + timedelta(seconds=n) for n in range(200))
    shop.log(line_at(when, f"198.51.{n}.1", path=f"/u/{ANN}") for n, when in enumerate(times))
    (
        shop.visit(LISTED, path=f"/u/{ANN}"),
        shop.visit(LISTED, 2),
        shop.log([log_line(LISTED), log_line(LISTED, path=f"/{ANN}")]),
    )
    assert {"_outbox", "_figures"} <= traces(shop, ANN)
    shop.run("erase", "--account", ANN, "--yes")
    assert traces(shop, ANN) == set()
    assert sum(int(p.stem.split("-")[-1]) for p in shop.output.glob("_outbox/*/*/*/*")) == 3
    assert shop.visit(SHOPPER, when=start).records == 1


@contextlib.contextmanager
def running(shop):
    stop, log = threading.Event(), shop.folder / "live.log"
    log.touch()
    with (
        open_run(shop.settings(), [str(log)], stop, Progress()) as follow,
        ThreadPoolExecutor(1) as job,
    ):
        outcome = job.submit(follow, [])
        try:
            yield log
        finally:
            stop.set()
        outcome.result()


def test_beside_the_job_it_waits_for_compaction_and_the_job_forgets(anywhere):
    shop, now = anywhere, datetime.now(timezone.utc)
    for n in range(2):
        shop.log([log_line(ATTACKER, path=f"/{n}"), log_line(SHOPPER, path=f"/{n}")])
    shop.options |= {"compaction.delay": "1ms", "compaction.grace": "2s", "alerts.interval": "1s"}
    with webhook() as hook:
        shop.options["alerts.notify"] = hook.url
        with running(shop) as log:
            log.write_text(f"{line_at(now, ATTACKER, status=401)}\n" * 3)
            wait_until(lambda: {"_notified", "_compacted"} <= traces(shop, ATTACKER))
            shop.run("erase", ATTACKER, "--yes")
            assert traces(shop, ATTACKER) == set()
            with log.open("a") as file:
                file.write(f"{line_at(now, SHOPPER, status=401)}\n" * 3)
            wait_until(lambda: "_notified" in traces(shop, SHOPPER))
    assert traces(shop, ATTACKER) == set()
    assert column(shop, "iprecords", "client") == [SHOPPER] * 5
    assert audit(shop.settings()).damage == []


def test_alone_it_waits_out_the_grace_of_a_compaction_that_was_left(shop):
    for n in range(2):
        shop.log([log_line(ATTACKER, path=f"/{n}"), log_line(SHOPPER, path=f"/{n}")])
    with (
        open_writer(shop.settings(), "test", threading.Event()) as writer,
        open_compactor(writer, 60, 0) as compactor,
    ):
        wait_until(lambda: compactor.step() or writer.state.replacements)
    shop.options["compaction.grace"], began = "1s", time.monotonic()
    shop.run("erase", ATTACKER, "--yes")
    assert time.monotonic() - began >= 1 and traces(shop, ATTACKER) == set()
    assert (column(shop, "iprecords", "client"), audit(shop.settings()).damage) == (
        [SHOPPER] * 2,
        [],
    )


def test_killed_at_any_step_it_leaves_sound_tables_and_goes_on(shop, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    shop.log([log_line(LISTED), log_line(SHOPPER)]), shop.attack(LISTED)
    shutil.copytree(shop.output, before := shop.folder / "before")
    settings, real = shop.settings(), open_storage(str(shop.output))
    monkeypatch.setattr("fraud_ip.tables.log.lease.Holder.is_gone", True)

    def die(point, path, *_):
        is_deletion = point == "after remove" and path.endswith("parquet")
        if (is_deletion or point in ("after create", "after move")) and next(writes) == step:
            faulty.fail_at = 0

    monkeypatch.setattr("fraud_ip.tables.opening.open_storage", lambda *_: faulty)
    for step in itertools.count():  # noqa: B007
        shutil.rmtree(shop.output), shutil.copytree(before, shop.output)
        faulty, writes = FaultyStorage(real, hook=die), itertools.count()
        with contextlib.suppress(InjectedFault):
            erase(settings, LISTED)
            break
        assert audit(settings).damage == []
        faulty = real
        erase(settings, LISTED)
        assert (traces(shop, LISTED), column(shop, "requests", "client")) == (set(), [SHOPPER])
        assert len(column(shop, "erased", "record")) == 4
    assert step > 10


@pytest.mark.parametrize("release", ["3b5b650", "73f3ea5"])
def test_what_a_release_stored_can_be_erased(shop, release):
    shutil.copytree(Path(__file__).parents[1] / "releases" / release, shop.output)
    (offender,) = set(column(shop, "offenders", "client"))
    assert {"_state", "_compacted"} <= traces(shop, offender)
    shop.options["compaction.grace"] = "100ms"
    shop.run("erase", offender, "--yes")
    assert (traces(shop, offender), audit(shop.settings()).damage) == (set(), [])
    assert shop.attack(SHOPPER).offenders == 1


def test_a_file_that_cannot_be_cleared_is_named_and_the_job_goes_on(shop):
    shop.visit(ATTACKER)
    open_storage(str(shop.output)).write("_outbox/0-fraudips/dt=2024-03-05/hr=10/junk", b"junk")
    with running(shop) as log:
        with pytest.raises(FraudIpError, match=r"cannot erase: .*hr=10/junk"):
            shop.run("erase", ATTACKER, "--yes")
        log.write_text(f"{log_line(SHOPPER, status=404)}\n")
        wait_until(lambda: SHOPPER in column(shop, "requests", "client"))
    assert column(shop, "erasures", "author") == []


def test_hunt_reads_an_hour_anew_if_its_files_are_replaced_under_it(shop):
    for hour in (10, 11):
        shop.log(
            [log_line(client, f"05/Mar/2024:{hour}:00:00 +0000") for client in (ATTACKER, SHOPPER)]
        )
    search = Search(shop.settings(), open_storage(str(shop.output)), subject_of([ATTACKER], []))
    first = next(parts := search.everything())
    erase(shop.settings(), SHOPPER)
    found = [
        (table, row["event_time"].hour)
        for table, part in (first, *parts)
        for row in part.to_pylist()
    ]
    assert found == [(table, hour) for hour in (10, 11) for table in ("iprecords", "requests")]


def test_a_trusted_proxy_is_refused(shop):
    shop.visit(SHOPPER)
    with pytest.raises(UsageError, match="trusted proxy"):
        shop.run("erase", PROXY, "--yes")


def test_the_audit_against_kafka_knows_what_was_erased(pipeline):
    pipeline.send([log_line(client).encode() for client in (ATTACKER, SHOPPER) * 3])
    pipeline.catch_up()
    settings = pipeline.settings()
    erase(settings, ATTACKER)
    pipeline.catch_up()
    assert (holding(pipeline.output, ATTACKER), audit(settings).damage) == (set(), [])
    next(pipeline.output.glob("erased/*/*/*")).unlink()
    assert any("Kafka records missing" in line for line in audit(settings).damage)
