"""HTTP requests whose secrets stay with their host, and whose errors can be shown."""

import contextlib
import logging
import ssl
import urllib.request
from collections.abc import Iterator, Mapping
from typing import Any

import httpx

logging.getLogger("httpx").setLevel(logging.WARNING)  # it logs each URL, with the key in its query


class NoAnswerError(ConnectionError):
    """`was_sent` tells whether any server may have got the request."""

    def __init__(self, cause: str, was_sent: bool) -> None:
        super().__init__(cause)
        self.was_sent = was_sent


class _Transport(httpx.BaseTransport):
    """Makes one request and its redirects."""

    def __init__(self, secrets: Mapping[str, str], tls: ssl.SSLContext | None) -> None:
        self._secrets, self._tls = secrets, tls
        self.asked: list[httpx.URL] = []

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        url = request.url
        self.asked.append(url)
        if url.scheme != "https" and any(each.scheme == "https" for each in self.asked):
            raise httpx.UnsupportedProtocol("it redirects to a less safe kind of URL")
        if (url.scheme, url.netloc) != (self.asked[0].scheme, self.asked[0].netloc):
            for name in self._secrets:
                request.headers.pop(name, None)
        if url.scheme == "https":  # with the system's authorities, and not those of httpx
            self._tls = self._tls or ssl.create_default_context()
        tls = self._tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        once = httpx.Limits(max_keepalive_connections=0)
        answer = httpx.HTTPTransport(tls, proxy=_proxy(url), limits=once).handle_request(request)
        if answer.has_redirect_location:  # httpx would read and unpack its body, of any size
            answer.close()
            return httpx.Response(answer.status_code, headers=answer.headers)
        return answer


def _proxy(url: httpx.URL) -> str | None:
    """As Python reads the environment. httpx fails on an IPv6 network in no_proxy."""
    proxy = urllib.request.getproxies().get(url.scheme)
    if not proxy or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


@contextlib.contextmanager
def request(
    method: str,
    url: str,
    *,
    headers: Mapping[str, str] = {},
    secret_headers: Mapping[str, str] = {},
    tls: ssl.SSLContext | None = None,
    **options: Any,
) -> Iterator[httpx.Response]:
    """The answer, of any status, with its body unread. It raises NoAnswerError, or ValueError.

    `options` are httpx's. The body comes as it was sent, so that its size can be bounded.
    """
    transport = _Transport(secret_headers, tls)
    own = {"User-Agent": "fraud-ip", "Accept-Encoding": "identity", **headers}
    has_answer = False
    try:
        with (
            httpx.Client(transport=transport, headers=own, follow_redirects=True) as client,
            client.stream(method, url, headers=secret_headers, **options) as response,
        ):
            has_answer = True
            yield response
    except (httpx.InvalidURL, httpx.LocalProtocolError, UnicodeError):  # their text has the secrets
        raise ValueError("the URL or a header is malformed") from None
    except httpx.RequestError as error:
        is_cut = has_answer and isinstance(error, httpx.RemoteProtocolError)
        cause = "the answer was cut short before the end" if is_cut else str(error) or repr(error)
        is_unsent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError)
        raise NoAnswerError(cause, len(transport.asked) > 1 or not is_unsent) from error


def status(response: httpx.Response) -> str:
    return f"{response.status_code} {' '.join(response.reason_phrase.split())[:80]}"
