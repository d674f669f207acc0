"""When a URL may be asked again, and what it last gave.

Publishers ban those who ask too often, so this is kept in `lists.cache.dir`, where it binds every
list, restart and command that has the URL. The files are named by a digest of URL and headers:

    <digest>.json   format, and the fields of `LastRequest`
    <digest>.body   the newest body as it came, also if it was refused
    <digest>.lock   held by whoever is asking
"""

import contextlib
import fcntl
import hashlib
import json
import logging
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace

from fraud_ip.errors import FraudIpError, UnavailableError, UsageError
from fraud_ip.lists.feeds.download import TOTAL_TIMEOUT, RejectedError, UnreachableError, download
from fraud_ip.lists.feeds.last_good import cache_folder
from fraud_ip.lists.spec import ListSpec
from fraud_ip.settings import Settings

log = logging.getLogger(__name__)

FORMAT = 1
#: Seconds from a first failure to the next request. Spamhaus allows one request an hour.
POLITE_DELAY = 3600.0
#: The same where the request reached no server, and so troubled none.
UNREACHED_DELAY = 60.0


@dataclass(frozen=True)
class LastRequest:
    """Times are seconds since the epoch."""

    ended: float = 0.0
    #: Requests in a row that have led to no good version.
    failures: int = 0
    #: Why it brought no answer, and whether that was the fault of the rules or the list.
    fault: str | None = None
    is_usage_error: bool = False
    was_unreached: bool = False
    retry_after: float = 0.0
    #: The kept body: when it came, its SHA-256, and the headers that ask for a newer one.
    fetched: float = 0.0
    digest: str = ""
    conditions: dict[str, str] = field(default_factory=dict)

    def next_at(self, refresh: float) -> float:
        """When the next request is due. The delay doubles with each failure."""
        delay = refresh
        if self.failures:
            first = min(refresh, UNREACHED_DELAY if self.was_unreached else POLITE_DELAY)
            longest = POLITE_DELAY if self.was_unreached else max(refresh, POLITE_DELAY)
            delay = min(first * 2 ** min(self.failures - 1, 64), longest)
        return self.ended + max(delay, self.retry_after)

    def error(self) -> FraudIpError | None:
        kind = UsageError if self.is_usage_error else UnavailableError
        return kind(self.fault) if self.fault else None


class PacedUrl:
    """The requests to one URL. Use it only within `turn`."""

    def __init__(self, spec: ListSpec, settings: Settings) -> None:
        self.last = LastRequest()
        self._spec = spec
        self._storage = cache_folder(settings)
        identity = json.dumps([spec.location, sorted(spec.headers)])
        self._stem = hashlib.sha256(identity.encode()).hexdigest()[:24]
        self.path = self._storage.root / f"{self._stem}.json"
        self._has_warned = False

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Wait for whoever else is asking, and learn what they were told."""
        with contextlib.ExitStack() as stack:
            with self._keeping():
                self._storage.make_folder("")
                lock = stack.enter_context(self.path.with_suffix(".lock").open("ab"))
                deadline = time.monotonic() + TOTAL_TIMEOUT  # the holder may be a paused process
                while not _try_lock(lock.fileno()) and time.monotonic() < deadline:
                    time.sleep(0.05)
            kept = self._load()
            if kept and not (self._has_warned and kept.ended <= self.last.ended):
                self.last = kept
            yield

    def ask(self, conditions: dict[str, str]) -> bytes | None:
        """A new body, if there is one. The request counts as failed until `succeeded`."""
        before = self.last
        # Noted first, so that a process that dies of the download does not repeat it at each start.
        pending = replace(
            before,
            ended=time.time(),
            failures=1 if before.was_unreached else before.failures + 1,
            fault=f"the last download of {self._spec.source} was interrupted",
            is_usage_error=False,
            was_unreached=False,
            retry_after=0.0,
        )
        self._note(pending)
        try:
            found = download(self._spec, conditions)
        except UnreachableError as error:
            failures = before.failures + 1 if before.was_unreached else 1
            self._note(replace(_failed(pending, error), failures=failures, was_unreached=True))
            return None
        except FraudIpError as error:
            self._note(_failed(pending, error))
            return None
        answered = replace(pending, ended=time.time(), fault=None)
        if found is None:
            self._note(answered)
            return None
        with self._keeping():
            self._storage.write(f"{self._stem}.body", found.data)
        digest = hashlib.sha256(found.data).hexdigest()
        self._note(
            replace(answered, fetched=answered.ended, digest=digest, conditions=found.conditions)
        )
        return found.data

    def succeeded(self) -> None:
        """The last request has led to a good version."""
        if self.last.failures:
            self._note(replace(self.last, failures=0))

    def kept_body(self) -> bytes | None:
        """The newest body, if it was kept and is intact."""
        try:
            data = self._storage.read(f"{self._stem}.body")
        except OSError:
            return None
        return data if hashlib.sha256(data).hexdigest() == self.last.digest else None

    def _load(self) -> LastRequest | None:
        try:
            about = json.loads(self.path.read_bytes())
            if about["format"] > FORMAT:
                raise UsageError(
                    f"{self.path} was written by a newer fraud-ip; upgrade, or delete the file"
                )
            return LastRequest(**about["last"])
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, KeyError, TypeError) as error:
            log.warning("ignoring the damaged file %s: %s", self.path, error)
            return None

    def _note(self, last: LastRequest) -> None:
        self.last = last
        about = {"format": FORMAT, "source": self._spec.source, "last": asdict(last)}
        with self._keeping():
            self._storage.write(self.path.name, json.dumps(about).encode())

    @contextlib.contextmanager
    def _keeping(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self._has_warned:
                log.warning(
                    "cannot note the requests of list %s (%s), so each start asks again; set"
                    " lists.cache.dir",
                    self._spec.name,
                    error,
                )
            self._has_warned = True


def _failed(pending: LastRequest, error: FraudIpError) -> LastRequest:
    return replace(
        pending,
        ended=time.time(),
        fault=str(error),
        is_usage_error=isinstance(error, UsageError),
        retry_after=error.retry_after if isinstance(error, RejectedError) else 0.0,
    )


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
