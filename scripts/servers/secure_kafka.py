"""A broker with TLS, SASL and client certificates. Its passwords are for tests, and no secret."""

from collections.abc import Iterable
from pathlib import Path

from servers.broker import Broker
from servers.certificates import Certificates

_PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule"
_SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule"


class SecureBroker(Broker):
    """`bootstrap` is the SASL_SSL listener. Topics are managed over a plain one."""

    name = "secure-kafka"
    #: One account, which every mechanism knows.
    user = "fraud"
    password = "sasl-secret"
    mechanisms = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.certificates = Certificates(self.folder / "certificates")

    @property
    def bootstrap(self) -> str:
        return self.address("SASL_SSL")

    @property
    def ssl_bootstrap(self) -> str:
        """The listener that wants a client certificate."""
        return self.address("SSL")

    @property
    def plaintext_bootstrap(self) -> str:
        return self.address("PLAINTEXT")

    @property
    def properties(self) -> dict[str, str]:
        return self.sasl_properties("SCRAM-SHA-512")

    def sasl_properties(self, mechanism: str, password: str = password) -> dict[str, str]:
        module = _PLAIN if mechanism == "PLAIN" else _SCRAM
        return {
            "broker.list": self.bootstrap,
            "kafka.security.protocol": "SASL_SSL",
            "kafka.sasl.mechanism": mechanism,
            "kafka.sasl.jaas.config": (
                f'{module} required username="{self.user}" password="{password}";'
            ),
            **self._trust(),
        }

    def ssl_properties(self) -> dict[str, str]:
        return {
            "broker.list": self.ssl_bootstrap,
            "kafka.security.protocol": "SSL",
            "kafka.ssl.keystore.type": "PKCS12",
            "kafka.ssl.keystore.location": str(self.certificates.client_pkcs12),
            "kafka.ssl.keystore.password": self.certificates.password,
            **self._trust(),
        }

    def _trust(self) -> dict[str, str]:
        return {
            "kafka.ssl.truststore.type": "PEM",
            "kafka.ssl.truststore.location": str(self.certificates.ca_pem),
        }

    def _listeners(self) -> dict[str, str]:
        return {**super()._listeners(), "SASL_SSL": "SASL_SSL", "SSL": "SSL"}

    def _config(self) -> dict[str, str]:
        sasl = "listener.name.sasl_ssl"
        account = f'user_{self.user}="{self.password}"'
        return {
            **super()._config(),
            "ssl.keystore.type": "PKCS12",
            "ssl.keystore.location": str(self.certificates.server_pkcs12),
            "ssl.keystore.password": self.certificates.password,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": str(self.certificates.ca_pem),
            "listener.name.ssl.ssl.client.auth": "required",
            f"{sasl}.sasl.enabled.mechanisms": ",".join(self.mechanisms),
            f"{sasl}.plain.sasl.jaas.config": f"{_PLAIN} required {account};",
            f"{sasl}.scram-sha-256.sasl.jaas.config": f"{_SCRAM} required;",
            f"{sasl}.scram-sha-512.sasl.jaas.config": f"{_SCRAM} required;",
        }

    def _format_options(self) -> Iterable[str]:
        return (
            f"--add-scram={mechanism}=[name={self.user},password={self.password}]"
            for mechanism in self.mechanisms
            if mechanism != "PLAIN"
        )

    def _launch(self) -> None:
        self.certificates.make()
        super()._launch()
