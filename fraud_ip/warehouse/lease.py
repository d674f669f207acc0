"""The writer's lease: `_writer/<epoch>.json` (format 1), rewritten every few seconds.

It turns a second writer away before it does any work, shows `status` that the job is alive, and
carries stop requests (`_writer/<epoch>.stop`). Exactly-once does not rest on it: a writer that
wrongly believes it holds the lease is stopped by the commit log.
"""

import contextlib
import json
import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from types import TracebackType
from typing import Any

import psutil

from fraud_ip.base.retry import retrying
from fraud_ip.errors import FraudIpError
from fraud_ip.settings import redact
from fraud_ip.storage import Storage
from fraud_ip.warehouse import reserve
from fraud_ip.warehouse.commit_log import OtherWriterError
from fraud_ip.warehouse.layout import WRITER, commit_of

FORMAT = 1
BEAT_SECONDS = 2.0
EXPIRY_SECONDS = 15.0
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Holder:
    """Who holds or last held the lease. `beat` is its last sign of life, by its own clock."""

    epoch: int
    command: str
    host: str
    pid: int
    started: float
    beat: float
    released: bool = False
    error: str | None = None
    status: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"fraud-ip {self.command} (process {self.pid} on {self.host})"

    @property
    def is_gone(self) -> bool:
        """Whether it has certainly ended. For another machine's process, only silence tells."""
        if self.released:
            return True
        if self.host != socket.gethostname():
            return False
        try:
            process = psutil.Process(self.pid)
            is_other = abs(process.create_time() - self.started) > 2
            return is_other or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    def is_alive(self, now: float) -> bool:
        return not self.is_gone and now - self.beat < EXPIRY_SECONDS


def current_holder(storage: Storage) -> Holder | None:
    """The newest lease, if there ever was one."""
    return retrying(OSError, tries=2)(_read_newest, storage)  # it may be replaced under us


def _read_newest(storage: Storage) -> Holder | None:
    epoch = max(_epochs(storage, ".json"), default=None)
    if epoch is None:
        return None
    try:
        raw = json.loads(storage.read(_path(epoch)))
        if raw.pop("format") > FORMAT:
            raise FraudIpError(f"{storage.url(_path(epoch))} is from a later release; upgrade")
        return Holder(**raw)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise FraudIpError(
            f"{storage.url(_path(epoch))} is corrupt; delete it when no job runs"
        ) from None


def stop_holder(storage: Storage, timeout: float) -> Holder | None:
    """Ask the writer to end, and wait until it has. None if there was no live one."""
    deadline = time.monotonic() + timeout
    asked = holder = current_holder(storage)
    if holder is None or holder.is_gone:
        return None
    silent_until = time.monotonic() + EXPIRY_SECONDS
    while holder and not holder.is_gone:
        if not storage.stat(marker := f"{WRITER}/{holder.epoch}.stop"):
            storage.write(marker, b"")
        if time.monotonic() > deadline:
            raise FraudIpError(f"{holder} was asked to stop, but is still running")
        if holder == asked and time.monotonic() > silent_until:
            return None
        time.sleep(BEAT_SECONDS / 4)
        holder = current_holder(storage)
    return asked


def _epochs(storage: Storage, suffix: str) -> set[int]:
    found = (commit_of(entry.name) for entry in storage.list(WRITER) if entry.name.endswith(suffix))
    return {epoch for epoch in found if epoch is not None}


def _path(epoch: int) -> str:
    return f"{WRITER}/{epoch}.json"


class Lease:
    """Holds the lease inside a `with` block. `stop` is set when the holder should end."""

    def __init__(
        self,
        storage: Storage,
        command: str,
        stop: threading.Event,
        status: Callable[[], Mapping[str, Any]] = dict,
    ) -> None:
        self._storage = storage
        self._stop = stop
        self._status = status
        started = psutil.Process().create_time()
        self._holder = Holder(0, command, socket.gethostname(), os.getpid(), started, time.time())
        self._lost = False
        self._leaving = threading.Event()
        self._heart = threading.Thread(target=self._beat, name="lease", daemon=True)

    def __enter__(self) -> "Lease":
        previous = self._wait_for_vacancy()
        self._holder = replace(self._holder, epoch=previous.epoch + 1 if previous else 0)
        try:
            self._put(self._storage.create)
        except FileExistsError:
            raise self._turned_away(current_holder(self._storage)) from None
        for entry in self._storage.list(WRITER):
            epoch = commit_of(entry.name.lstrip("."))
            if epoch is not None and epoch < self._holder.epoch:
                self._storage.delete(f"{WRITER}/{entry.name}")
        self._heart.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self._leaving.set()
        self._heart.join(EXPIRY_SECONDS)
        cause = redact(str(error)) if isinstance(error, Exception) else None
        self._holder = replace(self._holder, released=True, error=cause)
        with contextlib.suppress(OSError, FraudIpError):  # then the lease runs out by itself
            self._put(self._storage.write)
        if self._lost and error is None:
            raise OtherWriterError(f"another writer has taken over {self._storage.url()}")

    def _put(self, put: Callable[[str, bytes], None]) -> None:
        """Also on a full disk. Not so a heartbeat, which would hand the reserve to a batch."""
        reserve.drawing_on(self._storage, lambda: put(_path(self._holder.epoch), self._document()))

    def _wait_for_vacancy(self) -> Holder | None:
        """Watch the holder rather than trust its clock, which may differ from ours."""
        holder = current_holder(self._storage)
        deadline = time.monotonic() + EXPIRY_SECONDS
        while holder and not holder.is_gone and time.monotonic() < deadline:
            time.sleep(BEAT_SECONDS / 4)
            seen, holder = holder, current_holder(self._storage)
            if holder and holder != seen and not holder.is_gone:
                raise self._turned_away(holder)
        return holder

    def _turned_away(self, holder: Holder | None) -> OtherWriterError:
        return OtherWriterError(
            f"another writer, {holder}, is already running on {self._storage.url()};"
            " end it with `fraud-ip stop`, or choose another output.path"
        )

    def _beat(self) -> None:
        while not self._lost and not self._leaving.wait(BEAT_SECONDS):
            try:
                self._lost = max(_epochs(self._storage, ".json"), default=0) > self._holder.epoch
                if self._lost or self._holder.epoch in _epochs(self._storage, ".stop"):
                    self._stop.set()
                self._storage.write(_path(self._holder.epoch), self._document())
            except (OSError, FraudIpError) as error:  # the writer meets and reports the same fault
                log.debug("could not renew the lease: %s", error)

    def _document(self) -> bytes:
        holder = replace(self._holder, beat=time.time(), status=self._status())
        return json.dumps({"format": FORMAT, **asdict(holder)}).encode()
