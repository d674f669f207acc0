"""`scan`, `tables rebuild` and `pardon` beside the real job, with kills on both sides."""

import contextlib
from collections import Counter
from datetime import datetime, timedelta, timezone

import pytest

from tests.support.pipeline import Spawned, identity
from tests.support.product import FRAUD_IP, flags
from tests.support.scans import line_at

START = datetime(2024, 4, 1)
LINES, GUESSER = 20_000, "192.0.2.9"


@contextlib.contextmanager
def beside(pipeline, *args):
    command = Spawned([*FRAUD_IP, *args, *flags(pipeline.keys)], pipeline.folder / "beside.log", {})
    try:
        yield command
    finally:
        command.kill()


@pytest.mark.release
def test_each_line_is_stored_once_and_the_jobs_windows_go_on(pipeline):
    log = pipeline.folder / "old.log"
    with log.open("w") as file:
        for n in range(LINES):  # 200 hours, and long enough for several changes
            request = {"path": f"/{n}{'x' * 3000}", "status": 401 if n % 9000 == 5 else 200}
            file.write(f"{line_at(START + timedelta(seconds=36 * n), '192.0.2.1', **request)}\n")
    pipeline.rules(thresholds={"login": {"count": 3, "within": "30d", "status": 401}})
    guess = line_at(datetime.now(timezone.utc), GUESSER, status=401).encode()

    def scanned():
        return sum(position.lines for position in pipeline.state().files.values())

    def has_change():
        return any(pipeline.output.glob("_inbox/*.json"))

    pipeline.send([*pipeline.lines(30), guess, guess])
    with contextlib.ExitStack() as scanning:
        with pipeline.spawned() as job:
            job.wait(pipeline.is_caught_up)
            with beside(pipeline, "scan", log) as scan:
                scan.wait(scanned)
            assert "the job is running" in scan.output
            pipeline.send(30)
            job.wait(pipeline.is_caught_up)
            scan = scanning.enter_context(beside(pipeline, "scan", log))
            scan.wait(lambda: "the job is running" in scan.output and has_change())
        assert scanned() < LINES
        with pipeline.spawned() as job:
            assert scan.end() == 0, scan.output
            pipeline.send([*pipeline.lines(30), guess])
            job.wait(pipeline.is_caught_up)
            with beside(pipeline, "tables", "rebuild") as rebuild:
                rebuild.wait(lambda: "committed up to" in rebuild.output)
                pipeline.send(30)
            with beside(pipeline, "tables", "rebuild") as rebuild:
                pipeline.send(30)
                pipeline.cli("pardon", GUESSER, "--reason", "a test")
                assert rebuild.end() == 0, rebuild.output
            job.wait(pipeline.is_caught_up)
            assert "audit clean" in pipeline.cli("audit").stdout

    expected = Counter(sent[:3] for sent in pipeline.sent)
    expected.update(("old.log", 0, number + 1) for number in range(LINES))
    for table in ("iprecords", "requests"):
        assert Counter(identity(row)[:3] for row in pipeline.rows(table)) == expected
    assert sorted(row["client"] for row in pipeline.rows("offenders")) == ["192.0.2.1", GUESSER]
    assert len(pipeline.rows("overrides")) == 1
