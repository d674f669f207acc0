"""Whether the stored traffic comes through a proxy that the settings do not name."""

import contextlib
import math
import time

from fraud_ip.errors import FraudIpError
from fraud_ip.infra.storage import open_storage
from fraud_ip.parsing.parser import LogParser
from fraud_ip.pipeline.proxy_check import stored_warning
from fraud_ip.settings import Settings

_PAUSE_SECONDS = 300


class ProxyNotice:
    def __init__(self, settings: Settings) -> None:
        self._parser = LogParser.of(settings)
        self._storage = open_storage(settings.output_path, settings.spark)
        self._records, self._due = 0, -math.inf
        self._warning: str | None = None

    def warning(self, records: int) -> str | None:
        """It looks again if there are more `records`: after a pause, or once they have doubled."""
        if records != self._records and (
            records > 2 * self._records or time.monotonic() > self._due
        ):
            self._records, self._due = records, time.monotonic() + _PAUSE_SECONDS
            with contextlib.suppress(FraudIpError, OSError):  # the page meets and reports it too
                self._warning = stored_warning(self._parser, self._storage)
        return self._warning
