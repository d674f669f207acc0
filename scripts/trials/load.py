"""Steady traffic into Kafka."""

import contextlib
import random
import threading
from collections.abc import Iterator

from fraud_ip.errors import UnavailableError
from fraud_ip.infra.kafka.publisher import Publisher
from fraud_ip.settings import Settings
from trials.traffic import Clock, Traffic

_TICK_SECONDS, _LINES_A_TICK = 0.1, 20
_ATTACKERS = ("198.18.0", "198.18.1", "198.18.2")
_UNREADABLE = (b"", b"\xff\xfe", b"- no client here")


@contextlib.contextmanager
def load(settings: Settings, clock: Clock, seed: int, attacked: float) -> Iterator[None]:
    """Send inside the block. What a broker's restart loses was never in Kafka, so is not owed.

    The first `attacked` share of each of the log's hours has attacks and blocked clients in it.
    """
    done, chance = threading.Event(), random.Random(seed)
    traffic = Traffic(chance, _ATTACKERS)

    def send() -> None:
        with Publisher(settings) as publisher:
            while not done.wait(_TICK_SECONDS):
                now = clock.now()
                share = 0.1 if now % 3600 < attacked * 3600 else 0
                with contextlib.suppress(UnavailableError):
                    for _ in range(_LINES_A_TICK):
                        key, line = traffic.line(now, share)
                        if chance.random() < 0.002:
                            line = chance.choice(_UNREADABLE)
                        publisher.send(settings.topics[0], line, key)
                    publisher.flush()

    sender = threading.Thread(target=send, name="load", daemon=True)
    sender.start()
    try:
        yield
    finally:
        done.set()
        sender.join()
