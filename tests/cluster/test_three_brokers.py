"""Three brokers, of which the leader is killed while the producer and the job are at work."""

import subprocess
import threading

from trials.count import messages

from tests.support.pipeline import Pipeline
from tests.support.product import PRODUCER, flags, wait_until


def test_leaders_killed_under_load_lose_and_double_nothing(three_kafkas, topic, tmp_path):
    pipeline = Pipeline(three_kafkas, topic, tmp_path, 3)
    pipeline.keys["output.topic"] = f"{topic}-alerts"
    log, written, done = tmp_path / "access.log", [], threading.Event()
    log.touch()

    def write():
        while not done.wait(0.1):
            written.extend(lines := pipeline.lines(20))
            with log.open("ab") as file:
                file.write(b"\n".join(lines) + b"\n")

    def await_records(count):
        job.wait(lambda: shipper.poll() is None and job.progress.totals.records >= count)

    shipper = subprocess.Popen(
        [
            *(*PRODUCER, "--ship", log, "--follow"),
            *flags(three_kafkas.properties | {"topic": topic}),
        ],
        env={"FRAUD_IP_CACHE": tmp_path / "cache", "HOME": tmp_path},
    )
    writer = threading.Thread(target=write)
    writer.start()
    try:
        with pipeline.running() as job:
            killed = set()
            for _ in range(2):
                await_records(len(written) + 100)
                leaders = {three_kafkas.leader(topic, number) for number in range(3)}
                killed.add(leader := min(leaders - killed))
                three_kafkas.processes[leader].kill()
                await_records(len(written) + 500)  # while it is still down
                three_kafkas.start()
                wait_until(lambda: three_kafkas.is_in_sync(topic))
            done.set()
            writer.join()
            job.wait(
                lambda: {r["record"].encode() for r in pipeline.rows("iprecords")} >= {*written}
            )
            shipper.terminate()
            assert shipper.wait(60) == 0
    finally:
        done.set()
        shipper.kill()
    pipeline.catch_up()

    held = messages(three_kafkas.bootstrap, topic)
    pipeline.sent = [(topic, each.partition, each.offset, each.value) for each in held]
    pipeline.assert_exactly_once()
    assert {each.value for each in held} == {*written}
    assert len({alert["id"] for _, alert in pipeline.alerts()}) == len(pipeline.rows("fraudips"))
    assert not pipeline.state().gaps
