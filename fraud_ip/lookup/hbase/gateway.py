"""One connection to HBase's Thrift gateway: opened on first use, and again after a fault."""

import contextlib
import struct
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from fraud_ip.base.retry import retrying
from fraud_ip.errors import UnavailableError, UsageError
from fraud_ip.settings import Settings

T = TypeVar("T")


@dataclass(frozen=True)
class Address:
    """Where the table is, and how its gateway talks."""

    host: str
    port: int
    table: str
    transport: str
    protocol: str
    timeout: float

    @classmethod
    def of(cls, settings: Settings) -> "Address":
        return cls(
            settings.hbase_host,
            settings.hbase_port,
            settings.hbase_table,
            settings.hbase_transport,
            settings.hbase_protocol,
            settings.hbase_timeout,
        )

    def __str__(self) -> str:
        return f"HBase table {self.table} at {self.host}:{self.port}"


class Gateway:
    """Threads take turns on the connection."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self._lock = threading.RLock()
        self._connection: Any = None

    def call(self, request: Callable[[Any], T]) -> T:
        """Run a request on the happybase table. It is tried again, so it must be repeatable."""
        happybase, thrift_error = _libraries()
        faults = (thrift_error, OSError, EOFError, struct.error)
        # The gateway drops idle connections, so the second try follows at once.
        again = retrying(faults, (0, 0.5), tries=3, seconds=self.address.timeout)
        try:
            with self._lock:
                return again(self._attempt, happybase, request)
        except faults as error:
            raise UnavailableError(
                f"{self.address} failed: {_first_line(error)}; check that HBase and its Thrift"
                " gateway are up, and hbase.host, hbase.port, hbase.transport and hbase.protocol"
            ) from None

    def _attempt(self, happybase: Any, request: Callable[[Any], T]) -> T:
        try:
            return request(self._connect(happybase).table(self.address.table))
        except BaseException:
            self.close()  # half an answer may be left in the socket
            raise

    def close(self) -> None:
        with self._lock:
            connection, self._connection = self._connection, None
            if connection:
                with contextlib.suppress(OSError):
                    connection.close()

    def _connect(self, happybase: Any) -> Any:
        if self._connection is None:
            self._connection = happybase.Connection(
                self.address.host,
                self.address.port,
                timeout=max(round(self.address.timeout * 1000), 1),
                transport=self.address.transport,
                protocol=self.address.protocol,
            )
        return self._connection


def _libraries() -> tuple[Any, type[Exception]]:
    try:
        import happybase
        from thriftpy2.thrift import TException
    except ImportError:
        raise UsageError("HBase needs happybase: pip install 'fraud-ip[hbase]'") from None
    return happybase, TException


def _first_line(error: BaseException) -> str:
    message = getattr(error, "message", None) or str(error) or type(error).__name__
    text = message.decode(errors="replace") if isinstance(message, bytes) else str(message)
    return text.strip().partition("\n")[0][:200]
