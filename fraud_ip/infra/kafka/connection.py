"""Opens kafka-python clients, and says why a broker could not be used.

Left alone, kafka-python retries a bad certificate until it times out and then reports only the
time-out, waits for ever on a silent TLS handshake, leaks a thread when it cannot connect, and
drops an answer ("wrong password") that arrives together with the end of the connection. This
module corrects these through the `kafka_client` option.
"""

import contextlib
import re
import ssl
from collections import Counter
from collections.abc import Callable
from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

from fraud_ip.errors import FraudIpError, UnavailableError
from fraud_ip.infra.kafka.config import Options
from fraud_ip.infra.kafka.security.login import LoginError, TransientLoginError
from fraud_ip.settings import redact

_SETUP_MS = 6000  # for one connection, so that a silent broker leaves time to try the others
_HANG_UPS = 6  # in a row, over about three seconds, mean that the two sides speak differently
_TRANSIENT = (
    *(errors.RetriableError, errors.UnknownBrokerIdError, errors.BrokerNotAvailableError),
    # A broker that was replaced does not know this producer, but takes a new one.
    *(errors.OutOfOrderSequenceNumberError, errors.UnknownProducerIdError),
)
_DENIAL = re.compile(r"\w+AuthorizationFailedError")  # some come only as text in another error
_REMEDIES = {
    errors.SaslAuthenticationFailedError: "refused the login",
    errors.UnsupportedSaslMechanismError: "does not offer this kafka.sasl.mechanism",
    errors.IllegalSaslStateError: "does not use SASL on this port; check kafka.security.protocol",
}
_LOGIN_REMEDIES = {
    "GSSAPI": "check the clocks, and the broker's log for its own keytab",
    "OAUTHBEARER": "check that it accepts the token's issuer, audience and scope",
    "AWS_MSK_IAM": "check the AWS credentials, and that their policy has kafka-cluster:Connect",
}
_CHECK_PASSWORD = "check the user name and password in kafka.sasl.jaas.config"


class _HangUpError(errors.KafkaError):
    """A server takes each connection and drops it without an answer."""


class Connector:
    """Opens one kind of client, again and again, and explains its errors."""

    def __init__(self, kind: Callable[..., Any], options: Options) -> None:
        self._kind = kind
        self._options = options
        self._brokers = ", ".join(options["bootstrap_servers"])
        self._manager: _Manager | None = None
        self._has_connected = False

    def open(self, seconds: float) -> Any:
        """A connected client. It raises kafka-python's errors, and leaves nothing behind."""
        with contextlib.ExitStack() as on_failure:

            def network(**options: Any) -> Any:
                selector = NetworkSelector(**options)
                self._manager = _Manager(selector, **options)
                client = KafkaNetClient(net=selector, manager=self._manager)
                on_failure.callback(client.close)
                return client

            limit = {"bootstrap_timeout_ms": max(int(seconds * 1000), 1)}
            client = self._kind(**self._options | limit, kafka_client=network)
            on_failure.pop_all()
        self._has_connected = True
        return client

    def ask(self, request: Any) -> Any:
        """Any broker's answer to a request, through the client that was last opened."""
        manager: Any = self._manager

        async def answer() -> Any:
            return await manager.send(request)

        return manager.run(answer)

    def explain(self, error: Exception, doing: str) -> FraudIpError:
        """Our error for one of kafka-python's. `doing` completes "cannot ...".

        It is an UnavailableError if the cause is transient.
        """
        fault = self._manager.fault if self._manager else None
        is_silence = isinstance(
            error, errors.KafkaTimeoutError | errors.KafkaConnectionError | errors.NodeNotReadyError
        )
        cause = fault if fault and is_silence else error
        if isinstance(cause, LoginError):
            outcome = UnavailableError if isinstance(cause, TransientLoginError) else FraudIpError
            return outcome(redact(f"cannot log in to Kafka at {self._brokers}: {cause.args[0]}"))
        if isinstance(cause, _HangUpError) and not self._has_connected:
            reason = (
                "hangs up without an answer; check that it is a broker's port, and that"
                f" kafka.security.protocol={self._options['security_protocol']} is what it speaks"
            )
        elif refusal := _refusal(cause):
            reason = refusal
            if isinstance(cause, errors.SaslAuthenticationFailedError):
                mechanism = self._options["sasl_mechanism"]
                reason += f"; {_LOGIN_REMEDIES.get(mechanism, _CHECK_PASSWORD)}"
        elif denial := _DENIAL.search(str(cause)):
            reason = f"gives this user no permission to {doing}; grant the ACL ({denial[0]})"
        elif is_silence or isinstance(cause, _HangUpError):
            return UnavailableError(
                f"cannot reach Kafka at {self._brokers} to {doing} ({_detail(cause)}); check"
                " broker.list, and that the brokers are running at the addresses they advertise"
            )
        else:
            kind = UnavailableError if isinstance(cause, _TRANSIENT) else FraudIpError
            return kind(f"Kafka at {self._brokers} cannot {doing} ({_detail(cause)})")
        return FraudIpError(f"Kafka at {self._brokers} {reason}")


def _detail(error: Exception) -> str:
    said = str(error.args[0] or "") if error.args else ""
    if isinstance(error, errors.KafkaConnectionError | _HangUpError) and said:
        return "connection refused" if "ECONNREFUSED" in said else redact(said)
    name = type(error).__name__
    return redact(f"{name}: {said}" if said else name)[:300]


def _refusal(error: Exception) -> str | None:
    """What the broker did, if the error is one that trying again cannot cure."""
    for inner in (error.__context__, *error.args):
        if isinstance(inner, ssl.SSLCertVerificationError):
            return (
                f"has a certificate that is not trusted ({inner.verify_message}); check"
                " kafka.ssl.truststore.location, and that broker.list uses the certificate's names"
            )
        if isinstance(inner, ssl.SSLError) and "ALERT" in (inner.reason or ""):
            return (
                f"refused the TLS handshake ({inner.reason}); if it wants a client certificate,"
                " check kafka.ssl.keystore.location"
            )
    return _REMEDIES.get(type(error))


def _is_hang_up(error: Exception) -> bool:
    signs = ("socket disconnected", "Handshake failed", "reset by peer", "Broken pipe", "[SSL")
    return isinstance(error, errors.KafkaProtocolError) or any(s in str(error) for s in signs)


class _Manager(KafkaConnectionManager):
    """Remembers why connections failed, and ends a bootstrap that cannot succeed."""

    def __init__(self, net: Any, **options: Any) -> None:
        super().__init__(net, **options)
        #: Why the newest attempt to connect failed; None if it did not.
        self.fault: Exception | None = None
        self._hang_ups: Counter[str] = Counter()
        self._selector = net
        self._watched: dict[Any, Any] = {}

    def get_connection(self, node_id: Any, timeout_ms: float | None = None, **options: Any) -> Any:
        if not self.bootstrapped:
            self._give_up_if_hopeless()
        limit = min(timeout_ms or _SETUP_MS, _SETUP_MS)
        connection = super().get_connection(node_id, limit, **options)
        if connection is not self._watched.get(node_id):
            self._watched[node_id] = connection
            timer = self._selector.call_later(limit / 1000, lambda: _end_setup(connection))
            connection.init_future.add_both(lambda _: self._selector.cancel(timer))
            connection.init_future.add_callback(lambda _: setattr(self, "fault", None))
            connection.close_future.add_errback(self._note, node_id)
        return connection

    async def _build_transport(self, node: Any, timeout_at: float | None = None) -> Any:
        transport = await super()._build_transport(node, timeout_at)
        receive = transport._sock_recv

        def answer_before_error() -> tuple[bytes, Exception | None]:
            data, error = receive()
            return data, None if data else error  # the next read meets the error again

        transport._sock_recv = answer_before_error
        return transport

    def _note(self, node_id: Any, error: Exception) -> None:
        self.fault = error
        self._hang_ups[node_id] = self._hang_ups[node_id] + 1 if _is_hang_up(error) else 0

    def _give_up_if_hopeless(self) -> None:
        if self.fault and (_refusal(self.fault) or type(self.fault) is LoginError):
            raise self.fault
        all_were_tried = len(self._hang_ups) >= len(self.cluster.bootstrap_brokers())
        if all_were_tried and max(self._hang_ups.values()) >= _HANG_UPS:
            raise _HangUpError("the connection was dropped")


def _end_setup(connection: Any) -> None:
    if connection.initializing:
        connection.close(errors.KafkaConnectionError("no answer in time"))
