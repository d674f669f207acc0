"""Faults that the job waits out, and those that end it with their cause."""

import errno
import shutil
import subprocess

import pytest
from kafka import TopicPartition

from fraud_ip.errors import FraudIpError
from fraud_ip.infra.storage import LocalStorage
from fraud_ip.query.audit import audit
from fraud_ip.sources.kafka.positions import DataLossError
from fraud_ip.tables import opening
from tests.support.faulty_storage import FaultyStorage

HURRIED = {"kafka.default.api.timeout.ms": 2000}


def test_a_killed_broker_is_waited_for(pipeline):
    pipeline.send(9)
    with pipeline.running(HURRIED) as job:
        job.catch_up()
        pipeline.send(9)
        pipeline.kafka.kill()
        job.wait(lambda: job.progress.fault and job.progress.status()["stalled_since"])
        pipeline.kafka.start()
        pipeline.send(9)
        job.catch_up()
        job.wait(lambda: not (job.progress.fault or job.progress.status()["stalled_since"]))
    pipeline.assert_exactly_once()


def test_a_broker_that_stays_away_ends_the_job_with_the_cause(pipeline):
    pipeline.send(9)
    cause = f"cannot reach Kafka at {pipeline.kafka.bootstrap}.*gave up after retry.timeout"
    keys = HURRIED | {"retry.timeout": "1s"}
    with pytest.raises(FraudIpError, match=cause), pipeline.running(keys) as job:
        job.catch_up()
        pipeline.kafka.kill()
        job.outcome.result(90)
    status = pipeline.status(expect=1)
    assert (status["state"], status["lag"]) == ("failed", None)
    assert "cannot reach Kafka" in status["error"]
    pipeline.assert_exactly_once()


def test_a_worker_that_dies_and_a_lookup_that_is_away_are_waited_out(pipeline):
    mood = pipeline.use_moody_lookup()
    with pipeline.running() as job:
        for trouble, cause in (("die", "worker exited"), ("away", "the scoring service is away")):
            mood.write_text(trouble)
            pipeline.send(9)
            job.wait(lambda cause=cause: cause in (job.progress.fault or ""))
            mood.unlink()
            job.catch_up()
    pipeline.assert_exactly_once()


def test_a_batch_that_hangs_is_cancelled_and_read_again(pipeline, caplog):
    mood = pipeline.use_moody_lookup()
    pipeline.send(9)
    usual = pipeline.catch_up({"batch.max.records": 5}).last_batch["seconds"]
    mood.write_text("hang once")
    pipeline.send(9)
    pipeline.catch_up({"batch.timeout": f"{5 + 8 * usual:.0f}s"})
    assert "a batch took longer than batch.timeout" in caplog.text
    pipeline.assert_exactly_once()


def test_a_bug_in_a_lookup_ends_the_job_at_once_and_never_means_not_fraud(pipeline):
    mood = pipeline.use_moody_lookup()
    mood.write_text("buggy")
    pipeline.send(9)
    with pytest.raises(FraudIpError, match="no such score") as raised:
        pipeline.catch_up()
    assert "gave up" not in str(raised.value) and pipeline.rows("iprecords") == []
    mood.unlink()
    pipeline.catch_up()
    pipeline.assert_exactly_once()


@pytest.fixture
def ballast(pipeline, monkeypatch):
    """The disk is full while this file is there: a small real one, where it may be mounted."""
    pipeline.output.mkdir()
    file = pipeline.output / "_ballast"
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", str(pipeline.output)]
    if shutil.which("mount") and subprocess.run(mount, capture_output=True).returncode == 0:
        yield file
        subprocess.run(["umount", "--lazy", str(pipeline.output)], check=True)
        return

    def refuse(point, *_):
        if point in ("before write", "before create") and file.exists():
            raise OSError(errno.ENOSPC, "No space left on device")

    faulty = FaultyStorage(LocalStorage(pipeline.output), hook=refuse)
    monkeypatch.setattr(opening, "open_storage", lambda *_: faulty)
    yield file


def test_a_full_disk_is_waited_out(pipeline, ballast):
    pipeline.send(9)
    with pipeline.running() as job:
        job.catch_up()
        try:
            ballast.write_bytes(bytes(2**21))
        except OSError as error:
            assert error.errno == errno.ENOSPC
        pipeline.send(9)
        job.wait(lambda: "No space left on device" in (job.progress.fault or ""))
        ballast.unlink()
        job.catch_up()
    pipeline.assert_exactly_once()


def test_a_batch_is_counted_once_whichever_side_of_its_commit_a_fault_falls(pipeline, monkeypatch):
    faults = ["before create", "after create", "before move"]

    def fail(point, path="", *_):
        is_a_batch = path.startswith(("_commits/", "_staging/")) and path != "_commits/0.json"
        if is_a_batch and faults[:1] == [point]:
            raise OSError(errno.EIO, faults.pop(0))

    faulty = FaultyStorage(LocalStorage(pipeline.output), hook=fail)
    monkeypatch.setattr(opening, "open_storage", lambda *_: faulty)
    pipeline.send(9)
    progress = pipeline.catch_up()
    assert (faults, progress.faults, progress.this_run.records) == ([], 3, 9)
    pipeline.assert_exactly_once()


def test_expired_offsets_stop_the_job_until_the_gap_is_accepted(pipeline):
    pipeline.send(6, partition=0)
    pipeline.catch_up()
    pipeline.send(6, partition=0)
    with pipeline.admin() as admin:
        admin.delete_records({TopicPartition(pipeline.topic, 0): 10})
    del pipeline.sent[6:10]
    lost = f"{pipeline.topic} partition 0, offsets 6 to 9 (expired)"
    error = pipeline.cli("stream", expect=1).stderr
    assert lost in error and "on.data.loss=skip" in error
    pipeline.catch_up({"on.data.loss": "skip"})
    pipeline.send(3)
    pipeline.catch_up()
    pipeline.assert_exactly_once()
    assert pipeline.status(expect=1)["gaps"] == [lost]
    result = audit(pipeline.settings())
    assert not result.damage and f"recorded gap: {lost}" in result.notes


def test_offsets_that_expire_under_a_running_job_stop_it(pipeline):
    mood = pipeline.use_moody_lookup()
    mood.write_text("away")
    pipeline.send(6, partition=0)
    with pytest.raises(DataLossError, match="offsets 0 to 3"), pipeline.running() as job:
        job.wait(lambda: job.progress.fault)
        with pipeline.admin() as admin:
            admin.delete_records({TopicPartition(pipeline.topic, 0): 4})
        job.outcome.result(90)
    assert pipeline.rows("iprecords") == []


def test_a_recreated_topic_stops_the_job_or_with_skip_is_a_new_source(pipeline):
    def recreate():
        pipeline.kafka.delete_topic(pipeline.topic)
        with pipeline.admin() as admin:  # with skip, the job may have created it already
            admin.create_topics({pipeline.topic: {"num_partitions": 1}}, raise_errors=False)
        pipeline.send(12)

    def wait(job):
        job.wait(lambda: job.progress.totals.records == len(pipeline.sent))

    pipeline.send(6)
    lost = r"partition 1, offsets from 3 on \(the topic was (recreated|deleted)\)"
    with pytest.raises(DataLossError, match=lost), pipeline.running(HURRIED) as job:
        wait(job)
        recreate()
        job.outcome.result(90)
    assert len(pipeline.rows("iprecords")) == 6
    with pipeline.running(HURRIED | {"on.data.loss": "skip"}) as job:
        wait(job)
        recreate()
        wait(job)
    pipeline.assert_exactly_once()
    assert len({row["source_id"] for row in pipeline.rows("iprecords")}) == 3
    assert len(pipeline.state().gaps) == 3


def test_a_second_writer_is_turned_away_and_stop_ends_the_first(pipeline):
    pipeline.send(9)
    with pipeline.running() as job:
        job.catch_up()
        assert "is already running on" in pipeline.cli("stream", expect=1).stderr
        pipeline.send(9)
        job.catch_up()
        assert pipeline.cli("stop").stdout.startswith("stopped fraud-ip stream")
        job.outcome.result(10)
    assert pipeline.cli("stop").stdout.startswith("no job is running")
    pipeline.assert_exactly_once()
