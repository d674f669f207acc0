"""What the command line can ask for: made-up traffic, finished logs, or live ones."""

import contextlib
import dataclasses
import itertools
import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timezone
from pathlib import Path

from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.infra.kafka.cluster import Cluster, Topic
from fraud_ip.infra.kafka.publisher import Publisher
from fraud_ip.infra.storage import LocalStorage, local_path
from fraud_ip.settings import Settings
from fraud_ip.sources.files.rotation import is_rotated_name
from fraud_ip.tables.log.commit_log import CommitLog

from . import timer
from .attacks import AttackedShop
from .follower import LiveLog, follow
from .positions import Positions
from .shipper import Shipper, check_readable, is_pipe
from .stopping import Stop
from .topics import Topics
from .traffic import Lines

log = logging.getLogger(__name__)


def generate(
    settings: Settings, traffic: Lines, per_tick: int, count: int | None, duration: float | None
) -> None:
    """Publish made-up traffic until the count or the duration is reached, or a signal comes."""
    with _publishing(settings) as (publisher, topics, topic, stop):
        if isinstance(traffic, AttackedShop) and topics.of_events:
            for line in itertools.islice(traffic.past(datetime.now(timezone.utc)), count):
                topics.used[own := topics.of_events if line.startswith(b"{") else topic.name] = None
                publisher.send(own, line)
            publisher.flush()
        ticks = timer.ticks(settings.producer_interval, duration or math.inf, stop.wait)
        timer.publish(traffic, publisher, topic.name, ticks, per_tick, count, stop)


def ship(settings: Settings, names: Sequence[str], state: Path, restarted: Sequence[str]) -> None:
    """Ship logs to their ends, in order. Those in `restarted` are shipped from their start."""
    for name in names:
        check_readable(name)
    with (
        _publishing(settings) as (publisher, topics, topic, stop),
        _shipping(settings, publisher, topics, topic, stop, state, restarted) as (shipper, _),
    ):
        for name in names:
            if not stop.requested:
                shipper.ship(name, settings.retry_timeout)
        if stop.requested and not all(map(is_pipe, names)):
            raise FraudIpError("interrupted; run it again, without --from-start, to ship the rest")
        shipper.check()


def ship_live(
    settings: Settings, names: Sequence[str], state: Path, restarted: Sequence[str]
) -> None:
    """Follow logs until a signal comes."""
    if any(map(is_pipe, names)):
        if len(names) > 1:
            raise UsageError("--follow takes either files or one pipe; use two producers")
        return ship(dataclasses.replace(settings, retry_timeout=math.inf), names, state, restarted)
    paths = list(dict.fromkeys(Path(name).absolute() for name in names))
    for path in paths:
        if not _is_between_rotations(path):
            check_readable(str(path))
    followed = _followed_by_run(settings)
    with _publishing(settings) as (publisher, topics, topic, stop), Cluster(settings) as cluster:

        def is_replaced() -> bool:
            nonlocal topic
            former, topic = topic, cluster.ensure_topic(topic.name)
            if found := former.id != topic.id:
                log.warning(
                    "%s is a new topic, so the logs are shipped again; the job drops what it has",
                    topic.name,
                )
            return found

        while not stop.requested:
            with contextlib.ExitStack() as held:
                shipper, positions = held.enter_context(
                    _shipping(settings, publisher, topics, topic, stop, state, restarted)
                )
                logs, restarted = [], ()
                for path in paths:
                    held.enter_context(positions.claim(path))
                    logs.append(LiveLog(path, shipper, positions, since=followed.get(str(path))))
                    held.callback(logs[-1].close)
                    log.info("following %s", path)
                follow(logs, stop, is_replaced)
                if stop.requested:
                    shipper.check()


def _followed_by_run(settings: Settings) -> Mapping[str, int]:
    """So that a rotation between the two commands loses nothing, if the tables are at hand."""
    with contextlib.suppress(FraudIpError, OSError):
        if folder := local_path(settings.output_path):
            return CommitLog(LocalStorage(folder)).newest_state().followed
    return {}


def _is_between_rotations(path: Path) -> bool:
    """Whether a log is missing but has rotated files, and so may be about to come back."""
    with contextlib.suppress(OSError):
        names = [other.name for other in path.parent.iterdir()]
        return path.name not in names and any(is_rotated_name(path, name) for name in names)
    return False


@contextlib.contextmanager
def _publishing(settings: Settings) -> Iterator[tuple[Publisher, Topics, Topic, Stop]]:
    """With the topic of logs, to which the positions belong."""
    topics = Topics(settings)
    with Publisher(settings) as publisher:
        with Cluster(settings) as cluster:
            topic = cluster.ensure_topic(topics.of_logs)
            if topics.of_events:
                cluster.ensure_topic(topics.of_events)
        stop = Stop()
        stop.listen()
        try:
            yield publisher, topics, topic, stop
        finally:
            names = " and ".join(topics.used) or topic.name
            print(f"{publisher.delivered} records delivered to {names}", flush=True)


@contextlib.contextmanager
def _shipping(
    settings: Settings,
    publisher: Publisher,
    topics: Topics,
    topic: Topic,
    stop: Stop,
    state: Path,
    restarted: Sequence[str],
) -> Iterator[tuple[Shipper, Positions]]:
    with contextlib.closing(Positions(state, _destination(settings, topic))) as positions:
        shipper = Shipper(publisher, topics, positions, stop)
        for name in restarted:
            shipper.forget(name)
        yield shipper, positions


def _destination(settings: Settings, topic: Topic) -> str:
    """A topic's id is unique among clusters, and outlasts a change of broker.list."""
    has_id = topic.id != topic.name
    return f"{topic.name} {topic.id if has_id else ','.join(sorted(settings.brokers))}"
