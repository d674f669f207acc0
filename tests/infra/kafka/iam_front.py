"""A mock of MSK's IAM listener. It checks the login itself, and passes all else to a real broker.

The signature is checked with botocore's signer, which shares no code with kafka-python's.
"""

import contextlib
import json
import socket
import socketserver
import struct

from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.infra.kafka.self_signed import server_tls

_HANDSHAKE, _API_VERSIONS, _AUTHENTICATE, _REFUSED = 17, 18, 36, 58
_SIGNED = ("Algorithm", "Credential", "Date", "Expires", "Security-Token", "SignedHeaders")


class IamFront(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, folder, broker_port, secret_keys, region):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.tls, trusted = server_tls(folder)
        self.broker_port, self._secret_keys, self._region = broker_port, secret_keys, region
        #: The message of each login that was accepted.
        self.logins = []
        self.properties = {
            "broker.list": f"127.0.0.1:{self.server_address[1]}",
            "kafka.security.protocol": "SASL_SSL",
            "kafka.sasl.mechanism": "AWS_MSK_IAM",
            "kafka.ssl.truststore.type": "PEM",
            "kafka.ssl.truststore.location": str(trusted),
        }

    def accepts(self, login):
        access_key = login["x-amz-credential"].partition("/")[0]
        given = {f"X-Amz-{name}": login.get(f"x-amz-{name.lower()}") for name in _SIGNED}
        query = {"Action": login["action"], **{k: v for k, v in given.items() if v}}
        request = AWSRequest("GET", f"https://{login['host']}/", params=query)
        request.context["timestamp"] = login["x-amz-date"]
        credentials = Credentials(access_key, self._secret_keys[access_key])
        signer = SigV4QueryAuth(credentials, "kafka-cluster", self._region)
        text = signer.string_to_sign(request, signer.canonical_request(request))
        if is_valid := signer.signature(text, request) == login["x-amz-signature"]:
            self.logins.append(login)
        return is_valid


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        self._is_known = False
        with (
            contextlib.suppress(OSError, EOFError),
            self.server.tls.wrap_socket(self.request, server_side=True) as client,
            socket.create_connection(("127.0.0.1", self.server.broker_port)) as broker,
        ):
            while True:
                _send(client, self._answer(_receive(client), broker))

    def _answer(self, request, broker):
        kind, version, number, name_length = struct.unpack_from(">hh4sh", request)
        if kind == _HANDSHAKE:
            return number + struct.pack(">hih11s", 0, 1, 11, b"AWS_MSK_IAM")
        if kind == _AUTHENTICATE:
            body = request[10 + name_length :]
            self._is_known = self.server.accepts(
                json.loads(body[body.index(b'{"') :].rstrip(b"\0"))
            )
            return number + _verdict(0 if self._is_known else _REFUSED, version)
        if not (self._is_known or kind == _API_VERSIONS):
            raise EOFError
        _send(broker, request)
        ports = (self.server.broker_port, self.server.server_address[1])
        return _receive(broker).replace(*(b"127.0.0.1" + struct.pack(">i", p) for p in ports))


def _verdict(error, version):
    said = b'{"version":"2020_10_22","request-id":"1"}'
    if version < 2:
        return struct.pack(">hhi", error, -1, len(said)) + said + bytes(8 * version)
    return struct.pack(">xhxB", error, len(said) + 1) + said + bytes(9)


def _send(peer, message):
    peer.sendall(struct.pack(">i", len(message)) + message)


def _receive(peer):
    return _exactly(peer, int.from_bytes(_exactly(peer, 4), "big"))


def _exactly(peer, size):
    data = b""
    while len(data) < size:
        if not (part := peer.recv(size - len(data))):
            raise EOFError
        data += part
    return data
