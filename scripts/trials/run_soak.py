"""`scripts/soak --run`: `run` with the web pack, which commits a few lines at a time."""

import os
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
from servers.process import Process

from fraud_ip.demo.broker import tail
from fraud_ip.errors import FraudIpError
from fraud_ip.infra.storage import LocalStorage
from fraud_ip.tables.log.feed import CommitFeed
from trials import count
from trials.traffic import TIME_FORMAT

_SECONDS_A_LINE = 0.2


def samples_of_run(batches: int, seed: int) -> Iterator[tuple[str, str, float]]:
    """Each measure's name, unit and value, again and again. At the end it counts the rows."""
    chance, written = random.Random(seed), list[str]()
    with tempfile.TemporaryDirectory(prefix="fraud-ip-soak-") as name:
        folder = Path(name)
        (folder / "rules.yaml").write_text("packs: [web]\n")
        keys = ("rules.file=rules.yaml", "export.file=blocked.conf", "serve.port=0", "gate.port=0")
        run, output = Process("run", folder), folder / "fraud-ip-data"
        command = [sys.executable, "-m", "fraud_ip", "run", "access.log"]
        with (folder / "access.log").open("w", buffering=1) as log:
            run.start([*command, *(f"--set={key}" for key in keys)], {"XDG_STATE_HOME": name})
            try:
                while CommitFeed(LocalStorage(output)).next_number() < batches:
                    for _ in range(25):
                        written.append(_line(chance))
                        log.write(f"{written[-1]}\n")
                        time.sleep(_SECONDS_A_LINE)
                    if not run.pid:
                        raise FraudIpError(f"`run` has ended:\n{tail(run.output())}")
                    process = psutil.Process(run.pid)
                    yield "run", "MB", process.memory_info().rss / 2**20
                    yield "run", "threads", process.num_threads()
                    yield "run", "open files", process.num_fds()
                    yield "tables", "files", sum(len(files) for *_, files in os.walk(output))
                time.sleep(1)
            finally:
                run.stop(60)
        if flaw := count.flaw(written, (row["record"] for row in count.rows(output / "iprecords"))):
            raise FraudIpError(f"the count is wrong: {flaw}")


def _line(chance: random.Random) -> str:
    client, request = (
        f"198.51.100.{chance.randrange(256)}",
        f'/{chance.randrange(500)} HTTP/1.1" 200',
    )
    if chance.random() < 0.01:
        client, request = f"203.0.113.{chance.randrange(256)}", '/.env HTTP/1.1" 404'
    when = time.strftime(TIME_FORMAT, time.gmtime())
    return f'{client} - - [{when}] "GET {request} 5 "-" "curl/8.5.0"'
