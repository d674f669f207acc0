"""Runs the inbox, retention and compaction: a step at a time between batches, or to the end."""

import contextlib
import math
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from fraud_ip.errors import FraudIpError
from fraud_ip.settings import Settings
from fraud_ip.tables.inbox.changes import Judging
from fraud_ip.tables.inbox.receiver import InboxReader
from fraud_ip.tables.log.writer import Writer
from fraud_ip.tables.upkeep.compaction import Compactor
from fraud_ip.tables.upkeep.merging import Merger
from fraud_ip.tables.upkeep.retention import enforce
from fraud_ip.tables.upkeep.retention_keys import retention_of
from fraud_ip.tables.upkeep.tidying import Tidier

_EXPIRY_SECONDS = 300


class Upkeep:
    def __init__(
        self,
        settings: Settings,
        writer: Writer,
        compactor: Compactor,
        judge: Judging | None = None,
        tidier: Tidier | None = None,
    ) -> None:
        self._tidier = tidier
        self._writer = writer
        self._compactor = compactor
        self._retention = retention_of(settings)
        self._next_expiry = 0.0
        self._inbox = InboxReader(writer, settings.output_topic is not None, judge)

    def read_inbox(self) -> None:
        self._inbox.commit_next(self._compactor.settle)

    def step(self) -> None:
        """Expiry is first, since it alone can commit on a full disk."""
        now = self._writer.clock()
        # Expiry waits for the background, which may be reading the very hours that it deletes.
        if self._retention and now >= self._next_expiry and self._compactor.settle():
            enforce(self._writer, self._retention, now)
            self._next_expiry = now + min(_EXPIRY_SECONDS, *self._retention.values())
        self.read_inbox()
        if self._tidier and self._compactor.settle():
            self._tidier.step()
        self._compactor.step()


@contextlib.contextmanager
def open_compactor(
    writer: Writer,
    grace: float,
    delay: float,
    merger: Merger | None = None,
    *,
    is_alone: bool = False,
) -> Iterator[Compactor]:
    """A compactor with its background thread, which ends with the block."""
    with ThreadPoolExecutor(1, "compaction") as background:
        compactor = Compactor(writer, background, grace, delay, merger, is_alone=is_alone)
        try:
            yield compactor
        finally:
            compactor.cancel()


@contextlib.contextmanager
def open_upkeep(
    settings: Settings,
    writer: Writer,
    merger: Merger | None = None,
    judge: Judging | None = None,
    *,
    is_tidy: bool = False,
) -> Iterator[Upkeep]:
    """`is_tidy` has it merge open hours too, if no metastore's readers could be disturbed."""
    is_tidy &= settings.compaction_enabled and not writer.has_registry
    delay = settings.compaction_delay if settings.compaction_enabled else math.inf
    with (
        open_compactor(writer, settings.compaction_grace, delay, merger) as compactor,
        ThreadPoolExecutor(1, "tidying") as background,
    ):
        yield Upkeep(
            settings, writer, compactor, judge, Tidier(writer, background) if is_tidy else None
        )


@contextlib.contextmanager
def winding_up_compaction(writer: Writer, grace: float) -> Iterator[None]:
    """For a writer that will not stay for a grace: its rows go to the tables' own folders."""
    if not writer.state.replacements:
        yield
        return
    with open_compactor(writer, grace, delay=math.inf) as compactor:
        compactor.wind_up()
        yield
        compactor.wind_up()  # the replacements' last grace may have passed meanwhile


def compact_all(
    writer: Writer, grace: float, stop: threading.Event, merger: Merger | None = None
) -> int:
    """Compact every hour that has ended, to the end, and tell how many partitions that was."""
    inbox = InboxReader(writer)
    with open_compactor(writer, grace, 0, merger, is_alone=True) as compactor:
        while not compactor.is_done:
            compactor.wait(0.05)
            if stop.is_set():
                raise FraudIpError("stopped; the next writer finishes the compaction")
            inbox.commit_next(compactor.settle)
            compactor.step()
        if failed := compactor.passed_over:
            raise FraudIpError(
                f"could not compact {len(failed)} partitions, such as {failed[0].home}"
            )
        return compactor.compacted
