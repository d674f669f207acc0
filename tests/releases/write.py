"""Has a release write a small output.path, which the tests of every later release continue.

git worktree add ../release COMMIT
PYTHONPATH=scripts .venv/bin/python -m tests.releases.write ../release tests/releases/VERSION
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from kafka import KafkaProducer
from servers.broker import Broker

from tests.support.product import flags, log_line, wait_until

RULES = {
    "block": {"ours": {"entries": ["203.0.113.0/24"]}},
    "thresholds": {"login": {"count": 3, "within": "5m", "status": 401}},
}
GUESSER, SLOW_GUESSER = "198.51.100.1", "198.51.100.2"
#: It is on the list. 3b5b650 had no pardons.
PARDONED = "203.0.113.2"
MESSAGES = [log_line("203.0.113.1").encode(), log_line("2001:db8::1").encode(), b"\xff\xfe !"]
#: One offender, and a client that is one request short of being the next.
LOG = "".join(
    f"{log_line(client, f'05/Mar/2024:10:01:{second:02} +0000', '/login', 401)}\n"
    for second, client in enumerate([GUESSER] * 3 + [SLOW_GUESSER] * 2 + ["203.0.113.2"])
)
# The lease would hold this machine's name.
_MAIN = "import socket; socket.gethostname = lambda: 'localhost'; import fraud_ip.cli.main as m; m.main()"


def write(release, target, work):
    (work / "rules.yaml").write_text(json.dumps(RULES))
    (work / "access.log").write_text(LOG)
    keys = {"output.path": target, "rules.file": work / "rules.yaml", "compaction.enabled": "false"}

    def start(*args):
        command = [sys.executable, "-c", _MAIN, *args, *flags(keys)]
        return subprocess.Popen(command, cwd=work, env=os.environ | {"PYTHONPATH": str(release)})

    with Broker(work / "kafka") as broker:
        broker.create_topic("iprecords", partitions=2)
        with KafkaProducer(bootstrap_servers=broker.bootstrap) as producer:
            for number, message in enumerate(MESSAGES):
                producer.send("iprecords", message, partition=number % 2).get(30)
        assert start("stream", "--until-caught-up", *flags(broker.properties)).wait() == 0
    assert start("scan", "access.log").wait() == 0
    assert start("pardon", PARDONED, "--reason=a customer", "--author=desk").wait() == 0
    with start("tables", "compact") as compaction:  # stopped in its grace
        commits = (target / "_commits").glob
        wait_until(lambda: any("_compacted/" in file.read_text() for file in commits("[0-9]*")))
        compaction.terminate()
    (target / "_writer" / "reserve").unlink(missing_ok=True)  # any writer makes it again
    shutil.rmtree(target / "_writer" / "spare", ignore_errors=True)


if __name__ == "__main__":
    release, target = (Path(argument).resolve() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as work:
        write(release, target, Path(work))
