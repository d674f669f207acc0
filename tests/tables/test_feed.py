"""What a follower of the commit log can rely on, on a disk and on HDFS."""

import uuid

import pytest

from fraud_ip.infra.storage import open_storage
from fraud_ip.tables.layout import FRAUD, OFFENDERS, RAW, Partition
from fraud_ip.tables.log import commit_log
from fraud_ip.tables.log.feed import CommitFeed
from fraud_ip.tables.reader import added_by
from tests.support.faulty_storage import FaultyStorage, InjectedFault
from tests.support.product import QUICK_JVM
from tests.support.warehouse import HOUR, add_batch, compact, recovered


@pytest.fixture(params=["disk", pytest.param("hdfs", marks=pytest.mark.cluster)])
def storage(request):
    found = request.getfixturevalue(request.param)
    if request.param == "disk":
        return found
    found.start()
    return open_storage(f"{found.url}/{uuid.uuid4().hex}", QUICK_JVM)


def numbers(commits):
    return [commit.number for commit in commits]


def added(storage, commit, table=RAW):
    return added_by(
        storage, commit, table, ["batch_id" if table == OFFENDERS else "source_offset"]
    )[0].to_pylist()


def test_commits_come_in_order_with_their_rows(storage):
    writer, feed = recovered(storage), CommitFeed(storage)
    assert (feed.next_number(), numbers(feed.since(0))) == (0, [])
    add_batch(writer), add_batch(writer), add_batch(writer)
    assert (numbers(feed.since(1)), numbers(feed.since(0, 2))) == ([1, 2], [0, 1])
    assert [added(storage, commit, FRAUD) for commit in feed.since(1)] == [[2, 3], [4, 5]]
    assert added(storage, writer.head, OFFENDERS) == []
    assert feed.first_unpublished(writer.head) == feed.next_number() == 3


def test_a_commit_whose_writer_died_before_publishing_has_its_rows(storage):
    def die(point, *_):
        if point == "before move":
            raise InjectedFault

    with pytest.raises(InjectedFault):
        add_batch(recovered(FaultyStorage(storage, hook=die)))
    (commit,) = (feed := CommitFeed(storage)).since(0)
    assert (added(storage, commit), feed.first_unpublished(commit)) == ([0, 1], 0)


def test_a_follower_that_has_missed_commits_is_told(storage, monkeypatch):
    monkeypatch.setattr(commit_log, "KEPT", 2)
    writer, feed = recovered(storage), CommitFeed(storage)
    add_batch(writer), add_batch(writer), add_batch(writer)
    with pytest.raises(FileNotFoundError):
        list(feed.since(0))
    assert numbers(feed.kept_since(0)) == [1, 2]
    assert (feed.has_removed(0), feed.has_removed(1)) == (True, False)


def test_upkeep_adds_no_rows_and_names_the_folders_that_it_changes(storage):
    writer, feed = recovered(storage), CommitFeed(storage)
    first, _ = add_batch(writer, tables=[RAW]), add_batch(writer, tables=[RAW])
    compact(writer)
    assert {len(added(storage, commit)) for commit in feed.since(2)} == {0}
    homes = [Partition.at(table, HOUR).home for table in (RAW, FRAUD)]
    assert [feed.has_removed(2, [home]) for home in homes] == [True, False]
    with pytest.raises(FileNotFoundError):
        added(storage, first)
