"""The servers, logs, lists and topics that the measurements share, each made when first needed."""

import logging
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from servers.cluster import Cluster

from bench import runs, workload
from bench.geo import NETWORKS, GeoDatabase, write_geo
from bench.workload import BlockList, Log
from fraud_ip.errors import FraudIpError
from fraud_ip.tables.layout import FRAUD, OFFENDERS, RAW, REQUESTS

log = logging.getLogger(__name__)
_PARTITIONS = 2
_UNWRITTEN = {"copy": (FRAUD, REQUESTS), "textbook": (REQUESTS,)}


@dataclass(frozen=True)
class Topic:
    """A topic that holds a log, `times` over."""

    name: str
    log: Log
    times: int = 1

    def right_counts(self, listed: BlockList) -> dict[str, int]:
        lines, hits = len(self.log) * self.times, listed.hits(self.log) * self.times
        return {RAW: lines, FRAUD: hits, REQUESTS: lines}


class Rig:
    def __init__(
        self,
        folder: Path,
        baseline: Path | None,
        lines: int,
        entries: int,
        batch_size: int,
        rounds: int,
    ) -> None:
        self.folder, self.baseline = folder, baseline
        self.lines, self.entries, self.batch_size = lines, entries, batch_size
        self.rounds = rounds
        self.servers = Cluster(folder / "servers")
        self.output = folder / "output"
        self._databases = 0

    def random(self, purpose: str) -> np.random.Generator:
        """The same numbers for a purpose, whichever other measurements run."""
        return np.random.default_rng(list(purpose.encode()))

    @cached_property
    def listed(self) -> BlockList:
        addresses = workload.distinct_addresses(self.random("list"), self.entries)
        return workload.write_list(self.folder / "listed.txt", addresses)

    @cached_property
    def geo(self) -> GeoDatabase:
        return write_geo(self.folder / "geo.mmdb", self.random("geo"), min(self.entries, NETWORKS))

    @cached_property
    def everything(self) -> dict[str, str]:
        """The settings that turn on all packs, incidents and the geo database."""
        (rules := self.folder / "everything.yaml").write_text("packs: [web, events]\n")
        # Random attackers fall in protected networks too, and the check expects each to be blocked.
        return {"rules.file": str(rules), "geo.databases": str(self.geo.path), "protect": "none"}

    def random_log(self, name: str, lines: int) -> Log:
        clients = workload.random_clients(self.random(name), lines, self.listed.networks)
        return workload.write_log(self.folder / f"{name}.log", self.random(name), clients)

    def attacked_log(self, name: str, lines: int) -> Log:
        clients = workload.random_clients(self.random(name), lines, self.listed.networks)
        return workload.write_attacked_log(self.folder / f"{name}.log", self.random(name), clients)

    def repeat_log(self, name: str, lines: int) -> Log:
        clients = workload.repeat_visitors(self.random(name), lines, self.listed.networks)
        return workload.write_log(self.folder / f"{name}.log", self.random(name), clients)

    @cached_property
    def random_topic(self) -> Topic:
        return self.topic("random", self.random_log("random", self.lines))

    @cached_property
    def repeat_topic(self) -> Topic:
        return self.topic("repeat", self.repeat_log("repeat", self.lines))

    def empty_topic(self, name: str) -> None:
        self.servers.kafka.start()
        self.servers.kafka.create_topic(name, _PARTITIONS)

    def topic(self, name: str, lines: Log, times: int = 1) -> Topic:
        log.info("filling topic %s", name)
        self.empty_topic(name)
        files = ",".join([str(lines.path)] * times)
        runs.timed(runs.rival_command("load", files, self.settings(name)))
        return Topic(name, lines, times)

    def shipped_topic(self, name: str, lines: Log) -> Topic:
        """Its records have the producer's headers."""
        log.info("shipping to topic %s", name)
        self.empty_topic(name)
        producer = [sys.executable, "-m", "producer.ip_log_producer", "--ship", str(lines.path)]
        state = f"--state-dir={self.folder / 'positions'}"
        runs.timed([*producer, state, *runs.flags(self.settings(name))])
        return Topic(name, lines)

    def settings(self, topic: str) -> dict[str, str]:
        """Settings for a run over a topic, into a fresh output folder."""
        shutil.rmtree(self.output, ignore_errors=True)
        return self.servers.kafka.properties | {
            "topic": topic,
            "output.path": str(self.output),
            "batch.max.records": str(self.batch_size),
        }

    def stream_command(self, topic: str, arguments: Sequence[str], **extra: str) -> list[str]:
        """The job as shipped, registering its tables in a real metastore."""
        self.servers.metastore2.start()
        self._databases += 1
        settings = self.settings(topic) | self.servers.metastore2.properties
        settings["hive.database"] = f"run_{self._databases}"
        return [*runs.FRAUD_IP, "stream", *runs.flags(settings | extra), *arguments]

    def run_product(
        self,
        topic: Topic,
        listed: BlockList,
        arguments: Sequence[str] | None = None,
        settings: Mapping[str, str] | None = None,
        timer: Callable[[Sequence[str]], runs.Run] = runs.timed,
    ) -> runs.Run:
        arguments = [f"--list={listed.path}"] if arguments is None else arguments
        run = timer(
            self.stream_command(topic.name, [*arguments, "--until-caught-up"], **settings or {})
        )
        runs.check_rows("fraud-ip", self.output, topic.right_counts(listed))
        return run

    def run_with_everything(self, topic: Topic) -> runs.Run:
        run = self.run_product(topic, self.listed, settings=self.everything)
        self.check_everything(topic.log)
        return run

    def check_everything(self, lines: Log) -> None:
        """Every attacker and nobody else is blocked, and the right requests have a country."""
        offences = pq.read_table(self.output / OFFENDERS).to_pylist()
        blocked = {row["client"] for row in offences if row["action"] == "block"}
        if blocked != lines.attackers:
            missed, wronged = lines.attackers - blocked, blocked - lines.attackers
            raise FraudIpError(f"missed {len(missed)} attackers, and blocked {len(wronged)} others")
        countries = pq.read_table(self.output / REQUESTS, columns=["country"])["country"]
        if (found := len(countries.drop_null())) != (wanted := self.geo.located(lines)):
            raise FraudIpError(f"{found} requests have a country, not {wanted}")

    def run_rival(self, name: str, topic: Topic) -> runs.Run:
        run = runs.timed(runs.rival_command(name, str(self.listed.path), self.settings(topic.name)))
        counts = topic.right_counts(self.listed) | dict.fromkeys(_UNWRITTEN.get(name, ()), 0)
        runs.check_rows(name, self.output, counts)
        return run
