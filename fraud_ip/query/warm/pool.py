"""What the two pools share: the listing, and the limits on questions' time and number."""

import contextlib
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from datetime import datetime, timezone

from fraud_ip.errors import TooSlowError, UnavailableError
from fraud_ip.infra.storage import Storage
from fraud_ip.query.engine import Engine
from fraud_ip.query.figures.timeline import HOUR
from fraud_ip.query.warm.extract import Columns
from fraud_ip.tables import layout
from fraud_ip.tables.listing import Listing
from fraud_ip.tables.period import Period

TABLES = (layout.OFFENDERS, layout.REQUESTS, layout.EVENTS, layout.INCIDENTS, layout.REVIEWS)
_AT_ONCE, _QUEUE_SECONDS = 6, 10
_CANCEL_SECONDS = 0.02

Cancel = Callable[[], None]


class Pool(ABC):
    def __init__(self, storage: Storage) -> None:
        self._listing = Listing(storage, TABLES)
        self._places = threading.BoundedSemaphore(_AT_ONCE)

    @contextlib.contextmanager
    def engine(self, seconds: float) -> Iterator[Engine]:
        """All that is asked of it within the block has so much time, together."""
        if not self._places.acquire(timeout=_QUEUE_SECONDS):
            raise UnavailableError(f"{_AT_ONCE} other questions are being answered; try again soon")
        try:
            with self._connected() as (engine, cancel), _deadline(seconds, cancel):
                yield engine
        finally:
            self._places.release()

    def extent(self, period: Period) -> Period | None:
        """Its part from the first hour that has requests to the last, if any has."""
        hours = self._listing.snapshot([layout.REQUESTS], period).files
        if not (filled := [hour for hour, paths in hours.items() if paths]):
            return None
        ends = (min(filled).end - HOUR, max(filled).end)
        return period.within(Period(*(datetime.fromtimestamp(end, timezone.utc) for end in ends)))

    def is_loading(self, period: Period) -> bool:
        """Whether `extract` would take long, and soon will not."""
        return False

    def extract(self, period: Period) -> Columns | None:
        """The period's requests in memory, if this pool keeps them."""
        return None

    def warm_up(self) -> bool:
        """Do a little towards quicker answers. True if there is more to do."""
        self._listing.whole()
        return False

    @abstractmethod
    def _connected(self) -> AbstractContextManager[tuple[Engine, Cancel]]: ...


@contextlib.contextmanager
def _deadline(seconds: float, cancel: Cancel) -> Iterator[None]:
    def watch() -> None:
        done.wait(seconds)
        while not done.wait(_CANCEL_SECONDS):  # one query may follow another
            cancel()

    done, end = threading.Event(), time.monotonic() + seconds
    (watcher := threading.Thread(target=watch, name="deadline", daemon=True)).start()
    try:
        yield
    except Exception as error:
        if time.monotonic() < end:
            raise
        raise TooSlowError(
            f"this took more than {seconds:g} s; choose a shorter period, or raise serve.timeout"
        ) from error
    finally:
        done.set()
        watcher.join()
