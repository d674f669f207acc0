"""Builds the TLS context that the `kafka.ssl.*` keys describe."""

import contextlib
import secrets
import ssl
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import Encoding

from fraud_ip.errors import UsageError
from fraud_ip.infra.kafka.security import stores


def context(keys: Mapping[str, str]) -> ssl.SSLContext:
    """A context that always verifies the broker's certificate, and by default its name too."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    versions = keys.get("ssl.enabled.protocols", "")
    only_newest = "TLSv1.3" in versions and "TLSv1.2" not in versions
    tls.minimum_version = ssl.TLSVersion.TLSv1_3 if only_newest else ssl.TLSVersion.TLSv1_2
    tls.check_hostname = bool(keys.get("ssl.endpoint.identification.algorithm", "https"))
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Java trusts each certificate in the store
    _load_trust(tls, keys)
    _load_identity(tls, keys)
    return tls


def _load_trust(tls: ssl.SSLContext, keys: Mapping[str, str]) -> None:
    path, inline = keys.get("ssl.truststore.location"), keys.get("ssl.truststore.certificates")
    if not path and not inline:
        tls.load_default_certs()
        return
    with _reading(f"the trust store {path}" if path else "kafka.ssl.truststore.certificates"):
        data = Path(path).read_bytes() if path else str(inline).encode()
        certificates = stores.read_certificates(data, keys.get("ssl.truststore.password"))
        if not certificates:
            raise ValueError("it holds no certificate")
        tls.load_verify_locations(
            cadata=b"".join(c.public_bytes(Encoding.DER) for c in certificates)
        )


def _load_identity(tls: ssl.SSLContext, keys: Mapping[str, str]) -> None:
    path = keys.get("ssl.keystore.location")
    inline = keys.get("ssl.keystore.key", "") + keys.get("ssl.keystore.certificate.chain", "")
    if not path and not inline:
        return
    with _reading(f"the key store {path}" if path else "kafka.ssl.keystore.key"):
        store = stores.read_identity(
            Path(path).read_bytes() if path else inline.encode(),
            keys.get("ssl.keystore.password"),
            keys.get("ssl.key.password"),
        )
        if store.key is None or not store.certificates:
            raise ValueError("a private key and its certificate chain are both needed")
        # Python loads a key only from a file, so it goes there under a password used just once.
        password = secrets.token_hex(32).encode()
        key = store.key.private_bytes(
            Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(password),
        )
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(key + b"".join(c.public_bytes(Encoding.PEM) for c in store.certificates))
            tls.load_cert_chain(file.name, password=password)


@contextlib.contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot use {what}: {error.strerror}") from None
    except (ValueError, UnsupportedAlgorithm) as error:
        raise UsageError(f"cannot use {what}: {error}") from None
