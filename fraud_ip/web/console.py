"""What all routes share: the settings, the query engines and the decisions."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Annotated

from fastapi import Depends, Request

from fraud_ip.base.ongoing_warning import OngoingWarning
from fraud_ip.base.pacer import Pacer
from fraud_ip.enforce.bouncers.addresses import KINDS, Addresses
from fraud_ip.enforce.bouncers.stream import DecisionStream, memory_file
from fraud_ip.enforce.decisions.ledger import NoTablesError
from fraud_ip.enforce.export.live import RETRY_SECONDS, poll_seconds
from fraud_ip.enforce.export.selection import Criteria
from fraud_ip.errors import FraudIpError
from fraud_ip.query.engine import Engine
from fraud_ip.query.figures.counting import SqlCounter
from fraud_ip.query.figures.in_memory import ExtractCounter
from fraud_ip.query.figures.requests import RequestFigures
from fraud_ip.query.warm import open_pool
from fraud_ip.query.warm.pool import Pool
from fraud_ip.settings import Settings
from fraud_ip.tables.period import Period
from fraud_ip.web.edge.accounts import DoubtedAccounts
from fraud_ip.web.live import LiveDecisions
from fraud_ip.web.proxy_notice import ProxyNotice

log = logging.getLogger(__name__)
_BETWEEN_STEPS, _WHEN_WARM = 0.02, 2
_ASKERS = 8


class Console:
    """With a `pacer` it shares the writer's process. It is then woken by each change, and fills
    its memory only once somebody has opened a page.
    """

    def __init__(self, settings: Settings, criteria: Criteria, pacer: Pacer | None = None) -> None:
        self.settings, self.stop = settings, pacer.stop if pacer else threading.Event()
        self.pacer = pacer or Pacer(self.stop, poll_seconds(settings))
        self.live = LiveDecisions(settings, criteria)
        self._pool, self._is_warming = None if pacer else open_pool(settings), not pacer
        self.accounts = DoubtedAccounts(
            settings,
            lambda: self._opened().engine(settings.serve_timeout),
            lambda: self.live.rules.per_account,
        )
        self._opening, self.proxies = threading.Lock(), ProxyNotice(settings)
        #: For questions to the lookup that a bouncer cannot wait long for.
        self.askers, self.lookup_fault = ThreadPoolExecutor(_ASKERS), OngoingWarning()
        file = memory_file(settings.output_path)
        self.stream = DecisionStream(file)
        #: For each kind of bouncer that takes no ranges.
        self.by_address = {
            kind: (
                DecisionStream(file.with_suffix(f".{kind}.json"), file),
                Addresses(kind, self.engine),
            )
            for kind in KINDS
        }

    @property
    def pool(self) -> Pool:
        self._is_warming = True
        return self._opened()

    def _opened(self) -> Pool:
        with self._opening:
            self._pool = self._pool or open_pool(self.settings)
            return self._pool

    def engine(self) -> AbstractContextManager[Engine]:
        return self.pool.engine(self.settings.serve_timeout)

    def figures(
        self, engine: Engine, period: Period, host: str, *, waits: bool = False
    ) -> RequestFigures:
        """Unless it `waits`, it queries the files while memory is still being filled."""
        pool = self.pool
        if (waits or not pool.is_loading(period)) and (columns := pool.extract(period)):
            return RequestFigures(ExtractCounter(engine, period, columns), host)
        return RequestFigures(SqlCounter(engine, period), host, pool.extent(period))

    def follow(self) -> None:
        while not self.pacer.wait(RETRY_SECONDS if self.live.fault else None):
            self.live.refresh()

    def warm_up(self) -> None:
        has_more = True
        while not self.stop.wait(_BETWEEN_STEPS if has_more else _WHEN_WARM):
            try:
                has_more = self._is_warming and self.pool.warm_up()
            except (FraudIpError, OSError) as error:  # pages meet and report the same fault
                log.debug("could not list the tables: %s", error)
                has_more = False

    def close(self) -> None:
        self.askers.shutdown(wait=False, cancel_futures=True)
        self.live.close()


async def _console(request: Request) -> Console:
    console: Console = request.app.state.console
    return console


TheConsole = Annotated[Console, Depends(_console)]


async def check_tables(console: TheConsole) -> None:
    """For a route whose empty answer would lift every block."""
    if not console.live.current.has_tables:
        raise NoTablesError(console.settings.output_path)
