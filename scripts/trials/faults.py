"""The faults of `scripts/chaos`. Each returns once whatever it ended has been started again."""

import contextlib
import itertools
import operator
import random
import re
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import psutil
from servers.cluster import TOPIC
from servers.process import Process
from servers.relay import Fault, Request

from fraud_ip.demo.broker import tail
from fraud_ip.errors import FraudIpError
from trials.trial import Trial

THREE_KAFKAS = "three-kafkas"
_OF_REQUESTS = {"lose replies": Fault.LOST_REPLY, "delay puts": Fault.LATE}
#: The last two are more than a client tries by itself, and than the job then tries at once.
_IN_A_ROW = (1, 2, 5, 12)
#: PySpark prints this when a task has failed in the JVM, which then hangs up on its worker.
_ABANDONED_WORKER = re.compile(r'Traceback .*\n(  File ".*/pyspark/daemon.py".*\n)+BrokenPipeError')


class Kind(NamedTuple):
    """A fault, and how many cards it has in the deck."""

    cards: int
    strike: Callable[["Faults"], None]


def kinds(servers: Iterable[str]) -> dict[str, Kind]:
    """By name, those that can strike with these servers."""
    found = {
        "kill the job": Kind(2, Faults.kill_job),
        "kill its JVM": Kind(1, Faults.kill_jvm),
        "kill its Python workers": Kind(7, Faults.kill_workers),
        "pause the job": Kind(1, Faults.pause_job),
        "kill the sender": Kind(1, Faults.kill_sender),
    }
    for server in servers:
        for verb, is_clean in (("kill", False), ("restart", True)):
            if server == THREE_KAFKAS:
                found[f"{verb} a broker"] = Kind(2, partial(Faults.end_broker, is_clean=is_clean))
            else:
                strike = partial(Faults.end_server, server=server, is_clean=is_clean)
                found[f"{verb} {server}"] = Kind(1, strike)
    if "minio" in servers:
        found["pause minio"] = Kind(1, Faults.pause_store)
        for name, fault in _OF_REQUESTS.items():
            found[name] = Kind(3, partial(Faults.spoil_puts, fault=fault))
    return found


def deal(deck: Sequence[str], count: int, chance: random.Random) -> list[str]:
    """Whole shuffled decks, so that a long run meets every kind."""
    dealt: list[str] = []
    while len(dealt) < count:
        dealt += chance.sample(deck, len(deck))
    return dealt[:count]


class Faults:
    def __init__(self, trial: Trial, chance: random.Random) -> None:
        self._trial, self._job, self._chance = trial, trial.job, chance

    def kill_job(self) -> None:
        self._job.wait_until(self._job.jvm, "starting its JVM")
        self._job.process.kill()
        self._job.start()

    def kill_jvm(self) -> None:
        """The job cannot go on without it, and must end rather than hang."""
        self._job.wait_until(self._job.jvm, "starting its JVM")
        _each(psutil.Process.kill, [*self._job.jvm(), *self._job.workers()])
        self._await_end(self._job.process, "noticing its JVM's end")
        self._job.start()

    def kill_workers(self) -> None:
        self._job.wait_until(self._job.workers, "starting its workers")
        _each(psutil.Process.kill, self._job.workers())

    def pause_job(self) -> None:
        """Its successor waits out the lease and commits. Then it wakes, and must give way.

        Half the time its JVM and workers run on, and finish what they were asked for.
        """
        job = self._job
        job.wait_for_reading()
        paused, frozen = job.process, job.driver()
        if self._chance.random() < 0.5:
            frozen += [*job.jvm(), *job.workers()]
        _each(psutil.Process.suspend, frozen)
        job.start()
        job.wait_for_batches(1)
        _each(psutil.Process.resume, frozen)
        self._await_end(paused, "the end of the run that was paused")
        if "error: another writer" not in (output := paused.output()):
            raise FraudIpError(f"the paused job did not say that it was overtaken:\n{tail(output)}")

    def kill_sender(self) -> None:
        self._trial.check_sender()
        self._trial.sender.kill()
        self._trial.start_sender()

    def end_server(self, server: str, is_clean: bool) -> None:
        """Not while the job starts, when it rightly takes a missing server for a wrong address."""
        self._job.wait_for_reading()
        cluster = self._trial.cluster
        (cluster.stop if is_clean else cluster.kill)(server)
        cluster.up(server)

    def end_broker(self, is_clean: bool) -> None:
        """End the leader of a partition. The job must go on while it is away."""
        self._job.wait_for_reading()
        kafka = self._trial.cluster.three_kafkas
        self._job.wait_until(lambda: kafka.is_in_sync(TOPIC), "the brokers were in sync")
        leader = kafka.processes[kafka.leader(TOPIC, self._chance.randrange(2))]
        if is_clean:
            leader.stop(kafka.grace)
        else:
            leader.kill()
        self._job.wait_for_batches(2)
        kafka.start()

    def pause_store(self) -> None:
        """At times for longer than a client waits, whose requests are then served late."""
        self._job.wait_for_reading()
        store = psutil.Process(self._trial.cluster.minio.processes["minio"].pid)
        store.suspend()
        time.sleep(self._chance.choice((3, 35)))
        store.resume()

    def spoil_puts(self, fault: Fault) -> None:
        """Conditional ones: the commits, or the sender's too. Late ones arrive after a while."""
        self._job.wait_for_reading()
        relay, about = self._trial.relay, self._chance.choice(("/_commits/", "/_commits/", "/"))
        assert relay
        left = itertools.repeat(fault, self._chance.choice(_IN_A_ROW))

        def spoil(request: Request) -> Fault | None:
            is_meant = "if-none-match" in request.headers and about in request.target
            return next(left, None) if is_meant else None

        relay.fault = spoil
        self._job.wait_until(lambda: not operator.length_hint(left), "its next commits")
        time.sleep(self._chance.uniform(0, 3))
        relay.release()

    def _await_end(self, run: Process, what: str) -> None:
        self._job.wait_until(lambda: run.pid is None, what)
        run.kill()  # whatever it has left behind
        if "Traceback" in _ABANDONED_WORKER.sub("", output := run.output()):
            raise FraudIpError(f"the job ended with a stack trace:\n{output[-4000:]}")


def _each(send: Callable[[psutil.Process], None], processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            send(process)
