"""Fetches a list over HTTP: conditionally, within a time limit and a size limit."""

import email.utils
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from fraud_ip.errors import UnavailableError, UsageError
from fraud_ip.lists import limits
from fraud_ip.lists.spec import ListSpec

#: Seconds that the server may be silent, and that the whole download may take.
SILENCE_TIMEOUT = 20.0
TOTAL_TIMEOUT = 300.0
#: A longer Retry-After is taken for a mistake, which must not silence a list for good.
LONGEST_RETRY_AFTER = 7 * 86_400.0

#: The response headers that name a version, and the request headers that ask for a newer one.
_CONDITIONS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}


@dataclass(frozen=True)
class Download:
    """A body, and the request headers that ask whether it has changed since."""

    data: bytes
    conditions: dict[str, str]


class UnreachableError(UnavailableError):
    """No server got the request."""


class RejectedError(UnavailableError):
    """The server answered with an error, and perhaps with how many seconds to stay away."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


def download(spec: ListSpec, conditions: dict[str, str]) -> Download | None:
    """The list at a spec's URL, or None if it is unchanged since the `conditions` were given."""
    from fraud_ip.base import http  # only now, as it takes longer than some commands do

    deadline, failure = time.monotonic() + TOTAL_TIMEOUT, f"cannot download {spec.source}"
    try:
        with http.request(
            "GET",
            spec.location or "",
            headers={"Accept-Encoding": "gzip", **conditions},
            secret_headers=dict(spec.headers),
            timeout=SILENCE_TIMEOUT,
        ) as response:
            headers = response.headers
            if response.status_code == 304 and conditions:
                return None
            if not response.is_success:
                cause = f"the server answered {http.status(response)}"
                raise RejectedError(f"{failure}: {cause}", _retry_after(headers))
            limits.check_size(int(headers.get("Content-Length", 0)), spec.source)
            given = {ask: headers[name] for name, ask in _CONDITIONS.items() if headers.get(name)}
            body = limits.joined(_body(response.iter_raw(), deadline), spec.source)
            return Download(body, given)
    except ValueError:
        raise UsageError(f"{spec.source}: the URL or a header is malformed") from None
    except OSError as error:
        is_unsent = isinstance(error, http.NoAnswerError) and not error.was_sent
        raise (UnreachableError if is_unsent else UnavailableError)(f"{failure}: {error}") from None


def _retry_after(headers: Mapping[str, str]) -> float:
    """Retry-After in seconds. A date counts from the server's own clock, as ours may differ."""
    written = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"\d+(\.\d+)?", written, re.ASCII):
        seconds = float(written)
    else:
        seconds = (_moment(written) or 0) - (_moment(headers.get("Date", "")) or time.time())
    return min(max(seconds, 0.0), LONGEST_RETRY_AFTER)


def _moment(date: str) -> float | None:
    try:
        parts = email.utils.parsedate_tz(date)  # a date with no zone counts as UTC
        return email.utils.mktime_tz(parts) if parts else None
    except (ValueError, OverflowError):
        return None


def _body(blocks: Iterable[bytes], deadline: float) -> Iterator[bytes]:
    for block in blocks:
        yield block
        if time.monotonic() > deadline:
            raise TimeoutError(f"it took more than {TOTAL_TIMEOUT:g} s")
