"""Gives each piece of the job's work a deadline."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator

from fraud_ip.base.values import brief_duration
from fraud_ip.errors import FraudIpError, UnavailableError

log = logging.getLogger(__name__)
_POLL_SECONDS = 0.1


@contextlib.contextmanager
def deadline(
    seconds: float, stop: threading.Event, cancel: Callable[[], None], patience: float = 30
) -> Iterator[None]:
    """Call `cancel` if the block runs too long, and end the process if that does not help.

    The block has `patience` seconds to end after `stop` is set, and again once it is cancelled.
    """
    done, cancelled = threading.Event(), threading.Event()
    late = f"a batch took longer than batch.timeout ({brief_duration(seconds)})"

    def watch() -> None:
        limit = time.monotonic() + seconds
        while time.monotonic() < limit:
            if done.wait(_POLL_SECONDS):
                return
            if stop.is_set():
                limit = min(limit, time.monotonic() + patience)
        cancelled.set()
        threading.Thread(target=keep_cancelling, name="cancel", daemon=True).start()
        if not done.wait(patience):
            log.error("%s and cannot be cancelled; exiting, which loses nothing", late)
            os._exit(1)

    def keep_cancelling() -> None:
        """On a thread of its own, since a JVM that hangs makes this hang too."""
        while not done.is_set():
            cancel()
            done.wait(1)

    threading.Thread(target=watch, name="deadline", daemon=True).start()
    try:
        yield
    except FraudIpError as error:
        if cancelled.is_set():
            raise UnavailableError(late) from error
        raise
    finally:
        done.set()
