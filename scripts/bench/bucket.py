"""The job on MinIO: its speed beside a disk's, and its requests when young and when old."""

import contextlib
import os
import re
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timezone
from typing import Any

from servers.minio import BUCKET
from servers.relay import CHEAP, DEAR, Relay
from servers.server import free_port

from bench import runs, workload
from bench.rig import Rig
from fraud_ip.errors import FraudIpError
from fraud_ip.infra.kafka.publisher import Publisher
from fraud_ip.infra.storage import open_storage
from fraud_ip.settings import load_settings
from fraud_ip.tables import layout

#: With the default --lines. The idle time has each chore of five minutes once.
_HOURS, _IDLE_SECONDS, _DEFAULT_LINES = (24, 2400), 300, 4_000_000
_BATCHES, _SETTLING_SECONDS = 10, 15


def bucket(rig: Rig) -> dict[str, Any]:
    """With no metastore."""
    _start(rig)
    topic, rates = rig.random_topic, dict[str, list[int]](disk=[], minio=[])
    for number in range(rig.rounds):
        for name, output in (("disk", str(rig.output)), ("minio", f"s3://{BUCKET}/{number}")):
            flags = runs.flags(rig.settings(topic.name) | {"output.path": output})
            command = ["stream", *flags, f"--list={rig.listed.path}", "--until-caught-up"]
            rates[name].append(runs.timed([*runs.FRAUD_IP, *command]).median_rate)
            for table, wanted in topic.right_counts(rig.listed).items():
                paths = (path for path, _ in open_storage(output).walk(table))
                if (found := layout.rows_in_all(paths)) != wanted:
                    raise FraudIpError(f"{output} has {found} rows in {table}, not {wanted}")
    disk, minio = (statistics.median_low(each) for each in rates.values())
    speeds = {"disk": disk, "minio": minio}
    return {"bucket": {"records_per_second": speeds, "ratio": round(minio / disk, 2)}}


def bucket_requests(rig: Rig) -> dict[str, Any]:
    """`stream` and `run` with the web pack and a retention, on tables of a day and of a hundred.

    All four run at once, each through a relay of its own. A batch is one line.
    """
    _start(rig)
    scale = min(rig.lines / _DEFAULT_LINES, 1)
    (rules := rig.folder / "pack.yaml").write_text("packs: [web]\n")
    jobs = [
        _Job(rig, command, max(round(hours * scale), 2), {"rules.file": str(rules)})
        for command in ("stream", "run")
        for hours in _HOURS
    ]
    with contextlib.ExitStack() as stack:
        for job in jobs:
            stack.enter_context(job.running())
        time.sleep(_SETTLING_SECONDS)
        seconds = max(_IDLE_SECONDS * scale, 6)
        idle = _counted(jobs, lambda: time.sleep(seconds))
        began = time.monotonic()
        busy = _counted(jobs, lambda: _send_batches(jobs))
        share = (time.monotonic() - began) / seconds
    figures: dict[str, Any] = {}
    for job, quiet, sent in zip(jobs, idle, busy, strict=True):
        figures.setdefault(job.command, {})[f"{job.hours}_hours"] = {
            "idle_hour": {kind: round(n * 3600 / seconds) for kind, n in quiet.items()},
            "batch": {
                kind: round((n - quiet[kind] * share) / job.commits()) for kind, n in sent.items()
            },
        }
    return {"bucket_requests": figures}


def _start(rig: Rig) -> None:
    rig.servers.minio.start()
    os.environ.update(rig.servers.minio.env)


def _send_batches(jobs: Sequence["_Job"]) -> None:
    for job in _BATCHES * [*jobs]:
        job.send()
    time.sleep(1)  # for the last to be published


def _counted(jobs: Sequence["_Job"], wait: Callable[[], object]) -> list[dict[str, int]]:
    for job in jobs:
        job.relay.seen.clear()
    wait()
    kinds = [Counter(each.split()[0] for each in [*job.relay.seen]) for job in jobs]
    prices = {"put_copy_list": DEAR, "get_head": CHEAP, "delete": ("DELETE",)}
    return [{name: sum(own[k] for k in some) for name, some in prices.items()} for own in kinds]


class _Job:
    def __init__(self, rig: Rig, command: str, hours: int, keys: dict[str, str]) -> None:
        self.command, self.hours, name = command, hours, f"{command}-{hours}"
        rig.empty_topic(name)
        self._log, self._rig = rig.folder / f"{name}.log", rig
        self._keys = rig.settings(name) | keys | {"retention.all": "36500d"}
        random = rig.random("old")
        clients = workload.random_addresses(random, 4 * hours)
        workload.write_log(self._log, random, clients, 4 / 3600)
        runs.timed([*runs.FRAUD_IP, "scan", str(self._log), *runs.flags(self._keys)])
        self._keys["output.path"] = f"s3://{BUCKET}/{name}"
        disk, bucket = open_storage(str(rig.output)), open_storage(self._keys["output.path"])
        for top in disk.list(""):
            for path, entry in disk.walk(top.name):
                if not entry.is_dir:
                    bucket.write(path, disk.read(path))

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        own = [str(self._log), f"--set=serve.port={free_port()}"] * (self.command == "run")
        with Relay(self._rig.servers.minio.address("s3")) as self.relay:
            variables = [f"AWS_ENDPOINT_URL={self.relay.endpoint}", f"XDG_STATE_HOME={self._log}.d"]
            command = [*runs.FRAUD_IP, self.command, *own, *runs.flags(self._keys)]
            with runs.started(["env", *variables, *command]) as (self._child, self.run):
                self._await(lambda: re.search("reading|following", "".join(self.run.output)))
                self.send()
                yield
                self._child.terminate()

    def send(self) -> None:
        """A line, and wait for its batch."""
        now, before = datetime.now(timezone.utc), self.commits()
        line = f'198.51.100.1 - - [{now:%d/%b/%Y:%H:%M:%S} +0000] "POST / HTTP/1.1" 200 5 "-" "-"'
        if self.command == "run":
            with self._log.open("a") as file:
                print(line, file=file)
        else:
            with Publisher(load_settings(None, self._keys)) as publisher:
                publisher.send(self._keys["topic"], line.encode())
        self._await(lambda: self.commits() > before)

    def commits(self) -> int:
        return sum(
            bool(re.match(r"PUT .*/_commits/\d+\.json", each)) for each in [*self.relay.seen]
        )

    def _await(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + 180
        while not condition():
            if self._child.poll() is not None or time.monotonic() > deadline:
                raise FraudIpError(f"{self.command} has stalled:\n{''.join(self.run.output[-20:])}")
            time.sleep(0.1)
