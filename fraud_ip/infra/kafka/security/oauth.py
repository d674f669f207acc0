"""OAUTHBEARER: the client credentials grant, from the keys that Java's callback handler reads."""

import base64
import contextlib
import itertools
import json
import ssl
import time
import urllib.parse
from collections.abc import Mapping
from typing import Any

from kafka.net.sasl.oauth import AbstractTokenProvider

from fraud_ip.errors import UsageError
from fraud_ip.infra.kafka.security import jaas, tls
from fraud_ip.infra.kafka.security.login import PROVIDER, LoginError, TransientLoginError
from fraud_ip.settings import Settings, redact, secrets

_PACKAGE = "org.apache.kafka.common.security.oauthbearer"
_ENDPOINT = "sasl.oauthbearer.token.endpoint.url"
# Of a token's life. kafka-python logs in again after 85% of a session, and needs a new one then.
_USED_FOR = 0.8
_TIMEOUT = 5.0  # less than a connection's setup may take
_LONGEST_ANSWER = 2**20


def python_options(settings: Settings) -> dict[str, Any]:
    return {PROVIDER: _Tokens(settings.kafka)}


def java_defaults(settings: Settings) -> dict[str, str]:
    """Without this handler, Java's clients make up unsigned tokens."""
    return {"sasl.login.callback.handler.class": f"{_PACKAGE}.OAuthBearerLoginCallbackHandler"}


class _Tokens(AbstractTokenProvider):
    def __init__(self, keys: Mapping[str, str]) -> None:
        given = jaas.options(keys)
        self._url = url = _endpoint(keys)
        self._name = f"the token endpoint {url}"
        self._request = _request(keys, given)
        # As in Java, the endpoint's trust store is the JAAS line's, and not the brokers'.
        self._tls = tls.context(given) if url.lower().startswith("https:") else None
        self._extensions = {
            name.removeprefix("extension_"): value
            for name, value in given.items()
            if name.startswith("extension_")
        }
        self._token = ""
        self._stale_at = self._expires_at = 0.0

    def extensions(self) -> dict[str, str]:
        return self._extensions

    def token(self) -> str:
        if (now := time.time()) >= self._stale_at:
            try:
                self._token, self._expires_at = self._read(self._fetch())
                self._stale_at = now + _USED_FOR * (self._expires_at - now)
            except TransientLoginError:
                if time.time() >= self._expires_at:
                    raise
        return self._token

    def _fetch(self) -> bytes:
        from fraud_ip.base import http  # only now, as it takes longer than some commands do

        try:
            with http.request("POST", self._url, tls=self._tls, **self._request) as response:
                body = b"".join(itertools.islice(response.iter_raw(_LONGEST_ANSWER), 1))
        except http.NoAnswerError as error:
            if distrust := _distrust(error):
                raise LoginError(
                    f"{self._name} has a certificate that is not trusted ({distrust}); name its"
                    f" authority with ssl.truststore.location inside kafka.{jaas.KEY}"
                ) from None
            raise TransientLoginError(f"cannot reach {self._name} ({error})") from None
        except ValueError as error:
            raise LoginError(f"{self._name}: {error}") from None
        if response.is_success:
            return body
        code = response.status_code
        answer = f"{self._name} answers {code} {_error_code(body) or response.reason_phrase}"
        if code in (408, 429) or code >= 500:
            raise TransientLoginError(answer)
        raise LoginError(
            f"{answer}; check its URL, and clientId, clientSecret and scope in kafka.{jaas.KEY}"
        )

    def _read(self, answer: bytes) -> tuple[str, float]:
        """The token and its end. Java's clients take only a JWT, and the broker goes by `exp`."""
        try:
            token = json.loads(answer)["access_token"]
            _, claims, _ = token.split(".")
            return token, float(json.loads(base64.urlsafe_b64decode(claims + "=="))["exp"])
        except (ValueError, LookupError, TypeError, AttributeError):
            raise LoginError(
                f"{self._name} gives no access_token that is a JWT with an exp claim"
            ) from None


def _endpoint(keys: Mapping[str, str]) -> str:
    url = keys.get(_ENDPOINT, "")
    with contextlib.suppress(ValueError):
        parts = urllib.parse.urlsplit(url)
        is_http = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        if is_http and parts.username is None:
            return url
    raise UsageError(f"OAUTHBEARER needs kafka.{_ENDPOINT}: an https or http URL with no login")


def _request(keys: Mapping[str, str], given: Mapping[str, str]) -> dict[str, Any]:
    login = [given.get(name, "").strip() for name in ("clientId", "clientSecret")]
    if not all(login):
        raise UsageError(
            f"OAUTHBEARER needs a client's id and secret: set kafka.{jaas.KEY}={_PACKAGE}"
            '.OAuthBearerLoginModule required clientId="NAME" clientSecret="${env:CLIENT_SECRET}";'
        )
    secrets.remember(login[1])
    if keys.get("sasl.oauthbearer.header.urlencode", "").lower() == "true":
        login = [urllib.parse.quote_plus(part) for part in login]
    form = {"grant_type": "client_credentials"}
    if scope := given.get("scope", "").strip():
        form["scope"] = scope
    headers = {"Accept": "application/json"}
    return {"data": form, "auth": tuple(login), "headers": headers, "timeout": _TIMEOUT}


def _error_code(body: bytes) -> str | None:
    """RFC 6749's, such as `invalid_client`."""
    with contextlib.suppress(ValueError, LookupError, TypeError):
        return redact(str(json.loads(body)["error"]))[:100]
    return None


def _distrust(error: BaseException | None) -> str | None:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return getattr(error, "verify_message", None)
