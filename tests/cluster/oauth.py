"""An OAuth token endpoint, and a real broker that takes its signed tokens and no others."""

import base64
import json
import time
import urllib.parse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from servers.broker import Broker

from tests.infra.kafka.self_signed import server_tls

_PACKAGE = "org.apache.kafka.common.security.oauthbearer"
#: Seconds that a token lasts, and for which the broker takes it after that.
LIFE, SKEW = 12, 5
CLIENT, SECRET = "fraud-ip", "client+secret"


def _encoded(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


class TokenEndpoint(ThreadingHTTPServer):
    """A token's audience is the scope that was asked for."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Grant)
        tls, self.trusted = server_tls(folder)
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"https://127.0.0.1:{self.server_port}/token"
        #: The client's language, for each token.
        self.issued = []
        #: A status and a body to give in the place of a token.
        self.trouble = None
        self._key = rsa.generate_private_key(65537, 2048)
        modulus = _encoded(self._key.public_key().public_numbers().n.to_bytes(256, "big"))
        self.jwks = folder / "jwks.json"
        self.jwks.write_text(
            json.dumps({"keys": [{"kty": "RSA", "kid": "1", "n": modulus, "e": "AQAB"}]})
        )

    def token(self, audience):
        now = int(time.time())
        claims = {"iss": "test", "sub": CLIENT, "aud": audience, "iat": now, "exp": now + LIFE}
        parts = ({"alg": "RS256", "kid": "1"}, claims)
        signed = ".".join(_encoded(json.dumps(part).encode()) for part in parts)
        signature = self._key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        return f"{signed}.{_encoded(signature)}"

    def handle_error(self, *_):
        """A client that does not trust the certificate hangs up."""


class _Grant(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        form = dict(urllib.parse.parse_qsl(body))
        login = base64.b64encode(f"{CLIENT}:{SECRET}".encode()).decode()
        if self.server.trouble:
            status, answer = self.server.trouble
        elif self.headers["Authorization"] != f"Basic {login}":
            status, answer = 401, {"error": "invalid_client"}
        elif form["grant_type"] != "client_credentials":
            status, answer = 400, {"error": "unsupported_grant_type"}
        else:
            status, answer = 200, {"access_token": self.server.token(form["scope"])}
            language = "Java" if "Java" in self.headers["User-Agent"] else "Python"
            self.server.issued.append(language)
        content = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


class OAuthBroker(Broker):
    """It ends a connection whose token has run out, unless the client logs in again."""

    def __init__(self, folder, endpoint):
        super().__init__(folder)
        self.endpoint = endpoint

    def keys(self, secret=SECRET, scope="kafka", is_trusted=True):
        trust = f'ssl.truststore.type=PEM ssl.truststore.location="{self.endpoint.trusted}"'
        return {
            "broker.list": self.address("SASL_PLAINTEXT"),
            "kafka.security.protocol": "SASL_PLAINTEXT",
            "kafka.sasl.mechanism": "OAUTHBEARER",
            "kafka.sasl.oauthbearer.token.endpoint.url": self.endpoint.url,
            "kafka.sasl.jaas.config": (
                f'{_PACKAGE}.OAuthBearerLoginModule required clientId="{CLIENT}"'
                f' clientSecret="{secret}" scope="{scope}" extension_cluster="one"'
                f" {trust if is_trusted else ''};"
            ),
        }

    def _listeners(self):
        return {**super()._listeners(), "SASL_PLAINTEXT": "SASL_PLAINTEXT"}

    def _config(self):
        listener = "listener.name.sasl_plaintext.oauthbearer"
        return {
            **super()._config(),
            "sasl.enabled.mechanisms": "OAUTHBEARER",
            "connections.max.reauth.ms": "3600000",
            "sasl.oauthbearer.jwks.endpoint.url": self.endpoint.jwks.as_uri(),
            "sasl.oauthbearer.expected.audience": "kafka",
            "sasl.oauthbearer.expected.issuer": "test",
            "sasl.oauthbearer.clock.skew.seconds": str(SKEW),
            f"{listener}.sasl.jaas.config": f"{_PACKAGE}.OAuthBearerLoginModule required;",
            f"{listener}.sasl.server.callback.handler.class": (
                f"{_PACKAGE}.OAuthBearerValidatorCallbackHandler"
            ),
        }

    def _jvm_options(self):
        allowed = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={self.endpoint.jwks.as_uri()}"
        return (*super()._jvm_options(), allowed)
