"""Fetches a list over HTTP: conditionally, within a time limit and a size limit."""

import base64
import email.utils
import http.client
import io
import re
import time
import urllib.error
import urllib.parse
import urllib.request
from dataclasses import dataclass
from email.message import Message
from typing import Any

from fraud_ip.errors import UnavailableError, UsageError
from fraud_ip.lists import limits
from fraud_ip.lists.spec import ListSpec, is_url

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


class _SafeRedirects(urllib.request.HTTPRedirectHandler):
    has_redirected = False

    def redirect_request(self, req: urllib.request.Request, *response: Any) -> Any:
        self.has_redirected = True
        target = response[-1]
        if not is_url(target) or (req.type == "https" and not target.lower().startswith("https")):
            raise urllib.error.URLError("it redirects to a less safe kind of URL")
        redirected = super().redirect_request(req, *response)
        if redirected and (redirected.type, redirected.host) == (req.type, req.host):
            redirected.unredirected_hdrs.update(req.unredirected_hdrs)
        return redirected


def download(spec: ListSpec, conditions: dict[str, str]) -> Download | None:
    """The list at a spec's URL, or None if it is unchanged since the `conditions` were given."""
    deadline = time.monotonic() + TOTAL_TIMEOUT
    redirects, failure = _SafeRedirects(), f"cannot download {spec.source}"
    try:
        opener = urllib.request.build_opener(redirects)
        with opener.open(_request(spec, conditions), timeout=SILENCE_TIMEOUT) as response:
            given = {ask: response.headers[name] for name, ask in _CONDITIONS.items()}
            data = _body(response, deadline, spec.source)
            return Download(data, {ask: value for ask, value in given.items() if value})
    except urllib.error.HTTPError as error:
        error.close()
        if error.code == 304 and conditions:
            return None
        cause = f"the server answered {error.code} {' '.join(str(error.reason).split())[:80]}"
        raise RejectedError(f"{failure}: {cause}", _retry_after(error.headers)) from None
    except (http.client.InvalidURL, ValueError):  # their text would show the URL's secrets
        raise UsageError(f"{spec.source}: the URL or a header is malformed") from None
    except (OSError, http.client.HTTPException) as error:
        cause = str(getattr(error, "reason", error)) or type(error).__name__
        # urllib wraps what goes wrong before a request is sent, and nothing after.
        is_unsent = isinstance(error, urllib.error.URLError) and not redirects.has_redirected
        raise (UnreachableError if is_unsent else UnavailableError)(f"{failure}: {cause}") from None


def _retry_after(headers: Message) -> float:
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


def _request(spec: ListSpec, conditions: dict[str, str]) -> urllib.request.Request:
    url = urllib.parse.urlsplit(spec.location or "")
    credentials, _, host = url.netloc.rpartition("@")
    request = urllib.request.Request(
        url._replace(netloc=host).geturl(),
        headers={"User-Agent": "fraud-ip", "Accept-Encoding": "gzip", **conditions},
    )
    if credentials:
        token = base64.b64encode(urllib.parse.unquote_to_bytes(credentials)).decode()
        request.add_unredirected_header("Authorization", f"Basic {token}")
    for name, value in spec.headers:
        request.add_unredirected_header(name, value)  # a key must not follow to another host
    return request


def _body(response: http.client.HTTPResponse, deadline: float, source: str) -> bytes:
    limits.check_size(response.length or 0, source)
    body = io.BytesIO()
    while block := response.read1(2**20):
        body.write(block)
        limits.check_size(body.tell(), source)
        if time.monotonic() > deadline:
            raise TimeoutError(f"it took more than {TOTAL_TIMEOUT:g} s")
    if response.length:
        raise ConnectionError("the connection closed before the end of the list")
    return body.getvalue()
