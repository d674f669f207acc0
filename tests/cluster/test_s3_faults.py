"""Requests that go wrong on their way to a real MinIO, and what they cost."""

import threading
import time
from collections import Counter
from datetime import datetime, timedelta, timezone

import pytest
from servers.relay import Fault

from fraud_ip.enforce.decisions.overriding import new_override, record
from fraud_ip.enforce.export.live import LiveSelection
from fraud_ip.enforce.export.selection import Criteria
from fraud_ip.errors import UsageError
from fraud_ip.infra.storage import open_storage
from fraud_ip.query.audit import audit
from fraud_ip.rules.in_force import open_lookup
from fraud_ip.tables import layout
from fraud_ip.tables.inbox.receiver import InboxReader
from fraud_ip.tables.listing import Listing
from fraud_ip.tables.opening import open_writer
from fraud_ip.tables.overrides import read_history
from fraud_ip.tables.reader import read_whole
from fraud_ip.tables.upkeep import retention
from tests.support.scanning import lines
from tests.support.scans import line_at
from tests.support.shop import ATTACKER, LISTED


@pytest.fixture(autouse=True)
def _no_backoff(monkeypatch):
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)


def strike(relay, fault, times, about=""):
    """The first conditional puts of a key with this text."""
    left = [fault] * times
    relay.fault = lambda request: (
        left.pop()
        if left and "if-none-match" in request.headers and about in request.target
        else None
    )
    return left


def stored(location):
    return sorted(read_whole(open_storage(location), "iprecords")["record"].to_pylist())


@pytest.mark.parametrize("fault", [Fault.LOST_REPLY, Fault.LATE, Fault.CONFLICT, Fault.THROTTLED])
def test_a_create_outlasts_a_fault_and_still_never_overwrites(relay, bucket, fault):
    storage = open_storage(bucket)
    left = strike(relay, fault, 2)
    storage.create("file", b"ours")
    assert left == []
    strike(relay, fault, 2)
    with pytest.raises(FileExistsError):
        storage.create("file", b"theirs")
    assert set(relay.release()) <= {412} and storage.read("file") == b"ours"


def test_a_store_that_ignores_the_condition_is_refused_before_any_commit(relay, bucket, site):
    site.out, relay.fault = bucket, lambda request: Fault.IGNORED_CONDITION
    with pytest.raises(UsageError, match="ignores If-None-Match"):
        site.scan(lines(0, 5))
    assert open_storage(bucket).list("") == []


@pytest.mark.parametrize("times", [5, 10])
def test_a_commit_that_lands_after_it_has_failed_still_has_its_files(relay, bucket, site, times):
    """With 5, the writer's last act settles it. With 10 that fails too, and nothing is deleted."""
    site.out = bucket
    strike(relay, Fault.LATE, times, "_commits/")
    with pytest.raises(OSError, match=r"_commits/0\.json"):
        site.scan(lines(0, 20))
    assert sorted(relay.release())[0] == (412 if times == 5 else 200)
    assert site.scan(lines(0, 30)) == 10
    assert stored(bucket) == sorted(lines(0, 30).splitlines())
    assert audit(site.loaded()).damage == []


@pytest.mark.parametrize("kind", ["COPY", "DELETE"])
def test_a_publication_that_breaks_off_is_finished_once(relay, bucket, site, kind):
    site.out = bucket
    site.scan(lines(0, 10))

    def fault(request):
        is_struck = request.kind == kind and (
            b"_staging/1-" in request.body
            or ("fraudips" in request.target and "/1-" in request.target)
        )
        return Fault.LATE if is_struck else None

    relay.fault = fault
    with pytest.raises(OSError):
        site.scan(lines(0, 20))
    relay.fault = lambda request: None
    assert audit(site.loaded()).damage == []
    assert site.scan(lines(0, 30)) == 10
    relay.release()
    assert stored(bucket) == sorted(lines(0, 30).splitlines())
    assert audit(site.loaded()).damage == []


def test_a_pardon_whose_put_lands_again_after_its_commit_is_stored_once(relay, bucket, site):
    site.out = bucket
    site.scan(lines(0, 5))
    strike(relay, Fault.LATE, 1, "_inbox/")
    assert record(
        site.loaded(), new_override("pardon", ATTACKER, "ours", "ann", None), threading.Event()
    )
    assert relay.release() == [200]
    with open_writer(site.loaded(), "test", threading.Event()) as writer:
        InboxReader(writer).commit_next()
    assert len(read_history(writer.storage)) == 1
    assert not any(entry.name.endswith(".json") for entry in writer.storage.list(layout.INBOX))


def test_what_is_done_all_day_takes_no_more_requests_with_age(relay, bucket, shop, monkeypatch):
    monkeypatch.setattr("fraud_ip.enforce.export.live._QUERY_SECONDS", 0)
    monkeypatch.setattr("fraud_ip.tables.listing._WHOLE_SECONDS", 0)
    monkeypatch.setattr("fraud_ip.enforce.decisions.ledger.BUCKET_PAUSE_SECONDS", 0)
    now, counts = datetime.now(timezone.utc), []
    for days in (2, 20):
        shop.options |= {"output.path": f"{bucket}/{days}"}
        (shop.folder / "access.log").write_text("")
        times = (now - timedelta(days=n) for n in range(days, 0, -1) for _ in range(3))
        shop.log(line_at(when, LISTED, status=401) for when in times)
        settings, storage = shop.settings(), open_storage(f"{bucket}/{days}")
        live, listing = LiveSelection(settings, Criteria()), Listing(storage, layout.TABLES)
        live.poll(lookup := open_lookup(settings)), listing.whole()
        shop.attack()
        with open_writer(settings, "test", threading.Event()) as writer:
            relay.seen.clear()
            live.poll(lookup), listing.whole(), live.poll(lookup), listing.whole()
            retention.enforce(writer, dict.fromkeys(layout.TABLES, 400 * 86400), time.time())
            counts.append(Counter(each.split()[0] for each in relay.seen))
        assert live.blocked.touches(ATTACKER) and live.blocked.touches(LISTED)
    assert counts[0] == counts[1]
