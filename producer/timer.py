"""Publishes made-up traffic on a timer that does not drift."""

import itertools
import logging
import math
import time
from collections.abc import Callable, Iterator
from datetime import datetime, timezone

from fraud_ip.infra.kafka.publisher import Publisher

from .stopping import Stop
from .traffic import Lines

log = logging.getLogger(__name__)


def ticks(
    interval: float,
    duration: float,
    wait: Callable[[float], bool],
    clock: Callable[[], float] = time.monotonic,
) -> Iterator[int]:
    """Yield n at n intervals after the start, until `duration` has passed or `wait` says stop.

    Ticks that fall due during slow work are merged into one, so no burst follows an outage.
    """
    start, tick = clock(), 0
    while not wait(start + min(tick * interval, duration) - clock()):
        if max(tick * interval, clock() - start) >= duration:
            return
        yield tick
        tick = max(tick + 1, math.floor((clock() - start) / interval))


def publish(
    traffic: Lines,
    publisher: Publisher,
    topic: str,
    timer: Iterator[int],
    per_tick: int,
    count: int | None,
    stop: Stop,
) -> None:
    """Send `per_tick` records at each tick, and see them acknowledged, until `count` are."""
    for _ in timer:
        before = publisher.delivered
        size = per_tick if count is None else min(per_tick, count - before)
        for _ in itertools.takewhile(lambda _: not stop.requested, range(size)):
            publisher.send(topic, traffic.line(datetime.now(timezone.utc)))
        publisher.flush()
        log.info("sent %d records to %s", publisher.delivered - before, topic)
        if publisher.delivered == count:
            return
