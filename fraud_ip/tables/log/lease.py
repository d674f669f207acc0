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
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from types import TracebackType
from typing import Any

import psutil

from fraud_ip.base.retry import retrying
from fraud_ip.errors import FraudIpError
from fraud_ip.infra.storage import BUCKET_PAUSE_SECONDS, Entry, Storage
from fraud_ip.settings import redact
from fraud_ip.tables.layout import WRITER, commit_of
from fraud_ip.tables.log import reserve
from fraud_ip.tables.log.commit_log import OtherWriterError

FORMAT = 1
BEAT_SECONDS = 2.0
EXPIRY_SECONDS = 15.0
#: The command of a writer that only empties the inbox. It soon ends, so others wait for it.
BRIEF = "inbox"
_BRIEF_SECONDS = 120.0
_MOST_BYTES = 32 * 2**20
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
    def is_job(self) -> bool:
        """Whether it goes on until it is stopped, and so commits what others send."""
        return self.command in ("stream", "run")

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


def current_holder(storage: Storage, folder: str = WRITER) -> Holder | None:
    """The newest lease, if there ever was one."""
    return retrying(OSError, tries=2)(_read_newest, storage, folder)  # it may be replaced under us


def _read_newest(storage: Storage, folder: str) -> Holder | None:
    epoch = max(_epochs(storage.list(folder), ".json"), default=None)
    if epoch is None:
        return None
    path = f"{folder}/{epoch}.json"
    try:
        if (found := storage.stat(path)) and found.size > _MOST_BYTES:
            raise ValueError("too large")
        raw = json.loads(storage.read(path))
        if raw.pop("format") > FORMAT:
            raise FraudIpError(f"{storage.url(path)} is from a later release; upgrade")
        return Holder(**raw)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise FraudIpError(f"{storage.url(path)} is corrupt; delete it when no job runs") from None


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


def _epochs(entries: Iterable[Entry], suffix: str) -> set[int]:
    found = (commit_of(entry.name) for entry in entries if entry.name.endswith(suffix))
    return {epoch for epoch in found if epoch is not None}


class Lease:
    """Holds the lease inside a `with` block. `stop` is set when the holder should end."""

    def __init__(
        self,
        storage: Storage,
        command: str,
        stop: threading.Event,
        status: Callable[[], Mapping[str, Any]] = dict,
        folder: str = WRITER,
    ) -> None:
        self._storage, self._folder = storage, folder
        self._stop = stop
        self._status = status
        started = psutil.Process().create_time()
        self._holder = Holder(0, command, socket.gethostname(), os.getpid(), started, time.time())
        self._lost = False
        self._leaving = threading.Event()
        self._heart = threading.Thread(target=self._beat, name="lease", daemon=True)

    @property
    def epoch(self) -> int:
        return self._holder.epoch

    def __enter__(self) -> "Lease":
        deadline = time.monotonic() + _BRIEF_SECONDS
        while rival := self._take():
            if rival.command != BRIEF or time.monotonic() > deadline:
                raise OtherWriterError(
                    f"another writer, {rival}, is already running on {self._storage.url()};"
                    " end it with `fraud-ip stop`, or choose another output.path"
                )
        for entry in self._storage.list(self._folder):
            epoch = commit_of(entry.name.lstrip("."))
            if epoch is not None and epoch < self.epoch:
                self._storage.delete(f"{self._folder}/{entry.name}")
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
        reserve.drawing_on(self._storage, lambda: put(self._path, self._document()))

    @property
    def _path(self) -> str:
        return f"{self._folder}/{self.epoch}.json"

    def _take(self) -> Holder | None:
        """Take the lease, or name who has it. The holder is watched, as its clock may differ."""
        holder = current_holder(self._storage, self._folder)
        deadline = time.monotonic() + EXPIRY_SECONDS
        while holder and not holder.is_gone and time.monotonic() < deadline:
            time.sleep(BEAT_SECONDS / 4)
            seen, holder = holder, current_holder(self._storage, self._folder)
            if holder and holder != seen and not holder.is_gone:
                return holder
        self._holder = replace(self._holder, epoch=holder.epoch + 1 if holder else 0)
        try:
            self._put(self._storage.create)
        except FileExistsError:
            return current_holder(self._storage, self._folder) or self._holder
        return None

    def _beat(self) -> None:
        storage, folder = self._storage, self._folder
        pause = BUCKET_PAUSE_SECONDS if storage.is_bucket else BEAT_SECONDS
        while not self._lost and not self._leaving.wait(pause):
            try:
                entries = storage.list(folder)
                self._lost = max(_epochs(entries, ".json"), default=0) > self.epoch
                if self._lost or self.epoch in _epochs(entries, ".stop"):
                    self._stop.set()
                storage.write(self._path, self._document())
            except (OSError, FraudIpError) as error:  # the writer meets and reports the same fault
                log.debug("could not renew the lease: %s", error)

    def _document(self) -> bytes:
        holder = replace(self._holder, beat=time.time(), status=self._status())
        return json.dumps({"format": FORMAT, **asdict(holder)}).encode()
